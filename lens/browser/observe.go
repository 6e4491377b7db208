package browser

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/internal/lifecycle"
	"github.com/ailens/ailens/lens/internal/prompt"
	"github.com/ailens/ailens/lens/internal/views"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/trace"
)

// maxObserved bounds the events that are kept in view. The store has them all.
const maxObserved = 2000

// An observatory holds the events of one tab's work since it was last cleared.
type observatory struct {
	mu      sync.Mutex
	events  []trace.Event
	summary trace.Summary
	runs    []string // in the order of their first events
	cleared []trace.Event
	changed chan struct{} // if not nil, closed at the next change
}

func (o *observatory) add(e trace.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case e.Type == trace.Cleared:
		o.events, o.runs, o.cleared = nil, nil, []trace.Event{e}
	case e.Seq == 1:
		o.runs = append(o.runs, e.Run)
	}
	if len(o.events) == maxObserved {
		o.events = slices.Clone(o.events[maxObserved/2:])
	}
	o.events = append(o.events, e)
	if o.summary.Add(e); o.changed != nil {
		close(o.changed)
		o.changed = nil
	}
}

type observation struct {
	Steps    []views.Step  `json:"steps"`
	Summary  trace.Summary `json:"summary"`
	Earlier  int           `json:"earlier"`  // events that are no longer in view
	Verified bool          `json:"verified"` // of a replay
}

// look also returns a channel that is closed at the next change.
func (o *observatory) look() (observation, <-chan struct{}) {
	o.mu.Lock()
	if o.changed == nil {
		o.changed = make(chan struct{})
	}
	events, summary, changed := o.events, o.summary, o.changed
	o.mu.Unlock()
	return observation{Steps: views.Timeline(events), Summary: summary, Earlier: summary.Events - len(events)}, changed
}

func (h *host) observe(ctx context.Context, in onTab, update func(any)) (struct{}, error) {
	for o := &h.tab(in.Tab).log; ; {
		seen, changed := o.look()
		update(seen)
		select {
		case <-changed:
			time.Sleep(100 * time.Millisecond) // one drawing serves a burst of chunks
		case <-ctx.Done():
			return struct{}{}, nil
		}
	}
}

// probe tries the browser's own model, and needs nothing of the page.
func (h *host) probe(ctx context.Context, in struct {
	Tab  int
	Step string // "inspect", "session" or "prompt"
	Text string
}, update func(any),
) (info model.Info, err error) {
	switch chars := prompt.Len(in.Text); {
	case in.Step == "prompt" && strings.TrimSpace(in.Text) == "":
		return info, model.ErrEmpty
	case chars > maxPromptChars:
		return info, fmt.Errorf("the prompt has %d characters, over the limit of %d", chars, maxPromptChars)
	}
	l, err := lens.New(lens.Config{Store: h.Store, Model: h.worker, OnEvent: h.tab(in.Tab).log.add})
	if err != nil {
		return info, err
	}
	started := trace.Draft{Type: trace.UnderstandStarted, Data: trace.Intent{Command: in.Step}}
	_, err = l.Trace(ctx, started, func(ctx context.Context) (end trace.Ending, err error) {
		switch info, err = l.Model(ctx); {
		case err != nil || in.Step == "inspect":
		case !info.Can(model.Prompt):
			err = fmt.Errorf("%w: the Prompt API is %s", model.ErrUnavailable, info.Capabilities[model.Prompt])
		case in.Step == "session":
			var release func()
			downloading := trace.WithRecorder(ctx, func(d trace.Draft) {
				if trace.Record(ctx, d); d.Type == trace.DownloadProgress {
					update(d.Data.(trace.Download).Loaded)
				}
			})
			if _, release, err = lifecycle.Open(downloading, h.worker, model.Job{Kind: model.Prompt}); err == nil {
				release()
				info, err = l.Model(ctx)
			}
		default:
			var answer string
			answer, err = l.Ask(ctx, model.Job{Kind: model.Prompt, Input: in.Text}, func(text string) { update(text) })
			end.OutputChars = prompt.Len(answer)
		}
		return end, err
	})
	return info, err
}

// clearTrace starts the view again. It takes nothing from the store.
func (h *host) clearTrace(_ context.Context, in onTab, _ func(any)) (struct{}, error) {
	run := trace.NewRun()
	e, err := run.Append(trace.Draft{Type: trace.Cleared})
	if err == nil {
		h.tab(in.Tab).log.add(e)
	}
	return struct{}{}, err
}

// exportTrace reads whole runs from the store, which also has what approvers added.
func (h *host) exportTrace(ctx context.Context, in onTab, _ func(any)) (string, error) {
	o := &h.tab(in.Tab).log
	o.mu.Lock()
	events, runs := slices.Clone(o.cleared), slices.Clone(o.runs)
	o.mu.Unlock()
	for _, run := range runs {
		for e, err := range h.requests.Events(ctx, run) {
			if err != nil {
				return "", err
			}
			events = append(events, e)
		}
	}
	var file strings.Builder
	err := trace.Export(&file, events)
	return file.String(), err
}

func (h *host) replayTrace(_ context.Context, in struct{ File string }, _ func(any)) (observation, error) {
	var o observatory
	verified, err := trace.ReadAny(strings.NewReader(in.File), authority.CheckSignature, o.add)
	seen, _ := o.look()
	seen.Verified = verified
	return seen, err
}
