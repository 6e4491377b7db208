package aiorigin

import (
	"bytes"
	"cmp"
	"fmt"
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
	probed         []token
	rootAttributes int
	parts          []part
	texts          []*strings.Builder // of each part, without the parts inside it
}

func findParts(page []byte, common Item) (parts []part, sheet int, err error) {
	f := new(finder)
	probes, bodyStart, sheet := f.probe(page)
	if f.rootAttributes > maxRootAttributes {
		return nil, 0, fmt.Errorf("the page is over the limit of %d attributes on html and body tags", maxRootAttributes)
	}
	root, err := html.Parse(bytes.NewReader(canon.TrimBOM(insert(page, probes))))
	if err != nil {
		return nil, 0, fmt.Errorf("reading the page: %w", err)
	}
	f.declarations = readDeclarations(root, common.URL)
	common.Meta = f.meta
	whole := common
	whole.Kind, whole.SourceType, whole.Partial = KindPage, f.pageType, f.partial
	f.add(part{Item: whole, note: bodyStart})
	if f.walk(root, scope{Item: common}); len(f.parts) > maxPageItems {
		return nil, 0, fmt.Errorf("the page is over the limit of %d images and declaring elements", maxPageItems)
	}
	if f.count > maxAddresses {
		return nil, 0, fmt.Errorf("the page is over the limit of %d addresses of media, or fewer under a long <base>", maxAddresses)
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
	probed := []atom.Atom{atom.Audio, atom.Svg, atom.Math, atom.Select}
	declares := func(a html.Attribute) bool { return a.Key == disclosureAttribute || opensScope(a) }
	bodyStart, sheet = len(page)-len(canon.TrimBOM(page)), len(page)
	begun, depth := false, 0
	for t := range tokens(page) {
		probes = append(probes, defuse(t)...)
		if t.atom == atom.Html || t.atom == atom.Body {
			f.rootAttributes += len(t.attrs)
		}
		if t.opens() && (slices.Contains(probed, t.atom) || imageAttributes[t.atom] != nil || slices.ContainsFunc(t.attrs, declares)) {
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
	// sources are those that stood before it in a picture element.
	sources []string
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
	case len(f.parts) > maxPageItems || f.count > maxAddresses:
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
		if n.DataAtom == atom.Picture && child.DataAtom == atom.Source {
			s.sources = slices.AppendSeq(s.sources, images(child))
		}
	}
}

// enter makes a part of an element if it is one, and returns its children's scope.
func (f *finder) enter(n *html.Node, s scope, own bool) scope {
	var tag token
	number, _ := attribute(n.Attr, probeAttribute)
	if i, err := strconv.Atoi(number); err == nil && i >= 0 && i < len(f.probed) {
		tag, f.probed[i] = f.probed[i], token{}
	}
	if s.closed == nil && tag.nameEnd > 0 && (n.Namespace != "" || n.DataAtom == atom.Select) {
		s.closed = &tag
	}
	kind, sources, files := f.media(n, s.sources)
	s.sources = nil
	stated, named, unmatched := f.scopeTypes[n], false, false
	for _, src := range slices.Concat(sources, files) {
		linked, sameName := f.mediaType(src)
		stated, named = stronger(stated, linked), named || sameName
		unmatched = unmatched || sameName && linked == "" && f.unplaced
	}
	if kind != KindImage && len(files) == 0 && !own && !named && stated == "" {
		return s
	}
	s.SourceType = stronger(stated, s.SourceType)
	p := part{Item: s.Item, tag: tag.nameEnd, note: cmp.Or(s.closed, &tag).start, parent: s.part, own: own}
	p.Kind, p.Partial, p.Src = kind, unmatched, cmp.Or(sources...)
	p.style, _ = attribute(n.Attr, "style")
	for _, src := range files {
		file := Item{Src: src}
		if isData(src) {
			file.Src, file.Image = "data:", dataOf(src[len("data:"):])
		}
		if kind == KindImage && p.Src == "" {
			p.Src, p.Image = file.Src, file.Image
		} else {
			p.Alternates = append(p.Alternates, file)
		}
	}
	if kind == KindImage {
		p.Text, _ = attribute(n.Attr, "alt")
	}
	s.part = f.add(p)
	return s
}

// media returns an element's kind, the addresses of its video or sound, and those
// of the images that it may show.
func (f *finder) media(n *html.Node, inPicture []string) (kind string, sources, files []string) {
	add := func(list []string, reference string) []string {
		if address := f.clean(reference); address != "" && f.count <= maxAddresses {
			return append(list, address)
		}
		return list
	}
	control, _ := attribute(n.Attr, "type")
	if n.DataAtom == atom.Source || n.DataAtom == atom.Input && !strings.EqualFold(control, "image") {
		return KindElement, nil, nil
	}
	for reference := range images(n) {
		files = add(files, reference)
	}
	switch {
	case n.DataAtom == atom.Img:
		for _, reference := range inPicture {
			files = add(files, reference)
		}
		return KindImage, nil, files
	case n.DataAtom == atom.Video || n.DataAtom == atom.Audio:
		for _, source := range slices.AppendSeq([]*html.Node{n}, n.ChildNodes()) {
			if src, found := attribute(source.Attr, "src"); found && (source == n || source.DataAtom == atom.Source) {
				sources = add(sources, src)
			}
		}
	case len(files) > 0:
		return KindImage, nil, files
	}
	return KindElement, sources, files
}
