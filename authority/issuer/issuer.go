// Package issuer signs grants. It is the only code that can, so a program that
// does not import it, or has no [Key], cannot approve anything.
//
// An [Issuer] belongs where a person answers: a terminal, a console, a chat bot.
// The side that acts gets only [Issuer.Public].
package issuer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/trace"
)

// An Issuer answers requests in one person's name.
type Issuer struct {
	authority *authority.Authority
	key       Key
	subject   string
	groups    []string
	ttl       time.Duration
}

// New returns an Issuer that answers as the key's owner.
func New(store authority.Store, key Key) *Issuer {
	return &Issuer{authority: authority.New(store, nil), key: key, subject: key.name}
}

// As returns an Issuer that answers as another person. Its grants count only if
// the key is trusted under that name, or to vouch for others.
func (i Issuer) As(subject string) *Issuer {
	i.subject = subject
	return &i
}

// In returns an Issuer that answers as a member of some groups. Its grants count
// only if the key is trusted for all of them, or to vouch for others.
func (i Issuer) In(groups ...string) *Issuer {
	i.groups = slices.Clone(groups)
	return &i
}

// WithTTL returns an Issuer whose grants last for ttl, rather than for as long
// as each request suggests. No grant outlives its request's deadline.
func (i Issuer) WithTTL(ttl time.Duration) *Issuer {
	i.ttl = ttl
	return &i
}

// Public returns what the acting side needs in order to trust the key's owner.
func (i *Issuer) Public() authority.Approvers { return authority.Approvers{i.key.Public()} }

// Approve grants a request. The digest must be that of the effect that the
// person was shown. Approving twice changes nothing.
func (i *Issuer) Approve(ctx context.Context, id, digest string) error {
	switch {
	case i.key.private == nil || i.subject == "":
		return errors.New("issuer: approving needs a key and a name")
	case i.ttl < 0:
		return errors.New("issuer: a grant's life cannot be negative")
	}
	_, err := i.authority.Grant(ctx, id, digest, func(g trace.Grant, now time.Time) trace.Grant {
		if g.Subject, g.Groups = i.subject, i.groups; i.ttl > 0 {
			g.Expires = now.Add(i.ttl)
		}
		return i.key.sign(g)
	})
	return err
}

// Reject refuses a request for good, with a reason for the model.
func (i *Issuer) Reject(ctx context.Context, id, reason string) error {
	return i.authority.Reject(ctx, id, i.subject, reason)
}

// Resolve records what really became of a job whose outcome is unknown: see
// [authority.Authority.Resolve].
func (i *Issuer) Resolve(ctx context.Context, id string, outcome authority.State, note string) error {
	return i.authority.Resolve(ctx, id, i.subject, outcome, note)
}

// Revoke withdraws a request that has not started, and with it any grants.
func (i *Issuer) Revoke(ctx context.Context, id string) error {
	return i.authority.Revoke(ctx, id, i.subject)
}
