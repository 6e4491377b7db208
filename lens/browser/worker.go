package browser

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"

	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/trace"
)

const (
	maxPromptChars = 2000
	// unknownWindow is assumed of a model that has not been downloaded.
	unknownWindow = 4000
	askTimeout    = 30 * time.Second

	// ruler is measured, and never prompted. Only Chromium's stand-in for a model
	// takes a token for each of its characters.
	ruler     = " the other people would understand something about this"
	echoModel = "echo model (Chromium's test stand-in, not a language model)"
)

// A worker is the browser's built-in model.
type worker struct {
	peer *peer
	// patience is how long creating a session may go without progress.
	patience time.Duration
}

var _ model.SessionWorker = worker{}

func (w worker) Inspect(ctx context.Context) (model.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	found, err := call[struct {
		States      map[model.Kind]model.State // "absent" where the API is not exposed
		Window      int
		RulerTokens int
	}](ctx, w.peer, "model.inspect", map[string]string{"ruler": ruler}, nil)
	info := model.Info{
		Provider: "browser Prompt API", Boundary: model.OnDevice, Capabilities: found.States,
		// A character a token is the one rate that is safe for most scripts.
		MaxPromptChars: maxPromptChars, ContextChars: cmp.Or(found.Window, unknownWindow),
	}
	if found.RulerTokens == len(ruler) {
		info.Model = echoModel
	}
	return info, err
}

func (w worker) Open(ctx context.Context, job model.Job, progress func(float64)) (model.Streamer, func(), error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// In a service worker, create waits for ever for a download that cannot start.
	stalled := time.AfterFunc(w.patience, func() { stop(fmt.Errorf("creating the session made no progress for %v", w.patience)) })
	defer stalled.Stop()

	job.Input, job.Schema = "", nil // which leave only once the prompt is on record
	s := session{Name: trace.NewID(), Job: job, peer: w.peer}
	release := func() { _ = w.peer.send(message{Kind: kindCall, Method: "model.release"}, s) }
	_, err := call[struct{}](ctx, w.peer, "model.open", s, func(value json.RawMessage) {
		var loaded float64
		if stalled.Reset(w.patience); json.Unmarshal(value, &loaded) == nil {
			progress(loaded)
		}
	})
	if err != nil {
		release()
		return nil, nil, cmp.Or(context.Cause(ctx), err)
	}
	return s, release, nil
}

func (w worker) Stream(ctx context.Context, job model.Job) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		s, release, err := w.Open(ctx, job, func(float64) {})
		if err != nil {
			yield("", err)
			return
		}
		defer release()
		s.Stream(ctx, job)(yield)
	}
}

// A session serves one job, so that no job sees another's text.
type session struct {
	Name string    `json:"session"`
	Job  model.Job `json:"job"`
	peer *peer
}

func (s session) Stream(ctx context.Context, job model.Job) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		wanted := true
		_, err := call[struct{}](ctx, s.peer, "model.stream", session{Name: s.Name, Job: job}, func(value json.RawMessage) {
			var text string
			err := json.Unmarshal(value, &text)
			if wanted = wanted && yield(text, err); !wanted {
				stop()
			}
		})
		if wanted && err != nil {
			yield("", err)
		}
	}
}
