package retrieval

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

type fataler interface {
	Helper()
	Fatal(...any)
}

func indexOf(t fataler, opts *Options, docs ...Document) (*Index, []Exclusion) {
	t.Helper()
	ix := NewIndex(opts)
	excluded, err := ix.Add(context.Background(), docs...)
	if err != nil {
		t.Fatal(err)
	}
	return ix, excluded
}

func sources(r Result) string {
	var ids []string
	for _, record := range r.Evidence {
		ids = append(ids, record.SourceID)
	}
	return strings.Join(ids, " ")
}

func reasons(excluded []Exclusion) string {
	var list []string
	for _, e := range excluded {
		list = append(list, strings.TrimSuffix(fmt.Sprintf("%s:%s×%d", e.SourceID, e.Reason, e.Count), "×1"))
	}
	return strings.Join(list, " ")
}

// pemKey has the shape of a key, and is none.
var pemKey = "-----BEGIN PRIVATE KEY-----\n" + strings.Repeat("QUJD", 16) + "\n-----END PRIVATE KEY-----\n"

func TestBoundaryOfTheIndex(t *testing.T) {
	a, b, c := Document{ID: "a", Text: "word one"}, Document{ID: "b", Text: "word two"}, Document{ID: "c", Text: "word six"}
	for name, test := range map[string]struct {
		opts           Options
		docs           []Document
		found, refused string
	}{
		"documents":     {Options{MaxDocuments: 2}, []Document{c, b, a}, "a b", "c:corpus-limit"},
		"passages":      {Options{MaxPassages: 1}, []Document{c, b, a}, "a", "b:corpus-limit c:corpus-limit"},
		"bytes":         {Options{MaxCorpusBytes: 16}, []Document{c, b, a}, "a b", "c:corpus-limit"},
		"one too large": {Options{MaxDocumentBytes: 8}, []Document{a, {ID: "b", Title: "t", Text: b.Text}}, "a", "b:too-large"},
		"hashes": {docs: []Document{
			{ID: "a", Text: a.Text, Hash: Hash(a.Text)},
			{ID: "b", Text: b.Text, Hash: strings.ToUpper(Hash(b.Text))[7:]},
			{ID: "c", Text: c.Text, Hash: Hash(a.Text)},
		}, found: "a b", refused: "c:hash-mismatch"},
		"the same twice":    {docs: []Document{a, a}, found: "a", refused: "a:duplicate"},
		"one id for two":    {docs: []Document{a, b, {ID: "a", Text: a.Text, Private: true}}, found: "b", refused: "a:duplicate-id×2"},
		"no id":             {docs: []Document{{Text: "word"}}, refused: ":unreadable"},
		"no text":           {docs: []Document{{ID: "a", Title: "word", Text: " \n"}}, refused: "a:empty"},
		"not UTF-8":         {docs: []Document{{ID: "a", Text: "word \xff"}}, refused: "a:unreadable"},
		"a stray heading":   {docs: []Document{{ID: "a", Text: "word", Headings: []Heading{{Level: 1, End: 5}}}}, refused: "a:unreadable"},
		"a garbled heading": {docs: []Document{{ID: "a", Text: "word", Headings: []Heading{{Level: 1, Title: "\xff"}}}}, refused: "a:unreadable"},
		"a key":             {docs: []Document{{ID: "a", Text: "word\n" + pemKey}}, refused: "a:key-file"},
		"a key, included":   {Options{Include: []Reason{KeyFile}}, []Document{{ID: "a", Text: "word\n" + pemKey}}, "a", ""},
		"a page about one":  {docs: []Document{{ID: "a", Text: "Its first word is -----BEGIN PRIVATE KEY-----."}}, found: "a"},
	} {
		ix, excluded := indexOf(t, &test.opts, test.docs...)
		if found := sources(ix.Search(Query{Text: "word", Boundary: OnDevice})); found != test.found || reasons(excluded) != test.refused {
			t.Errorf("%s: found %q and refused %q, want %q and %q", name, found, reasons(excluded), test.found, test.refused)
		}
	}
}

func TestPrivateStaysLocal(t *testing.T) {
	doc := Document{ID: "salaries", Text: "word", Private: true}
	ix, _ := indexOf(t, nil, doc)
	for provider, want := range map[Boundary]string{
		OnDevice: "salaries", ThisMachine: "salaries",
		Remote: ":private", "": ":private", "On-Device": ":private",
	} {
		for _, allow := range []func(Document) bool{nil, func(Document) bool { return true }} {
			q := Query{Text: "word", Boundary: provider, Allow: allow}
			for _, r := range []Result{ix.Search(q), Pack(q, []Candidate{{Document: doc}}, nil)} {
				if got := sources(r) + reasons(r.Excluded); got != want {
					t.Errorf("provider %q: got %q, want %q", provider, got, want)
				}
			}
		}
	}
}

func TestScoreIsBM25(t *testing.T) {
	ix, _ := indexOf(t, nil, Document{ID: "a", Text: "cat cat dog"}, Document{ID: "b", Text: "dog"})
	want := math.Ln2 * 2 * 2.2 / (2 + 1.2*(0.25+0.75*3/2))
	if got := ix.Search(Query{Text: "cat"}).Evidence[0].Score; math.Abs(got-want) > 1e-5 {
		t.Errorf("score %v, want %v", got, want)
	}
}

func TestWordsAreFound(t *testing.T) {
	for _, test := range []struct {
		query, text string
		found       bool
	}{
		{"refunding", "Two REFUNDS.", true},
		{"cafe", "Un café", true},
		{"café", "cafe\u0301", true},
		{"STRASSE", "Straße", true},
		{"office", "oﬃce", true},
		{"gpu", "ＧＰＵ", true},
		{"hyphen", "hy\u00adphen", true},
		{"failed", "\x1b[1;31mFAILED\x1b[0m", true},
		{"eau", "l’eau", true},
		{"size", "max_size", true},
		{"istanbul", "İstanbul'da", true},
		{"kitaplar", "kitabı kitaplardan", true},
		{"Regierungen", "die Regierung", true},
		{"книга", "о книгах", true},
		{"елка", "ёлки", true},
		{"ανθρωπος", "των ανθρώπων", true},
		{"مكتبة", "في المَكْتَبَة", true},
		{"کتاب", "کتاب\u200cها", true},
		{"میشود", "می\u200cشود", true},
		{"1948", "عام ١٩٤٨", true},
		{"שלום", "שָׁלוֹם", true},
		{"लड़का", "लड़कों ने", true},
		{"ภาษาไทย", "ฉันเรียนภาษาไทยทุกวัน", true},
		{"猫", "我的猫很小", true},
		{"iphone", "新しいiPhoneを買った", true},
		{"コーヒー", "ｺｰﾋｰを飲む", true},
		{"학교", "학교에서 만나요", true},
		{"to be", "To be, or not", true},
		{"what does WHO say", "The WHO.", true},
		{"what is the moon", "What is the time?", false},
		{"3.14", "3.15 and 14", false},
		{"天气", "我的猫很小", false},
		{"?!", "Really?!", false},
		{"", "word", false},
	} {
		ix, _ := indexOf(t, nil, Document{ID: "a", Text: test.text})
		if found := sources(ix.Search(Query{Text: test.query})) == "a"; found != test.found {
			t.Errorf("%q in %q: found is %v", test.query, test.text, found)
		}
	}
}

func TestExactAccentsRankFirst(t *testing.T) {
	ix, _ := indexOf(t, nil, Document{ID: "a", Text: "má"}, Document{ID: "b", Text: "mà"}, Document{ID: "c", Text: "ba"})
	if got := sources(ix.Search(Query{Text: "mà"})); got != "b a" {
		t.Errorf("got %q", got)
	}
}

func TestPacking(t *testing.T) {
	docs := []Document{
		{ID: "a", Text: "word word word"},
		{ID: "b", Text: "word  word\nword"},
		{ID: "c", Text: "word 1000000\n\nword 2000000\n\nword 3"},
		{ID: "d", Text: "word z z"},
	}
	ix, _ := indexOf(t, &Options{MaxPassageBytes: 16}, docs...)
	for _, test := range []struct {
		q              Query
		found, refused string
	}{
		{Query{}, "a c c c d", "b:duplicate"},
		{Query{Top: 2}, "a c", "b:duplicate"},
		{Query{Top: math.MaxInt, MaxSectionBytes: 20}, "a c d", "b:duplicate c:section-cap×2"},
		{Query{MaxBytes: 32}, "a c c", "b:duplicate c:byte-budget d:byte-budget"},
		{Query{MaxBytes: 22, Top: 2}, "a", "b:duplicate c:byte-budget"},
		{Query{MaxTokens: 7}, "a c", "b:duplicate c:token-budget×2 d:token-budget"},
		{Query{Top: -1}, "", ""},
	} {
		test.q.Text = "word"
		if r := ix.Search(test.q); sources(r) != test.found || reasons(r.Excluded) != test.refused {
			t.Errorf("%+v: found %q and refused %q, want %q and %q", test.q, sources(r), reasons(r.Excluded), test.found, test.refused)
		}
	}
}

func TestPackKeepsTheHostsRanking(t *testing.T) {
	long := strings.Repeat("Filler goes here.\n\n", 300) + "The needle is here."
	r := Pack(Query{Text: "needle", Top: 3}, []Candidate{
		{Document{ID: "z", Text: "No word in common."}, 0.1},
		{Document{ID: "x", Text: "needle", Hash: Hash("other")}, 5},
		{Document{ID: "z", Text: strings.Repeat("One chunk.\n\n", 200) + "End."}, 0.3},
		{Document{ID: "y", Text: "No word  in common."}, 0.2},
		{Document{ID: "a", Text: long}, 0.2},
		{Document{ID: "b", Text: "needle needle"}, 9},
	}, nil)
	if sources(r) != "z z a" || reasons(r.Excluded) != "x:hash-mismatch y:duplicate" {
		t.Fatalf("found %q and refused %q", sources(r), reasons(r.Excluded))
	}
	if chunk := r.Evidence[1]; chunk.Score != 0.3 || chunk.Position != (Position{0, 2404, 1}) || chunk.RetrievedAt.IsZero() {
		t.Errorf("a candidate that fits is not whole: %+v", chunk)
	}
	if part := r.Evidence[2]; !strings.HasSuffix(part.Content, "needle is here.") || !part.Quotes(Document{ID: "a", Text: long}) {
		t.Errorf("a long candidate gave %+v", part)
	}
}

func TestAWholeCandidateNamesTheSectionThatHoldsItAll(t *testing.T) {
	for text, want := range map[string]string{
		"# Fees\nNone.\n# Refunds\nFive days.":                  "",
		"# Shop\n## Fees\nNone.\n## Refunds\nFive days.":        "Shop",
		"# Shop\n## Fees\nNone.\n### Cards\nNone.":              "Shop > Fees",
		"# Shop\n## Fees\nNone.\n### Cards\nNone.\n# Jobs\nNo.": "",
		"Welcome.\n# Fees\nNone.":                               "",
		"# Shop\n## Fees\nNone.":                                "Shop > Fees",
	} {
		doc := Document{ID: "a", Text: text, Headings: markdownHeadings(text)}
		if got := Pack(Query{}, []Candidate{{Document: doc}}, nil).Evidence[0]; got.Section != want || got.Content != text {
			t.Errorf("%q is in %q, want %q", got.Content, got.Section, want)
		}
	}
}

func TestTextsThatShareAHashAreNoDuplicates(t *testing.T) {
	p := newPacker(Query{})
	for _, text := range []string{"a b", "c d", "c  d", "a\nb", "e"} {
		p.offer(&match{entry: *newEntry(&Document{ID: text, Text: text}, time.Time{}), end: int32(len(text))})
	}
	if r := p.finish(); sources(r) != "a b c d e" || r.Counts.Excluded[Duplicate] != 2 {
		t.Errorf("got %+v", r)
	}
}

func TestAnExcludedVersionStillReplaces(t *testing.T) {
	ix, _ := indexOf(t, nil, Document{ID: "a", Text: "word"})
	excluded, err := ix.Add(t.Context(), Document{ID: "a", Text: "word", Hash: "0"})
	if _, held := ix.Document("a"); held || err != nil || len(excluded) != 1 || ix.Remove("a") != 0 {
		t.Errorf("held is %v after %v, %v", held, excluded, err)
	}
}

func TestTheIndexKeepsItsOwnCopy(t *testing.T) {
	doc := Document{ID: "a", Text: "word", Labels: map[string]string{"tenant": "acme"}}
	ix, _ := indexOf(t, nil, doc)
	doc.Labels["tenant"] = "bolt"
	held, _ := ix.Document("a")
	held.Labels["tenant"] = "bolt"
	if r := ix.Search(Query{Text: "word", Allow: func(d Document) bool { return d.Labels["tenant"] == "acme" }}); sources(r) != "a" {
		t.Errorf("the labels changed: %+v", r)
	}
}

func TestQuotesNoticesAChange(t *testing.T) {
	doc := Document{ID: "a", Text: "\nfive days"}
	ix, _ := indexOf(t, nil, doc)
	record := ix.Search(Query{Text: "days"}).Evidence[0]
	var got []bool
	for _, d := range []Document{doc, {ID: "b", Text: doc.Text}, {ID: "a", Text: "\nnine days"}, {ID: "a", Text: "five"}} {
		got = append(got, record.Quotes(d))
	}
	if diff := cmp.Diff([]bool{true, false, false, false}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAddStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ix := NewIndex(&Options{Progress: func(int, int) { cancel() }})
	_, err := ix.Add(ctx, Document{ID: "a", Text: "word one"}, Document{ID: "b", Text: "word two"})
	if found := sources(ix.Search(Query{Text: "word"})); !errors.Is(err, context.Canceled) || found != "a" {
		t.Errorf("found %q after %v", found, err)
	}
}

func TestDefaultsAdmit100000Passages(t *testing.T) {
	docs := make([]Document, 100_000)
	for i := range docs {
		docs[i] = Document{ID: fmt.Sprintf("%06d", i), Text: fmt.Sprint("word ", i%50_000)}
	}
	ix, excluded := indexOf(t, nil, docs...)
	r := ix.Search(Query{Text: "49999"})
	if len(excluded) > 0 || r.Counts.Passages != len(docs) || sources(r)+" "+reasons(r.Excluded) != "049999 099999:duplicate" {
		t.Errorf("%d excluded; got %+v", len(excluded), r)
	}
}

func TestSearchWhileChanging(t *testing.T) {
	ix, _ := indexOf(t, nil, Document{ID: "kept", Text: "word"})
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			id := fmt.Sprint(worker)
			for range 100 {
				_, err := ix.Add(t.Context(), Document{ID: id, Text: "word " + id})
				if got := sources(ix.Search(Query{Text: "word " + id})); err != nil || !strings.HasPrefix(got, id+" kept") || ix.Remove(id) != 1 {
					t.Errorf("worker %s found %q, %v", id, got, err)
				}
			}
		})
	}
	wg.Wait()
}

func TestTheZeroIndexHasTheDefaults(t *testing.T) {
	var index Index
	excluded, err := index.Add(t.Context(), Document{ID: "a", Text: "tea"})
	if found := index.Search(Query{Text: "tea"}); err != nil || len(found.Evidence) != 1 {
		t.Errorf("got %v, %v, %v", found, excluded, err)
	}
}
