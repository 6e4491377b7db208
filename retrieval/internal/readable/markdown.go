package readable

import (
	"bytes"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// shallow opens no list or quote within another. No section starts there, and
// deep nesting takes the parser quadratic time.
type shallow struct{ parser.BlockParser }

func (s shallow) Open(parent ast.Node, r text.Reader, pc parser.Context) (ast.Node, parser.State) {
	if parent.Kind() != ast.KindDocument && parent.Kind() != ast.KindList {
		return nil, parser.NoChildren
	}
	return s.BlockParser.Open(parent, r, pc)
}

// MarkdownHeadings returns the headings that stand outside code, lists and quotes.
func MarkdownHeadings(source string) []Heading {
	kinds := parser.DefaultBlockParsers()
	for i, kind := range kinds {
		if p, ok := kind.Value.(parser.BlockParser); ok && bytes.ContainsAny(p.Trigger(), "*>") {
			kinds[i].Value = shallow{p}
		}
	}
	blocks := parser.NewParser(parser.WithBlockParsers(kinds...))
	var headings []Heading
	for n := blocks.Parse(text.NewReader([]byte(source))).FirstChild(); n != nil; n = n.NextSibling() {
		h, ok := n.(*ast.Heading)
		if !ok || h.Lines().Len() == 0 {
			continue
		}
		first, last := h.Lines().At(0).Start, h.Lines().At(h.Lines().Len()-1).Stop
		start, end := strings.LastIndexByte(source[:first], '\n')+1, lineEnd(source, last-1)
		if !strings.Contains(source[start:first], "#") {
			end = lineEnd(source, end) // its underline
		}
		headings = append(headings, Heading{h.Level, oneLine(source[first:last]), start, end})
	}
	return headings
}

// lineEnd returns the offset after the line that holds s[i].
func lineEnd(s string, i int) int {
	if n := strings.IndexByte(s[i:], '\n'); n >= 0 {
		return i + n + 1
	}
	return len(s)
}
