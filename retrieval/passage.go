package retrieval

import (
	"crypto/sha256"
	"hash/maphash"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A passage is the unit that is ranked: a slice of one section. It holds all
// that packing asks about its text, so a query never reads that.
type passage struct {
	start, end, line int32
	section          int32 // how many headings its document has up to here
	tokens           int32
	wording          uint32 // equal for texts that differ only in spacing, and for few others
	sum              [sha256.Size]byte
}

func newPassage(text string, start, end, line, section int) passage {
	content := text[start:end]
	return passage{
		int32(start), int32(end), int32(line), int32(section), int32(EstimateTokens(content)),
		uint32(maphash.String(seed, respaced(content))), sha256.Sum256([]byte(content)),
	}
}

func respaced(text string) string { return strings.Join(strings.Fields(text), " ") }

// sectionNames returns the path of headings before the first, which is empty,
// and after each.
func sectionNames(headings []Heading) []string {
	names := make([]string, 1, 1+len(headings))
	var levels []int
	var titles []string
	for _, h := range headings {
		above, _ := slices.BinarySearch(levels, h.Level)
		levels, titles = append(levels[:above], h.Level), append(titles[:above], clip(h.Title))
		names = append(names, clip(strings.Join(titles, " > ")))
	}
	return names
}

// enclosing returns the innermost section that holds two passages of a document.
func enclosing(headings []Heading, first, last passage) int {
	section, between := int(first.section), headings[first.section:last.section]
	if len(between) == 0 {
		return section
	}
	top := slices.MinFunc(between, func(a, b Heading) int { return a.Level - b.Level })
	for section > 0 && headings[section-1].Level >= top.Level {
		section--
	}
	return section
}

// split cuts a document into passages of at most limit bytes. Between them
// they hold all its text but the space around them.
func split(doc *Document, limit int) []passage {
	s := splitter{text: doc.Text, limit: limit, line: 1}
	start := 0
	for i, h := range doc.Headings {
		// A heading with nothing under it but a subheading goes with that.
		if i == 0 || h.Level <= doc.Headings[i-1].Level || strings.TrimSpace(doc.Text[doc.Headings[i-1].End:h.Start]) != "" {
			s.cut(start, h.Start)
			start = h.Start
		}
		s.section++
	}
	s.cut(start, len(doc.Text))
	return s.passages
}

type splitter struct {
	text     string
	limit    int
	passages []passage

	section       int // the current one
	line, counted int // text[counted] is on that line
}

// cut divides a section. It joins short paragraphs and cuts long ones.
func (s *splitter) cut(start, end int) {
	target, scrap := s.limit/4, s.limit/32
	at := start
	for size := range s.pieces(s.text[start:end]) {
		// A scrap, such as a heading, says little without what follows it.
		if held := at - start; held+size > s.limit || held+size > target && held > scrap {
			s.emit(start, at)
			start = at
		}
		at += size
	}
	s.emit(start, end)
}

// pieces yields the sizes of the parts of text that should stay whole:
// paragraphs, or failing that sentences, or words, or characters.
func (s *splitter) pieces(text string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for text != "" {
			paragraph := text[:paragraphEnd(text)]
			text = text[len(paragraph):]
			if len(paragraph) <= s.limit {
				if !yield(len(paragraph)) {
					return
				}
				continue
			}
			for paragraph != "" {
				size := cutWithin(paragraph[:sentenceEnd(paragraph, s.limit)], s.limit)
				if paragraph = paragraph[size:]; !yield(size) {
					return
				}
			}
		}
	}
}

func (s *splitter) emit(start, end int) {
	content := strings.TrimLeftFunc(s.text[start:end], unicode.IsSpace)
	if content == "" {
		return
	}
	start = end - len(content)
	end = start + len(strings.TrimRightFunc(content, unicode.IsSpace))
	s.line += strings.Count(s.text[s.counted:start], "\n")
	s.counted = start
	s.passages = append(s.passages, newPassage(s.text, start, end, s.line, s.section))
}

// paragraphEnd returns the offset after the first blank line.
func paragraphEnd(text string) int {
	end := 0
	for line := range strings.Lines(text) {
		if end += len(line); strings.TrimSpace(line) == "" {
			break
		}
	}
	return end
}

// sentenceEnd returns the offset after the first sentence, or the end of text if
// none ends within limit. Unicode's own rules end one at every line break, and
// take quadratic time on some text.
func sentenceEnd(text string, limit int) int {
	var last rune
	for i, r := range text[:min(limit, len(text))] {
		if (r == ' ' || r == '\n' || last > unicode.MaxASCII && unicode.IsLetter(r)) && unicode.Is(unicode.Sentence_Terminal, last) {
			return i
		}
		last = r
	}
	return len(text)
}

// cutWithin returns where to cut text to at most limit bytes: after a line or a
// word if one ends in the second half, and never inside a character.
func cutWithin(text string, limit int) int {
	if len(text) <= limit {
		return len(text)
	}
	for _, space := range []byte("\n \t") {
		if i := strings.LastIndexByte(text[limit/2:limit], space); i >= 0 {
			return limit/2 + i + 1
		}
	}
	for limit > 1 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return limit
}

// clip shortens a title or a section's path, visibly.
func clip(label string) string {
	const ellipsis = "…"
	if len(label) <= maxLabelBytes {
		return label
	}
	return label[:cutWithin(label, maxLabelBytes-len(ellipsis))] + ellipsis
}
