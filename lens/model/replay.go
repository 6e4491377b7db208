package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"sync"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/trace"
)

// ErrNotRecorded is the error of a [Replay] worker for a job that is not in its trace.
var ErrNotRecorded = errors.New("the recorded trace has no answer to this prompt")

const replayPrefix = "replay of "

// Replay returns a worker that gives the answers in an exported trace, which any
// worker leaves when content capture is on. It reports the recorded worker's limits
// and boundary, so that the same prompts are made, and names itself a replay. A trace that
// does not verify is refused.
func Replay(export io.Reader) (Worker, error) {
	w := &replay{answers: map[string][]*recording{}}
	open, running := map[string]*recording{}, map[string]int{} // prompts, by run
	anyGrant := func(trace.Grant) error { return nil }         // nothing is run on them
	_, err := trace.ReadAny(export, anyGrant, func(e trace.Event) {
		var content struct {
			Job
			Text, Error string // of a chunk, and of a prompt that failed
		}
		_ = json.Unmarshal(e.Content, &content)
		switch r := open[e.Run]; {
		case e.Type == trace.InspectFinished:
			w.info = trace.DataOf[Info](e)
		case e.Type == trace.PromptStarted:
			// A chunk does not name its prompt, so of two at once neither is kept.
			delete(open, e.Run)
			if running[e.Run]++; running[e.Run] == 1 && content.Input != "" {
				open[e.Run] = &recording{job: keyOf(content.Job)}
			}
		case r == nil:
		case e.Type == trace.PromptChunk && content.Text == "": // capture lapsed in the middle
			delete(open, e.Run)
		case e.Type == trace.PromptChunk:
			r.chunks = append(r.chunks, content.Text)
		case e.Type == trace.PromptFinished:
			if outcome := trace.DataOf[trace.PromptEnd](e).Outcome; outcome != "completed" {
				r.err = fmt.Errorf("the recorded prompt ended as %s: %s", outcome, cmp.Or(content.Error, "no reason was kept"))
			}
			w.answers[r.job] = append(w.answers[r.job], r)
			delete(open, e.Run)
		}
		if e.Type == trace.PromptFinished {
			running[e.Run]--
		}
	})
	if err != nil {
		return nil, err
	}
	if len(w.answers) == 0 || w.info.Provider == "" {
		return nil, errors.New("the trace has no prompt with its content: record it with capture on, one prompt at a time")
	}
	w.info.Provider = replayPrefix + strings.TrimPrefix(w.info.Provider, replayPrefix)
	return w, nil
}

type replay struct {
	info    Info
	mu      sync.Mutex
	answers map[string][]*recording
}

type recording struct {
	job    string
	chunks []string
	err    error
}

func keyOf(job Job) string {
	key, _ := canon.Marshal(job) // a job that is not JSON matches none
	return string(key)
}

func (w *replay) Inspect(context.Context) (Info, error) { return w.info, nil }

// next returns a job's answers in the order recorded, and then the last again.
func (w *replay) next(job Job) *recording {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := keyOf(job)
	answers := w.answers[key]
	if len(answers) == 0 {
		return &recording{err: ErrNotRecorded}
	}
	w.answers[key] = answers[min(1, len(answers)-1):]
	return answers[0]
}

func (w *replay) Stream(ctx context.Context, job Job) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		r := w.next(job)
		for i := 0; i < len(r.chunks) && ctx.Err() == nil; i++ {
			if !yield(r.chunks[i], nil) {
				return
			}
		}
		if err := cmp.Or(ctx.Err(), r.err); err != nil {
			yield("", err)
		}
	}
}
