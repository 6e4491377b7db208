package retrieval

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ailens/ailens/internal/textfile"
	"github.com/ailens/ailens/retrieval/internal/readable"
)

// ParseHTML returns the title, text and headings of the part of a page that a
// person would read: no scripts, hidden text or navigation. It fetches nothing,
// so text that only a linked style sheet or a script hides is kept. Front matter
// counts as in [ParseMarkdown].
func ParseHTML(data []byte) (Document, error) {
	text := string(textfile.Normalize(data))
	doc := Document{Text: text}
	if err := takeFrontMatter(&doc); err != nil {
		return Document{}, err
	}
	if doc.Text != text { // the page's encoding is looked for only near its start
		data = []byte(strings.TrimLeft(doc.Text, " \n"))
	}
	page, err := readable.Extract(data)
	doc.Title, doc.Text, doc.Headings = cmp.Or(doc.Title, page.Title), page.Text, headings(page.Headings)
	return doc, err
}

// ParseMarkdown returns a file's text as written, with its headings. It takes
// title, url and private from YAML front matter, and otherwise the title from
// an opening heading.
func ParseMarkdown(data []byte) (Document, error) {
	doc, err := parseText(data)
	if err != nil {
		return Document{}, err
	}
	doc.Headings = markdownHeadings(doc.Text)
	if len(doc.Headings) > 0 && doc.Headings[0].Level == 1 {
		doc.Title = cmp.Or(doc.Title, doc.Headings[0].Title)
	}
	return doc, nil
}

func parseText(data []byte) (Document, error) {
	text, err := textfile.Decode(data)
	doc := Document{Text: text}
	if err == nil {
		err = takeFrontMatter(&doc)
	}
	return doc, err
}

func markdownHeadings(text string) []Heading { return headings(readable.MarkdownHeadings(text)) }

func headings(found []readable.Heading) (list []Heading) {
	for _, h := range found {
		list = append(list, Heading(h))
	}
	return list
}

// maxFrontMatter bounds what the YAML parser, which is not linear, is given.
const maxFrontMatter = 64 << 10

var (
	opensFrontMatter = regexp.MustCompile(`\A(?s:\s|\pZ|<!--.*?-->)*(---|\+\+\+)`)
	frontMatter      = regexp.MustCompile(`\A\s*---[ \t]*\n((?s:.*?)\n)(?:---|\.\.\.)[ \t]*(?:\n|\z)`)
	saysPrivate      = regexp.MustCompile(`(?im)^\W*private\W*[:=]`)
)

// takeFrontMatter reads the front matter and leaves spaces in its place, so
// that positions still count from the start of the file.
func takeFrontMatter(doc *Document) error {
	head := doc.Text[:min(len(doc.Text), maxFrontMatter)]
	if !opensFrontMatter.MatchString(head) {
		return nil
	}
	var fields map[string]yaml.Node
	match := frontMatter.FindStringSubmatch(head)
	if match == nil || yaml.Unmarshal([]byte(match[1]), &fields) != nil || len(fields) == 0 {
		if match != nil {
			head = match[1]
		}
		// It may be mere text under a rule, but a slip must not publish a file.
		if saysPrivate.MatchString(head) {
			return errors.New(`its front matter names "private", but is not YAML between two --- lines`)
		}
		return nil
	}
	marked := false
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		switch value := fields[key]; strings.ToLower(strings.TrimSpace(key)) {
		case "title":
			doc.Title = value.Value
		case "url":
			doc.URL = value.Value
		case "private":
			var private *bool
			if value.Decode(&private) != nil || private == nil {
				return errors.New(`"private" in its front matter must be true or false`)
			}
			marked, doc.Private = true, doc.Private || *private
		}
	}
	if !marked && saysPrivate.MatchString(match[1]) {
		return errors.New(`"private" in its front matter must be a key at the top level`)
	}
	blank := []byte(match[0])
	for i, c := range blank {
		if c != '\n' {
			blank[i] = ' '
		}
	}
	doc.Text = string(blank) + doc.Text[len(blank):]
	return nil
}

// maxBadLines is how many of a file's faults are listed one by one.
const maxBadLines = 100

// ParseJSONLines reads JSON Lines, a document a line: "_id" and "text", and
// optionally "title", "url", "contentHash" and "private". A line that cannot be
// read is an exclusion under the file's name.
func ParseJSONLines(name string, data []byte) ([]Document, []Exclusion) {
	var docs []Document
	var excluded []Exclusion
	for row, err := range textfile.Rows(data) {
		if err == nil && row.ID == "" {
			err = fmt.Errorf(`line %d: no "_id"`, row.Line)
		}
		switch {
		case err == nil:
			if strings.TrimSpace(row.Text) == "" && row.Hash == "" {
				row.Text = row.Title
			}
			docs = append(docs, Document{ID: row.ID, URL: row.URL, Title: row.Title, Text: row.Text, Hash: row.Hash, Private: row.Private})
		case len(excluded) < maxBadLines:
			excluded = append(excluded, *exclude(name, Unreadable, "%v", err))
		case len(excluded) == maxBadLines:
			excluded = append(excluded, *exclude(name, Unreadable, "more lines, from line %d on", row.Line))
		default:
			excluded[maxBadLines].Count++
		}
	}
	if len(docs)+len(excluded) == 0 {
		return nil, []Exclusion{*exclude(name, Empty, "no lines")}
	}
	return docs, excluded
}

// address returns the URL of a file, or of a document in it, under base.
func address(base, name, id string) string {
	relative := (&url.URL{Path: name, Fragment: id}).String()
	if base == "" {
		return relative
	}
	return strings.TrimSuffix(base, "/") + "/" + strings.TrimPrefix(relative, "./")
}
