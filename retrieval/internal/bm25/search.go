package bm25

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/ailens/ailens/retrieval/internal/terms"
)

// The textbook parameters.
const k1, b = 1.2, 0.75

// slack keeps rounding from pruning a passage that belongs in the result.
const slack = 1.001

// A Hit is a passage that shares a term with the query.
type Hit struct {
	Passage int
	Score   float32
}

// Search yields the hits for query within view, best first, with ties in the
// order of compare. The first batch has up to expect of them, and each further
// one costs another pass.
func (ix *Index) Search(query string, view *View, expect int, compare func(x, y int) int) iter.Seq[[]Hit] {
	return func(yield func([]Hit) bool) {
		clauses := ix.plan(query, view)
		if len(clauses) == 0 {
			return
		}
		for k, done := min(max(expect, 1), view.count), 0; ; k, done = min(k*8, view.count), k {
			hits := best(clauses, view, k, compare)
			if len(hits) == done || !yield(hits[done:]) || len(hits) < k || k == view.count {
				return
			}
		}
	}
}

// A clause is one term of a query.
type clause struct {
	term   string
	list   list
	weight float32 // the limit of what it adds to a score
	rest   float32 // the limit for it and all later clauses together
}

// plan puts the weightiest terms first. The order depends on nothing but the
// passages in view, so neither does the rounding of a score.
func (ix *Index) plan(query string, view *View) []clause {
	wanted := terms.Query(query)
	clauses := make([]clause, 0, len(wanted))
	for _, term := range wanted {
		if id, known := ix.ids[key(term.Text)]; known {
			clauses = append(clauses, clause{term: term.Text, list: ix.lists[id], weight: term.Weight})
		}
	}
	for i := range clauses {
		c := &clauses[i]
		c.weight *= view.rarity(&c.list) * (k1 + 1)
	}
	clauses = slices.DeleteFunc(clauses, func(c clause) bool { return c.weight == 0 })
	slices.SortFunc(clauses, func(x, y clause) int {
		return cmp.Or(cmp.Compare(y.weight, x.weight), strings.Compare(x.term, y.term))
	})
	var rest float64
	for i, c := range slices.Backward(clauses) {
		rest += float64(c.weight)
		clauses[i].rest = float32(rest * slack)
	}
	return clauses
}

// rarity is the inverse document frequency, or zero if no passage of l is in view.
func (v *View) rarity(l *list) float32 {
	n := int(l.size)
	if v.count < len(v.lengths) {
		n = 0
		for passage := range l.all() {
			n += int(min(v.lengths[passage], 1))
		}
	}
	if n == 0 {
		return 0
	}
	return float32(math.Log(1 + (float64(v.count-n)+0.5)/(float64(n)+0.5)))
}

// A tally holds the scores of one search.
type tally struct {
	scores     []float32 // by passage; zero for all but the candidates
	candidates []int32
	heap       []float32

	lengths        []uint16
	base, perToken float32 // BM25's length normalisation
}

var tallies = sync.Pool{New: func() any { return new(tally) }}

// best returns the first k hits. It is exact, but does not score everything
// (the MaxScore method): once the terms that remain cannot lift a new passage
// into the first k, they are only scored for the passages that still can.
func best(clauses []clause, view *View, k int, compare func(x, y int) int) []Hit {
	t, _ := tallies.Get().(*tally)
	if len(t.scores) < len(view.lengths) {
		t.scores = make([]float32, cap(view.lengths))
	}
	t.lengths, t.base, t.perToken = view.lengths, k1*(1-b), k1*b*float32(view.count)/float32(view.total)

	var floor, ceiling float32 // the k-th best score so far lies between them
	for _, c := range clauses {
		// A look at every candidate must not cost more than the clause itself.
		if int(c.list.size) >= len(t.candidates)/4 && c.rest < ceiling {
			floor = t.kth(k, floor)
			if ceiling = floor; c.rest < floor {
				t.prune(floor/slack - c.rest)
			}
		}
		if c.rest < floor {
			t.update(c)
		} else {
			t.gather(c)
		}
		ceiling += c.weight
	}
	t.prune(t.kth(k, floor))
	hits := make([]Hit, len(t.candidates))
	for i, passage := range t.candidates {
		hits[i] = Hit{int(passage), t.scores[passage]}
		t.scores[passage] = 0
	}
	t.candidates, t.lengths = t.candidates[:0], nil
	tallies.Put(t)

	slices.SortFunc(hits, func(x, y Hit) int {
		if x.Score != y.Score {
			return cmp.Compare(y.Score, x.Score)
		}
		return compare(x.Passage, y.Passage)
	})
	return hits[:min(k, len(hits))]
}

func (t *tally) score(weight float32, count, length uint16) float32 {
	// The conversion forbids a fused multiply-add, which only some processors have.
	return weight * float32(count) / (float32(count) + t.base + float32(t.perToken*float32(length)))
}

// gather scores every passage of a clause.
func (t *tally) gather(c clause) {
	scores, lengths, n := t.scores, t.lengths, len(t.candidates)
	candidates := slices.Grow(t.candidates, int(c.list.size))[:n+int(c.list.size)]
	for passage, count := range c.list.all() {
		length := lengths[passage]
		if length == 0 {
			continue
		}
		// Written always and kept if new: a branch here is unpredictable.
		candidates[n] = int32(passage)
		if math.Float32bits(scores[passage]) == 0 {
			n++
		}
		scores[passage] += t.score(c.weight, count, length)
	}
	t.candidates = candidates[:n]
}

// update scores a clause for the candidates alone.
func (t *tally) update(c clause) {
	scores := t.scores
	for passage, count := range c.list.all() {
		if math.Float32bits(scores[passage]) != 0 {
			scores[passage] += t.score(c.weight, count, t.lengths[passage])
		}
	}
}

// prune drops the candidates that score less than least.
func (t *tally) prune(least float32) {
	scores, kept := t.scores, t.candidates[:0]
	for _, passage := range t.candidates {
		if scores[passage] >= least {
			kept = append(kept, passage)
		} else {
			scores[passage] = 0
		}
	}
	t.candidates = kept
}

// kth returns the k-th best score so far, or floor if that is more.
func (t *tally) kth(k int, floor float32) float32 {
	if len(t.candidates) < k {
		return floor
	}
	heap := t.heap[:0] // the k best, with the least on top
	for range k {
		heap = append(heap, floor)
	}
	scores := t.scores
	for _, passage := range t.candidates {
		score := scores[passage]
		if score <= heap[0] {
			continue
		}
		i := 0
		for child := 1; child < k; child = 2*i + 1 {
			if child+1 < k && heap[child+1] < heap[child] {
				child++
			}
			if heap[child] >= score {
				break
			}
			heap[i], i = heap[child], child
		}
		heap[i] = score
	}
	t.heap = heap
	return heap[0]
}
