package retrieval

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

func exclude(id string, reason Reason, format string, args ...any) *Exclusion {
	return &Exclusion{SourceID: id, Reason: reason, Detail: fmt.Sprintf(format, args...), Count: 1}
}

// sorted puts exclusions in an order that does not depend on the input's.
func sorted(excluded []Exclusion) []Exclusion {
	slices.SortFunc(excluded, func(a, b Exclusion) int {
		return cmp.Or(cmp.Compare(a.SourceID, b.SourceID), cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Detail, b.Detail))
	})
	return excluded
}

// withheld counts the documents that a query's reader may not see.
type withheld struct{ denied, private int }

// add reports whether a document is withheld, and counts it if so.
func (w *withheld) add(q *Query, doc *Document) bool {
	switch {
	case q.Allow != nil && !q.Allow(*doc):
		w.denied++
	case doc.Private && !q.Boundary.Local():
		w.private++
	default:
		return false
	}
	return true
}

// A load is what counts against the limits on a corpus.
type load struct{ documents, passages, bytes int }

// admit takes one document through the boundary. It returns its passages, and
// adds it to held.
func (o *Options) admit(doc *Document, held *load) ([]passage, *Exclusion) {
	if refused := o.check(doc); refused != nil {
		return nil, refused
	}
	switch {
	case held.documents >= o.MaxDocuments:
		return nil, exclude(doc.ID, CorpusLimit, "past the limit of %d documents", o.MaxDocuments)
	case doc.size() > o.MaxCorpusBytes-held.bytes:
		return nil, o.pastBytes(doc.ID)
	}
	passages := split(doc, o.MaxPassageBytes)
	if len(passages) > o.MaxPassages-held.passages {
		return nil, exclude(doc.ID, CorpusLimit, "past the limit of %d passages", o.MaxPassages)
	}
	*held = load{held.documents + 1, held.passages + len(passages), held.bytes + doc.size()}
	return passages, nil
}

// check judges a document on its own.
func (o *Options) check(doc *Document) *Exclusion {
	switch {
	case doc.ID == "":
		return exclude("", Unreadable, "a document has no id")
	case doc.size() > o.MaxDocumentBytes:
		return o.tooLarge(doc.ID)
	case doc.Hash != "" && !hashMatches(doc.Hash, doc.Text):
		return exclude(doc.ID, HashMismatch, "the text does not have the stated SHA-256")
	case !utf8.ValidString(doc.Text) || !utf8.ValidString(doc.Title) ||
		slices.ContainsFunc(doc.Headings, func(h Heading) bool { return !utf8.ValidString(h.Title) }):
		return exclude(doc.ID, Unreadable, "not UTF-8")
	case !headingsFit(doc):
		return exclude(doc.ID, Unreadable, "its headings are out of order, or not within its text")
	case strings.TrimSpace(doc.Text) == "":
		return exclude(doc.ID, Empty, "no text")
	case o.excludes(KeyFile) && (holdsKey(doc.Text) || holdsKey(doc.Title)):
		return exclude(doc.ID, KeyFile, "holds a private key")
	}
	return nil
}

func (o *Options) tooLarge(id string) *Exclusion {
	return exclude(id, TooLarge, "over the limit of %d bytes for a document", o.MaxDocumentBytes)
}

func (o *Options) pastBytes(id string) *Exclusion {
	return exclude(id, CorpusLimit, "past the limit of %d bytes in all", o.MaxCorpusBytes)
}

func (d *Document) size() int { return len(d.Title) + len(d.Text) }

func hashMatches(stated, text string) bool {
	return hashPrefix+strings.TrimPrefix(strings.ToLower(stated), hashPrefix) == Hash(text)
}

func headingsFit(doc *Document) bool {
	startsRune := func(i int) bool { return i == len(doc.Text) || utf8.RuneStart(doc.Text[i]) }
	end := 0
	for _, h := range doc.Headings {
		if h.Level < 1 || h.Level > 6 || h.Start < end || h.End < h.Start || h.End > len(doc.Text) || !startsRune(h.Start) {
			return false
		}
		end = h.End
	}
	return true
}

// privateKey wants key material after the header, so that a page which only
// explains the format is still read.
var privateKey = regexp.MustCompile(`PRIVATE KEY( BLOCK)?-----(?s:.{0,200}?)[A-Za-z0-9+/]{40}|AGE-SECRET-KEY-1[A-Z0-9]{58}`)

func holdsKey(text string) bool {
	return (strings.Contains(text, "PRIVATE KEY") || strings.Contains(text, "AGE-SECRET-KEY-")) && privateKey.MatchString(text)
}
