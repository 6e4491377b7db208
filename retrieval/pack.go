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
	withheld := map[Reason]int{}
	for _, c := range candidates {
		if reason := q.withholds(&c.Document); reason != "" {
			withheld[reason]++
			continue
		}
		passages, refused := o.admit(&c.Document, &held)
		if refused != nil {
			p.exclude(*refused)
			continue
		}
		if p.places > 0 {
			p.offer(newEntry(&c.Document, now), new(o.choose(q.Text, c.Text, passages)), c.Score)
		}
	}
	p.withhold(withheld)
	p.result.Counts.Documents, p.result.Counts.Passages = held.documents, held.passages
	return p.finish()
}

// choose returns the part of a candidate's text to quote: all of it if it
// fits, or else its best passage, or else its first.
func (o *Options) choose(query, text string, passages []passage) passage {
	if first, last := passages[0], passages[len(passages)-1]; int(last.end-first.start) <= o.MaxPassageBytes {
		return newPassage(text, first.section, int(first.start), int(last.end), int(first.line))
	}
	var terms bm25.Index
	var view bm25.View
	writer := terms.Writer()
	for _, p := range passages {
		view.Append(writer.Add(p.section, text[p.start:p.end]))
	}
	for hit := range terms.Search(query, &view, 1, cmp.Compare) {
		return passages[hit.Passage]
	}
	return passages[0]
}

// A packer fills a result from passages that come best first.
type packer struct {
	Query
	result Result
	// places counts down from Top. A passage over the total budget uses one up,
	// or the last few bytes would go to a short passage of any rank.
	places   int
	wordings map[uint64]bool
	sections map[sectionKey]int // bytes taken
	excluded map[Exclusion]int  // counts, under keys that have none
}

type sectionKey struct{ source, section string }

func newPacker(q Query) *packer {
	q = q.orDefaults()
	room := min(max(q.Top, 0), 64)
	return &packer{
		Query:    q,
		result:   Result{Evidence: make([]Record, 0, room), Excluded: []Exclusion{}},
		places:   q.Top,
		wordings: make(map[uint64]bool, room),
		sections: make(map[sectionKey]int, room),
	}
}

// offer packs a passage or says why not, and reports whether to go on.
func (p *packer) offer(doc *entry, at *passage, score float64) bool {
	if p.places <= 0 {
		return false
	}
	title, content := clip(doc.title), doc.text[at.start:at.end]
	section := sectionKey{doc.id, at.section}
	bytes := len(title) + len(at.section) + len(content)
	tokens := EstimateTokens(title) + EstimateTokens(at.section) + int(at.tokens)
	counts := &p.result.Counts
	switch {
	case p.wordings[at.wording]:
		p.exclude(Exclusion{doc.id, Duplicate, "a record has the same text", 1})
	case bytes > p.MaxSectionBytes-p.sections[section]:
		p.exclude(*exclude(doc.id, SectionCap, "over the cap of %d bytes for a section", p.MaxSectionBytes))
		if p.sections[section] > 0 {
			p.sections[section] = p.MaxSectionBytes // closed, for the same reason
		}
	case bytes > p.MaxBytes-counts.Bytes:
		p.exclude(*exclude(doc.id, ByteBudget, "over the budget of %d bytes", p.MaxBytes))
		p.places--
	case tokens > p.MaxTokens-counts.Tokens:
		p.exclude(*exclude(doc.id, TokenBudget, "over the budget of %d tokens", p.MaxTokens))
		p.places--
	default:
		p.result.Evidence = append(p.result.Evidence, Record{
			SourceID: doc.id, SourceURL: doc.url, Title: title, Section: at.section,
			Position: Position{int(at.start), int(at.end), int(at.line)},
			Content:  content, ContentHash: formatHash(at.sum), RetrievedAt: doc.retrievedAt, Score: score,
		})
		p.wordings[at.wording] = true
		p.sections[section] += bytes
		counts.Bytes += bytes
		counts.Tokens += tokens
		p.places--
	}
	return p.places > 0
}

// withhold reports documents by number alone. A result may well be shown to
// the very reader they are kept from, and a name can say too much.
func (p *packer) withhold(documents map[Reason]int) {
	for _, reason := range []Reason{AccessDenied, Private} {
		if n := documents[reason]; n > 0 {
			p.exclude(Exclusion{Reason: reason, Count: n})
		}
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
