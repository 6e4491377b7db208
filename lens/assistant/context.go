package assistant

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ailens/ailens/lens"
)

// A Context is the selected thing that a conversation is about. A host adds a kind
// of its own, such as a performance trace, with [NewContext].
type Context struct {
	Kind  string `json:"kind"`
	URL   string `json:"url"` // which gives its origin; the model does not see it
	Title string `json:"title"`
	// Markdown is what the model is shown, and Details the same for a person.
	Markdown string   `json:"markdown"`
	Details  []Detail `json:"details,omitempty"`
}

// A Detail is one part of what the model was shown.
type Detail struct {
	Title string `json:"title"`
	Text  string `json:"text"`
}

// NewContext makes the Markdown from the details, so that the person sees just what
// the model does. Empty details are left out.
func NewContext(kind, url, title string, details ...Detail) Context {
	c := Context{Kind: kind, URL: url, Title: title}
	c.Details = slices.DeleteFunc(slices.Clone(details), func(d Detail) bool { return strings.TrimSpace(d.Text) == "" })
	parts := []string{fmt.Sprintf("# %s: %s", kind, oneLine(title))}
	for _, d := range c.Details {
		parts = append(parts, fmt.Sprintf("## %s\n%s", d.Title, d.Text))
	}
	c.Markdown = strings.Join(parts, "\n\n")
	return c
}

// PageContext describes a page.
func PageContext(p lens.Page) Context {
	return NewContext("page", p.URL, cmp.Or(p.Title, address(p.URL)),
		Detail{"Address", address(p.URL)}, Detail{"Metadata", pairs(p.Metadata)}, Detail{"Selection", p.Selection}, Detail{"Text", p.Text})
}

// FileContext describes a local file, which is an origin of its own.
func FileContext(path, text string) (Context, error) {
	path, err := filepath.Abs(path)
	file := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	return NewContext("file", file.String(), filepath.Base(path), Detail{"Text", text}), err
}

// An Element is a part of a page.
type Element struct {
	PageURL    string            `json:"pageUrl"`
	Selector   string            `json:"selector"`
	Text       string            `json:"text,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
	Styles     map[string]string `json:"styles,omitempty"`
}

// ElementContext describes an element, without the value of a password or a hidden field,
// or the secrets in an address.
func ElementContext(e Element) Context {
	attributes := map[string]string{}
	for name, value := range e.Attributes {
		if name = strings.ToLower(name); slices.Contains([]string{"href", "src", "action", "formaction", "poster"}, name) {
			value = address(value)
		}
		attributes[name] = value
	}
	if kind := strings.ToLower(strings.TrimSpace(attributes["type"])); kind == "password" || kind == "hidden" {
		delete(attributes, "value")
	}
	return NewContext("element", e.PageURL, e.Selector,
		Detail{"Page", address(e.PageURL)}, Detail{"Attributes", pairs(attributes)}, Detail{"Styles", pairs(e.Styles)}, Detail{"Text", e.Text})
}

// A Request is a network request and its response.
type Request struct {
	PageURL        string      `json:"pageUrl"` // of the page that made it
	Method         string      `json:"method"`
	URL            string      `json:"url"`
	Status         int         `json:"status,omitempty"`
	Header         http.Header `json:"header,omitempty"`
	ResponseHeader http.Header `json:"responseHeader,omitempty"`
	DurationMs     float64     `json:"durationMs,omitempty"`
}

// RequestContext describes a request, under the origin of the page that made it: any
// page can send one anywhere. It has the names of all headers and query parameters, but
// only values that are known to hold no cookie or credential, and no bodies.
func RequestContext(r Request) Context {
	var outcome []string
	if r.Status != 0 {
		outcome = append(outcome, fmt.Sprint("status ", r.Status))
	}
	if r.DurationMs != 0 {
		outcome = append(outcome, fmt.Sprintf("%.0f ms", r.DurationMs))
	}
	return NewContext("request", r.PageURL, r.Method+" "+address(r.URL), Detail{"Outcome", strings.Join(outcome, ", ")},
		Detail{"Request headers", headers(r.Header)}, Detail{"Response headers", headers(r.ResponseHeader)})
}

var harmlessHeader = regexp.MustCompile(`(?i)^(accept(-encoding|-language|-ranges)?|access-control-[a-z-]+|age|allow|cache-control|connection|` +
	`content-(encoding|language|length|range|type)|cross-origin-[a-z-]+|date|expires|host|last-modified|origin|pragma|priority|range|` +
	`referrer-policy|retry-after|sec-fetch-[a-z]+|server|strict-transport-security|transfer-encoding|user-agent|vary|` +
	`x-(cache|content-type-options|frame-options))$`)

func headers(h http.Header) string {
	shown := map[string]string{}
	for name, values := range h {
		switch name = strings.ToLower(name); {
		case harmlessHeader.MatchString(name):
			shown[name] = strings.Join(values, ", ")
		case (name == "location" || name == "referer") && len(values) == 1:
			shown[name] = address(values[0])
		default:
			shown[name] = "[left out]"
		}
	}
	return pairs(shown)
}

// address returns a URL without its user, its fragment, or its query's values.
func address(raw string) string {
	u, err := url.Parse(raw)
	if err != nil || u.Opaque != "" {
		return ""
	}
	var names []string
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		if name, _, named := strings.Cut(pair, "="); named {
			names = append(names, name+"=…")
		}
	}
	path, _, _ := strings.Cut(u.Path, ";") // as in ;jsessionid=
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: path, RawQuery: strings.Join(names, "&")}).String()
}

func pairs(values map[string]string) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, name+": "+oneLine(values[name]))
	}
	return strings.Join(lines, "\n")
}
