package retrieval

import (
	"maps"
	"slices"
	"time"

	"github.com/ailens/ailens/retrieval/internal/bm25"
)

// An entry is an admitted document, in less room, and safe from changes to the
// caller's copy.
type entry struct {
	id, url, title, text string
	retrievedAt          time.Time
	extras               *extras // nil for most
	first, count         int32   // its passages' numbers in an index
	private              bool
}

type extras struct {
	headings []Heading
	hash     string
	labels   map[string]string
}

func newEntry(doc *Document, now time.Time) *entry {
	e := &entry{id: doc.ID, url: doc.URL, title: doc.Title, text: doc.Text, retrievedAt: doc.RetrievedAt, private: doc.Private}
	if e.retrievedAt.IsZero() {
		e.retrievedAt = now
	}
	if doc.Headings != nil || doc.Hash != "" || doc.Labels != nil {
		e.extras = &extras{slices.Clone(doc.Headings), doc.Hash, maps.Clone(doc.Labels)}
	}
	return e
}

// document shares the entry's headings and labels.
func (e *entry) document() Document {
	doc := Document{ID: e.id, URL: e.url, Title: e.title, Text: e.text, RetrievedAt: e.retrievedAt, Private: e.private}
	if x := e.extras; x != nil {
		doc.Headings, doc.Hash, doc.Labels = x.headings, x.hash, x.labels
	}
	return doc
}

func (e *entry) hide(view *bm25.View) {
	for i := range e.count {
		view.Hide(int(e.first + i))
	}
}

func (d *Document) equal(o *Document) bool {
	return d.URL == o.URL && d.Title == o.Title && d.Text == o.Text && d.Hash == o.Hash && d.Private == o.Private &&
		d.RetrievedAt.Equal(o.RetrievedAt) && slices.Equal(d.Headings, o.Headings) && maps.Equal(d.Labels, o.Labels)
}
