// Package lifecycle takes a job through a model worker, and records each step. It is
// not for hosts, whose jobs go through the coordinator.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/trace"
)

// maxOutputBytes stops a model that never does.
const maxOutputBytes = 4 << 20

// failure is content, since an error may quote the prompt.
func failure(err error) any {
	if err == nil {
		return nil
	}
	return map[string]string{"error": err.Error()}
}

func millisecondsSince(start time.Time) *float64 {
	return new(float64(time.Since(start).Microseconds()) / 1000)
}

// Inspect asks a worker what it can do, and records that in the run of ctx.
func Inspect(ctx context.Context, w model.Worker) (model.Info, error) {
	trace.Record(ctx, trace.Draft{Type: trace.InspectStarted})
	info, err := inspect(ctx, w)
	if err != nil {
		trace.Record(ctx, trace.Draft{Type: trace.InspectFailed, Content: failure(err)})
		return model.Info{}, err
	}
	trace.Record(ctx, trace.Draft{Type: trace.InspectFinished, Data: info})
	return info, nil
}

func inspect(ctx context.Context, w model.Worker) (model.Info, error) {
	if w == nil {
		return model.Info{}, fmt.Errorf("%w: there is no model", model.ErrUnavailable)
	}
	info, err := w.Inspect(ctx)
	if err != nil && ctx.Err() == nil && !errors.Is(err, model.ErrUnavailable) {
		err = fmt.Errorf("%w: %w", model.ErrUnavailable, err)
	}
	if !info.Boundary.Local() {
		info.Boundary = model.Remote
	}
	return info, err
}

// Do has a worker do a job, and records its lifecycle in the run of ctx. It passes
// each piece of the answer to chunk, if that is not nil. After an error, the text is
// what had arrived.
func Do(ctx context.Context, w model.Worker, job model.Job, chunk func(string)) (string, error) {
	if strings.TrimSpace(job.Input) == "" {
		return "", model.ErrEmpty
	}
	if job.Kind == model.Translate && job.To == "" {
		return "", errors.New("the translation names no language to translate into")
	}
	chars := utf8.RuneCountInString(job.Input)
	switch info, err := inspect(ctx, w); {
	case err != nil:
		return "", err
	case !info.Can(job.Kind):
		return "", fmt.Errorf("%w: %s cannot do a %s job", model.ErrUnavailable, info.Provider, job.Kind)
	case job.Private && !info.Boundary.Local():
		return "", fmt.Errorf("%w: the job is private, and %s is remote", model.ErrUnavailable, info.Provider)
	case chars > info.ContextChars:
		return "", fmt.Errorf("the input has %d characters, over the worker's limit of %d", chars, info.ContextChars)
	}
	var session model.Streamer = w
	if w, ok := w.(model.SessionWorker); ok {
		var release func()
		var err error
		if session, release, err = Open(ctx, w, job); err != nil {
			return "", err
		}
		defer release()
	}
	trace.Record(ctx, trace.Draft{Type: trace.PromptStarted, Data: trace.PromptStart{InputChars: chars}, Content: job})
	if err := ctx.Err(); err != nil { // perhaps because that could not be stored
		trace.Record(ctx, trace.Draft{Type: trace.PromptFinished, Data: trace.PromptEnd{Outcome: trace.OutcomeOf(err)}})
		return "", err
	}
	return stream(ctx, session, job, chunk)
}

// Open creates a session, and records that in the run of ctx. By itself it serves to
// download a model ahead of its first job.
func Open(ctx context.Context, w model.SessionWorker, job model.Job) (session model.Streamer, release func(), err error) {
	trace.Record(ctx, trace.Draft{Type: trace.SessionStarted})
	start := time.Now()
	session, release, err = w.Open(ctx, job, func(loaded float64) {
		trace.Record(ctx, trace.Draft{Type: trace.DownloadProgress, Data: trace.Download{Loaded: loaded}})
	})
	ended := trace.Draft{Type: trace.SessionFinished, Data: trace.Session{DurationMs: millisecondsSince(start)}, Content: failure(err)}
	if err != nil {
		ended.Type = trace.SessionFailed
	}
	trace.Record(ctx, ended)
	return session, release, err
}

func stream(ctx context.Context, session model.Streamer, job model.Job, chunk func(string)) (_ string, err error) {
	var answer strings.Builder
	var end trace.PromptEnd
	start := time.Now()
	for text, failed := range session.Stream(ctx, job) {
		if err = failed; err == nil && answer.Len()+len(text) > maxOutputBytes {
			err = fmt.Errorf("the answer is over the limit of %d bytes", maxOutputBytes)
		}
		if err != nil {
			break
		}
		if text == "" {
			continue
		}
		piece := trace.Chunk{Index: end.Chunks, Chars: utf8.RuneCountInString(text), ElapsedMs: *millisecondsSince(start)}
		if end.Chunks == 0 {
			end.TimeToFirstChunkMs = &piece.ElapsedMs
		}
		end.Chunks, end.OutputChars = end.Chunks+1, end.OutputChars+piece.Chars
		trace.Record(ctx, trace.Draft{Type: trace.PromptChunk, Data: piece, Content: map[string]string{"text": text}})
		if answer.WriteString(text); chunk != nil {
			chunk(text)
		}
	}
	if err != nil && ctx.Err() != nil { // whatever the worker made of being stopped
		err = ctx.Err()
	} else if err == nil && strings.TrimSpace(answer.String()) == "" {
		err = errors.New("the model's answer is empty")
	}
	end.Outcome, end.TotalMs = trace.OutcomeOf(err), millisecondsSince(start)
	trace.Record(ctx, trace.Draft{Type: trace.PromptFinished, Data: end, Content: failure(err)})
	return answer.String(), err
}
