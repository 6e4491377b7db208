package c2pa

import (
	"bytes"
	"crypto"
	_ "crypto/sha256" // for crypto.Hash.New
	_ "crypto/sha512"
	"encoding/binary"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// A box is a JUMBF box (ISO 19566-5) without its header.
type box struct {
	kind string
	body []byte
}

// A superbox is a labelled group of boxes.
type superbox struct {
	kind    string // the first four bytes of its type's UUID
	label   string
	body    []byte // what a hashed URI covers
	content []box
	sums    sums
}

func readBoxes(data []byte) (boxes []box, code Code) {
	for len(data) > 0 {
		if len(data) < 8 {
			return nil, storeMalformed
		}
		if len(boxes) == maxChildren {
			return nil, storeTooLarge
		}
		size, header := uint64(binary.BigEndian.Uint32(data)), uint64(8)
		switch {
		case size == 0:
			size = uint64(len(data))
		case size == 1 && len(data) >= 16:
			size, header = binary.BigEndian.Uint64(data[8:]), 16
		}
		if size < header || size > uint64(len(data)) {
			return nil, storeMalformed
		}
		boxes, data = append(boxes, box{string(data[4:8]), data[header:size]}), data[size:]
	}
	return boxes, ""
}

// superboxes reads those among boxes, one level deep.
func superboxes(boxes []box) (all []*superbox, code Code) {
	const uuidSize, hasLabel = 16, 2
	for _, b := range boxes {
		if b.kind != "jumb" {
			continue
		}
		content, code := readBoxes(b.body)
		if code != "" {
			return nil, code
		}
		if len(content) == 0 || content[0].kind != "jumd" || len(content[0].body) <= uuidSize {
			return nil, storeMalformed
		}
		description := content[0].body
		s := &superbox{kind: string(description[:4]), body: b.body, content: content[1:]}
		if description[uuidSize]&hasLabel != 0 {
			label, _, _ := bytes.Cut(description[uuidSize+1:], []byte{0})
			s.label = string(label)
		}
		all = append(all, s)
	}
	return all, ""
}

// payload returns the body of the first box of a kind, or nil.
func (s *superbox) payload(kind string) []byte {
	for _, b := range s.content {
		if b.kind == kind {
			return b.body
		}
	}
	return nil
}

// blank reports whether the content has been wiped, as a redaction leaves it.
func (s *superbox) blank() bool {
	const uuidSize = 16
	for _, b := range s.content {
		if b.kind == "uuid" { // the type that marks it as redacted comes first
			b.body = b.body[min(uuidSize, len(b.body)):]
		}
		if !allZero(b.body) {
			return false
		}
	}
	return true
}

func allZero(data []byte) bool { return len(bytes.TrimLeft(data, "\x00")) == 0 }

// A key that stood twice, or in another case, could be read two ways.
var strictCBOR, _ = cbor.DecOptions{
	DupMapKey: cbor.DupMapKeyEnforcedAPF, FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
	MaxArrayElements: maxChildren, MaxMapPairs: maxChildren, DefaultMapType: reflect.TypeFor[map[string]any](),
}.DecMode()

func decode[T any](data []byte) (value T, ok bool) {
	ok = len(data) <= maxCBORBytes && strictCBOR.Unmarshal(data, &value) == nil
	return value, ok
}

var hashes = map[string]crypto.Hash{"sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512}

func digest(alg crypto.Hash, parts ...[]byte) []byte {
	h := alg.New()
	for _, part := range parts {
		h.Write(part)
	}
	return h.Sum(nil)
}

// sums remembers the digests of one piece of data, which any number of
// references may name.
type sums map[crypto.Hash][]byte

func (s *sums) match(data []byte, alg crypto.Hash, want []byte) bool {
	if *s == nil {
		*s = sums{}
	}
	if (*s)[alg] == nil {
		(*s)[alg] = digest(alg, data)
	}
	return bytes.Equal((*s)[alg], want)
}

func (s *superbox) hashesTo(alg crypto.Hash, want []byte) bool {
	return s != nil && s.sums.match(s.body, alg, want)
}
