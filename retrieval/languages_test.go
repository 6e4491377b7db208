package retrieval

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

func TestEachLanguageRanksAsWellAsTheReference(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/languages.txtar")
	if err != nil {
		t.Fatal(err)
	}
	if len(archive.Files) != 15 {
		t.Fatalf("read %d languages, want 15", len(archive.Files))
	}
	for _, language := range archive.Files {
		t.Run(language.Name, func(t *testing.T) {
			var texts []string
			var docs []Document
			answers := map[string]int{}
			for line := range strings.Lines(string(language.Data)) {
				if question, ok := strings.CutPrefix(line, "? "); ok {
					answers[question] = len(texts) - 1
				} else {
					texts, docs = append(texts, line), append(docs, Document{ID: strconv.Itoa(len(docs)), Text: line})
				}
			}
			if len(answers) < 8 {
				t.Fatalf("read %d questions, want at least 8", len(answers))
			}
			ix, _ := indexOf(t, nil, docs...)
			plain := newReference(texts)
			var ours, theirs float64
			for question, answer := range answers {
				ours += gain(strings.Fields(sources(ix.Search(Query{Text: question}))), docs[answer].ID) / float64(len(answers))
				theirs += gain(plain.search(question), answer) / float64(len(answers))
			}
			// The reference has no stemmer for many of these, so there is a floor too.
			report := fmt.Sprintf("nDCG@10 %.3f; the reference has %.3f", ours, theirs)
			if ours < max(theirs, 0.9)-1e-9 || theirs == 0 {
				t.Fatal(report)
			}
			t.Log(report)
		})
	}
}
