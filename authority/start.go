package authority

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/ailens/ailens/internal/refusal"
	"github.com/ailens/ailens/trace"
)

// Start consumes a request's approval and starts its one job, provided that
// effect is the one requested. The caller then performs [Job.Args] and calls
// [Job.Finish]. The job is kept alive until then, or until ctx ends.
// An allowed request that would exceed a budget gives [ErrPending], and awaits approval.
func (a *Authority) Start(ctx context.Context, id string, effect Effect) (*Job, error) {
	return a.start(ctx, id, effect, func(t *txn, r *record) error { return t.lease(r, "host") })
}

// Dispatch is [Authority.Request] and, if the request is ready, its lease to a
// worker and its start, all in one transaction. The job is nil unless it started.
// A proposal that joins a request never starts it, since the decision was not made
// on that request's own details: follow it with one that Resumes it.
// No worker, "", refuses a ready request with [ErrWorkerUnavailable].
func (a *Authority) Dispatch(ctx context.Context, p Proposal, worker string) (Request, *Job, error) {
	req, ran, err := a.propose(ctx, p, func(t *txn, r *record) error {
		if err := t.lease(r, worker); err != nil {
			return err
		}
		return t.start(r)
	})
	if err != nil || !ran {
		return req, nil, err
	}
	return req, a.newJob(ctx, req), nil
}

// A Lease is one worker's exclusive right to start a request, for a short time.
// It consumes nothing: if it runs out, the request can be leased again.
type Lease struct {
	a       *Authority
	request string
	attempt int
}

// Lease leases a ready request to a worker that must get ready before it starts.
func (a *Authority) Lease(ctx context.Context, id, worker string) (*Lease, error) {
	req, err := a.updateRequest(ctx, id, func(t *txn, r *record) error { return t.lease(r, worker) })
	if err != nil {
		return nil, err
	}
	return &Lease{a, id, req.Attempt}, nil
}

// Duration returns how long the lease lasts from when it was taken.
func (l *Lease) Duration() time.Duration { return l.a.limits.Lease }

// Start is [Authority.Start] under the lease.
func (l *Lease) Start(ctx context.Context, effect Effect) (*Job, error) {
	if l.a == nil {
		return nil, ErrLeaseLost
	}
	return l.a.start(ctx, l.request, effect, func(t *txn, r *record) error {
		if r.Attempt != l.attempt || !t.now.Before(r.LeaseUntil) {
			return fmt.Errorf("%w: lease %d has run out", ErrLeaseLost, l.attempt)
		}
		return nil
	})
}

// Release gives the lease up without starting.
func (l *Lease) Release(ctx context.Context) error {
	_, err := l.a.updateRequest(ctx, l.request, func(t *txn, r *record) error {
		if r.Attempt == l.attempt {
			t.release(r)
		}
		return nil
	})
	return err
}

func (a *Authority) start(ctx context.Context, id string, effect Effect, holdLease func(*txn, *record) error) (*Job, error) {
	effect, err := effect.canonical()
	if err != nil {
		return nil, err
	}
	digest := effect.Digest(a.store.Salt())
	req, err := a.updateRequest(ctx, id, func(t *txn, r *record) error {
		if digest != r.Digest {
			return fmt.Errorf("%w: the effect is not the one in the request", ErrDigestMismatch)
		}
		if err := r.ready(); err != nil {
			return err
		}
		if err := holdLease(t, r); err != nil {
			return err
		}
		r.Effect = effect
		return t.start(r)
	})
	if err != nil {
		return nil, err
	}
	return a.newJob(ctx, req), nil
}

// ready returns why a request cannot start now, if it cannot.
func (r *record) ready() error {
	switch {
	case !r.State.Open():
		r.deliver()
		return r.closedErr()
	case r.Forbidden:
		return refusal.PolicyDenied
	case r.State == Pending:
		return ErrPending
	}
	return nil
}

func (t *txn) lease(r *record, worker string) error {
	if err := r.ready(); err != nil {
		return err
	}
	switch {
	case t.now.Before(r.LeaseUntil):
		return fmt.Errorf("%w: worker %q is about to start the request", ErrLeaseHeld, r.Worker)
	case worker == "":
		err := fmt.Errorf("%w: no worker can run %s", ErrWorkerUnavailable, r.Tool)
		if !r.Held { // nobody will come back for it
			t.close(r, Revoked, err, "")
		}
		return err
	}
	t.release(r)
	r.Job, r.Worker, r.LeaseUntil = cmp.Or(r.Job, trace.NewID()), worker, t.now.Add(t.limits.Lease)
	r.Attempt++
	t.log(r, trace.Draft{Type: trace.JobLeased, Data: r.job()})
	return nil
}

func (t *txn) release(r *record) {
	if r.State.Open() && !r.LeaseUntil.IsZero() {
		r.LeaseUntil = time.Time{}
		t.log(r, trace.Draft{Type: trace.JobReleased, Data: r.job()})
	}
}

// start is START, for a ready request under a lease.
func (t *txn) start(r *record) error {
	pay := t.charge
	if r.Held {
		pay = t.consume
	}
	if err := pay(r); err != nil {
		return err
	}
	started := r.job()
	started.Digest = r.Digest
	t.log(r, trace.Draft{Type: trace.JobStarted, Data: started})
	r.LeaseUntil = t.now.Add(t.limits.Lease)
	r.become(Running)
	return nil
}

// consume spends a request's grants. One that does not count is dropped rather
// than held against the request, so that a stranger's grant blocks nothing.
func (t *txn) consume(r *record) error {
	approvers, err := t.trust.Approvers()
	if err != nil {
		return fmt.Errorf("authority: reading the trusted keys: %w", err)
	}
	distrust := ErrUntrustedApprover
	t.discard(r, func(g trace.Grant) bool {
		err := cmp.Or(r.fits(g), approvers.Check(g))
		if err != nil {
			distrust = err
		}
		return err != nil
	})
	if !r.approved() {
		r.tally()
		t.release(r)
		return distrust
	}
	var used trace.Grants
	for _, g := range r.Grants {
		used.IDs = append(used.IDs, g.ID)
	}
	t.log(r, trace.Draft{Type: trace.GrantConsumed, Data: used})
	return nil
}

func (r *record) job() trace.Job { return trace.Job{ID: r.Job, Worker: r.Worker, Attempt: r.Attempt} }
