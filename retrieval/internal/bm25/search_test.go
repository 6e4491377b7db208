package bm25

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// Asking for every passage prunes none, so it is the reference.
func TestPruningChangesNothing(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(r, 1.1, 1, 2000)
	words := func(most int) string {
		var text strings.Builder
		for range 1 + r.IntN(most) {
			fmt.Fprintf(&text, "w%d ", zipf.Uint64())
		}
		return text.String()
	}
	var ix Index
	var view View
	writer := ix.Writer()
	for passage := range 3000 {
		if view.Append(writer.Add(words(30))); passage%7 == 0 {
			view.Hide(passage)
		}
	}
	writer.Close()
	search := func(query string, expect int) []Hit {
		return slices.Concat(slices.Collect(ix.Search(query, &view, expect, cmp.Compare))...)
	}
	for range 200 {
		query := words(8)
		want := search(query, view.Count())
		if got := search(query, 1+r.IntN(12)); !slices.Equal(got, want) {
			t.Fatalf("%q: %d hits differ from the %d of a full search", query, len(got), len(want))
		}
	}
}

func TestListKeepsGapsAndCounts(t *testing.T) {
	var l list
	want := map[int]uint16{}
	for i, passage := range []int{0, 1, 1 + maxGap, 2 + 2*maxGap, 3 * (maxGap + 1), MaxPassages - 1} {
		for range 1 + 5*i {
			l.add(passage, 1)
		}
		want[passage] = min(uint16(1+5*i), maxCount)
	}
	if got := maps.Collect(l.all()); !maps.Equal(got, want) || int(l.size) != len(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
