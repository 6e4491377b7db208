package retrieval

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/internal/testenv"
)

func outline(doc Document) (list []string) {
	for _, p := range split(&doc, 4096) {
		list = append(list, fmt.Sprintf("%d %s: %s", p.line, sectionNames(doc.Headings)[p.section], doc.Text[p.start:p.end]))
	}
	return list
}

func TestMarkdownSections(t *testing.T) {
	const file = "---\ntitle: Guide\nURL: https://a.example/g\n---\nIntro.\n\n# One\n## Two ##\n```sh\n# a comment\n```\n\nThree\n-----\nText.\n# Four\n- a\n  - ```\n    # b\n> # c\n"
	doc, err := ParseMarkdown([]byte(file))
	want := []string{
		"5 : Intro.",
		"7 One > Two: # One\n## Two ##\n```sh\n# a comment\n```",
		"13 One > Three: Three\n-----\nText.",
		"16 Four: # Four\n- a\n  - ```\n    # b\n> # c",
	}
	if diff := cmp.Diff(want, outline(doc)); diff != "" || err != nil {
		t.Error(diff, err)
	}
	if doc.Title != "Guide" || doc.URL != "https://a.example/g" || len(doc.Text) != len(file) {
		t.Errorf("got %+v", doc)
	}
}

func TestLongParagraphsAreCutAtSentences(t *testing.T) {
	for text, want := range map[string][]string{
		"Pi is 3.14 or\nso, they say. And e is less than that.": {"Pi is 3.14 or\nso, they say.", "And e is less than that."},
		"我的猫很小很小。它喜欢睡觉。":                                        {"我的猫很小很小。", "它喜欢睡觉。"},
		"| a table | of rows |\n| with no | stops |":            {"| a table | of rows |", "| with no | stops |"},
	} {
		var got []string
		for _, p := range split(&Document{Text: text}, 32) {
			got = append(got, text[p.start:p.end])
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}

// A reader that took quadratic time would stall on these.
func TestRepetitiveFilesAreRead(t *testing.T) {
	for _, unit := range []string{">", "- ", ")", " 1", "a", "\u0301"} {
		doc, err := ParseMarkdown([]byte("# a.\n" + strings.Repeat(unit, 300_000) + "a"))
		if _, excluded := indexOf(t, nil, Document{ID: "a", Text: doc.Text, Headings: doc.Headings}); err != nil || len(excluded) > 0 {
			t.Errorf("%q: %v, %v", unit, excluded, err)
		}
	}
	page := "<style>" + strings.Repeat(".z.a{display:none}", 1000) + `</style><p class="` + strings.Repeat("a ", 100_000) + `">x`
	if _, err := ParseHTML([]byte(page)); err == nil || !strings.Contains(err.Error(), "too many style rules") {
		t.Errorf("a costly style sheet: %v", err)
	}
}

func TestFrontMatterFailsClosed(t *testing.T) {
	for file, want := range map[string]string{
		"---\nprivate: true\n---\nx":                  "private",
		"\n--- \nPrivate: yes\n...\nx":                "private",
		"+++\nprivate = true\n+++\nx":                 "error",
		"---\nprivate: false\n---\nx":                 "public",
		"---\nJust a line between rules\n---\nx":      "public",
		"---\nprivate\u00a0: true\n---\nx":            "private",
		"---\nprivate:\n---\nx":                       "error",
		"---\nmeta:\n  private: true\n---\nx":         "error",
		"<!-- c -->\n---\nprivate: true\n---\nx":      "error",
		"---\nprivate: maybe\n---\nx":                 "error",
		"---\nprivate:true\n---\nx":                   "error",
		"---\nprivate: true\nx":                       "error",
		"---\ntitle: a: b\nprivate: true\n---\nx":     "error",
		"---\nprivate: true\nprivate: false\n---\nx":  "error",
		"x\n\n---\nprivate: true\n---\nnot the front": "public",
	} {
		for _, kind := range []string{".md", ".txt", ".html"} {
			doc, err := parsers[kind]([]byte(file))
			got := map[bool]string{true: "private", false: "public"}[doc.Private]
			if err != nil {
				got = "error"
			}
			if got != want {
				t.Errorf("%q as %s is %s, want %s", file, kind, got, want)
			}
		}
	}
}

// Site generators put front matter before HTML too.
func TestFrontMatterOfAPage(t *testing.T) {
	const start = "---\r\ntitle: Pay\r\nurl: https://a.test/\r\nprivate: true\r\n---\r\n<title>Site</title>"
	for _, page := range []string{"\ufeff" + start + "<p>Чай.", start + "<meta charset=windows-1251><p>\xd7\xe0\xe9."} {
		doc, err := ParseHTML([]byte(page))
		if diff := cmp.Diff(Document{Title: "Pay", URL: "https://a.test/", Private: true, Text: "Чай."}, doc); err != nil || diff != "" {
			t.Error(err, diff)
		}
	}
}

func TestParseJSONLines(t *testing.T) {
	docs, excluded := ParseJSONLines("f", []byte(strings.Join([]string{
		`{"_id": "a", "title": "T", "text": "x", "url": "u", "contentHash": "h", "Private": true, "id": 3, "metadata": {}}`,
		`{"_id": 12345678901234567890, "title": "Only a title", "text": null}`,
		`{"_id": "c", "text": "cut \ud83d"}`,
		`{"text": "zzsecret"}`,
		`{"_id": "e", "text": "zzsecret`,
		`{"_id": "f", "text": ["zzsecret"]}`,
		`{"_id": "g", "text": "zzsecret", "private": "yes"}`,
		`{"_id": "h", "text": "zzsecret", "private": true, "PRIVATE": false}`,
		`{"_id": ["zzsecret"], "text": "x"}`,
		"{\"_id\": \"j\", \"text\": \"zzsecret\xe9\"}",
		`null`,
		`[`,
		`{"_id": "m", "text": "zzsecret"},`,
	}, "\n")))
	want := []Document{
		{ID: "a", Title: "T", Text: "x", URL: "u", Hash: "h", Private: true},
		{ID: "12345678901234567890", Title: "Only a title", Text: "Only a title"},
		{ID: "c", Text: "cut \ufffd"},
	}
	var details []string
	for _, e := range excluded {
		details = append(details, e.Detail)
	}
	wantDetails := []string{
		`line 4: no "_id"`,
		`line 5: not one whole JSON object`,
		`line 6: "text" must be a string`,
		`line 7: "private" must be a bool`,
		`line 8: a key is given twice`,
		`line 9: "_id" must be a string or a number`,
		`line 10: not UTF-8 text; save the file as UTF-8`,
		`line 11: not one whole JSON object`,
		`line 12: written as a JSON array; put one object on each line, with no brackets or commas between`,
		`line 13: written as a JSON array; put one object on each line, with no brackets or commas between`,
	}
	if diff := cmp.Diff(want, docs) + cmp.Diff(wantDetails, details); diff != "" {
		t.Error(diff)
	}

	_, excluded = ParseJSONLines("f", []byte(strings.Repeat("?\n", 1000)))
	if len(excluded) != maxBadLines+1 || excluded[maxBadLines].Count != 1000-maxBadLines {
		t.Errorf("1,000 bad lines gave %d exclusions", len(excluded))
	}
}

func TestHTMLLeavesOutWhatIsHidden(t *testing.T) {
	for page, shown := range map[string]bool{
		`<script>mark()</script><style>mark{}</style><!-- mark -->`:                      false,
		`<script type="math/tex">mark</script>`:                                          false,
		`<template><p>mark</p></template><noscript>mark</noscript><dialog>mark</dialog>`: false,
		`<p hidden>mark</p><p aria-hidden="TRUE">mark</p>`:                               false,
		`<p style="DISPLAY : /**/ None !important">mark</p>`:                             false,
		`<p style="opacity:0.0">mark</p><p style="font-size:0px"><b>mark</b></p>`:        false,
		`<p style="position:absolute; left:-9999px">mark</p>`:                            false,
		`<style>a, .Gone {display:none}</style><p class="x Gone">mark</p>`:               false,
		`<style>#g{visibility:hidden} p{visibility:visible}</style><p id=g>mark</p>`:     false,
		`<style>@import "a"; div > [data-x] {display:none}</style><div><p data-x>mark`:   false,
		`<style>.t{display:none} .t.on{display:block}</style><p class="t on">mark</p>`:   true,
		`<style>.t{display:none}</style><p class="t" style="display:block">mark</p>`:     true,
		`<style>@media print { p {display:none} }</style><p>mark</p>`:                    true,
		`<style>body{display:none}</style><p>mark</p>`:                                   true,
		`<div style="font-size:0"><p style="font-size:1rem; opacity:0.5">mark</p></div>`: true,
	} {
		doc, err := ParseHTML([]byte("<p>Text that anyone can read.</p>" + page))
		if err != nil || strings.Contains(doc.Text, "mark") != shown || !strings.Contains(doc.Text, "anyone") {
			t.Errorf("%s gives %q, %v", page, doc.Text, err)
		}
	}
}

func TestHTMLSections(t *testing.T) {
	doc, err := ParseHTML([]byte("<meta charset=latin1><title>Caf\xe9</title><nav><a href=/>Home</a></nav><article>" +
		"<h2>Menu <em>of</em>\nthe day</h2><p>Soup &amp; bread.</p><h3>Drinks&#0;</h3><p>Tea.</p></article>"))
	want := []string{"1 Menu of the day: Menu of the day\n\nSoup & bread.", "5 Menu of the day > Drinks\ufffd: Drinks\ufffd\n\nTea."}
	if diff := cmp.Diff(want, outline(doc)); diff != "" || err != nil || doc.Title != "Café" {
		t.Error(diff, err, doc.Title)
	}
}

func TestSavedPagesGiveTheirText(t *testing.T) {
	var pages []struct{ Name string }
	if err := json.Unmarshal(testenv.Read(t, "pages/index.json"), &pages); err != nil || len(pages) != 17 {
		t.Fatalf("%d pages, %v", len(pages), err)
	}
	for _, page := range pages {
		doc, err := ParseHTML(testenv.Read(t, "pages/"+page.Name+"/source.html"))
		f1 := tokenF1(doc.Text, string(testenv.Read(t, "pages/"+page.Name+"/expected.txt")))
		t.Logf("%s: F1 %.3f", page.Name, f1)
		if f1 < 0.95 || err != nil || !headingsFit(&doc) {
			t.Errorf("%s: F1 %.3f, %v", page.Name, f1, err)
		}
	}
}

func tokenF1(a, b string) float64 {
	counts, total, shared := [2]map[string]int{{}, {}}, 0, 0
	for i, text := range []string{a, b} {
		for token := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) }) {
			counts[i][token]++
			total++
		}
	}
	for token, n := range counts[0] {
		shared += min(n, counts[1][token])
	}
	return 2 * float64(shared) / float64(total)
}

func FuzzAnyFileIsReadOrRefused(f *testing.F) {
	f.Add("---\ntitle: a\n---\n# b\n- c\n  > d\n\te\n===\n```\n")
	f.Add("<style>p>.a{opacity:0}</style><h2>猫<h3>b</h2><pre><h4>c</pre>")
	f.Fuzz(func(t *testing.T, file string) {
		for _, parse := range []func([]byte) (Document, error){ParseMarkdown, ParseHTML} {
			doc, err := parse([]byte(file))
			if doc.ID = "a"; err == nil && !headingsFit(&doc) {
				t.Fatalf("headings %v", doc.Headings)
			}
			ix, _ := indexOf(t, &Options{MaxPassageBytes: 16}, doc)
			for _, record := range ix.Search(Query{Text: file, Boundary: OnDevice}).Evidence {
				if !record.Quotes(doc) {
					t.Fatalf("no quote: %+v", record)
				}
			}
		}
	})
}
