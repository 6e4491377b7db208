package aiorigin

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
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
	addresses
	meta    string
	partial bool // some content or declaration could not be read
	// schema.org's source types:
	pageType   string
	mediaTypes map[string]string     // from JSON-LD, by an address's key
	mediaNames map[string]bool       // the file names among those
	scopeTypes map[*html.Node]string // from microdata and RDFa
}

func readDeclarations(root *html.Node, pageURL string) declarations {
	var base string
	for n := range root.Descendants() {
		if n.DataAtom == atom.Base && base == "" {
			base, _ = attribute(n.Attr, "href")
		}
	}
	d := declarations{
		addresses:  newAddresses(pageURL, clip(base)),
		mediaTypes: map[string]string{}, mediaNames: map[string]bool{}, scopeTypes: map[*html.Node]string{},
	}
	d.read(root, nil)
	return d
}

// evidential matches markup that may hold an image or a declaration.
var evidential = regexp.MustCompile(`(?i)<(img|image|video|object|embed|input)|` + disclosureAttribute + "|" + sourceTypeProperty)

func opensScope(a html.Attribute) bool { return a.Key == "itemscope" || a.Key == "typeof" }

// read visits n, whose properties describe subject, or the page if that is nil.
func (d *declarations) read(n, subject *html.Node) {
	get := func(name string) string {
		value, _ := attribute(n.Attr, name)
		return value
	}
	switch {
	case n.DataAtom == atom.Template:
		d.partial = d.partial || get("shadowrootmode") != "" // no style of ours reaches into it
		return
	case n.DataAtom == atom.Noscript && n.FirstChild != nil:
		d.partial = d.partial || evidential.MatchString(n.FirstChild.Data)
	case n.DataAtom == atom.Iframe:
		d.partial = d.partial || evidential.MatchString(get("srcdoc"))
	case n.DataAtom == atom.Meta && strings.EqualFold(get("name"), disclosureAttribute):
		if content := get("content"); d.meta == "" || disclosure(content).meaning == generative {
			d.meta = clip(content)
		}
	case n.DataAtom == atom.Script && n.FirstChild != nil && strings.EqualFold(get("type"), "application/ld+json"):
		var document any
		if json.Unmarshal([]byte(n.FirstChild.Data), &document) == nil {
			d.readLinkedData(document, true)
		} else {
			d.partial = true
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
		media := value["contentUrl"] != nil || slices.ContainsFunc(appendStrings(nil, value["@type"]), func(kind string) bool {
			return strings.HasSuffix(kind, "Object") || strings.HasSuffix(kind, "Photograph")
		})
		var stated string
		for _, term := range appendStrings(nil, []any{value[sourceTypeProperty], value["schema:"+sourceTypeProperty]}) {
			stated = stronger(stated, term)
		}
		if top && !media {
			d.pageType = stronger(d.pageType, stated)
		}
		if media && stated != "" {
			for _, address := range appendStrings(nil, []any{value["contentUrl"], value["url"]}) {
				d.declareMedia(d.clean(address), stated)
			}
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			d.readLinkedData(value[key], top && (key == "@graph" || key == "mainEntity"))
		}
	}
}

// appendStrings appends the strings of a JSON-LD value: one, a list, or references.
func appendStrings(all []string, value any) []string {
	switch value := value.(type) {
	case string:
		return append(all, value)
	case []any:
		for _, member := range value {
			all = appendStrings(all, member)
		}
	case map[string]any:
		if id, ok := value["@id"].(string); ok {
			return append(all, id)
		}
	}
	return all
}

func (d *declarations) declareMedia(address, stated string) {
	if address == "" || d.count > maxAddresses {
		return
	}
	whole, onSite := d.keys(address)
	d.mediaNames[fileName(address)] = true
	d.mediaTypes[whole] = stronger(d.mediaTypes[whole], stated)
	d.mediaTypes[onSite] = stronger(d.mediaTypes[onSite], stated)
}

// mediaType returns what JSON-LD states of an address. Named is set if it speaks
// of a file of that name, which, unlike the match, does not rest on the page's URL.
func (d *declarations) mediaType(address string) (stated string, named bool) {
	if !d.mediaNames[fileName(address)] {
		return "", false
	}
	whole, _ := d.keys(address)
	return d.mediaTypes[whole], true
}

// stronger chooses between two source types stated of one thing.
func stronger(a, b string) string {
	if a == "" || b != "" && sourceType(b).meaning == generative {
		return clip(b)
	}
	return a
}
