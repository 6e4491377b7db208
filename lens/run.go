package lens

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ailens/ailens/internal/refusal"
	"github.com/ailens/ailens/trace"
)

// A Run is the trace of one use of a mode other than Act. It is also in the store,
// if the Lens has one.
type Run []trace.Event

// ID returns the run's id.
func (r Run) ID() string {
	if len(r) == 0 {
		return ""
	}
	return r[0].Run
}

// A journal is a run being written.
type journal struct {
	*shared
	ctx context.Context

	mu     sync.Mutex
	chain  trace.Run
	events Run
	stored int
	err    error
}

func (j *journal) add(d trace.Draft) {
	j.mu.Lock()
	defer j.mu.Unlock()
	d.Cause = j.chain.Seq
	e, err := j.chain.Append(d)
	if j.err = cmp.Or(j.err, err); err != nil {
		return
	}
	j.events = append(j.events, e)
	if j.onEvent != nil {
		j.onEvent(e)
	}
	// A prompt is on record before it leaves, so a crash cannot hide that it did.
	if j.authority != nil && (d.Type == trace.PromptStarted || d.Type == trace.RunFinished) && j.err == nil {
		j.err = j.authority.Append(j.ctx, j.events[j.stored:])
		j.stored = len(j.events)
	}
}

// Trace runs work as one run, which begins with an event of the caller's and ends
// with how the work did. In between, [trace.Record] adds to it, and so does
// [Lens.Ask]. The modes are built on it, and a host's own can be.
func (l *Lens) Trace(ctx context.Context, started trace.Draft, work func(context.Context) (trace.Ending, error)) (Run, error) {
	j := &journal{shared: l.shared, ctx: context.WithoutCancel(ctx), chain: trace.NewRun()}
	j.chain.CaptureUntil = l.captureUntil()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ctx = trace.WithRecorder(ctx, func(d trace.Draft) {
		if j.add(d); j.failure() != nil { // no record, no prompt
			stop(j.failure())
		}
	})
	trace.Record(ctx, started)
	ending, err := work(ctx)

	finished := trace.Draft{Type: trace.RunFinished, Time: time.Now()}
	if ending.Outcome = cmp.Or(ending.Outcome, refusal.Of(err), trace.OutcomeOf(err)); err != nil {
		finished.Content = map[string]string{"error": err.Error()}
	}
	finished.Data = ending
	j.add(finished)
	return j.events, cmp.Or(j.failure(), err)
}

func (j *journal) failure() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err != nil {
		return fmt.Errorf("lens: recording the run: %w", j.err)
	}
	return nil
}

// on returns l for a caller on a page, if one is named.
func (l *Lens) on(url string) *Lens {
	caller := l.caller
	caller.URL = cmp.Or(url, caller.URL)
	return l.With(caller)
}
