package aiorigin

import (
	"encoding/base64"
	"iter"
	"net/url"
	"regexp"
	"strings"

	whatwg "github.com/nlnwa/whatwg-url/url"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// URLs resolve only against an absolute one, so a page is given a stand-in. Its
// folders tell how far a relative address climbs.
const (
	standInSite   = "https://page.invalid/"
	standInFolder = "ailens-up/"
	standInDepth  = 16
)

// addresses reads those of one page as a browser does.
type addresses struct {
	base     *whatwg.Url // the stand-in, or the page's <base> under it
	page     *whatwg.Url // the stand-in's root, if the page's URL is not known
	unplaced bool        // it is not
	count    int         // of those read; past maxAddresses, no more are
	weight   int         // what each counts as, since each repeats the base
}

func newAddresses(pageURL, base string) (a addresses) {
	a.base, _ = whatwg.Parse(standInSite + strings.Repeat(standInFolder, standInDepth))
	if u, err := a.base.Parse(base); err == nil {
		a.base = u
	}
	a.weight = 1 + len(base)/32
	var err error
	if a.page, err = whatwg.Parse(pageURL); err != nil {
		a.page, _ = whatwg.Parse(standInSite)
		a.unplaced = true
	}
	return a
}

// clean returns a reference under any <base>, relative to the page if it was
// relative. One that cannot be read is left as it is.
func (a *addresses) clean(reference string) string {
	if a.count += a.weight; a.count > maxAddresses || reference == "" || clip(reference) != reference || isData(reference) {
		return reference
	}
	u, err := a.base.Parse(reference)
	if err != nil {
		return reference
	}
	path, relative := strings.CutPrefix(u.Href(true), standInSite)
	if !relative {
		return path
	}
	for up := standInDepth; ; up-- {
		rest, inside := strings.CutPrefix(path, standInFolder)
		switch {
		case inside && up > 0:
			path = rest
		case up == standInDepth:
			return "/" + path
		case up == 0 && strings.Contains(path, ":"): // it must not read as a scheme
			return "./" + path
		default:
			return strings.Repeat("../", up) + path
		}
	}
}

// keys returns what identifies a clean address: all of it but the scheme and, if
// the page's URL is not known, the same on the page's own site.
func (a *addresses) keys(address string) (whole, onSite string) {
	u, err := a.page.Parse(clip(address))
	if err != nil {
		return address, address
	}
	path := u.Pathname() + u.Search()
	if a.unplaced {
		return u.Host() + path, a.page.Host() + path
	}
	return u.Host() + path, u.Host() + path
}

func fileName(address string) string {
	path, _, _ := strings.Cut(address, "?")
	return path[strings.LastIndex(path, "/")+1:]
}

// imageAttributes name the files that an element may show as a picture. Scripts
// that load images late copy the data- ones into place.
var imageAttributes = map[atom.Atom][]string{
	atom.Img:    {"src", "srcset", "data-src", "data-srcset", "data-lazy-src", "data-lazy-srcset", "data-original"},
	atom.Source: {"srcset", "data-srcset"},
	atom.Image:  {"href"},
	atom.Input:  {"src"},
	atom.Embed:  {"src"},
	atom.Object: {"data"},
	atom.Video:  {"poster"},
}

// candidate matches one of a srcset: an address, then commas or its descriptors.
var candidate = regexp.MustCompile(`([^\s,](?:\S*[^\s,])?)(?:,+|[^,]*)`)

// images yields the references in an element's imageAttributes.
func images(n *html.Node) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, name := range imageAttributes[n.DataAtom] {
			value, _ := attribute(n.Attr, name)
			for value != "" {
				reference, rest := value, ""
				if strings.HasSuffix(name, "srcset") {
					at := candidate.FindStringSubmatchIndex(value)
					if at == nil {
						break
					}
					reference, rest = value[at[2]:at[3]], value[at[1]:]
				}
				if value = rest; !yield(reference) {
					return
				}
			}
		}
	}
}

func isData(address string) bool { return strings.EqualFold(address[:min(len(address), 5)], "data:") }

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
