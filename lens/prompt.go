package lens

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/coordinator"
	"github.com/ailens/ailens/lens/internal/lifecycle"
	"github.com/ailens/ailens/lens/internal/prompt"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/trace"
)

// UseModel makes w the worker for model jobs from now on. Nil means none.
func (l *Lens) UseModel(w model.Worker) {
	l.modelMu.Lock()
	defer l.modelMu.Unlock()
	if l.removeModel != nil {
		defer l.removeModel()
	}
	if l.model, l.removeModel = w, nil; w == nil {
		return
	}
	worker := coordinator.Worker{Name: "model", Target: l.target, Run: func(ctx context.Context, _ authority.Request) (json.RawMessage, error) {
		task := ctx.Value(taskKey{}).(*task)
		var err error
		task.answer, err = lifecycle.Do(ctx, w, task.job, task.chunk)
		return nil, err
	}}
	for _, kind := range model.Kinds() {
		worker.Capabilities = append(worker.Capabilities, coordinator.Capability{Tool: string(kind), NoEffect: true})
	}
	l.removeModel = l.coordinator.Register(worker)
}

// A task carries a typed job to its worker, and the stream back.
type task struct {
	job    model.Job
	chunk  func(string)
	answer string
}

type taskKey struct{}

// Model reports what the model can do now, and records that in the run of ctx. With
// no model, or one that cannot be reached, the error is [model.ErrUnavailable].
func (l *Lens) Model(ctx context.Context) (model.Info, error) {
	return lifecycle.Inspect(ctx, l.currentModel())
}

func (l *Lens) currentModel() model.Worker {
	l.modelMu.Lock()
	defer l.modelMu.Unlock()
	return l.model
}

// Ask has the model do one job, passing each piece of the answer to chunk if that is
// not nil. It is recorded in the run of ctx, as in a tool or in [Lens.Trace], and
// otherwise as a run of its own. After an error, the text is what had arrived.
func (l *Lens) Ask(ctx context.Context, job model.Job, chunk func(string)) (answer string, err error) {
	if !trace.Recording(ctx) {
		started := trace.Draft{Type: trace.UnderstandStarted, Data: trace.Intent{Command: string(job.Kind)}}
		_, err = l.Trace(ctx, started, func(ctx context.Context) (_ trace.Ending, err error) {
			if _, err = l.Model(ctx); err == nil {
				answer, err = l.Ask(ctx, job, chunk)
			}
			return trace.Ending{OutputChars: prompt.Len(answer)}, err
		})
		return answer, err
	}
	t := &task{job: job, chunk: chunk}
	_, err = l.coordinator.Compute(context.WithValue(ctx, taskKey{}, t), authority.Effect{Tool: string(job.Kind), Target: l.target})
	return t.answer, err
}

// PromptTool returns a tool named "prompt" that sends a text of 1 to 2,000 characters
// to the model, so that a prompt can be gated like any effect. While there is no
// model, its requests are refused as worker-unavailable and keep their grants.
func (l *Lens) PromptTool() Tool {
	const schema = `{"type":"object","additionalProperties":false,"required":["text"],` +
		`"properties":{"text":{"type":"string","minLength":1,"maxLength":2000,"pattern":"\\S"}}}`
	return Tool{
		Name: "prompt", Description: "Send a prompt to the language model", InputSchema: []byte(schema),
		Ready: func(ctx context.Context) error {
			info, err := l.Model(trace.WithRecorder(ctx, func(trace.Draft) {}))
			if err == nil && !info.Can(model.Prompt) {
				err = fmt.Errorf("%s cannot take a prompt", info.Provider)
			}
			return err
		},
		Run: func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
			var in struct{ Text string }
			_, err := l.Model(ctx)
			if err = cmp.Or(err, json.Unmarshal(args, &in)); err != nil {
				return nil, err
			}
			answer, err := l.Ask(ctx, model.Job{Kind: model.Prompt, Input: in.Text}, nil)
			if err != nil {
				return nil, err
			}
			return json.Marshal(answer)
		},
	}
}
