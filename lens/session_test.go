package lens_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/lens/model/modeltest"
	"github.com/ailens/ailens/retrieval"
	"github.com/ailens/ailens/trace"
)

func TestEveryModeProjectsIntoOneState(t *testing.T) {
	w := newWorld(t, ask)
	w.config.Model = modeltest.Says("an answer [1]")
	governing(&w.config)
	w.withCorpus(retrieval.Document{ID: "tea.md", Text: "Tea is hot."})
	s, page := w.NewSession(), lens.Page{URL: "https://a.test/", Text: "Tea is good.", Selection: "Tea"}
	w.equal(s.State().Status, lens.Idle)
	s.Select(page)

	// The view of a live run is that of its export.
	check := func(mode lens.Mode, status lens.Status) lens.State {
		t.Helper()
		state := s.State()
		w.equal([]any{state.Selection, state.Mode, state.Inspect.Mode, state.Status}, []any{page, mode, mode, status})
		var exported []trace.Event
		for e, err := range trace.Read(strings.NewReader(w.export())) {
			if w.is(err, nil); e.Run == state.Inspect.Run {
				exported = append(exported, e)
			}
		}
		w.equal(*state.Inspect, lens.Inspect(exported))
		return state
	}
	must(s.Understand(w.ctx, lens.Task{Command: lens.Explain}))
	w.equal(check(lens.ModeUnderstand, lens.Completed).Result, "an answer [1]")
	must(s.Explore(w.ctx, lens.Question{}))
	w.equal(check(lens.ModeExplore, lens.Completed).Evidence[0].SourceID, "tea.md")
	must(s.Govern(w.ctx, content[0], content[1]))
	w.equal(check(lens.ModeGovern, lens.Completed).Decision.Action, "blur")

	held := must(s.Act(w.ctx, []byte(`{"name":"pay","arguments":{"to":"bo"}}`)))
	state := check(lens.ModeAct, lens.AwaitingApproval)
	w.equal([]any{string(state.Execution.Effect.Args), len(state.Inspect.Sections.Authority.Arguments), state.Decision.Reasons}, []any{`{"to":"bo"}`, 0, []string{"ask"}})
	must(s.Resume(w.ctx, w.approve(held).Request))
	sections := check(lens.ModeAct, lens.Completed).Inspect.Sections
	w.equal([]any{sections.Authority.Grants[0].Consumed, sections.Execution.Attempt, sections.Result.Outcome}, []any{true, 1, "completed"})
	_, _ = s.Resume(w.ctx, held.Request)
	state = check(lens.ModeAct, lens.Failed)
	w.is(state.Err, authority.ErrConsumed)
	var sent struct{ Status, Error string }
	w.is(json.Unmarshal(must(json.Marshal(state)), &sent), nil)
	w.equal([]string{sent.Status, sent.Error}, []string{"failed", state.Err.Error()})

	w.Capture(page.URL, time.Minute)
	must(s.Act(w.ctx, []byte(`{"name":"pay","arguments":{"to":"cy"}}`)))
	w.equal(string(check(lens.ModeAct, lens.AwaitingApproval).Inspect.Sections.Authority.Arguments), `{"to":"cy"}`)
}

func TestALateAnswerOverwritesNothing(t *testing.T) {
	w := newWorld(t, "")
	asked, release := make(chan bool), make(chan bool)
	w.UseModel(&modeltest.Script{Answer: func(job model.Job) (string, error) {
		if strings.Contains(job.Input, "Explain") {
			close(asked)
			<-release
			return "late", nil
		}
		return "new", nil
	}})
	s := w.NewSession()
	s.Select(lens.Page{Text: "Tea"})
	abandoned := make(chan error)
	go func() {
		_, err := s.Understand(w.ctx, lens.Task{Command: lens.Explain})
		abandoned <- err
	}()
	<-asked
	for state := range s.Subscribe(w.ctx) {
		if state.Status == lens.Completed {
			break
		} else if state.Status == lens.Running && asked != nil {
			asked = nil
			go func() { _, _ = s.Understand(w.ctx, lens.Task{Command: lens.Summarize}) }()
		}
	}
	close(release)
	w.equal([]any{errors.Is(<-abandoned, context.Canceled), s.State().Result, s.State().Status}, []any{true, "new", lens.Completed})
	w.equal(strings.Contains(w.export(), `"outcome":"aborted"`), true)
}

func TestEventsReachALoggerWithoutContent(t *testing.T) {
	w := newWorld(t, allow)
	var log strings.Builder
	l := w.variant(func(c *lens.Config) {
		c.Model, c.OnEvent = modeltest.Says("SECRET"), trace.Log(slog.New(slog.NewJSONHandler(&log, nil)))
	}).With(lens.Caller{Capture: time.Minute})
	must(l.Call(w.ctx, "pay", []byte(`{"to":"SECRET"}`)))
	must(l.Ask(w.ctx, model.Job{Kind: model.Prompt, Input: "SECRET"}, nil))
	w.equal([]any{strings.Contains(log.String(), "SECRET"), strings.Count(log.String(), "\n")}, []any{false, strings.Count(w.export(), "\n") - 2})
}
