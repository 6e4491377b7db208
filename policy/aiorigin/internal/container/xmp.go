package container

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"strings"
)

const (
	rdfSpace = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"

	maxXMPBytes = 4 << 20 // of all packets together; the decoder keeps a frame for each open element
)

// Property returns the values of an XMP property, in each of the forms that RDF
// allows: an attribute, an element's text or resource, or the items of a list.
// A packet that is not well formed gives those before the fault, and sets Damaged.
func (f *File) Property(name xml.Name) (values []string) {
	add := func(value string) {
		if value = strings.TrimSpace(value); value != "" {
			values = append(values, value)
		}
	}
	left := maxXMPBytes
	for _, packet := range f.XMP {
		if !bytes.Contains(packet, []byte(name.Local)) {
			continue
		}
		if len(packet) > left {
			packet, f.Damaged = packet[:left], true
		}
		left -= len(packet)
		decoder := xml.NewDecoder(bytes.NewReader(bytes.Map(printable, packet)))
		decoder.Strict = false
		inside := false
		token, err := decoder.Token()
		for ; err == nil; token, err = decoder.Token() {
			switch token := token.(type) {
			case xml.StartElement:
				inside = inside || token.Name == name
				for _, attr := range token.Attr {
					if attr.Name == name || inside && attr.Name == (xml.Name{Space: rdfSpace, Local: "resource"}) {
						add(attr.Value)
					}
				}
			case xml.CharData:
				if inside {
					add(string(token))
				}
			case xml.EndElement:
				inside = inside && token.Name != name
			}
		}
		f.Damaged = f.Damaged || !errors.Is(err, io.EOF)
	}
	return values
}

// printable replaces the control characters that XML forbids. Mapping also
// replaces whatever is not UTF-8.
func printable(r rune) rune { return max(r, ' ') }
