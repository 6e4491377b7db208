// Package readable extracts the text that a person would read on a web page, and
// finds the headings there and in Markdown.
package readable

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	readability "codeberg.org/readeck/go-readability/v2"
	"codeberg.org/readeck/go-readability/v2/render"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
	"golang.org/x/net/html/charset"
)

// A Page is the main content of a page, as plain text.
type Page struct {
	Title, Text string
	Headings    []Heading
}

// A Heading is a place in a page's text.
type Heading struct {
	Level      int
	Title      string
	Start, End int
}

// mark brackets each heading while the page is rendered. No page can forge
// it, because an HTML parser lets no NUL through.
const mark = "\x00"

// Extract leaves out scripts, hidden text, navigation and other clutter.
func Extract(data []byte) (page Page, err error) {
	defer func() {
		// Pages come from anywhere, and one of them must not end the host.
		if recover() != nil {
			page, err = Page{}, errors.New("finding the readable part: the extractor failed")
		}
	}()
	root, err := parse(data)
	if err != nil {
		return Page{}, fmt.Errorf("reading HTML: %w", err)
	}
	if err := removeHidden(root); err != nil {
		return Page{}, err
	}
	parser := readability.NewParser()
	article, err := parser.ParseAndMutate(root, nil)
	if err != nil {
		return Page{}, fmt.Errorf("finding the readable part: %w", err)
	}
	page.Title = oneLine(article.Title())
	if article.Node != nil {
		markHeadings(article.Node)
		page.Text, page.Headings = findHeadings(strings.TrimSpace(render.InnerText(article.Node)))
	}
	return page, nil
}

func parse(data []byte) (*html.Node, error) {
	// A saved page has lost the header that named its encoding, and the
	// standard's default would garble UTF-8.
	if !utf8.Valid(data) {
		encoding, _, _ := charset.DetermineEncoding(data, "")
		var err error
		if data, err = encoding.NewDecoder().Bytes(data); err != nil {
			return nil, err
		}
	}
	return html.Parse(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
}

var levels = map[atom.Atom]int{atom.H1: 1, atom.H2: 2, atom.H3: 3, atom.H4: 4, atom.H5: 5, atom.H6: 6}

// markHeadings replaces each heading's content with one marked line of text.
func markHeadings(n *html.Node) {
	level := levels[atom.Lookup([]byte(n.Data))]
	if n.Type != html.ElementNode || level == 0 {
		for child := range n.ChildNodes() {
			markHeadings(child)
		}
		return
	}
	if title := oneLine(render.InnerText(n)); title != "" {
		n.FirstChild, n.LastChild = nil, nil
		n.AppendChild(&html.Node{Type: html.TextNode, Data: mark + strconv.Itoa(level) + title + mark})
	}
}

func findHeadings(marked string) (string, []Heading) {
	var text strings.Builder
	var headings []Heading
	for i, part := range strings.Split(marked, mark) {
		if i%2 == 1 {
			level := int(part[0] - '0')
			part = part[1:]
			headings = append(headings, Heading{level, part, text.Len(), text.Len() + len(part)})
		}
		text.WriteString(part)
	}
	return text.String(), headings
}

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }
