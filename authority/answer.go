package authority

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ailens/ailens/trace"
)

// Grant approves a request with the grant that sign completes. The grant comes
// to sign with the request, digest, opening event and default expiry filled in;
// one that is still good from the same person makes it change nothing.
//
// Grant confers no power: whether the key is trusted is checked at the start,
// by the side that acts. Use package issuer rather than calling it.
func (a *Authority) Grant(ctx context.Context, id, digest string, sign func(offer trace.Grant, now time.Time) trace.Grant) (Request, error) {
	return a.updateRequest(ctx, id, func(t *txn, r *record) error {
		if digest != r.Digest || r.Held && r.Effect.Digest(a.store.Salt()) != digest {
			return fmt.Errorf("%w: the request is for another effect than the one approved", ErrDigestMismatch)
		}
		g := sign(trace.Grant{ID: trace.NewID(), Request: r.ID, Digest: r.Digest, Opened: r.Opened, Expires: t.now.Add(r.GrantTTL)}, t.now)
		again := slices.ContainsFunc(r.Grants, func(have trace.Grant) bool {
			return have.Key == g.Key && have.Subject == g.Subject && slices.Equal(have.Groups, g.Groups)
		})
		switch {
		case again && (r.State.Open() || r.State.Started()), r.State == Allowed:
			return nil
		case !r.State.Open():
			return r.closedErr()
		}
		if err := r.fits(g); err != nil {
			return err
		}
		t.log(r, trace.Draft{Type: trace.RequestGranted, Data: g})
		r.Grants = append(r.Grants, g)
		r.tally()
		return nil
	})
}

func (r *record) fits(g trace.Grant) error {
	if g.Request != r.ID || g.Digest != r.Digest || g.Opened != r.Opened {
		return fmt.Errorf("%w: the grant is for another request", ErrDigestMismatch)
	}
	return nil
}

// tally sets the state of an open request from its grants.
func (r *record) tally() {
	switch {
	case !r.Held:
	case r.approved():
		r.become(Approved)
	default:
		r.become(Pending)
	}
}

// discard drops the grants that are no good, which may make the request wait again.
func (t *txn) discard(r *record, bad func(trace.Grant) bool) {
	var dropped trace.Grants
	r.Grants = slices.DeleteFunc(r.Grants, func(g trace.Grant) bool {
		drop := bad(g)
		if drop {
			dropped.IDs = append(dropped.IDs, g.ID)
		}
		return drop
	})
	if dropped.IDs != nil {
		t.log(r, trace.Draft{Type: trace.GrantDiscarded, Data: dropped})
		r.tally()
	}
}

// Reject refuses an open request for good, in a person's name. The reason is
// for the model, and is content.
func (a *Authority) Reject(ctx context.Context, id, by, reason string) error {
	why := ErrRejected
	if reason != "" {
		why = fmt.Errorf("%w: %s", ErrRejected, reason)
	}
	return a.end(ctx, id, Rejected, why, by)
}

// Revoke withdraws an open request, and with it any grants.
func (a *Authority) Revoke(ctx context.Context, id, by string) error {
	return a.end(ctx, id, Revoked, ErrRevoked, by)
}

func (a *Authority) end(ctx context.Context, id string, state State, why error, by string) error {
	_, err := a.updateRequest(ctx, id, func(t *txn, r *record) error {
		switch {
		case r.State.Open():
			t.close(r, state, why, by)
		case r.State != state || r.ReplacedBy != "": // else the wish is already granted
			return r.closedErr()
		}
		return nil
	})
	return err
}

// Cancel revokes a request that is open. If it is running, its worker is asked
// to stop when it next renews its lease.
func (a *Authority) Cancel(ctx context.Context, id string) error {
	_, err := a.updateRequest(ctx, id, func(t *txn, r *record) error {
		switch {
		case r.State.Open():
			t.close(r, Revoked, fmt.Errorf("%w: cancelled", ErrRevoked), "")
		case r.State == Running && !r.Cancelled:
			r.Cancelled = true
			t.log(r, trace.Draft{Type: trace.JobCancelled, Data: r.job()})
		}
		return nil
	})
	return err
}
