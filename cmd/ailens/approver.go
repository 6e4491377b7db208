package main

import (
	"context"
	"errors"
	"slices"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/lens/console"
	"github.com/ailens/ailens/trace"
)

// issuer answers as the home's key, in those of the request's groups that the home
// trusts it for.
func (a *app) issuer(req authority.Request) (*issuer.Issuer, error) {
	key, err := a.home.Key("")
	if err != nil {
		return nil, err
	}
	trusted, err := a.home.Trust().Approvers()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(trusted, func(entry authority.Approver) bool { return entry.Key == key.Public().Key && entry.Withdrawn.IsZero() })
	if i < 0 {
		warn(errors.New("this home does not trust its own key, so hosts that use it will refuse your approvals; see ailens key"))
		return issuer.New(a.store, key), nil
	}
	groups := slices.DeleteFunc(trusted[i].Groups, func(group string) bool {
		return !slices.ContainsFunc(req.Quorums, func(q trace.Quorum) bool { return slices.Contains(q.Groups, group) })
	})
	return issuer.New(a.store, key).As(trusted[i].Name).In(groups...), nil
}

// A homeApprover answers as the approve, reject, revoke and resolve commands do.
type homeApprover struct {
	app      *app
	requests *authority.Authority
}

func (h homeApprover) answer(ctx context.Context, id string, answer func(console.Approver) error) error {
	req, err := h.requests.Get(ctx, id)
	if err != nil {
		return err
	}
	approver, err := h.app.issuer(req)
	if err != nil {
		return err
	}
	return answer(approver)
}

func (h homeApprover) Approve(ctx context.Context, id, digest string) error {
	return h.answer(ctx, id, func(as console.Approver) error { return as.Approve(ctx, id, digest) })
}

func (h homeApprover) Reject(ctx context.Context, id, reason string) error {
	return h.answer(ctx, id, func(as console.Approver) error { return as.Reject(ctx, id, reason) })
}

func (h homeApprover) Revoke(ctx context.Context, id string) error {
	return h.answer(ctx, id, func(as console.Approver) error { return as.Revoke(ctx, id) })
}

// Resolve signs nothing, and so needs no key.
func (h homeApprover) Resolve(ctx context.Context, id string, outcome authority.State, note string) error {
	by, err := h.app.home.Owner()
	if err != nil {
		return err
	}
	return h.requests.Resolve(ctx, id, by, outcome, note)
}
