// Package origin derives origins from URLs as the WHATWG URL standard does,
// with two stricter rules: each file: path is an origin of its own, and an
// opaque origin equals nothing, not even itself.
package origin

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/nlnwa/whatwg-url/url"
)

// Opaque stands for every origin that cannot be compared.
const Opaque = "null"

// Of returns a URL's origin and its normalised path. The empty URL has the
// empty origin, which is how a host without pages is told from an opaque page.
func Of(rawURL string) (origin, path string) {
	if rawURL == "" {
		return "", ""
	}
	u, err := parse(rawURL)
	if err != nil {
		return Opaque, ""
	}
	switch u.Scheme() {
	case "http", "https", "ws", "wss", "ftp":
		return tuple(u), u.Pathname()
	case "file":
		return tuple(u) + u.Pathname(), u.Pathname()
	case "blob":
		if inner, err := parse(u.Pathname()); err == nil && (inner.Scheme() == "http" || inner.Scheme() == "https") {
			return tuple(inner), ""
		}
	}
	return Opaque, ""
}

// parse adds one rule of the standard that the library predates: an ASCII host
// is only put in lower case, even if an "xn--" label is not valid Punycode.
func parse(rawURL string) (*url.Url, error) {
	u, err := url.Parse(rawURL)
	if err == nil {
		return u, nil
	}
	var ascii string
	hide := func(_ *url.Url, host string) string {
		if strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII || r == '%' }) {
			return host
		}
		ascii = strings.ToLower(host)
		return strings.ReplaceAll(ascii, "xn--", "xn")
	}
	restore := func(_ *url.Url, host string) string { return cmp.Or(ascii, host) }
	return url.NewParser(url.WithPreParseHostFunc(hide), url.WithPostParseHostFunc(restore)).Parse(rawURL)
}

func tuple(u *url.Url) string { return u.Scheme() + "://" + u.Host() }

// Comparable reports whether an origin can equal another.
func Comparable(origin string) bool { return origin != "" && origin != Opaque }

// Public returns an origin without the path that a file: origin holds.
func Public(origin string) string {
	if strings.HasPrefix(origin, "file:") {
		return "file:"
	}
	return origin
}
