package bm25

import "iter"

// A list holds the passages that have one term, in order, in two bytes each:
// the gap from the passage before, and below it the term's count. An entry
// with a count of zero is the high part of a long gap.
type list struct {
	entries []uint16
	last    int32 // passage
	size    int32 // passages
}

const (
	countBits = 4
	gapBits   = 16 - countBits
	// By maxCount, BM25 has all but stopped rewarding repetition.
	maxCount = 1<<countBits - 1
	maxGap   = 1<<gapBits - 1

	// MaxPassages is the count of passage numbers.
	MaxPassages = 1 << (2 * gapBits)
)

// add counts the term in a passage, which is the last one or a later one.
func (l *list) add(passage int, count uint16) {
	gap := passage - int(l.last)
	if gap == 0 && l.size > 0 {
		entry := &l.entries[len(l.entries)-1]
		*entry += min(count, maxCount-*entry&maxCount)
		return
	}
	if gap > maxGap {
		l.entries = append(l.entries, uint16(gap>>gapBits)<<countBits)
	}
	l.entries = append(l.entries, uint16(gap&maxGap)<<countBits|count)
	l.last = int32(passage)
	l.size++
}

// all yields each passage with its count.
func (l *list) all() iter.Seq2[int, uint16] {
	return func(yield func(int, uint16) bool) {
		passage := 0
		for _, entry := range l.entries {
			gap, count := int(entry>>countBits), entry&maxCount
			if count == 0 {
				passage += gap << gapBits
			} else if passage += gap; !yield(passage, count) {
				return
			}
		}
	}
}
