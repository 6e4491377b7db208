package coordinator_test

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/coordinator"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/authority/storetest"
	"github.com/ailens/ailens/trace"
)

type fixture struct {
	*coordinator.Coordinator
	t        *testing.T
	host     *authority.Authority
	approver *issuer.Issuer
	skew     atomic.Int64
}

var (
	mail    = authority.Effect{Tool: "mail", Definition: "v1", Target: "here"}
	allowed = authority.Proposal{Effect: mail, Decision: trace.Decision{Class: "allow"}}
)

func setUp(t *testing.T) *fixture {
	store, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "lens.db"))
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{t: t, approver: issuer.New(store, issuer.NewKey("ada"))}
	f.host = authority.New(storetest.Skew(store, &f.skew), &authority.Options{Approvers: f.approver.Public()})
	f.Coordinator = coordinator.New(f.host)
	t.Cleanup(func() {
		var export strings.Builder
		_, err := f.host.Export(context.Background(), &export, "")
		_, invalid := trace.Verify(strings.NewReader(export.String()), trace.VerifyOptions{CheckGrant: f.approver.Public().Check})
		if err := errors.Join(err, invalid, store.Close()); err != nil {
			t.Error(err)
		}
	})
	return f
}

// worker answers with its own name.
func worker(name string, prepare func(context.Context) error) coordinator.Worker {
	return coordinator.Worker{
		Name: name, Target: "here", Capabilities: []coordinator.Capability{{Tool: "mail"}}, Prepare: prepare,
		Run: func(context.Context, authority.Request) (json.RawMessage, error) { return json.Marshal(name) },
	}
}

func (f *fixture) submit(p authority.Proposal, state authority.State, want error) authority.Request {
	f.t.Helper()
	req, err := f.Submit(f.t.Context(), p)
	if req.State != state || !errors.Is(err, want) {
		f.t.Fatalf("got %s (%v), want %s (%v)", req.State, err, state, want)
	}
	return req
}

func (f *fixture) approved() authority.Proposal {
	req := f.submit(authority.Proposal{Effect: mail}, authority.Pending, nil)
	if err := f.approver.Approve(f.t.Context(), req.ID, req.Digest); err != nil {
		f.t.Fatal(err)
	}
	return authority.Proposal{Effect: mail, Resumes: req.ID}
}

func TestOnlyAMatchingWorkerGetsTheJob(t *testing.T) {
	f := setUp(t)
	elsewhere, otherTool, otherVersion := worker("a", nil), worker("b", nil), worker("c", nil)
	elsewhere.Target, otherTool.Capabilities[0].Tool, otherVersion.Capabilities[0].Definition = "there", "fax", "v2"
	f.Register(elsewhere)
	f.Register(otherTool)
	f.Register(otherVersion)
	f.Register(worker("gone", nil))()

	p, keyed := f.approved(), allowed
	keyed.Key, keyed.Effect.Args = "k", []byte(`{"n":1}`)
	f.submit(p, authority.Approved, authority.ErrWorkerUnavailable)
	f.submit(keyed, authority.Revoked, authority.ErrWorkerUnavailable)

	f.Register(worker("match", nil))
	for _, p := range []authority.Proposal{p, keyed} {
		if req := f.submit(p, authority.Completed, nil); string(req.Output) != `"match"` {
			t.Errorf("run by %s", req.Output)
		}
	}
}

func TestAnUnreadyWorkerPassesTheJobOn(t *testing.T) {
	f := setUp(t)
	f.Register(worker("panics", func(context.Context) error { panic("no") }))
	f.Register(worker("slow", func(context.Context) error { f.skew.Add(int64(31 * time.Second)); return nil }))
	f.Register(worker("offline", func(context.Context) error { return errors.New("offline") }))
	p := f.approved()
	f.submit(p, authority.Approved, authority.ErrWorkerUnavailable)

	ready := worker("ready", func(context.Context) error { return nil })
	f.Register(ready)
	f.Register(worker("offline", func(context.Context) error { return errors.New("offline") }))
	if req := f.submit(p, authority.Completed, nil); req.Worker != "ready" || req.Attempt != 5 {
		t.Errorf("run by %s on attempt %d", req.Worker, req.Attempt)
	}
	f.submit(allowed, authority.Completed, nil)
}

func TestAJobThatHasNotStartedLapsesWithItsCaller(t *testing.T) {
	f := setUp(t)
	ctx, leave := context.WithCancel(t.Context())
	f.Register(worker("w", func(context.Context) error { leave(); return nil }))
	req, err := f.Submit(ctx, allowed)
	if req, _ = f.host.Get(t.Context(), req.ID); !errors.Is(err, context.Canceled) || req.State != authority.Revoked {
		t.Errorf("got %s (%v)", req.State, err)
	}
}

func TestCancel(t *testing.T) {
	f := setUp(t)
	w := worker("w", nil)
	w.Run = func(ctx context.Context, job authority.Request) (json.RawMessage, error) {
		if err := f.Cancel(t.Context(), job.ID); err != nil {
			return nil, err
		}
		<-ctx.Done()
		return nil, ctx.Err()
	}
	f.Register(w)
	f.submit(allowed, authority.OutcomeUnknown, context.Canceled)

	p := f.approved()
	if err := f.Cancel(t.Context(), p.Resumes); err != nil {
		t.Fatal(err)
	}
	f.submit(p, authority.Revoked, authority.ErrRevoked)
}

func TestAllowedCallsLeaveNoPayloadInTheStore(t *testing.T) {
	f := setUp(t)
	f.Register(worker("w", nil))
	ran := f.submit(allowed, authority.Completed, nil)
	kept, err := f.host.Get(t.Context(), ran.ID)
	if err != nil || ran.Args == nil || ran.Output == nil || kept.Args != nil || kept.Output != nil {
		t.Errorf("the caller got %+v and the store kept %+v: %v", ran, kept, err)
	}
}

func TestShutdownWaitsForRunningJobsAndStartsNoMore(t *testing.T) {
	f := setUp(t)
	running, done := make(chan bool), make(chan error)
	w := worker("w", nil)
	w.Run = func(ctx context.Context, _ authority.Request) (json.RawMessage, error) {
		close(running)
		<-ctx.Done()
		return nil, nil
	}
	f.Register(w)
	go func() {
		_, err := f.Submit(t.Context(), allowed)
		done <- err
	}()
	<-running
	ended, end := context.WithCancel(t.Context())
	end()
	if err := f.Shutdown(ended); !errors.Is(err, context.Canceled) {
		t.Errorf("with a job running, got %v", err)
	}
	if err := errors.Join(f.Shutdown(t.Context()), <-done); err != nil {
		t.Error(err)
	}
	f.submit(f.approved(), authority.Approved, authority.ErrWorkerUnavailable)
}

func TestShutdownLeavesTheGrantOfAJobThatIsGettingReady(t *testing.T) {
	f := setUp(t)
	ended, end := context.WithCancel(t.Context())
	end()
	f.Register(worker("next", nil))
	f.Register(worker("slow", func(context.Context) error {
		if err := f.Shutdown(ended); !errors.Is(err, context.Canceled) {
			t.Errorf("with a worker getting ready, got %v", err)
		}
		return nil
	}))
	p := f.approved()
	f.submit(p, authority.Approved, authority.ErrWorkerUnavailable)

	f.Coordinator = coordinator.New(f.host)
	f.Register(worker("elsewhere", nil))
	f.submit(p, authority.Completed, nil)
}

func TestALateOutcomeResolvesAnUnknownOne(t *testing.T) {
	f := setUp(t)
	var late func(json.RawMessage, error) error
	w := worker("w", nil)
	w.Run = func(ctx context.Context, _ authority.Request) (json.RawMessage, error) {
		late = coordinator.Late(ctx)
		return nil, authority.ErrOutcomeUnknown
	}
	f.Register(w)
	req := f.submit(f.approved(), authority.OutcomeUnknown, authority.ErrOutcomeUnknown)
	if err := late([]byte("7"), nil); err != nil {
		t.Fatal(err)
	}
	if req, err := f.host.Get(t.Context(), req.ID); req.State != authority.Completed || string(req.Output) != "7" {
		t.Errorf("got %s with %s: %v", req.State, req.Output, err)
	}
}

func TestComputeAndRequestsReachDifferentWorkers(t *testing.T) {
	f := setUp(t)
	remove := f.Register(worker("acts", nil))
	if _, err := f.Compute(t.Context(), mail); !errors.Is(err, authority.ErrWorkerUnavailable) {
		t.Errorf("got %v", err)
	}
	remove()
	thinks := worker("thinks", nil)
	thinks.Capabilities[0].NoEffect = true
	f.Register(thinks)
	if output, err := f.Compute(t.Context(), mail); err != nil || string(output) != `"thinks"` {
		t.Errorf("got %s: %v", output, err)
	}
	f.submit(allowed, authority.Revoked, authority.ErrWorkerUnavailable)
}
