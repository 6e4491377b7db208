package retrieval

import (
	"cmp"
	"hash/maphash"
	"iter"
)

// A catalog finds passages by number and documents by id.
type catalog struct {
	units []unit // by passage number; zero once removed
	// slots is a hash table by id, in a fifth of the room of a map. A slot is
	// zero, or one more than the number of a document's first passage.
	slots []int32
	// mixed is false while the numbers are in the order of the ids, as one batch
	// leaves them.
	mixed bool
}

// A unit fills one cache line.
type unit struct {
	owner *entry
	passage
}

var seed = maphash.MakeSeed()

// add gives a passage the next number. A document's are added together, in order.
func (c *catalog) add(u unit) {
	last, number := c.last(), int32(len(c.units))
	if c.units = append(c.units, u); u.owner == last {
		return
	}
	u.owner.first = number
	c.mixed = c.mixed || number > 0 && (last == nil || last.id > u.owner.id)
	// Removed passages count, so there is always an empty slot to end a probe.
	if len(c.units) < len(c.slots)/4*3 {
		c.place(u.owner)
		return
	}
	c.slots = make([]int32, 2*len(c.units))
	for e := range c.documents() {
		c.place(e)
	}
}

// last returns the document of the last passage, or nil.
func (c *catalog) last() *entry {
	if len(c.units) == 0 {
		return nil
	}
	return c.units[len(c.units)-1].owner
}

func (c *catalog) place(e *entry) {
	*c.probe(e.id, func(held *entry) bool { return held == nil }) = e.first + 1
}

// find returns the document with an id, or nil.
func (c *catalog) find(id string) *entry {
	if len(c.slots) == 0 {
		return nil
	}
	if slot := *c.probe(id, func(held *entry) bool { return held != nil && held.id == id }); slot > 0 {
		return c.units[slot-1].owner
	}
	return nil
}

// probe returns the first slot for an id that is empty or whose document is
// wanted. That document is nil if it was removed.
func (c *catalog) probe(id string, wanted func(*entry) bool) *int32 {
	for i := maphash.String(seed, id); ; i++ {
		if slot := &c.slots[i%uint64(len(c.slots))]; *slot == 0 || wanted(c.units[*slot-1].owner) {
			return slot
		}
	}
}

func (c *catalog) remove(e *entry) { clear(c.units[e.first:][:e.count]) }

// compare orders passages by their document's id, then by position.
func (c *catalog) compare(a, b int) int {
	if !c.mixed {
		return cmp.Compare(a, b)
	}
	return cmp.Or(cmp.Compare(c.units[a].owner.id, c.units[b].owner.id), cmp.Compare(a, b))
}

// documents yields each document once, in the order of its passages.
func (c *catalog) documents() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for number := range c.units {
			if e := c.units[number].owner; e != nil && int(e.first) == number && !yield(e) {
				return
			}
		}
	}
}
