package readable

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/andybalholm/cascadia"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// maxWork bounds the tries of a style rule against an element or its ancestors.
const maxWork = 100_000_000

var errTooManyRules = errors.New("too many style rules to tell which text is hidden")

// hiders are the properties that can hide an element, each with a test of its
// value. Colours and overlap would take a browser to judge.
var hiders = map[string]func(value string) bool{
	"display":     func(v string) bool { return v == "none" },
	"visibility":  func(v string) bool { return v == "hidden" || v == "collapse" },
	"opacity":     isZero,
	"font-size":   isZero,
	"left":        isOffScreen,
	"top":         isOffScreen,
	"text-indent": isOffScreen,
}

func isZero(value string) bool {
	n, ok := length(value)
	return ok && n == 0
}

func isOffScreen(value string) bool {
	n, ok := length(value)
	return ok && n <= -999
}

func length(value string) (float64, bool) {
	n, err := strconv.ParseFloat(strings.TrimRight(value, "abcdefghijklmnopqrstuvwxyz%"), 64)
	return n, err == nil
}

// A declaration sets one of the hiders.
type declaration struct {
	property string
	hides    bool
	// The cascade's order: importance, inline, the three specificities, position.
	rank [6]int
}

type rule struct {
	selector     cascadia.Sel
	climbs       bool // to ancestors
	declarations []declaration
}

// A sheet holds a page's own rules, each under a class, id or tag that an
// element must have to match it, or under "*".
type sheet struct {
	rules map[string][]rule
	count int
	// A try costs the element's attributes, or those of all open elements.
	own, open, work int
}

// removeHidden drops what attributes, inline styles and the page's own style
// elements keep from view, and navigation, which the extractor keeps on short pages.
func removeHidden(root *html.Node) error {
	s := sheet{rules: map[string][]rule{}}
	for n := range root.Descendants() {
		media, _ := attribute(n, "media")
		if n.DataAtom == atom.Style && n.FirstChild != nil && (media == "" || media == "all" || media == "screen") {
			s.add(n.FirstChild.Data)
		}
	}
	// Removal waits, so that it changes no selector's meaning.
	hidden := s.findHidden(nil, root, false)
	if s.work > maxWork {
		return errTooManyRules
	}
	for _, n := range hidden {
		n.Parent.RemoveChild(n)
	}
	return nil
}

func (s *sheet) findHidden(hidden []*html.Node, parent *html.Node, tiny bool) []*html.Node {
	for n := range parent.ChildNodes() {
		if n.Type == html.TextNode && tiny {
			hidden = append(hidden, n)
		}
		if n.Type != html.ElementNode || n.DataAtom == atom.Head || s.work > maxWork {
			continue
		}
		classes, _ := attribute(n, "class")
		cost := 1 + len(n.Attr)/4 + len(classes)/4
		s.own, s.open = cost, s.open+cost
		var style map[string]declaration
		// A page that hides all of itself means to show it once it has loaded.
		if n.DataAtom != atom.Html && n.DataAtom != atom.Body {
			style = s.styleOf(n)
		}
		// Layouts set a size of zero on a box and a real one on what is in it.
		size, sized := style["font-size"]
		delete(style, "font-size")
		gone := unreadByMarkup(n)
		for _, d := range style {
			gone = gone || d.hides
		}
		if gone {
			hidden = append(hidden, n)
		} else {
			hidden = s.findHidden(hidden, n, size.hides || tiny && !sized)
		}
		s.open -= cost
	}
	return hidden
}

func unreadByMarkup(n *html.Node) bool {
	_, hidden := attribute(n, "hidden")
	_, open := attribute(n, "open")
	aria, _ := attribute(n, "aria-hidden")
	return hidden || aria == "true" || n.DataAtom == atom.Dialog && !open ||
		slices.Contains([]atom.Atom{atom.Nav, atom.Template, atom.Noembed, atom.Noframes, atom.Datalist}, n.DataAtom)
}

// styleOf returns the declaration that wins for each property.
func (s *sheet) styleOf(n *html.Node) map[string]declaration {
	style := map[string]declaration{}
	apply := func(declarations []declaration) {
		for _, d := range declarations {
			if slices.Compare(d.rank[:], new(style[d.property].rank)[:]) >= 0 {
				style[d.property] = d
			}
		}
	}
	id, _ := attribute(n, "id")
	classes, _ := attribute(n, "class")
	keys := append(strings.Fields(classes), id, n.Data, "*")
	for _, key := range keys {
		for _, r := range s.rules[key] {
			if s.work += s.own; r.climbs {
				s.work += s.open
			}
			if s.work > maxWork {
				return nil
			}
		}
	}
	for _, key := range keys {
		for _, r := range s.rules[key] {
			if r.selector.Match(n) {
				apply(r.declarations)
			}
		}
	}
	if inline, ok := attribute(n, "style"); ok {
		apply(declarations(comment.ReplaceAllString(inline, ""), [6]int{1: 1}))
	}
	return style
}

var (
	comment = regexp.MustCompile(`(?s)/\*.*?\*/`)
	// Up to three compounds of tags, classes, ids, attributes and :not(). Longer
	// selectors and other pseudo-classes can cost a walk of the page each.
	plainSelector = regexp.MustCompile(`^` + compound + `(\s*[\s>]\s*` + compound + `)?(\s*>\s*` + compound + `)?$`)
	subject       = regexp.MustCompile(`(?:^|[\s>.#])([\w-]+)$`)
)

const compound = `([\w.#*-]|\[[^\]]*\]|:not\([\w.#-]+\))+`

// add reads the rules that stand outside any at-rule, and so always hold.
func (s *sheet) add(css string) {
	css = comment.ReplaceAllString(css, "")
	depth, start, open := 0, 0, 0
	for i := range len(css) {
		switch c := css[i]; {
		case c == '{':
			if depth++; depth == 1 {
				open = i
			}
		case c == '}' && depth > 0:
			if depth--; depth == 0 {
				s.addRule(strings.TrimSpace(css[start:open]), css[open+1:i])
				start = i + 1
			}
		case c == ';' && depth == 0:
			start = i + 1
		}
	}
}

func (s *sheet) addRule(selectors, block string) {
	block, _, _ = strings.Cut(block, "{") // nested rules are not followed
	s.count++
	found := declarations(strings.ToLower(block), [6]int{5: s.count})
	if len(found) == 0 || strings.HasPrefix(selectors, "@") {
		return
	}
	for text := range strings.SplitSeq(selectors, ",") {
		text = strings.TrimSpace(text)
		if !plainSelector.MatchString(text) {
			continue
		}
		selector, err := cascadia.Parse(text)
		if err != nil {
			continue
		}
		r := rule{selector, strings.ContainsAny(text, "> \t\n"), slices.Clone(found)}
		for i := range r.declarations {
			copy(r.declarations[i].rank[2:], new(selector.Specificity())[:])
		}
		key := "*"
		if match := subject.FindStringSubmatch(text); match != nil {
			key = strings.ToLower(match[1])
		}
		s.rules[key] = append(s.rules[key], r)
	}
}

// declarations returns the one that wins for each hider in a block.
func declarations(block string, rank [6]int) []declaration {
	var found []declaration
	for text := range strings.SplitSeq(block, ";") {
		property, value, _ := strings.Cut(text, ":")
		d := declaration{property: strings.TrimSpace(property), rank: rank}
		hides := hiders[d.property]
		if hides == nil {
			continue
		}
		value, _, important := strings.Cut(value, "!")
		if d.hides = hides(strings.TrimSpace(value)); important {
			d.rank[0] = 1
		}
		i := slices.IndexFunc(found, func(e declaration) bool { return e.property == d.property })
		if i < 0 {
			found = append(found, d)
		} else if d.rank[0] >= found[i].rank[0] {
			found[i] = d
		}
	}
	return found
}

// attribute returns a value in lower case.
func attribute(n *html.Node, name string) (string, bool) {
	for _, a := range n.Attr {
		if a.Key == name {
			return strings.ToLower(strings.TrimSpace(a.Val)), true
		}
	}
	return "", false
}
