package retrieval

import (
	"maps"
	"slices"
	"time"

	"github.com/ailens/ailens/retrieval/internal/bm25"
)

// An entry is an admitted document, safe from changes to the caller's copy. It
// is in three parts, so that a document takes no room for what it lacks.
type entry struct {
	id, text     string
	first, count int32 // its passages' numbers; equal ids have an equal first
	*provenance
}

// A provenance never changes, so entries that agree on it can share one.
type provenance struct {
	url, title  string
	retrievedAt time.Time
	private     bool
	*extras
}

type extras struct {
	headings []Heading
	sections []string // by [passage.section]
	hash     string
	labels   map[string]string
}

var noExtras = &extras{sections: sectionNames(nil)}

func newEntry(doc *Document, now time.Time) *entry {
	from := &provenance{doc.URL, doc.Title, doc.RetrievedAt, doc.Private, noExtras}
	if from.retrievedAt.IsZero() {
		from.retrievedAt = now
	}
	if doc.Headings != nil || doc.Hash != "" || doc.Labels != nil {
		from.extras = &extras{slices.Clone(doc.Headings), sectionNames(doc.Headings), doc.Hash, maps.Clone(doc.Labels)}
	}
	return &entry{id: doc.ID, text: doc.Text, provenance: from}
}

// document shares the entry's headings and labels.
func (e *entry) document() Document {
	return Document{
		ID: e.id, URL: e.url, Title: e.title, Text: e.text, Headings: e.headings,
		Hash: e.hash, Private: e.private, Labels: e.labels, RetrievedAt: e.retrievedAt,
	}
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
