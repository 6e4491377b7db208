package aiorigin

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

const sourceTypeProperty = "digitalSourceType"

// clip cuts short a value that every item of a page may inherit, and so read
// again. No term, and no working base address, is that long.
func clip(value string) string { return value[:min(len(value), 2048)] }

// declarations are those that a page may make far from what they describe.
type declarations struct {
	url, base, meta string
	// schema.org's source types:
	pageType   string
	mediaTypes map[string]string     // from JSON-LD, by resolved address
	scopeTypes map[*html.Node]string // from microdata and RDFa
}

func readDeclarations(root *html.Node, pageURL string) declarations {
	d := declarations{url: pageURL, mediaTypes: map[string]string{}, scopeTypes: map[*html.Node]string{}}
	d.read(root, nil)
	return d
}

func opensScope(a html.Attribute) bool { return a.Key == "itemscope" || a.Key == "typeof" }

// read visits n, whose properties describe subject, or the page if that is nil.
func (d *declarations) read(n, subject *html.Node) {
	get := func(name string) string {
		value, _ := attribute(n.Attr, name)
		return value
	}
	switch {
	case n.DataAtom == atom.Template:
		return
	case n.DataAtom == atom.Base:
		d.base = cmp.Or(d.base, clip(get("href")))
	case n.DataAtom == atom.Meta && strings.EqualFold(get("name"), disclosureAttribute):
		if content := get("content"); d.meta == "" || disclosure(content).meaning == generative {
			d.meta = clip(content)
		}
	case n.DataAtom == atom.Script && n.FirstChild != nil && strings.EqualFold(get("type"), "application/ld+json"):
		var document any
		if json.Unmarshal([]byte(n.FirstChild.Data), &document) == nil {
			d.readLinkedData(document, true)
		}
	}
	if strings.Contains(get("itemprop"), sourceTypeProperty) || strings.Contains(get("property"), sourceTypeProperty) {
		value := cmp.Or(get("href"), get("content"), get("resource"))
		if value == "" && n.FirstChild != nil {
			value = n.FirstChild.Data
		}
		if subject == nil {
			d.pageType = stronger(d.pageType, value)
		} else {
			d.scopeTypes[subject] = stronger(d.scopeTypes[subject], value)
		}
	}
	if slices.ContainsFunc(n.Attr, opensScope) && n.DataAtom != atom.Html && n.DataAtom != atom.Body {
		subject = n
	}
	for child := range n.ChildNodes() {
		d.read(child, subject)
	}
}

// readLinkedData reads a JSON-LD value. Top is set if it describes the page.
func (d *declarations) readLinkedData(value any, top bool) {
	switch value := value.(type) {
	case []any:
		for _, member := range value {
			d.readLinkedData(member, top)
		}
	case map[string]any:
		media := value["contentUrl"] != nil || slices.ContainsFunc(linkedStrings(value["@type"]), func(kind string) bool {
			return strings.HasSuffix(kind, "Object") || strings.HasSuffix(kind, "Photograph")
		})
		var stated string
		for _, term := range linkedStrings([]any{value[sourceTypeProperty], value["schema:"+sourceTypeProperty]}) {
			stated = stronger(stated, term)
		}
		if top && !media {
			d.pageType = stronger(d.pageType, stated)
		}
		for _, address := range linkedStrings([]any{value["contentUrl"], value["url"]}) {
			if address = d.resolve(join(d.base, address)); media && address != "" {
				d.mediaTypes[address] = stronger(d.mediaTypes[address], stated)
			}
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			d.readLinkedData(value[key], top && (key == "@graph" || key == "mainEntity"))
		}
	}
}

// linkedStrings returns the strings of a JSON-LD value: one, a list, or references.
func linkedStrings(value any) (all []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, member := range value {
			all = append(all, linkedStrings(member)...)
		}
	case map[string]any:
		if id, ok := value["@id"].(string); ok {
			return []string{id}
		}
	}
	return all
}

// stronger chooses between two source types stated of one thing.
func stronger(a, b string) string {
	if a == "" || b != "" && sourceType(b).meaning == generative {
		return clip(b)
	}
	return a
}

func (d *declarations) resolve(address string) string { return join(d.url, address) }

// join resolves a reference. One that it cannot read is left as it is.
func join(base, reference string) string {
	if base == "" || reference == "" {
		return reference
	}
	from, err := url.Parse(base)
	to, refErr := url.Parse(reference)
	if err != nil || refErr != nil || to.IsAbs() {
		return reference
	}
	joined := from.ResolveReference(to).String()
	if !from.IsAbs() && !strings.HasPrefix(base, "/") && !strings.HasPrefix(reference, "/") {
		return strings.TrimPrefix(joined, "/") // under a relative base, it stays relative
	}
	return joined
}
