package aiorigin

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/ailens/ailens/internal/canon"
)

const (
	disclosureAttribute = "ai-disclosure"
	// The parser knows the tree but not the source's offsets, so it is given a
	// copy in which this attribute numbers the tags that matter.
	probeAttribute = "data-ailens-probe"
)

// A finder finds the parts of a page.
type finder struct {
	declarations
	probed []token
	parts  []part
	texts  []*strings.Builder // of each part, without the parts inside it
}

func findParts(page []byte, common Item) (parts []part, sheet int, err error) {
	f := new(finder)
	probes, bodyStart, sheet := f.probe(page)
	root, err := html.Parse(bytes.NewReader(canon.TrimBOM(insert(page, probes))))
	if err != nil {
		return nil, 0, fmt.Errorf("reading the page: %w", err)
	}
	f.declarations = readDeclarations(root, common.URL)
	common.Meta = f.meta
	whole := common
	whole.Kind, whole.SourceType = KindPage, f.pageType
	f.add(part{Item: whole, note: bodyStart})
	if f.walk(root, scope{Item: common}); len(f.parts) > MaxPageItems {
		return nil, 0, fmt.Errorf("the page is over the limit of %d images and declaring elements", MaxPageItems)
	}
	for i := range f.parts {
		if f.parts[i].Kind != KindImage {
			f.parts[i].Text = strings.Join(strings.Fields(f.texts[i].String()), " ")
		}
	}
	return f.parts, sheet, nil
}

// probe numbers the tags that may be parts. It also finds where the body's
// content starts, and a place for our style that the page's own security policy
// does not reach.
func (f *finder) probe(page []byte) (probes []insertion, bodyStart, sheet int) {
	inHead := []atom.Atom{atom.Html, atom.Head, atom.Meta, atom.Link, atom.Base}
	withText := []atom.Atom{atom.Title, atom.Script, atom.Style, atom.Noscript, atom.Noframes, atom.Template}
	probed := []atom.Atom{atom.Img, atom.Image, atom.Video, atom.Audio, atom.Svg, atom.Math, atom.Select}
	declares := func(a html.Attribute) bool { return a.Key == disclosureAttribute || opensScope(a) }
	bodyStart, sheet = len(page)-len(canon.TrimBOM(page)), len(page)
	begun, depth := false, 0
	for t := range tokens(page) {
		probes = append(probes, defuse(t)...)
		if t.opens() && (slices.Contains(probed, t.atom) || slices.ContainsFunc(t.attrs, declares)) {
			probes = append(probes, insertion{t.nameEnd, fmt.Sprintf(` %s="%d"`, probeAttribute, len(f.probed))})
			f.probed = append(f.probed, token{start: t.start, nameEnd: t.nameEnd})
		}
		switch {
		case begun:
			continue
		case slices.Contains(withText, t.atom) && t.opens():
			depth++
		case slices.Contains(withText, t.atom):
			depth = max(depth-1, 0)
		case depth > 0:
		case t.opens() && t.atom == atom.Body:
			bodyStart, begun = t.end, true
		case t.opens():
			begun = !slices.Contains(inHead, t.atom)
			if header, _ := attribute(t.attrs, "http-equiv"); strings.EqualFold(header, "Content-Security-Policy") {
				sheet = min(sheet, t.start)
			}
		case t.kind == html.TextToken:
			begun = strings.Trim(t.data, "\ufeff \t\r\n\f") != ""
		}
		// A comment may run on to the end of the file, and would swallow the note.
		if !begun && depth == 0 && t.kind != html.CommentToken && (t.kind != html.DoctypeToken || page[t.end-1] == '>') {
			bodyStart = t.end
		}
	}
	return probes, bodyStart, min(sheet, bodyStart)
}

var formatting = []atom.Atom{
	atom.A, atom.B, atom.Big, atom.Code, atom.Em, atom.Font, atom.I,
	atom.Nobr, atom.S, atom.Small, atom.Strike, atom.Strong, atom.Tt, atom.U,
}

// defuse renames a formatting tag in the parser's copy. HTML repeats every
// unclosed one in each later paragraph, by which a small page can fill memory.
func defuse(t token) []insertion {
	switch {
	case t.atom == atom.A && t.opens():
		return []insertion{{t.start, "</a-plain>"}, {t.nameEnd, "-plain"}} // a link ends the one before
	case slices.Contains(formatting, t.atom):
		return []insertion{{t.nameEnd, "-plain"}}
	}
	return nil
}

// A scope is what an element inherits.
type scope struct {
	Item
	part int
	// closed is the outermost svg, math or select element, in which no note can stand.
	closed *token
}

func (f *finder) add(p part) int {
	p.ID = strconv.Itoa(len(f.parts))
	f.parts, f.texts = append(f.parts, p), append(f.texts, new(strings.Builder))
	return len(f.parts) - 1
}

func (f *finder) walk(n *html.Node, s scope) {
	declared, own := attribute(n.Attr, disclosureAttribute)
	if own {
		s.Attribute, s.SourceType = cmp.Or(clip(declared), `""`), "" // an empty one still hides its ancestors'
	}
	switch {
	case len(f.parts) > MaxPageItems:
		return
	case n.Type == html.TextNode:
		f.texts[s.part].WriteString(n.Data + " ")
	case slices.Contains([]atom.Atom{atom.Head, atom.Script, atom.Style, atom.Noscript, atom.Template}, n.DataAtom):
		return
	case n.Namespace == "" && (n.DataAtom == atom.Html || n.DataAtom == atom.Body):
		f.parts[0].Attribute = s.Attribute
	case n.Type == html.ElementNode:
		s = f.enter(n, s, own)
	}
	for child := range n.ChildNodes() {
		f.walk(child, s)
	}
}

// enter makes a part of an element if it is one, and returns its children's scope.
func (f *finder) enter(n *html.Node, s scope, own bool) scope {
	var tag token
	number, _ := attribute(n.Attr, probeAttribute)
	if i, err := strconv.Atoi(number); err == nil && i >= 0 && i < len(f.probed) {
		tag = f.probed[i]
	}
	if s.closed == nil && tag.nameEnd > 0 && (n.Namespace != "" || n.DataAtom == atom.Select) {
		s.closed = &tag
	}
	src := f.source(n)
	stated := stronger(f.scopeTypes[n], f.mediaTypes[f.resolve(src)])
	if n.DataAtom != atom.Img && !own && stated == "" {
		return s
	}
	s.SourceType = stronger(stated, s.SourceType)
	p := part{Item: s.Item, tag: tag.nameEnd, note: cmp.Or(s.closed, &tag).start, parent: s.part, own: own}
	p.Kind, p.Src = KindElement, src
	if n.DataAtom == atom.Img {
		p.Kind = KindImage
		p.Text, _ = attribute(n.Attr, "alt")
		if scheme, rest, _ := strings.Cut(src, ":"); strings.EqualFold(scheme, "data") {
			p.Src, p.Image = "data:", dataOf(rest)
		}
	}
	s.part = f.add(p)
	return s
}

// source returns the address of an image, video or sound, under any <base>.
func (f *finder) source(n *html.Node) string {
	if n.DataAtom != atom.Img && n.DataAtom != atom.Video && n.DataAtom != atom.Audio {
		return ""
	}
	src, _ := attribute(n.Attr, "src")
	if set, _ := attribute(n.Attr, "srcset"); src == "" && set != "" {
		src = strings.TrimSuffix(strings.Fields(set)[0], ",")
	}
	return join(f.base, src)
}

// dataOf returns the content of a data: URL, given what follows its scheme, or nil.
func dataOf(rest string) []byte {
	kind, content, _ := strings.Cut(rest, ",")
	content, err := url.PathUnescape(content)
	if err != nil {
		return nil
	}
	if !strings.HasSuffix(strings.ToLower(strings.TrimSpace(kind)), "base64") {
		return []byte(content)
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(content), ""), "="))
	if err != nil {
		return nil
	}
	return data
}
