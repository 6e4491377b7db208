// Package bm25 is an inverted index of numbered passages.
//
// Every search runs against a [View], and takes all its statistics from the
// passages in that view. One that is removed, private or another tenant's
// therefore changes no score.
package bm25

import (
	"hash/maphash"
	"math"
	"slices"
	"strings"

	"github.com/ailens/ailens/retrieval/internal/terms"
)

// An Index maps terms to passages. The zero value is empty.
type Index struct {
	ids      map[uint64]int32 // by key
	lists    []list           // by term id
	passages int
	// tokens remembers the term ids of tokens, since stemming costs far more
	// than indexing.
	tokens map[string][]int32
}

// maxTokensKept bounds what is remembered from one batch to the next.
const maxTokensKept = 1 << 14

var seed = maphash.MakeSeed()

// key stands for a term in less room than its spelling. The seed is secret, so
// two terms share a key only by a chance of one in 2⁶⁴.
func key(term string) uint64 { return maphash.String(seed, term) }

// A Writer adds one batch of passages.
type Writer struct {
	ix    *Index
	first int
}

// Writer starts a batch.
func (ix *Index) Writer() *Writer {
	if ix.ids == nil {
		ix.ids = map[uint64]int32{}
	}
	if ix.tokens == nil {
		ix.tokens = map[string][]int32{}
	}
	return &Writer{ix, ix.passages}
}

// Add indexes the texts as the next passage and returns its length for a [View].
func (w *Writer) Add(texts ...string) uint16 {
	ix, length := w.ix, 0
	for _, text := range texts {
		for token := range terms.Tokens(text) {
			length++
			for _, id := range w.termsOf(token) {
				ix.lists[id].add(ix.passages, 1)
			}
		}
	}
	ix.passages++
	return uint16(min(max(length, 1), math.MaxUint16))
}

func (w *Writer) termsOf(token string) []int32 {
	ids, known := w.ix.tokens[token]
	if known {
		return ids
	}
	for _, term := range terms.Append(nil, token) {
		id, known := w.ix.ids[key(term.Text)]
		if !known {
			id = int32(len(w.ix.lists))
			w.ix.ids[key(term.Text)] = id
			w.ix.lists = append(w.ix.lists, list{})
		}
		ids = append(ids, id)
	}
	w.ix.tokens[strings.Clone(token)] = ids // or it would pin a removed document
	return ids
}

// Close gives back spare capacity, if the batch was large enough to pay for it.
func (w *Writer) Close() {
	if len(w.ix.tokens) > maxTokensKept {
		w.ix.tokens = nil
	}
	if w.ix.passages < 2*w.first {
		return
	}
	total := 0
	for _, l := range w.ix.lists {
		total += len(l.entries)
	}
	packed := make([]uint16, 0, total)
	w.ix.lists = slices.Clone(w.ix.lists)
	for id, l := range w.ix.lists {
		packed = append(packed, l.entries...)
		w.ix.lists[id].entries = slices.Clip(packed[len(packed)-len(l.entries):])
	}
}

// Compact drops the passages outside keep and numbers the rest anew, in order.
func (ix *Index) Compact(keep *View) {
	numbers := make([]int, ix.passages)
	compact := Index{ids: map[uint64]int32{}}
	for old := range numbers {
		numbers[old] = compact.passages
		if keep.Length(old) > 0 {
			compact.passages++
		}
	}
	for term, id := range ix.ids {
		var kept list
		for old, count := range ix.lists[id].all() {
			if keep.Length(old) > 0 {
				kept.add(numbers[old], count)
			}
		}
		if kept.size > 0 {
			compact.ids[term] = int32(len(compact.lists))
			compact.lists = append(compact.lists, kept)
		}
	}
	*ix = compact
}

// A View is the passages that a search may see. It has an entry for every
// passage of its index.
type View struct {
	lengths      []uint16 // zero: out of view
	count, total int
}

// Append adds the entry for the next passage: its length, or zero to hide it.
func (v *View) Append(length uint16) {
	v.lengths = append(v.lengths, length)
	v.count += int(min(length, 1))
	v.total += int(length)
}

// Hide takes a passage out of view.
func (v *View) Hide(passage int) {
	length := v.lengths[passage]
	v.lengths[passage] = 0
	v.count -= int(min(length, 1))
	v.total -= int(length)
}

// Length returns the length of a passage, or zero if it is out of view.
func (v *View) Length(passage int) uint16 { return v.lengths[passage] }

// Count returns the number of passages in view.
func (v *View) Count() int { return v.count }

// Clone returns a view that can be narrowed without changing v.
func (v *View) Clone() *View { return &View{slices.Clone(v.lengths), v.count, v.total} }
