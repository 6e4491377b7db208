package assistant_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/assistant"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/lens/model/modeltest"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/trace"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type world struct {
	*testing.T
	*assistant.Assistant
	ctx      context.Context
	store    *sqlite.Store
	lens     *lens.Lens
	approver *issuer.Issuer
	script   *modeltest.Script
	chat     *assistant.Conversation
	ran      []string
	during   func() // is called inside each tool
	states   []assistant.State
}

type args struct {
	N int `json:"n,omitempty"`
}

// newWorld has tools read and style, which are allowed, and pay and edit, which ask.
// Style belongs to a skill, and edit to one route.
func newWorld(t *testing.T, says ...string) *world {
	w := &world{T: t, ctx: t.Context(), script: modeltest.Says(says...), during: func() {}}
	w.store = must(sqlite.Open(w.ctx, filepath.Join(t.TempDir(), "lens.db")))
	w.approver = issuer.New(w.store, issuer.NewKey("ada"))
	t.Cleanup(func() {
		must(trace.Verify(strings.NewReader(w.export()), trace.VerifyOptions{CheckGrant: w.approver.Public().Check}))
		w.store.Close()
	})
	w.chat = must(w.chat.About(assistant.PageContext(lens.Page{URL: "https://a.test/posts/1", Text: "A page."})))
	w.restart(authority.Limits{})
	return w
}

func (w *world) restart(limits authority.Limits) {
	cfg := lens.Config{
		Store: w.store, Model: w.script, Approvers: w.approver.Public(), AuthorityLimits: limits,
		Policy: must(policy.Compile(`package lens.act` + "\n" + `allow if input.tool in {"read", "style"}`)),
	}
	for _, name := range []string{"read", "style", "pay", "edit"} {
		cfg.Tools = append(cfg.Tools, lens.Func(name, "Do "+name, func(_ context.Context, a args) (string, error) {
			w.ran = append(w.ran, fmt.Sprint(name, a.N))
			w.during()
			return "RESULT of " + name, nil
		}))
	}
	cfg.Tools[3].Routes = []string{"/posts/*"}
	w.lens = must(lens.New(cfg))
	w.Assistant = assistant.New(w.lens, &assistant.Options{Skills: []assistant.Skill{
		{Name: "css", Description: "Change styles", Tools: []string{"style", "edit_everything"}, Instructions: "Prefer rem."},
	}})
	saved := must(json.Marshal(w.chat))
	w.chat = new(assistant.Conversation)
	must(0, json.Unmarshal(saved, w.chat))
}

func (w *world) export() string {
	var export strings.Builder
	must(authority.New(w.store, nil).Export(context.Background(), &export, ""))
	return export.String()
}

func (w *world) equal(got, want any) {
	w.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.Fatal(diff)
	}
}

func (w *world) watch(u assistant.Update) { w.states = slices.Compact(append(w.states, u.State)) }

func (w *world) ask() (assistant.Reply, error) { return w.Ask(w.ctx, w.chat, "Please?", w.watch) }

// told checks whether the model's latest prompt has some text.
func (w *world) told(text string, want bool) {
	w.Helper()
	jobs := w.script.Jobs()
	if last := jobs[len(jobs)-1]; strings.Contains(last.Input+string(last.Schema), text) != want {
		w.Fatalf("having %q should be %v:\n%s", text, want, last.Input)
	}
}

func plan(then string, calls ...string) string {
	for i, call := range calls {
		name, arguments, _ := strings.Cut(call+" {}", " ")
		calls[i] = fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, strings.Fields(arguments)[0])
	}
	return fmt.Sprintf(`{"message":"A plan.","calls":[%s],"then":%q}`, strings.Join(calls, ","), then)
}

func TestTwoPasses(t *testing.T) {
	w := newWorld(t, plan("answer", "read", `read {"n":2}`), "The answer.", "```json\n"+plan("answer")+"\n```")
	w.equal(must(w.ask()).Text, "The answer.")
	w.told("RESULT of read", true)
	w.equal(w.states, []assistant.State{"thinking", "acting", "thinking", "streaming", "done"})
	w.equal([]bool{json.Valid(w.script.Jobs()[0].Schema), w.script.Jobs()[1].Schema == nil}, []bool{true, true})

	w.equal(must(w.ask()).Text, "A plan.") // with no tool, at once
	w.told("You: The answer.", true)
	w.equal([]any{w.ran, len(w.script.Jobs()), strings.Contains(w.export(), "Please")}, []any{[]string{"read0", "read2"}, 3, false})
}

func TestABadModelRunsNothingAndIsStopped(t *testing.T) {
	for says, want := range map[string]string{
		plan("answer", "read", "rm"):                           `no acceptable plan in 3 tries: There is no tool "rm"`,
		plan("answer", "edit"):                                 `no tool "edit"`,
		plan("answer", "style"):                                `no tool "style"`,
		plan("answer", `read {"n":"x"}`, "read"):               "/n must be of type integer",
		plan("answer", `read {"n":1,"n":2}`):                   "twice",
		`{"name":"read","arguments":{}}`:                       "not one JSON object",
		`{"calls":[{"name":"read"`:                             "not one JSON object",
		plan("plan", `learnSkill {"name":"no"}`):               "limit of 5 rounds",
		plan("answer", slices.Repeat([]string{"read"}, 13)...): "limit of 12 calls",
	} {
		w := newWorld(t, says)
		w.chat.Navigate("https://a.test/about")
		reply, err := w.ask()
		if w.ran != nil || reply.State != assistant.Error || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: ran %v, and ended with %v", says, w.ran, err)
		}
	}
	w := newWorld(t, plan("plan", "read"))
	_, err := w.ask()
	w.equal([]any{errors.Is(err, assistant.ErrLimit), len(w.ran)}, []any{true, 5})
}

func TestARefusedPlanGoesBackWithItsReason(t *testing.T) {
	w := newWorld(t, plan("answer", `read {"n":"x"}`), plan("answer", `read {"n":1}`), "Done.")
	w.equal(must(w.ask()).Text, "Done.")
	w.equal(strings.Contains(w.script.Jobs()[1].Input, "Your last plan was refused"), true)
	w.equal(w.ran, []string{"read1"})
}

func TestSkills(t *testing.T) {
	w := newWorld(t, plan("answer"), plan("answer", `learnSkill {"name":"css"}`), plan("answer", "style"), "Styled.", plan("answer"))
	must(w.ask())
	w.told("css: Change styles", true)
	w.told("Prefer rem", false)
	w.told(`"style"`, false)
	must(w.ask())
	w.equal(w.ran, []string{"style0"})
	w.restart(authority.Limits{})
	must(w.ask())
	w.told("Prefer rem", true)
	w.told("edit_everything", false)
}

func TestAPausedTurnSurvivesARestart(t *testing.T) {
	w := newWorld(t, plan("answer", "read", "pay", `read {"n":2}`), "Paid.")
	held := must(w.ask()).Waiting
	w.restart(authority.Limits{})
	w.equal([]any{must(w.Continue(w.ctx, w.chat, nil)).State, w.ran}, []any{assistant.AwaitingApproval, []string{"read0"}})

	must(0, w.approver.Approve(w.ctx, held.Request, held.Digest))
	saved := must(json.Marshal(w.chat))
	for range 2 { // the second time, from a copy that is out of date
		must(0, json.Unmarshal(saved, w.chat))
		w.restart(authority.Limits{})
		reply := must(w.Continue(w.ctx, w.chat, nil))
		w.equal([]any{reply.Text, len(reply.Calls), reply.Calls[1].Result, w.chat.Waiting()}, []any{"Paid.", 3, `"RESULT of pay"`, ""})
	}
	w.equal(w.ran, []string{"read0", "pay0", "read2"})
}

func TestEachAnswerIsReportedAsWhatItIs(t *testing.T) {
	for says, answer := range map[string]func(*world, lens.Result){
		"rejected: too much": func(w *world, held lens.Result) { must(0, w.approver.Reject(w.ctx, held.Request, "too much")) },
		"expired": func(w *world, held lens.Result) {
			must(0, w.approver.WithTTL(time.Nanosecond).Approve(w.ctx, held.Request, held.Digest))
		},
		`changed to {"n":5}`: func(w *world, held lens.Result) {
			edited := must(w.lens.Edit(w.ctx, held.Request, []byte(`{"n":5}`)))
			must(0, w.approver.Approve(w.ctx, edited.Request, edited.Digest))
		},
		"revoked": func(w *world, held lens.Result) { // approved for one post, and continued on another
			must(0, w.approver.Approve(w.ctx, held.Request, held.Digest))
			w.chat.Navigate("https://a.test/posts/2")
		},
	} {
		w := newWorld(t, plan("answer", "edit"), "I see.")
		answer(w, must(w.ask()).Waiting)
		must(w.Continue(w.ctx, w.chat, nil))
		w.told(says, true)
		w.equal(len(w.ran) == 1, strings.HasPrefix(says, "changed"))
	}
}

func TestStop(t *testing.T) {
	w := newWorld(t, plan("answer", "pay"), plan("answer", "read"), "One two three")
	held := must(w.ask()).Waiting
	must(0, w.Stop(w.ctx, w.chat))
	w.equal([]any{errors.Is(w.approver.Approve(w.ctx, held.Request, held.Digest), authority.ErrRevoked), w.chat.Waiting()}, []any{true, ""})

	ctx, stop := context.WithCancel(w.ctx)
	reply, err := w.Ask(ctx, w.chat, "Count", func(u assistant.Update) {
		if u.State == assistant.Streaming {
			_, busy := w.ask()
			w.equal(errors.Is(busy, assistant.ErrBusy), true)
			stop()
		}
	})
	w.equal([]any{reply.State, reply.Text, errors.Is(err, context.Canceled), w.chat.History()[0].Answer},
		[]any{assistant.Stopped, "One ", true, "I stopped before I could answer. These calls had run: read"})
}

func TestLeavingTheOriginBlocksCallsAndLateResults(t *testing.T) {
	w := newWorld(t, plan("answer", "read", `read {"n":2}`), plan("answer", "pay"), plan("answer"))
	w.during = func() {
		w.chat.Navigate("https://b.test/")
		w.chat.Navigate("https://a.test/")
	}
	reply, err := w.ask()
	w.equal([]any{errors.Is(err, assistant.ErrNavigated), w.ran, strings.Contains(reply.Calls[0].Result, "RESULT")}, []any{true, []string{"read0"}, false})

	held := must(w.ask()).Waiting
	must(0, w.approver.Approve(w.ctx, held.Request, held.Digest))
	w.chat.Navigate("https://b.test/")
	_, err = w.Continue(w.ctx, w.chat, nil)
	w.equal([]any{errors.Is(err, assistant.ErrNavigated), len(w.ran), w.chat.Waiting()}, []any{true, 1, ""})
	_, err = w.ask()
	w.equal([]any{errors.Is(err, assistant.ErrNavigated), len(w.script.Jobs())}, []any{true, 2})
}

func TestNothingCrossesToTheNextConversation(t *testing.T) {
	page := func(url string) func(string) assistant.Context {
		return func(text string) assistant.Context { return assistant.PageContext(lens.Page{URL: url, Text: text}) }
	}
	file := func(name string) func(string) assistant.Context {
		return func(text string) assistant.Context { return must(assistant.FileContext(name, text)) }
	}
	for name, c := range map[string]struct {
		first, second func(string) assistant.Context
		carries       bool
	}{
		"one origin":  {page("https://a.test/1"), page("https://A.test:443/2"), true},
		"two origins": {page("https://a.test/"), page("https://b.test/"), false},
		"two files":   {file("a#1.txt"), file("a#2.txt"), false},
	} {
		w := newWorld(t, `{"message":"It says MARKER."}`)
		w.chat = must(w.chat.About(c.first("MARKER")))
		must(w.ask())
		w.chat = must(w.chat.About(c.second("plain")))
		must(w.ask())
		if strings.Contains(w.script.Jobs()[1].Input, "MARKER") != c.carries {
			t.Errorf("%s: %s", name, w.script.Jobs()[1].Input)
		}
	}
	w := newWorld(t, plan("answer"))
	for _, url := range []string{"data:text/html,MARKER", "data:text/html,MARKER", "about:blank", ""} {
		_, err := w.chat.About(page(url)("MARKER"))
		w.equal(errors.Is(err, assistant.ErrOpaque), true)
	}
	must(w.ask())
	w.told("MARKER", false)
}

func TestPromptsFitAndSayWhatWasLeftOut(t *testing.T) {
	for _, window := range []int{2000, 8000, 40000} {
		w := newWorld(t, plan("answer", "frobnicate_widget"), strings.Repeat("long ", 300))
		w.script.Info = model.Info{ContextChars: window}
		w.script.Answer = func(job model.Job) (string, error) {
			if job.Schema != nil {
				return plan("answer", "read"), nil
			}
			return strings.Repeat("long", 2000), nil
		}
		var tools []lens.Tool
		for i := range 1000 {
			tools = append(tools, lens.Func(fmt.Sprint("other_", i), "Does another thing", func(context.Context, args) (int, error) { return 0, nil }))
		}
		tools = append(tools, lens.Func("read", "Look up the weather", func(context.Context, args) (string, error) { return strings.Repeat("é ", 50000), nil }))
		must(0, w.lens.Add(tools...))
		w.chat = must(w.chat.About(assistant.PageContext(lens.Page{URL: "https://a.test/", Text: strings.Repeat("日本 ", 50000)})))
		var reply assistant.Reply
		for range 3 {
			reply = must(w.Ask(w.ctx, w.chat, "What is the weather?", nil))
		}
		for _, job := range w.script.Jobs() {
			w.equal(len(job.Input) <= window*3/4, true)
		}
		w.equal([]bool{reply.Omitted["result"] > 0, reply.Omitted["context"] > 0, reply.Omitted["history"] > 0, strings.Contains(w.export(), `"tools":`)}, []bool{true, true, true, true})
		_, err := w.Ask(w.ctx, w.chat, strings.Repeat("why ", window), nil)
		w.equal(strings.Contains(fmt.Sprint(err), "too long"), true)
	}
}

type downloading struct{ *modeltest.Script }

func (d downloading) Open(_ context.Context, _ model.Job, progress func(float64)) (model.Streamer, func(), error) {
	progress(0.5)
	return d.Script, func() {}, nil
}

func TestStatesOfTheModel(t *testing.T) {
	w := newWorld(t, plan("answer"))
	w.script.Info.Capabilities = map[model.Kind]model.State{model.Prompt: model.Downloadable}
	w.lens.UseModel(downloading{w.script})
	state, _, _ := w.Status(w.ctx)
	must(w.ask())
	w.lens.UseModel(nil)
	_, err := w.ask()
	w.equal([]any{state, errors.Is(err, model.ErrUnavailable)}, []any{assistant.Loading, true})
	w.equal(w.states, []assistant.State{"loading", "ready", "thinking", "streaming", "done", "error"})
}

func TestResultsForALocalModelNeverReachARemoteOne(t *testing.T) {
	w := newWorld(t, plan("answer", "read"), "The answer.")
	must(w.ask())
	w.script.Info.Boundary = model.Remote
	w.restart(authority.Limits{})
	_, err := w.ask()
	w.equal([]any{errors.Is(err, model.ErrUnavailable), len(w.script.Jobs())}, []any{true, 2})
}
