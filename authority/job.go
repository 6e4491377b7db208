package authority

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/trace"
)

// A Job is a request that has started. Only its holder can say how it ended.
// The zero value cannot be finished.
type Job struct {
	Request // as it stood at the start: ID is the request's, and Job the job's own

	a      *Authority
	id     string // the request's, safe from changes to the snapshot
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	renewal *time.Timer
	notes   []trace.Draft // the worker's own events, stored with the outcome
}

func (a *Authority) newJob(ctx context.Context, req Request) *Job {
	j := &Job{Request: req, a: a, id: req.ID}
	j.ctx, j.cancel = context.WithCancelCause(trace.WithRecorder(ctx, j.note))
	j.mu.Lock()
	defer j.mu.Unlock()
	j.renewal = time.AfterFunc(a.limits.Lease/3, func() { j.renew(ctx) })
	return j
}

// Context returns a context for the work. It ends with the one that started the
// job, or when someone cancels the job. [trace.Record] on it adds to the job's run.
func (j *Job) Context() context.Context { return j.ctx }

func (j *Job) note(d trace.Draft) {
	j.mu.Lock()
	defer j.mu.Unlock()
	d.Cause = 0 // a worker cannot know the places in the run
	// One that cannot be written must not keep the outcome from being stored.
	trial := trace.Run{CaptureUntil: d.Time.Add(time.Hour)}
	if _, err := trial.Append(d); err == nil && !trace.Judged(d.Type) {
		j.notes = append(j.notes, d)
	}
}

func (j *Job) renew(ctx context.Context) {
	var running, cancelled bool
	_, err := j.a.updateRequest(ctx, j.id, func(t *txn, r *record) error {
		if running, cancelled = r.State == Running, r.Cancelled; running {
			r.LeaseUntil, r.dirty = t.now.Add(t.limits.Lease), true
		}
		return nil
	})
	if cancelled {
		j.cancel(fmt.Errorf("the job was cancelled: %w", context.Canceled))
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.renewal != nil && ctx.Err() == nil && (running || err != nil) {
		j.renewal.Reset(j.a.limits.Lease / 3)
	}
}

// Finish records the job's outcome: its output, or the error it failed with.
// An error that matches [ErrOutcomeUnknown], or is a context's, says that the effect
// may or may not have happened. Output that is not JSON is kept as a string.
//
// Finish goes ahead even if ctx has ended, but then takes it that the caller has
// gone, and keeps the outcome for the next identical call. A late Finish
// resolves a job that was given up as [OutcomeUnknown].
func (j *Job) Finish(ctx context.Context, output json.RawMessage, failure error) (Request, error) {
	if j.a == nil {
		return Request{}, ErrUnknownRequest
	}
	defer j.stop()
	output = storable(output)
	j.mu.Lock()
	notes := j.notes
	j.notes = nil
	j.mu.Unlock()
	return j.a.updateRequest(context.WithoutCancel(ctx), j.id, func(t *txn, r *record) error {
		if r.State != Running && r.State != OutcomeUnknown {
			return r.closedErr()
		}
		for _, d := range notes {
			t.log(r, d)
		}
		t.finish(r, output, failure)
		if ctx.Err() == nil {
			r.deliver()
		}
		return nil
	})
}

// storable returns a copy of output that a record can hold.
func storable(output json.RawMessage) json.RawMessage {
	nested := slices.Concat([]byte(`{"":`), output, []byte("}")) // as deep as it will be there
	switch {
	case len(output) == 0:
		return nil
	case !output.IsValid(recordOptions) || !nested.IsValid(recordOptions):
		return canon.AppendString(nil, string(output))
	}
	return nested[4 : len(nested)-1]
}

func (j *Job) stop() {
	j.cancel(nil)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.renewal != nil {
		j.renewal.Stop()
		j.renewal = nil
	}
}

func (t *txn) finish(r *record, output json.RawMessage, failure error) {
	state := Completed
	r.Output, r.Refusal, r.Message = output, "", ""
	if errors.Is(failure, ErrOutcomeUnknown) || errors.Is(failure, context.Canceled) || errors.Is(failure, context.DeadlineExceeded) {
		state = OutcomeUnknown
		r.setErr(string(OutcomeUnknown), failure)
	} else if failure != nil {
		state, r.Message = Failed, failure.Error()
	}
	finished := r.job()
	finished.Outcome, finished.OutputBytes, finished.By = string(state), len(output), r.ResolvedBy
	t.log(r, trace.Draft{Type: trace.JobFinished, Data: finished, Content: struct {
		Output  trace.Text `json:"output,omitempty"`
		Message string     `json:"message,omitempty"`
	}{trace.Text(output), r.Message}})
	r.become(state)
}
