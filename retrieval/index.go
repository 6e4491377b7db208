package retrieval

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ailens/ailens/retrieval/internal/bm25"
)

// An Index holds documents in memory and ranks their passages with BM25. It is
// safe for concurrent use; searches wait while documents are added or removed.
// The zero Index is empty, and has the default options.
type Index struct {
	opts Options

	mu      sync.RWMutex
	catalog catalog
	held    load
	private int // documents

	terms       bm25.Index
	all, public bm25.View
}

// NewIndex returns an empty index.
func NewIndex(opts *Options) *Index {
	return &Index{opts: opts.orDefaults()}
}

// Add takes documents through the boundary, indexes those that pass, and
// returns why the others did not. Where a limit leaves room for only some, the
// lower ids go first.
//
// A document replaces the one with its id, even if it is then excluded: an
// outdated version is not evidence. Add fails only if ctx ends. If that was before
// the call, nothing changes; if during it, the ids that it did not reach are absent.
func (ix *Index) Add(ctx context.Context, docs ...Document) ([]Exclusion, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	byID, total := make([]*Document, len(docs)), 0
	for i := range docs {
		byID[i] = &docs[i]
		total += docs[i].size()
	}
	slices.SortFunc(byID, func(a, b *Document) int { return cmp.Compare(a.ID, b.ID) })

	ix.mu.Lock()
	defer ix.mu.Unlock()
	ix.opts = ix.opts.orDefaults()
	for _, doc := range byID {
		ix.remove(doc.ID)
	}
	ix.compact()
	ix.catalog.units = slices.Grow(ix.catalog.units, min(len(docs), max(ix.opts.MaxDocuments, 0)))

	var excluded []Exclusion
	now, done := time.Now().UTC(), 0
	writer := ix.terms.Writer()
	defer writer.Close()
	for len(byID) > 0 {
		if err := ctx.Err(); err != nil {
			return excluded, err
		}
		doc, copies, agree := byID[0], 0, true
		for ; copies < len(byID) && byID[copies].ID == doc.ID; copies++ {
			agree = agree && (copies == 0 || doc.ID == "" || doc.equal(byID[copies]))
			done += byID[copies].size()
		}
		byID = byID[copies:]

		var refused *Exclusion
		if agree {
			refused = ix.insert(writer, doc, now)
		} else {
			refused = exclude(doc.ID, DuplicateID, "%d documents have this id and differ", copies)
		}
		if refused != nil {
			refused.Count = copies
			excluded = append(excluded, *refused)
		} else if copies > 1 {
			excluded = append(excluded, Exclusion{doc.ID, Duplicate, "given more than once; one is kept", copies - 1})
		}
		ix.opts.Progress(done, total)
	}
	return excluded, nil
}

func (ix *Index) insert(writer *bm25.Writer, doc *Document, now time.Time) *Exclusion {
	passages, refused := ix.opts.admit(doc, &ix.held)
	if refused != nil {
		return refused
	}
	e := newEntry(doc, now)
	e.count = int32(len(passages))
	if last := ix.catalog.last(); last != nil && *last.provenance == *e.provenance {
		e.provenance = last.provenance
	}
	if e.private {
		ix.private++
	}
	for _, p := range passages {
		ix.number(unit{e, p}, writer.Add(clip(e.title), e.sections[p.section], e.text[p.start:p.end]))
	}
	return nil
}

// number gives a passage the next number.
func (ix *Index) number(u unit, length uint16) {
	ix.catalog.add(u)
	ix.all.Append(length)
	if u.owner.private {
		length = 0
	}
	ix.public.Append(length)
}

// Remove takes documents out of the index, and returns how many were in it.
// Scores are then as if they had never been added.
func (ix *Index) Remove(ids ...string) int {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	before := ix.held.documents
	for _, id := range ids {
		ix.remove(id)
	}
	ix.compact()
	return before - ix.held.documents
}

func (ix *Index) remove(id string) {
	e := ix.catalog.find(id)
	if e == nil {
		return
	}
	ix.held = load{ix.held.documents - 1, ix.held.passages - int(e.count), ix.held.bytes - len(e.title) - len(e.text)}
	if e.private {
		ix.private--
	}
	e.hide(&ix.all)
	e.hide(&ix.public)
	ix.catalog.remove(e)
}

// compact reclaims removed passages once they are a quarter of all.
func (ix *Index) compact() {
	units, all := ix.catalog.units, ix.all
	if removed := len(units) - ix.held.passages; removed <= len(units)/4 {
		return
	}
	ix.terms.Compact(&all)
	ix.catalog, ix.all, ix.public = catalog{units: make([]unit, 0, ix.held.passages)}, bm25.View{}, bm25.View{}
	for old, u := range units {
		if u.owner != nil {
			ix.number(u, all.Length(old))
		}
	}
}

// Document returns the document with an id, to check a quote against. No
// query's boundary applies.
func (ix *Index) Document(id string) (Document, bool) {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	if e := ix.catalog.find(id); e != nil {
		doc := e.document()
		doc.Headings, doc.Labels = slices.Clone(doc.Headings), maps.Clone(doc.Labels)
		return doc, true
	}
	return Document{}, false
}

// Search returns the passages that best match the query, within its boundary
// and its budgets. Equal scores are ordered by source id, then by position.
func (ix *Index) Search(q Query) Result {
	ix.mu.RLock()
	defer ix.mu.RUnlock()
	p := newPacker(q)
	view := ix.viewFor(p)
	// Two to spare, so that a duplicate does not cost a second pass.
	for hits := range ix.terms.Search(q.Text, view, min(p.Top, view.Count())+2, ix.catalog.compare) {
		// Fetched in a loop of their own, their cache misses overlap.
		matches := make([]match, 0, 16)
		for _, hit := range hits {
			u := &ix.catalog.units[hit.Passage]
			matches = append(matches, match{*u.owner, u.passage, math.Round(float64(hit.Score)*1e6) / 1e6})
		}
		for i := range matches {
			if !p.offer(&matches[i]) {
				return p.finish()
			}
		}
	}
	return p.finish()
}

// viewFor returns the passages that a query may see, and reports the rest.
func (ix *Index) viewFor(p *packer) *bm25.View {
	view, withheld := &ix.all, withheld{}
	switch {
	case p.Allow != nil:
		view = view.Clone()
		for e := range ix.catalog.documents() {
			if withheld.add(&p.Query, new(e.document())) {
				e.hide(view)
			}
		}
	case !p.Boundary.Local():
		view, withheld.private = &ix.public, ix.private
	}
	p.withhold(withheld)
	p.result.Counts.Documents = ix.held.documents - withheld.denied - withheld.private
	p.result.Counts.Passages = view.Count()
	return view
}
