package aiorigin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A governed page has three kinds of mark: one style sheet; for each item a note,
// which holds its presentation and a checkbox; and an attribute straight after
// the name of the item's tag, led by a copy of its style if that would overrule ours.

const (
	noteTag  = "ailens-note"
	sheetTag = `<style data-ailens="sheet">`
	// The sheet is a layer, whose important rules beat those of the page's sheets.
	sheetStart, sheetEnd = sheetTag + noteStyle + "@layer{", "}</style>"
	unticked             = ":root:not(:has(" + noteTag + " [data-reveals="
	wholePage            = "0" // the ID of the page itself
	noteStyle            = noteTag + "{display:block;position:relative;z-index:2147483647;margin:4px 0;padding:6px 10px;" +
		"border-radius:4px;background:#eee;color:#111;font:14px/1.4 sans-serif}"
	// A filter on the body would blur the note too.
	blurPage = `::after{content:"";position:fixed;inset:0;z-index:2147483646;backdrop-filter:blur(24px);pointer-events:none}`
)

var (
	markAttribute = regexp.MustCompile(`^(?: style="[^"]*")? data-ailens="(\d+)(?: own)?"`)
	sheetMark     = regexp.MustCompile(`^` + regexp.QuoteMeta(sheetStart) + `(?:` + regexp.QuoteMeta(unticked) + `[^{}]*\{[^{}]*\})*` + regexp.QuoteMeta(sheetEnd) + `$`)
	important     = regexp.MustCompile(`(?i)!\s*important`)
)

type insertion struct {
	at   int
	text string
}

func insert(original []byte, insertions []insertion) []byte {
	slices.SortStableFunc(insertions, func(a, b insertion) int { return cmp.Compare(a.at, b.at) })
	out, from := make([]byte, 0, len(original)), 0
	for _, in := range insertions {
		out, from = append(append(out, original[from:in.at]...), in.text...), in.at
	}
	return append(out, original[from:]...)
}

// HTML returns the document with its presentations applied.
func (p *Page) HTML() []byte {
	// An element with a declaration of its own stays in sight inside a hidden one.
	hidden, spared, sparing := make([]bool, len(p.parts)), make([]bool, len(p.parts)), make([]bool, len(p.parts))
	for i, part := range p.parts {
		hides := p.applied[i].Action == Hide
		hidden[i] = hides || i > 0 && hidden[part.parent]
		spared[i] = hidden[i] && !hides && part.own && part.tag > 0
	}
	for i, part := range slices.Backward(p.parts) {
		sparing[part.parent] = sparing[part.parent] || spared[i] || sparing[i]
	}
	marks, rules := make([]insertion, 1), []string(nil)
	for i, part := range p.parts {
		presentation, applied := p.applied[i]
		if applied {
			marks = append(marks, insertion{part.note, note(presentation, spared[i])})
			rules = append(rules, rule(presentation, sparing[i]))
		}
		if spared[i] || applied && i > 0 {
			marks = append(marks, insertion{part.tag, part.mark(spared[i])})
		}
	}
	if len(p.applied) > 0 {
		marks[0] = insertion{p.sheet, sheetStart + strings.Join(rules, "") + sheetEnd}
	}
	return insert(p.original, marks)
}

func (p part) mark(spared bool) string {
	var style, own string
	if important.MatchString(p.style) { // of two style attributes, the first counts
		style = ` style="` + html.EscapeString(important.ReplaceAllString(p.style, "")) + `"`
	}
	if spared {
		own = " own"
	}
	return style + ` data-ailens="` + p.ID + own + `"`
}

// rule returns the style that holds until the item's checkbox is ticked. It comes
// from the action, since p.CSS may have been read from a page.
func rule(p Presentation, sparing bool) string {
	whole := p.Item == wholePage
	target := `[data-ailens~="` + p.Item + `"]`
	if whole {
		target = "body"
	}
	own := target + ` [data-ailens~="own"]`
	until := unticked + `"` + p.Item + `"]:checked)) `
	target = until + target
	switch {
	case p.Action == Label:
		return ""
	case p.Action == Hide && (whole || sparing):
		// Visibility is only inherited, so each descendant needs the rule too.
		return target + "," + target + " :not(" + own + "," + own + " *){visibility:hidden!important}" + until + own + "{visibility:visible!important}"
	case whole:
		return target + blurPage
	}
	return target + "{" + effects[p.Action].css + "}"
}

func note(p Presentation, spared bool) string {
	var own, reveal string
	if spared || p.Item == wholePage {
		own = ` data-ailens="own"`
	}
	if p.Action != Label {
		reveal = ` <label><input type="checkbox" data-reveals="` + p.Item + `" autocomplete="off"> Show it</label>`
	}
	data, _ := json.Marshal(p) // strings and a number
	return fmt.Sprintf(`<%s data-presentation="%s"%s role="note">%s%s</%[1]s>`, noteTag, escape(string(data)), own, escape(p.Note), reveal)
}

// escape writes text in ASCII, which reads the same whatever the page's encoding.
func escape(text string) string {
	var out strings.Builder
	for _, r := range html.EscapeString(text) {
		if r > unicode.MaxASCII {
			fmt.Fprintf(&out, "&#%d;", r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// marks are what was found of ours in a page.
type marks struct {
	notes []Presentation
	tags  map[string]int // by an item's ID, where its tag's name ends in the original
}

var errMarks = errors.New("the page has ailens-note elements or data-ailens attributes that were changed, or are its own; start from the original")

// unmark returns a copy of page without its marks. It fails if one is not as we
// write them, since removing that could lose part of the page.
func unmark(page []byte) (original []byte, found marks, _ error) {
	if !bytes.Contains(page, []byte("ailens")) {
		return bytes.Clone(page), found, nil
	}
	found.tags = map[string]int{}
	from, sheets, sound := 0, 0, true
	var inside *token // the element being removed
	for t := range tokens(page) {
		_, marked := attribute(t.attrs, "data-ailens")
		switch {
		case inside != nil && (t.kind != html.EndTagToken || t.data != inside.data):
		case inside != nil:
			whole := string(page[inside.start:t.end])
			if t.data == noteTag {
				var p Presentation
				value, _ := attribute(inside.attrs, "data-presentation")
				sound = sound && json.Unmarshal([]byte(value), &p) == nil && (whole == note(p, false) || whole == note(p, true))
				found.notes = append(found.notes, p)
			} else {
				sheets, sound = sheets+1, sound && sheetMark.MatchString(whole)
			}
			from, inside = t.end, nil
		case t.opens() && (t.data == noteTag || string(page[t.start:t.end]) == sheetTag):
			original, inside = append(original, page[from:t.start]...), &t
		case t.opens() && marked:
			mark := markAttribute.FindSubmatch(page[t.nameEnd:t.end])
			if mark == nil {
				return nil, found, errMarks
			}
			original, from = append(original, page[from:t.nameEnd]...), t.nameEnd+len(mark[0])
			found.tags[string(mark[1])] = len(original)
		}
	}
	if untouched := from == 0; !sound || inside != nil || !untouched && (sheets != 1 || len(found.notes) == 0) {
		return nil, found, errMarks
	}
	return append(original, page[from:]...), found, nil
}

// A token is a piece of markup and its place in the source.
type token struct {
	kind  html.TokenType
	data  string // a tag's name, or text
	atom  atom.Atom
	attrs []html.Attribute

	start, nameEnd, end int
}

func (t token) opens() bool {
	return t.kind == html.StartTagToken || t.kind == html.SelfClosingTagToken
}

func tokens(page []byte) iter.Seq[token] {
	return func(yield func(token) bool) {
		z, inSVG := html.NewTokenizer(bytes.NewReader(page)), 0
		for at := 0; z.Next() != html.ErrorToken; {
			t := token{start: at, end: at + len(z.Raw())}
			read := z.Token()
			t.kind, t.data, t.atom, t.attrs, at = read.Type, read.Data, read.DataAtom, read.Attr, t.end
			if t.opens() || t.kind == html.EndTagToken {
				t.nameEnd = t.start + 2 + bytes.IndexAny(page[t.start+2:t.end], " \t\r\n\f/>")
			}
			switch {
			case t.kind == html.StartTagToken && t.data == "svg":
				inSVG++
			case t.kind == html.EndTagToken && t.data == "svg":
				inSVG = max(inSVG-1, 0)
			case inSVG > 0 && (t.kind == html.SelfClosingTagToken || t.atom == atom.Title):
				z.NextIsNotRawText() // there, <style/> is complete and a title holds markup
			}
			if !yield(t) {
				return
			}
		}
	}
}

func attribute(attrs []html.Attribute, name string) (value string, found bool) {
	for _, a := range attrs {
		if a.Key == name {
			return strings.TrimSpace(a.Val), true
		}
	}
	return "", false
}
