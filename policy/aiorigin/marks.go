package aiorigin

import (
	"bytes"
	"cmp"
	"encoding/json"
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
// the name of the item's tag.

const (
	noteTag   = "ailens-note"
	sheetTag  = `<style data-ailens="sheet">`
	wholePage = "0" // the ID of the page itself
	noteStyle = noteTag + "{display:block;position:relative;z-index:2147483647;margin:4px 0;padding:6px 10px;" +
		"border-radius:4px;background:#eee;color:#111;font:14px/1.4 sans-serif}"
	// A filter on the body would blur the note too.
	blurPage = `::after{content:"";position:fixed;inset:0;z-index:2147483646;backdrop-filter:blur(24px);pointer-events:none}`
)

var markAttribute = regexp.MustCompile(`^ data-ailens="\d+(?: own)?"`)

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
	marks, rules := make([]insertion, 1), []string{noteStyle}
	for i, part := range p.parts {
		presentation, applied := p.applied[i]
		if applied {
			marks = append(marks, insertion{part.note, note(presentation, spared[i])})
			rules = append(rules, rule(presentation, sparing[i]))
		}
		switch {
		case spared[i]:
			marks = append(marks, insertion{part.tag, ` data-ailens="` + part.ID + ` own"`})
		case applied && i > 0:
			marks = append(marks, insertion{part.tag, ` data-ailens="` + part.ID + `"`})
		}
	}
	if len(p.applied) > 0 {
		marks[0] = insertion{p.sheet, sheetTag + strings.Join(rules, "") + "</style>"}
	}
	return insert(p.original, marks)
}

// rule returns the style that holds until the item's checkbox is ticked. It comes
// from the action, since p.CSS may have been read from a page.
func rule(p Presentation, sparing bool) string {
	whole := p.Item == wholePage
	target := `[data-ailens~="` + p.Item + `"]`
	if whole {
		target = "body"
	}
	target = ":root:not(:has(#ailens-" + p.Item + ":checked)) " + target
	switch {
	case p.Action == Label:
		return ""
	case p.Action == Hide && (whole || sparing):
		return target + "{visibility:hidden!important}" + target + ` [data-ailens~="own"]{visibility:visible!important}`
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
		reveal = ` <label><input type="checkbox" id="ailens-` + p.Item + `" autocomplete="off"> Show it</label>`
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

// unmark returns a copy of page without its marks, and the presentations that they held.
func unmark(page []byte) (original []byte, applied []Presentation) {
	if !bytes.Contains(page, []byte("ailens")) {
		return bytes.Clone(page), nil
	}
	from, inside := 0, "" // the element being removed
	for t := range tokens(page) {
		switch {
		case inside != "":
			if from = t.end; t.kind == html.EndTagToken && t.data == inside {
				inside = ""
			}
		case t.opens() && string(page[t.start:t.end]) == sheetTag:
			original, from, inside = append(original, page[from:t.start]...), t.end, t.data
		case t.opens() && t.data == noteTag:
			var p Presentation
			value, _ := attribute(t.attrs, "data-presentation")
			_ = json.Unmarshal([]byte(value), &p) // Apply refuses what is left of a bad one
			original, applied = append(original, page[from:t.start]...), append(applied, p)
			from, inside = t.end, t.data
		case t.opens():
			original = append(original, page[from:t.nameEnd]...)
			from = t.nameEnd + len(markAttribute.Find(page[t.nameEnd:t.end]))
		}
	}
	return append(original, page[from:]...), applied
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
			case t.kind == html.SelfClosingTagToken && inSVG > 0:
				z.NextIsNotRawText() // there, <title/> and <style/> are complete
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
