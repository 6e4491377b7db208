package retrieval

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// Few words, so that matches, ties and duplicates are all common.
var (
	anyWord = rapid.SampledFrom([]string{"cat", "dog", "running", "the", "книга", "猫很小", "😀", ". ", "\n", "\n\n", "\n## "})
	anyText = rapid.Map(rapid.SliceOfN(anyWord, 1, 30), func(words []string) string { return strings.Join(words, " ") })

	anyDocument = rapid.Custom(func(t *rapid.T) Document {
		text := anyText.Draw(t, "text")
		return Document{
			ID: fmt.Sprint("d", rapid.IntRange(0, 60).Draw(t, "id")), Title: anyWord.Draw(t, "title"),
			Text: text, Headings: markdownHeadings(text), Private: rapid.IntRange(0, 4).Draw(t, "private") == 4,
			RetrievedAt: time.Unix(1, 0),
		}
	})
	anyDocuments = rapid.SliceOfN(anyDocument, 4, 25)

	anyOptions = rapid.Custom(func(t *rapid.T) *Options {
		return &Options{
			MaxDocuments: limit(t, 20), MaxPassages: limit(t, 60), MaxCorpusBytes: limit(t, 1000),
			MaxDocumentBytes: limit(t, 200), MaxPassageBytes: limit(t, 100),
		}
	})
	anyQuery = rapid.Custom(func(t *rapid.T) Query {
		return Query{
			Text: "cat " + anyText.Draw(t, "query"), Boundary: rapid.SampledFrom([]Boundary{"", Remote, OnDevice, ThisMachine}).Draw(t, "provider"),
			Top: limit(t, 8), MaxSectionBytes: limit(t, 100), MaxBytes: limit(t, 300), MaxTokens: limit(t, 80),
		}
	})
)

// limit is the default half of the time.
func limit(t *rapid.T, most int) int {
	if rapid.Bool().Draw(t, "limited") {
		return most - rapid.IntRange(0, most-1).Draw(t, "limit")
	}
	return 0
}

func candidates(docs []Document) (list []Candidate) {
	for _, doc := range docs {
		list = append(list, Candidate{Document: doc})
	}
	return list
}

func TestNoBudgetIsExceeded(t *testing.T) {
	met := map[Reason]bool{}
	rapid.Check(t, func(t *rapid.T) {
		docs, opts, q := anyDocuments.Draw(t, "docs"), anyOptions.Draw(t, "opts"), anyQuery.Draw(t, "query")
		ix, _ := indexOf(t, opts, docs...)
		limits, budget := opts.orDefaults(), q.orDefaults()
		for _, r := range []Result{ix.Search(q), Pack(q, candidates(docs), opts)} {
			bytes, tokens, sections := 0, 0, map[[2]string]int{}
			for _, record := range r.Evidence {
				section := [2]string{record.SourceID, record.Section}
				for _, text := range []string{record.Title, record.Section, record.Content} {
					bytes, tokens = bytes+len(text), tokens+EstimateTokens(text)
					sections[section] += len(text)
				}
				if sections[section] > budget.MaxSectionBytes || len(record.Content) > limits.MaxPassageBytes || !slices.ContainsFunc(docs, record.Quotes) {
					t.Fatalf("over a cap, or no quote: %+v", record)
				}
			}
			if len(r.Evidence) > budget.Top || bytes > budget.MaxBytes || tokens > budget.MaxTokens ||
				r.Counts.Documents > limits.MaxDocuments || r.Counts.Passages > limits.MaxPassages ||
				bytes != r.Counts.Bytes || tokens != r.Counts.Tokens || len(r.Evidence) != r.Counts.Records {
				t.Fatalf("%d bytes and %d tokens in %+v", bytes, tokens, r)
			}
			for _, e := range r.Excluded {
				met[e.Reason] = true
			}
		}
	})
	for _, reason := range []Reason{SectionCap, ByteBudget, TokenBudget, CorpusLimit, TooLarge, Duplicate} {
		if !met[reason] {
			t.Errorf("no case reached %s", reason)
		}
	}
}

// Each way of being excluded puts a marked document among the others.
func TestExcludedTextHasNoEffect(t *testing.T) {
	const mark = "zzsecret"
	quoted := 0
	rapid.Check(t, func(t *rapid.T) {
		clean, q := anyDocuments.Draw(t, "docs"), anyQuery.Draw(t, "query")
		opts := &Options{MaxDocumentBytes: 1000, MaxPassageBytes: limit(t, 100)}
		q.Text, q.Boundary = q.Text+" "+mark, Remote
		all := slices.Clone(clean)
		for i, doc := range anyDocuments.Draw(t, "marked") {
			doc.ID, doc.Title, doc.Text, doc.Private = fmt.Sprint(doc.ID, "-", i), mark, doc.Text+" "+mark, false
			switch rapid.IntRange(0, 5).Draw(t, "how") {
			case 0:
				doc.Private, doc.ID = true, doc.ID+mark
			case 1:
				doc.Labels, doc.ID = map[string]string{"tenant": mark}, doc.ID+mark
				q.Allow = func(d Document) bool { return d.Labels == nil }
			case 2:
				doc.Hash = Hash("")
			case 3:
				doc.Text += pemKey
			case 4:
				doc.Text += strings.Repeat(" cat", 250)
			case 5:
				all = append(all, Document{ID: doc.ID, Text: mark, Hash: "0"})
				doc.Hash = Hash("")
			}
			all = slices.Insert(all, rapid.IntRange(0, len(all)).Draw(t, "at"), doc)
		}
		with, excluded := indexOf(t, opts, all...)
		without, _ := indexOf(t, opts, clean...)
		found, packed := with.Search(q), Pack(q, candidates(all), opts)
		if output, err := json.Marshal([]any{excluded, found, packed}); err != nil || strings.Contains(string(output), mark) {
			t.Fatalf("leaked: %s, %v", output, err)
		}
		if diff := cmp.Diff(without.Search(q).Evidence, found.Evidence); diff != "" {
			t.Fatalf("an excluded document changed the evidence:\n%s", diff)
		}
		// The control: a reader who may see them does.
		if output, _ := json.Marshal(with.Search(Query{Text: mark, Boundary: OnDevice})); strings.Contains(string(output), mark) {
			quoted++
		}
	})
	if quoted == 0 {
		t.Error("the mark never shows, so its absence proves nothing")
	}
}

func TestOrderOfInputDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		docs, opts, q := anyDocuments.Draw(t, "docs"), anyOptions.Draw(t, "opts"), anyQuery.Draw(t, "query")
		a, excludedA := indexOf(t, opts, docs...)
		b, excludedB := indexOf(t, opts, rapid.Permutation(docs).Draw(t, "shuffled")...)
		if diff := cmp.Diff(excludedA, excludedB) + cmp.Diff(a.Search(q), b.Search(q)); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestHistoryDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		opts, q := &Options{MaxPassageBytes: limit(t, 100)}, anyQuery.Draw(t, "query")
		ix, held := NewIndex(opts), map[string]Document{}
		for _, doc := range rapid.SliceOfN(anyDocument, 10, 60).Draw(t, "steps") {
			if rapid.IntRange(0, 3).Draw(t, "remove") == 3 {
				ix.Remove(doc.ID)
				delete(held, doc.ID)
			} else if _, err := ix.Add(context.Background(), doc); err == nil {
				held[doc.ID] = doc
			}
		}
		fresh, _ := indexOf(t, opts, slices.Collect(maps.Values(held))...)
		if diff := cmp.Diff(fresh.Search(q), ix.Search(q)); diff != "" {
			t.Fatal(diff)
		}
		for id, want := range held {
			if got, ok := ix.Document(id); ok == (strings.TrimSpace(want.Text) == "") || ok && !got.equal(&want) {
				t.Fatalf("%s is %+v, want %+v", id, got, want)
			}
		}
	})
}

func TestPassagesHoldAllTheText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.OneOf(anyText, rapid.String()), 1, 5).Draw(t, "parts"), "")
		doc, most := Document{Text: text, Headings: markdownHeadings(text)}, rapid.IntRange(16, 200).Draw(t, "limit")
		if !headingsFit(&doc) {
			t.Fatalf("headings %v", doc.Headings)
		}
		var end int32
		for _, p := range split(&doc, most) {
			content := text[p.start:p.end]
			if strings.TrimSpace(text[end:p.start]) != "" || len(content) > most || !utf8.ValidString(content) ||
				int(p.line) != 1+strings.Count(text[:p.start], "\n") {
				t.Fatalf("after byte %d comes %+v", end, p)
			}
			end = p.end
		}
		if strings.TrimSpace(text[end:]) != "" {
			t.Fatalf("lost %q", text[end:])
		}
	})
}
