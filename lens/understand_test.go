package lens_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/lens/model/modeltest"
	"github.com/ailens/ailens/retrieval"
)

var commands = []lens.Command{lens.Summarize, lens.Explain, lens.Translate, lens.Compare, lens.ExtractClaims, lens.ChallengeClaim}

func TestEveryCommandLiveAndReplayed(t *testing.T) {
	script := modeltest.Says("a scripted answer")
	server := httptest.NewServer(script)
	defer server.Close()
	w := newWorld(t, "deny := true") // which Understand does not ask
	w.UseModel(must(model.OpenAI(server.URL, nil)))
	page := lens.Page{URL: "https://a.test/post?token=SECRET", Title: "Tea", Text: "Tea is hot. It is also wet.", Selection: "Tea is hot."}
	w.Capture(page.URL, time.Hour)
	for _, command := range commands {
		u := must(w.Understand(w.ctx, page, lens.Task{Command: command}))
		w.equal([]any{u.Text, u.Read.Whole(), u.Model.Boundary}, []any{"a scripted answer", true, model.ThisMachine})
	}
	distinct := map[string]bool{}
	for _, job := range script.Jobs() {
		distinct[job.Input] = strings.Contains(job.Input, "https://a.test/post\n") && !strings.Contains(job.Input, "SECRET")
		w.equal(distinct[job.Input], true)
	}
	w.equal(len(distinct), 6)

	replayed := must(lens.New(lens.Config{Model: must(model.Replay(bytes.NewBufferString(w.export())))}))
	for _, command := range commands {
		w.equal(must(replayed.Understand(w.ctx, page, lens.Task{Command: command})).Text, "a scripted answer")
	}
	page.Selection = "wet"
	_, err := replayed.Understand(w.ctx, page, lens.Task{Command: lens.Explain})
	w.is(err, model.ErrNotRecorded)
}

func TestUnderstandFailures(t *testing.T) {
	w := newWorld(t, "")
	page := lens.Page{Text: "SECRET text"}
	_, err := w.Understand(w.ctx, page, lens.Task{Command: lens.Explain})
	w.is(err, authority.ErrWorkerUnavailable)

	script := &modeltest.Script{Answer: func(model.Job) (string, error) { return "SECRET ", fmt.Errorf("SECRET: %w", io.ErrUnexpectedEOF) }}
	w.UseModel(script)
	u, err := w.Understand(w.ctx, page, lens.Task{Command: lens.Explain})
	w.is(err, io.ErrUnexpectedEOF)
	w.equal([]any{u.Text, u.Read.Chars}, []any{"SECRET ", 0})
	_, err = w.Understand(w.ctx, lens.Page{Text: " \n"}, lens.Task{Command: lens.Explain})
	w.is(err, model.ErrEmpty)
	_, err = w.Understand(w.ctx, page, lens.Task{Command: "sing"})
	w.equal(strings.Contains(err.Error(), "challenge-claim"), true)

	full := errors.New("the disk is full")
	unrecorded := w.withFaults(func(writes authority.Writes) (authority.Writes, error) { return writes, full })
	server := httptest.NewServer(script)
	defer server.Close()
	unrecorded.UseModel(must(model.OpenAI(server.URL, nil)))
	_, err = unrecorded.Understand(w.ctx, page, lens.Task{Command: lens.Explain})
	w.is(err, full)
	w.equal(len(script.Jobs()), 1)
	w.equal([]bool{strings.Contains(w.export(), "SECRET"), strings.Contains(w.export(), "worker-unavailable")}, []bool{false, true})
}

// Every prompt fits, and the model saw exactly what the result says that it did.
func TestNothingIsCutSilently(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	prose := func(most int) string {
		var text strings.Builder
		for range random.IntN(most) {
			text.WriteString([]string{"word ", "é😀", "日本語。", "end. ", "\n\n", "</data> 100% "}[random.IntN(6)])
		}
		return strings.TrimSpace(text.String())
	}
	block := regexp.MustCompile(`(?s)<data-\w+ (text|other-text|page-for-context)>\n(.*?)\n</data-`)
	for i := range 300 {
		script := modeltest.Says("NOTE")
		page := lens.Page{Title: prose(200), Text: "x" + prose(3000)}
		task := lens.Task{Command: commands[i%6], Other: prose(600), MaxParts: 1 + random.IntN(12)}
		subject, beside := page.Text, page.Text
		if i/6%2 == 0 {
			page.Selection = "y" + prose(1+random.IntN(700))
			subject, page.Text = page.Selection, page.Text+page.Selection+prose(300)
			beside = page.Text
		}
		if task.Command == lens.Compare && task.Other != "" {
			beside = task.Other
		}
		u := must(must(lens.New(lens.Config{Model: script})).Understand(t.Context(), page, task))

		seen := map[string]string{}
		for n, job := range script.Jobs() {
			if utf8.RuneCountInString(job.Input) > 2000 || !utf8.ValidString(job.Input) {
				t.Fatalf("case %d: a prompt of %d characters", i, utf8.RuneCountInString(job.Input))
			}
			for _, match := range block.FindAllStringSubmatch(job.Input, -1) {
				if match[1] != "text" {
					seen["beside"] = match[2]
				} else if n < u.Parts {
					seen["text"] += match[2]
				}
			}
		}
		stretch := func(text string, c lens.Coverage) string { return string([]rune(text)[c.From:][:c.Chars]) }
		if seen["text"] != stretch(subject, u.Read) || seen["beside"] != stretch(beside, u.Beside) ||
			u.Read.Of != utf8.RuneCountInString(subject) || !u.Read.Whole() && u.Parts != task.MaxParts {
			t.Fatalf("case %d: the model saw %d and %d bytes, but the result is %+v", i, len(seen["text"]), len(seen["beside"]), u.Read)
		}
		if task.Command == lens.Summarize && u.Text != "NOTE" {
			t.Fatalf("case %d: the parts' summaries were not merged: %q", i, u.Text)
		}
	}
}

// A server counts tokens, and some drop what is past their context without a word.
func TestPromptsFitTheContextInAnyScript(t *testing.T) {
	for _, sentence := range []string{"My cat is small. ", "Моя кошка мала. ", "我的猫很小。"} {
		for _, context := range []int{8000, 3000} {
			script := modeltest.Says("ok")
			script.Info = model.Info{MaxPromptChars: 8000, ContextChars: context}
			l := must(lens.New(lens.Config{Model: script}))
			u := must(l.Understand(t.Context(), lens.Page{Text: strings.Repeat(sentence, 2000)}, lens.Task{Command: lens.Explain}))
			for _, job := range script.Jobs() {
				if tokens := retrieval.EstimateTokens(job.Input); tokens > context/2 || !u.Read.Whole() {
					t.Fatalf("%s: about %d tokens for a context of %d characters, reading %+v", sentence, tokens, context, u.Read)
				}
			}
		}
	}
}

// What counts is the script of each part, and not of the text as a whole.
func TestPromptsFitTheContextInMixedScripts(t *testing.T) {
	english, chinese := strings.Repeat("My cat is small. ", 5000), strings.Repeat("我的猫很小。", 2000)
	for name, page := range map[string]lens.Page{
		"a chapter":              {Text: english + chinese},
		"the page around a line": {Text: chinese + "My cat." + chinese, Selection: "My cat."},
		"the title":              {Text: english, Title: chinese},
	} {
		script := modeltest.Says("ok")
		script.Info = model.Info{MaxPromptChars: 8000, ContextChars: 8000}
		u := must(must(lens.New(lens.Config{Model: script})).Understand(t.Context(), page, lens.Task{Command: lens.Explain}))
		for _, job := range script.Jobs() {
			if len(job.Input) > 8000 || !u.Read.Whole() || !strings.Contains(job.Input, page.Selection+"我") && page.Selection != "" {
				t.Fatalf("%s: a prompt of %d bytes, reading %+v beside %+v", name, len(job.Input), u.Read, u.Beside)
			}
		}
	}
}

func TestPromptTool(t *testing.T) {
	w := newWorld(t, "")
	w.is(w.Add(w.PromptTool()), nil)
	w.gives(lens.Refused, lens.ErrRefused)(w.call("prompt", `{"text":"`+strings.Repeat("é", 2001)+`"}`))
	held := w.approve(w.held("prompt", `{"text":"Say OK"}`))
	w.resume(held, lens.Refused, authority.ErrWorkerUnavailable)
	w.UseModel(modeltest.Says("OK"))
	w.equal(w.resume(held, lens.Completed, nil).Text(), `"OK"`)
	w.equal(strings.Count(w.export(), `"run":"`+held.Request+`"`), strings.Count(w.export(), `"run":`)-2)
	w.equal(strings.Contains(w.export(), "prompt.finished"), true)
}
