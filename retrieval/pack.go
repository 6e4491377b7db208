package retrieval

import (
	"cmp"
	"time"

	"github.com/ailens/ailens/retrieval/internal/bm25"
)

// A Candidate is a hit from the host's own search engine.
type Candidate struct {
	Document
	Score float64 // copied to the record
}

// Pack takes candidates, best first, through the same boundary and packing as
// [Index.Search], and keeps their order. They may share an id. One that is
// longer than a passage gives the passage that best matches the query's text.
func Pack(q Query, candidates []Candidate, opts *Options) Result {
	o, p, now := opts.orDefaults(), newPacker(q), time.Now().UTC()
	var held load
	var withheld withheld
	sources := map[string]int32{}
	for _, c := range candidates {
		if withheld.add(&q, &c.Document) {
			continue
		}
		passages, refused := o.admit(&c.Document, &held)
		if refused != nil {
			p.exclude(*refused)
			continue
		}
		if p.places > 0 {
			e := newEntry(&c.Document, now)
			sources[e.id] = cmp.Or(sources[e.id], int32(held.documents))
			e.first = sources[e.id]
			p.offer(&match{*e, o.choose(q.Text, e, passages), c.Score})
		}
	}
	p.withhold(withheld)
	p.result.Counts.Documents, p.result.Counts.Passages = held.documents, held.passages
	return p.finish()
}

// choose returns the part of a candidate's text to quote: all of it if it
// fits, or else its best passage, or else its first.
func (o *Options) choose(query string, doc *entry, passages []passage) passage {
	if first, last := passages[0], passages[len(passages)-1]; int(last.end-first.start) <= o.MaxPassageBytes {
		return newPassage(doc.text, int(first.start), int(last.end), int(first.line), enclosing(doc.headings, first, last))
	}
	var terms bm25.Index
	var view bm25.View
	writer := terms.Writer()
	for _, p := range passages {
		view.Append(writer.Add(doc.sections[p.section], doc.text[p.start:p.end]))
	}
	for hits := range terms.Search(query, &view, 1, cmp.Compare) {
		return passages[hits[0].Passage]
	}
	return passages[0]
}

// A match is a ranked passage with its document.
type match struct {
	entry
	passage
	score float64
}

// A packer fills a result from passages that come best first.
type packer struct {
	Query
	result Result
	// places counts down from Top. A passage over the total budget uses one up,
	// or the last few bytes would go to a short passage of any rank.
	places   int
	wordings map[uint32]int     // records, by the hash of their wording
	sections map[sectionKey]int // bytes taken
	excluded map[Exclusion]int  // counts, under keys that have none
}

type sectionKey struct {
	source  int32 // [entry.first], which is quicker to hash than an id
	section string
}

func newPacker(q Query) *packer {
	q = q.orDefaults()
	room := min(max(q.Top, 0), 64)
	return &packer{
		Query:    q,
		result:   Result{Evidence: make([]Record, 0, room), Excluded: []Exclusion{}},
		places:   q.Top,
		wordings: make(map[uint32]int, room),
		sections: make(map[sectionKey]int, room),
	}
}

// offer packs a passage or says why not, and reports whether to go on.
func (p *packer) offer(m *match) bool {
	if p.places <= 0 {
		return false
	}
	title, name, content := clip(m.title), m.sections[m.section], m.text[m.start:m.end]
	section := sectionKey{m.first, name}
	taken, counts := p.sections[section], &p.result.Counts
	bytes := len(title) + len(name) + len(content)
	tokens := EstimateTokens(title) + EstimateTokens(name) + int(m.tokens)
	wording, repeated := p.findWording(m.wording, content)
	switch {
	case repeated:
		p.exclude(Exclusion{m.id, Duplicate, "a record has the same text", 1})
	case bytes > p.MaxSectionBytes-taken:
		p.exclude(*exclude(m.id, SectionCap, "over the cap of %d bytes for a section", p.MaxSectionBytes))
		if taken > 0 {
			p.sections[section] = p.MaxSectionBytes // closed, for the same reason
		}
	case bytes > p.MaxBytes-counts.Bytes:
		p.exclude(*exclude(m.id, ByteBudget, "over the budget of %d bytes", p.MaxBytes))
		p.places--
	case tokens > p.MaxTokens-counts.Tokens:
		p.exclude(*exclude(m.id, TokenBudget, "over the budget of %d tokens", p.MaxTokens))
		p.places--
	default:
		p.wordings[wording], p.sections[section] = len(p.result.Evidence), taken+bytes
		p.result.Evidence = append(p.result.Evidence, Record{
			SourceID: m.id, SourceURL: m.url, Title: title, Section: name,
			Position: Position{int(m.start), int(m.end), int(m.line)},
			Content:  content, ContentHash: formatHash(m.sum), RetrievedAt: m.retrievedAt, Score: m.score,
		})
		counts.Bytes += bytes
		counts.Tokens += tokens
		p.places--
	}
	return p.places > 0
}

// findWording reports whether a record has this content, spacing aside. If not,
// it returns a key that no record has: the hash, unless two texts share that.
func (p *packer) findWording(hash uint32, content string) (key uint32, found bool) {
	for key = hash; ; key++ {
		i, taken := p.wordings[key]
		if !taken {
			return key, false
		}
		if other := p.result.Evidence[i].Content; other == content || respaced(other) == respaced(content) {
			return key, true
		}
	}
}

// withhold reports documents by number alone. A result may well be shown to
// the very reader they are kept from, and a name can say too much.
func (p *packer) withhold(w withheld) {
	if w.denied > 0 {
		p.exclude(Exclusion{Reason: AccessDenied, Count: w.denied})
	}
	if w.private > 0 {
		p.exclude(Exclusion{Reason: Private, Count: w.private})
	}
}

// exclude adds to the count of an exclusion that is there already.
func (p *packer) exclude(e Exclusion) {
	if p.excluded == nil {
		p.excluded, p.result.Counts.Excluded = map[Exclusion]int{}, map[Reason]int{}
	}
	count := e.Count
	e.Count = 0
	p.excluded[e] += count
	p.result.Counts.Excluded[e.Reason] += count
}

func (p *packer) finish() Result {
	for e, count := range p.excluded {
		e.Count = count
		p.result.Excluded = append(p.result.Excluded, e)
	}
	p.result.Excluded = sorted(p.result.Excluded)
	p.result.Counts.Records = len(p.result.Evidence)
	return p.result
}
