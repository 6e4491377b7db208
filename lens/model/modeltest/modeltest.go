// Package modeltest has stand-ins for a language model, for tests and recordings.
// They name themselves as scripted wherever a provider is reported.
package modeltest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/ailens/ailens/lens/model"
)

// A Script is a worker that answers with a function, a word at a time.
type Script struct {
	Answer func(model.Job) (string, error)
	// Info overrides what it reports: by default, every capability, on-device, with
	// prompts of 2,000 characters in a context of 8,000.
	Info model.Info

	mu   sync.Mutex
	jobs []model.Job
}

// Says returns a Script that gives some answers in turn, and then the last again.
func Says(answers ...string) *Script {
	s := new(Script)
	s.Answer = func(model.Job) (string, error) { return answers[min(len(s.Jobs()), len(answers))-1], nil }
	return s
}

// Jobs returns what it has been asked so far.
func (s *Script) Jobs() []model.Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.jobs)
}

// Inspect implements [model.Worker].
func (s *Script) Inspect(context.Context) (model.Info, error) {
	info := s.Info
	info.Provider, info.Boundary = "scripted model", cmp.Or(info.Boundary, model.OnDevice)
	info.MaxPromptChars, info.ContextChars = cmp.Or(info.MaxPromptChars, 2000), cmp.Or(info.ContextChars, 8000)
	if info.Capabilities == nil {
		info.Capabilities = map[model.Kind]model.State{}
		for _, kind := range model.Kinds() {
			info.Capabilities[kind] = model.Available
		}
	}
	return info, nil
}

// Stream implements [model.Worker].
func (s *Script) Stream(ctx context.Context, job model.Job) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		s.mu.Lock()
		s.jobs = append(s.jobs, job)
		s.mu.Unlock()
		answer, err := s.Answer(job)
		for word := range strings.SplitAfterSeq(answer, " ") {
			if ctx.Err() != nil {
				break
			} else if !yield(word, nil) {
				return
			}
		}
		if err = cmp.Or(ctx.Err(), err); err != nil {
			yield("", err)
		}
	}
}

// ServeHTTP makes the Script an OpenAI-compatible server. An error cuts the stream.
func (s *Script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.URL.Path, "/models") {
		fmt.Fprint(w, `{"data": [{"id": "scripted"}]}`)
		return
	}
	var req struct {
		Messages []struct{ Content string }
		Format   struct {
			Schema struct{ Schema json.RawMessage } `json:"json_schema"`
		} `json:"response_format"`
	}
	if json.NewDecoder(r.Body).Decode(&req) != nil || len(req.Messages) == 0 {
		http.Error(w, `{"error": {"message": "no messages"}}`, http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	job := model.Job{Kind: model.Prompt, Input: req.Messages[len(req.Messages)-1].Content, Schema: req.Format.Schema.Schema}
	for word, err := range s.Stream(r.Context(), job) {
		if err != nil {
			return
		}
		text, _ := json.Marshal(word)
		fmt.Fprintf(w, "data: {\"choices\": [{\"delta\": {\"content\": %s}}]}\n\n", text)
	}
	fmt.Fprint(w, "data: {\"choices\": [{\"delta\": {}, \"finish_reason\": \"stop\"}]}\n\ndata: [DONE]\n\n")
}
