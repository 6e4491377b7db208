package aiorigin

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// A Page is an HTML document to which presentations are applied. They only add
// bytes to it, so undoing them gives back the very bytes of the original.
//
// The governed page needs no script: each note has a checkbox that reveals its
// item. A Page is not safe for concurrent use.
type Page struct {
	original []byte
	parts    []part // the page itself, then its items in document order
	sheet    int    // where the style sheet goes
	applied  map[int]Presentation
}

// A part is an item and its place in the original.
type part struct {
	Item
	tag    int    // where its start tag's name ends; zero if that is not known
	note   int    // where its note goes
	parent int    // the part that encloses it
	own    bool   // it has an ai-disclosure attribute, which overrides its parent's
	style  string // its style attribute
}

// ParsePage reads a document in UTF-8, or any encoding that extends ASCII. Its
// URL and its AI-Disclosure header may be empty. A page that [Page.HTML] wrote
// is read as its original with the same presentations applied, even if it was
// edited since: each then stays with its element, whose ID may have changed.
func ParsePage(html []byte, url, header string) (*Page, error) {
	if bytes.HasPrefix(html, []byte("\xff\xfe")) || bytes.HasPrefix(html, []byte("\xfe\xff")) {
		return nil, errors.New("the page is in UTF-16; save it as UTF-8")
	}
	if len(html) > 2*MaxPageBytes { // room for the marks
		return nil, errPageSize
	}
	original, found, err := unmark(html)
	if err != nil {
		return nil, err
	}
	if len(original) > MaxPageBytes {
		return nil, errPageSize
	}
	parts, sheet, err := findParts(original, Item{URL: url, Header: header})
	if err != nil {
		return nil, err
	}
	p := &Page{original: original, parts: parts, sheet: sheet, applied: map[int]Presentation{}}
	if p.Apply(found.onto(parts)...) != nil {
		return nil, errMarks
	}
	return p, nil
}

// onto gives each presentation the ID that its element has among parts. It leaves
// out those whose element is gone, or is no longer an item.
func (m marks) onto(parts []part) (presentations []Presentation) {
	ids := map[int]string{}
	for _, part := range parts {
		if part.tag > 0 {
			ids[part.tag] = part.ID
		}
	}
	for _, p := range m.notes {
		if p.Item != wholePage {
			p.Item = ids[m.tags[p.Item]]
		}
		if p.Item != "" {
			presentations = append(presentations, p)
		}
	}
	return presentations
}

var errPageSize = fmt.Errorf("the page is over the limit of %d bytes", MaxPageBytes)

// Items returns the page itself, whose ID is "0", then its images and the
// elements that declare their origin. Images in data: URLs can be judged as they
// are; for the others, set [Item.Image] or [Item.Load], in [Item.Alternates] too.
func (p *Page) Items() []Item {
	items := make([]Item, len(p.parts))
	for i, part := range p.parts {
		items[i] = part.Item
		items[i].Alternates = slices.Clone(part.Alternates)
	}
	return items
}

// Apply puts each presentation in place of any that its item had, so applying
// one twice changes nothing. If it fails, it has applied none.
func (p *Page) Apply(presentations ...Presentation) error {
	for _, next := range presentations {
		i, found := p.index(next.Item)
		switch _, known := effects[next.Action]; {
		case next.Version != presentationVersion:
			return fmt.Errorf("a presentation has version %d, not %d", next.Version, presentationVersion)
		case !found:
			return fmt.Errorf("the page has no item %.40q", next.Item)
		case next.Action == Show:
		case !known:
			return fmt.Errorf("unknown action %.40q", next.Action)
		case i > 0 && p.parts[i].tag == 0:
			return fmt.Errorf("the markup around item %d is too irregular to change", i)
		}
	}
	for _, next := range presentations {
		i, _ := p.index(next.Item)
		if p.applied[i] = next; next.Action == Show {
			delete(p.applied, i)
		}
	}
	return nil
}

func (p *Page) index(id string) (i int, found bool) {
	i, err := strconv.Atoi(id)
	return i, err == nil && i >= 0 && i < len(p.parts) && p.parts[i].ID == id
}

// Applied returns the presentations in force, in document order.
func (p *Page) Applied() (presentations []Presentation) {
	for _, i := range slices.Sorted(maps.Keys(p.applied)) {
		presentations = append(presentations, p.applied[i])
	}
	return presentations
}

// Undo removes an item's presentation, and reports whether it had one.
func (p *Page) Undo(item string) bool {
	i, found := p.index(item)
	if _, applied := p.applied[i]; !found || !applied {
		return false
	}
	delete(p.applied, i)
	return true
}

// UndoPolicy removes all that the policy with this digest asked for, and
// returns how many presentations that was.
func (p *Page) UndoPolicy(digest string) int {
	before := len(p.applied)
	maps.DeleteFunc(p.applied, func(_ int, applied Presentation) bool { return applied.Policy == digest })
	return before - len(p.applied)
}
