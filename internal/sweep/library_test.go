package sweep_test

import (
	"bytes"
	"fmt"
	"io"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/assistant"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/lens/model/modeltest"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/policy/aiorigin"
	"github.com/ailens/ailens/retrieval"
)

var (
	toolCounts = [3]int{10, 1000, 10_000}
	ruleCounts = [3]int{30, 300, 3000}
	queues     = [3]int{10, 1000, 10_000}
	pageSizes  = [3]int{50, 500, 5000}
	textSizes  = [3]int{2, 5, 50}
)

var libraryJobs = []job{
	{"start, by tools", toolCounts, func(w *world, n int) func() {
		cfg := w.config(n)
		return func() { w.equal(len(must(lens.New(cfg)).Tools()), n) }
	}},
	{"load a policy, by rules", ruleCounts, func(_ *world, n int) func() {
		return func() { must(policy.Compile(rules(n))) }
	}},
	{"one allowed call, by tools", toolCounts, func(w *world, n int) func() {
		l := w.lens(n)
		return func() { w.equal(must(l.Act(w.ctx, w.call(0, ""))).Status, lens.Completed) }
	}},
	{"one allowed call, by KB", [3]int{3, 300, 3000}, func(w *world, n int) func() {
		l, call := w.lens(10), w.call(0, w.prose(n*1000))
		return func() { w.equal(must(l.Act(w.ctx, call)).Status, lens.Completed) }
	}},
	{"one message, by calls", [3]int{1, 12, 120}, func(w *world, n int) func() {
		l, calls := w.lens(10), make([][]byte, n)
		for i := range calls {
			calls[i] = w.call(0, "")
		}
		message := fmt.Appendf(nil, "[%s]", bytes.Join(calls, []byte(",")))
		return func() { w.equal(l.ActAll(w.ctx, message)[n-1].Status, lens.Completed) }
	}},
	{"ask, approve and run one, by others pending", queues, func(w *world, n int) func() {
		l := w.lens(10)
		w.fill(l, n, large)
		return func() {
			held := must(l.Act(w.ctx, w.call(large, "")))
			w.check(w.approver.Approve(w.ctx, held.Request, held.Digest))
			w.equal(must(l.Resume(w.ctx, held.Request)).Status, lens.Completed)
		}
	}},
	{"release a queue of waiting callers, by callers", [3]int{10, 100, 1000}, func(w *world, n int) func() {
		l := w.lens(10)
		return func() {
			ended := make(chan lens.Status)
			for range n {
				call := w.call(large, "")
				go func() { ended <- must(l.Wait(w.ctx, must(l.Act(w.ctx, call)).Request)).Status }()
			}
			w.approveAll(n)
			for range n {
				w.equal(<-ended, lens.Completed)
			}
		}
	}},
	{"export, by runs", queues, func(w *world, n int) func() {
		w.fill(w.lens(10), n, 0)
		return func() { must(authority.New(w.store, nil).Export(w.ctx, io.Discard, "")) }
	}},
	{"one turn of the assistant, by tools", toolCounts, func(w *world, n int) func() {
		a := w.assistant(n)
		return func() { w.equal(len(must(a.Ask(w.ctx, assistant.NewConversation(), "Use tool_1", nil)).Calls), 1) }
	}},
	{"one turn of the assistant, by earlier turns", [3]int{1, 50, 500}, func(w *world, n int) func() {
		a, chat := w.assistant(10), assistant.NewConversation()
		turn := func() { w.equal(len(must(a.Ask(w.ctx, chat, "Use tool_1. "+w.prose(100), nil)).Calls), 1) }
		for range n {
			turn()
		}
		return turn
	}},
	{"Understand, by KB", textSizes, func(w *world, n int) func() {
		l, page := must(lens.New(lens.Config{Store: w.store, Model: w.scripted()})), lens.Page{Text: w.prose(n * 1000)}
		return func() {
			w.equal(must(l.Understand(w.ctx, page, lens.Task{Command: lens.Summarize, MaxParts: 100})).Read.Whole(), true)
		}
	}},
	{"Explore with an answer, by passages", [3]int{100, 9000, 90_000}, func(w *world, n int) func() {
		corpus, docs := retrieval.NewIndex(nil), w.documents(n)
		must(corpus.Add(w.ctx, docs...))
		l := must(lens.New(lens.Config{Store: w.store, Model: w.scripted(), Corpus: corpus}))
		return func() {
			question := lens.Question{Text: docs[w.random.IntN(n)].Text[:60]}
			w.equal(len(must(l.Explore(w.ctx, question)).Evidence) > 0, true)
		}
	}},
	{"Govern a page, by KB", pageSizes, func(w *world, n int) func() {
		l, html := must(lens.New(lens.Config{Store: w.store, Filter: aiorigin.Filter{Policy: aiorigin.Standard()}})), w.page(n)
		return func() {
			page := must(aiorigin.ParsePage(html, "https://news.example/", ""))
			w.check(page.Apply(must(l.Govern(w.ctx, page.Items()...)).Presentations()...))
			w.equal(len(page.HTML()) > len(html), true)
		}
	}},
}

// approveAll approves n requests, one after the other, as they come.
func (w *world) approveAll(n int) {
	for inbox := authority.New(w.store, nil); n > 0; {
		for req, err := range inbox.Pending(w.ctx) {
			w.check(err)
			w.check(w.approver.Approve(w.ctx, req.ID, req.Digest))
			n--
		}
	}
}

// scripted returns a scripted model that plans one call, and answers at once.
func (w *world) scripted() *modeltest.Script {
	return &modeltest.Script{Answer: func(job model.Job) (string, error) {
		if job.Schema != nil {
			return fmt.Sprintf(`{"calls":[%s]}`, w.call(0, "")), nil
		}
		return "It is done [1].", nil
	}}
}

func (w *world) assistant(tools int) *assistant.Assistant {
	cfg := w.config(tools)
	cfg.Model = w.scripted()
	return assistant.New(must(lens.New(cfg)), nil)
}
