package lens_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/lens/model/modeltest"
	"github.com/ailens/ailens/retrieval"
)

func (w *world) withCorpus(docs ...retrieval.Document) {
	w.config.Corpus = retrieval.NewIndex(nil)
	must(w.config.Corpus.Add(w.ctx, docs...))
	w.restart()
}

func about(text string) lens.Question { return lens.Question{Text: text} }

func TestExploreCitesOnlyItsEvidence(t *testing.T) {
	w := newWorld(t, "")
	w.withCorpus(retrieval.Document{ID: "tea.md", URL: "https://a.test/tea", Text: "Tea is hot."})
	x := must(w.Explore(w.ctx, about("tea")))
	w.equal([]any{len(x.Evidence), x.Answer}, []any{1, ""})

	script := modeltest.Says("Hot [1] [tea.md] https://a.test/tea. Wet [2] [1, 3] [0] [milk.md] https://b.test/x, a[i].")
	w.UseModel(script)
	w.equal(must(w.Explore(w.ctx, about("tea"))).Flagged, []string{"[2]", "[1, 3]", "[0]", "[milk.md]", "https://b.test/x"})
	w.equal(must(w.Explore(w.ctx, about("coffee"))).Answer, lens.NoEvidence)
	w.equal(len(script.Jobs()), 1)
	w.equal(strings.Contains(strings.ToLower(w.export()), "tea"), false)

	own := about("tea")
	own.Candidates = []retrieval.Candidate{{ID: "b", Text: "Milk."}, {ID: "a", Text: "Tea."}}
	w.equal(must(w.Explore(w.ctx, own)).Evidence[0].SourceID, "b")
}

// Retrieval's own refusals must hold through lens, whatever the caller claims.
func TestExploreKeepsToTheModelsBoundaryAndContext(t *testing.T) {
	w := newWorld(t, "")
	docs := []retrieval.Document{{ID: "secret", Text: "tea tea SECRET", Private: true}}
	for i := range 40 {
		docs = append(docs, retrieval.Document{ID: fmt.Sprint(i), Text: fmt.Sprint("tea ", i, strings.Repeat(" leaf", 20+3*i))})
	}
	w.withCorpus(docs...)
	for boundary, sees := range map[model.Boundary]bool{model.OnDevice: true, model.Remote: false, "elsewhere": false} {
		script := modeltest.Says("ok")
		script.Info = model.Info{Boundary: boundary, ContextChars: 2000}
		w.UseModel(script)
		q := about("tea")
		q.Boundary, q.Top = retrieval.OnDevice, 40
		x, read := must(w.Explore(w.ctx, q)), script.Jobs()[0].Input
		w.equal([]any{strings.Contains(read, "SECRET"), len(read) <= 1500, strings.Count(read, "source=[")}, []any{sees, true, len(x.Evidence)})
	}
}

func TestWhatCountsAsACitation(t *testing.T) {
	w := newWorld(t, "")
	w.withCorpus(retrieval.Document{ID: "tea.md", Text: "Tea is in a[0]."})
	w.UseModel(modeltest.Says("In a[0] [sic], `b[7]` (source 1) [see here](tea.md). Wet[4] [Smith 2020] (source 9) 【8】"))
	w.equal(must(w.Explore(w.ctx, about("tea"))).Flagged, []string{"[4]", "[Smith 2020]", "(source 9)", "【8】"})

	w.withCorpus(retrieval.Document{ID: "tea.md", Text: "Tea, as in [a guide](guide.md)."}, retrieval.Document{
		ID: "more.md", Text: "Heat\nTea is hot.", Headings: []retrieval.Heading{{Level: 1, Title: "Heat", End: 4}},
	})
	for answer, want := range map[string][]string{
		"[Source 1, Source 2] [1 and 2] (sources 1, and 2) [Heat]":                nil,
		`[here](tea.md#top) [it](guide.md) [1](more.md "More") [up](#top)`:        nil,
		"(Sources 1 and 7) [Source 1; Source 7]":                                  {"(Sources 1 and 7)", "[Source 1; Source 7]"},
		"[the rule](rule.md) [1](milk.md) [7](tea.md) [it](https://b.test/a_(b))": {"rule.md", "milk.md", "[7]", "https://b.test/a_(b)"},
		"file:///srv/x.md, HTTPS://B.TEST and file:///srv/x.md again":             {"file:///srv/x.md", "HTTPS://B.TEST"},
	} {
		w.UseModel(modeltest.Says(answer))
		w.equal(must(w.Explore(w.ctx, about("tea"))).Flagged, want)
	}
}

func TestEvidenceThatDoesNotFitIsNotCalledMissing(t *testing.T) {
	w := newWorld(t, "")
	w.withCorpus(retrieval.Document{ID: "tea.md", Text: strings.Repeat("tea ", 800)})
	script := modeltest.Says("ok")
	script.Info = model.Info{ContextChars: 2000}
	w.UseModel(script)
	x, err := w.Explore(w.ctx, about("tea"))
	w.equal([]any{x.Answer, strings.Contains(fmt.Sprint(err), "there is evidence")}, []any{"", true})

	w.UseModel(modeltest.Says("ok"))
	capped := about("tea")
	capped.MaxSectionBytes = 100
	x, err = w.Explore(w.ctx, capped)
	w.equal([]any{x.Answer, strings.Contains(fmt.Sprint(err), "there is evidence")}, []any{"", true})
}

func TestALocalModelDoesNotWidenTheAskersBoundary(t *testing.T) {
	w := newWorld(t, "")
	w.withCorpus(retrieval.Document{ID: "secret", Text: "tea", Private: true})
	w.UseModel(modeltest.Says("ok"))
	for asked, records := range map[model.Boundary]int{"": 1, model.ThisMachine: 1, model.Remote: 0, "Remote": 0, "cloud": 0} {
		q := about("tea")
		q.Boundary = asked
		w.equal([]any{asked, len(must(w.Explore(w.ctx, q)).Evidence)}, []any{asked, records})
	}
}

func TestInspectShowsEveryPartOfAnAnswer(t *testing.T) {
	w := newWorld(t, "")
	script := modeltest.Says("One.", "Two.")
	script.Info = model.Info{MaxPromptChars: 1000}
	w.UseModel(script)
	page := lens.Page{Text: strings.Repeat("tea ", 300)}
	u := must(w.With(lens.Caller{Capture: time.Hour}).Understand(w.ctx, page, lens.Task{Command: lens.Explain}))
	w.equal([]string{u.Text, lens.Inspect(u.Run).Sections.Result.Answer}, []string{"One.\n\nTwo.", "One.\n\nTwo."})
}

func TestAnAddressMustBeQuotedWhole(t *testing.T) {
	w := newWorld(t, "")
	w.withCorpus(retrieval.Document{ID: "tea.md", Text: "Buy tea at https://shop.test.example/order/12, or https://a.test."})
	w.UseModel(modeltest.Says("https://shop.test.example/order/12 https://shop.test.example https://a.test " +
		"https://shop.test https://shop.test.example/order/1"))
	w.equal(must(w.Explore(w.ctx, about("tea"))).Flagged, []string{"https://shop.test", "https://shop.test.example/order/1"})
}

// A host cannot index its own engine's hits in smaller passages, so Explore must.
func TestCandidatesAreCutToASmallContext(t *testing.T) {
	w := newWorld(t, "")
	script := modeltest.Says("Hot [1].")
	script.Info = model.Info{ContextChars: 2000}
	w.UseModel(script)
	filler := strings.Repeat("Milk is cold. ", 120)
	q := about("tea")
	q.Candidates = []retrieval.Candidate{{ID: "a", Text: filler + "Tea is hot. " + filler}}
	x, err := w.Explore(w.ctx, q)
	w.is(err, nil)
	w.equal([]any{x.Answer, strings.Contains(x.Evidence[0].Content, "Tea is hot.")}, []any{"Hot [1].", true})
}
