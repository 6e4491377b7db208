package coordinator_test

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/trace"
)

func ready(context.Context) error { return nil }

func TestAWorkerThatPreparesGetsOnlyWhatMayStart(t *testing.T) {
	f := setUp(t)
	f.Register(worker("w", ready))
	p := f.approved()
	f.submit(authority.Proposal{Effect: mail}, authority.Approved, nil) // a join

	refused := p
	refused.Refusal = authority.ErrRejected
	f.submit(refused, authority.Approved, authority.ErrRejected)

	lease, err := f.host.Lease(t.Context(), p.Resumes, "another")
	if err != nil {
		t.Fatal(err)
	}
	f.submit(p, authority.Approved, authority.ErrLeaseHeld)
	if err := lease.Release(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.submit(p, authority.Completed, nil)

	costly := allowed
	costly.Budgets = []authority.Budget{{Key: "k", Amount: 2, Max: 1, Window: time.Hour}}
	f.submit(costly, authority.Pending, nil)
}

func TestAnApprovalOutlastsACallerWhoLeaves(t *testing.T) {
	f := setUp(t)
	ctx, leave := context.WithCancel(t.Context())
	f.Register(worker("w", func(context.Context) error { leave(); return nil }))
	p := f.approved()
	if _, err := f.Submit(ctx, p); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	f.submit(p, authority.Completed, nil)
}

func TestAnUnreadyWorkerSaysWhy(t *testing.T) {
	f := setUp(t)
	f.Register(worker("w", func(context.Context) error { return errors.New("offline") }))
	if _, err := f.Submit(t.Context(), f.approved()); err == nil || !strings.Contains(err.Error(), "w: offline") {
		t.Errorf("got %v", err)
	}
}

func TestAWorkerThatVanishesLeavesTheOutcomeUnknown(t *testing.T) {
	f := setUp(t)
	w := worker("w", nil)
	w.Run = func(context.Context, authority.Request) (json.RawMessage, error) { runtime.Goexit(); return nil, nil }
	f.Register(w)
	p, gone := f.approved(), make(chan struct{})
	go func() {
		defer close(gone)
		_, _ = f.Submit(t.Context(), p)
	}()
	<-gone
	f.submit(p, authority.OutcomeUnknown, authority.ErrConsumed)
}

func TestAnEffectCannotBeComputed(t *testing.T) {
	f := setUp(t)
	f.Register(worker("w", nil))
	if _, err := f.Compute(trace.WithRecorder(t.Context(), func(trace.Draft) {}), mail); !errors.Is(err, authority.ErrWorkerUnavailable) {
		t.Errorf("got %v", err)
	}
}
