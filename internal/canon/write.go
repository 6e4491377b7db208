package canon

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"
)

// Append appends the canonical form of a value. It panics on a Go type that
// [Parse] does not return.
func Append(dst []byte, v any) []byte {
	switch v := v.(type) {
	case nil:
		return append(dst, "null"...)
	case bool:
		return strconv.AppendBool(dst, v)
	case json.Number:
		return append(dst, v...)
	case string:
		return AppendString(dst, v)
	case []any:
		dst = append(dst, '[')
		for i, item := range v {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = Append(dst, item)
		}
		return append(dst, ']')
	case map[string]any:
		return appendObject(dst, v)
	}
	panic(fmt.Sprintf("canon: %T is not a JSON value", v))
}

func appendObject(dst []byte, members map[string]any) []byte {
	keys := make([]string, 0, 16)
	for key := range members {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, compareUTF16)
	dst = append(dst, '{')
	for i, key := range keys {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = Append(append(AppendString(dst, key), ':'), members[key])
	}
	return append(dst, '}')
}

// compareUTF16 orders by UTF-16 code units. That is the order of code points,
// except that U+E000 to U+FFFF come after everything that needs surrogates.
func compareUTF16(a, b string) int {
	rank := func(r rune) rune {
		if 0xE000 <= r && r <= 0xFFFF {
			return r + utf8.MaxRune
		}
		return r
	}
	for a != "" && b != "" {
		x, n := utf8.DecodeRuneInString(a)
		y, m := utf8.DecodeRuneInString(b)
		if x != y {
			return cmp.Compare(rank(x), rank(y))
		}
		a, b = a[n:], b[m:]
	}
	return cmp.Compare(len(a), len(b))
}

// Format returns the canonical form of a JSON text.
func Format(data []byte) ([]byte, error) {
	v, err := Parse(data, AnyDepth)
	if err != nil {
		return nil, err
	}
	return Append(make([]byte, 0, len(data)), v), nil
}

// Marshal returns the canonical form of what encoding/json writes for v.
func Marshal(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	return Format(data)
}

// Sum returns the SHA-256, in hex, of a purpose and parts. Each is preceded by
// its length as eight big-endian bytes, so no two lists share an input, and a
// hash made for one purpose is useless for another.
func Sum(purpose string, parts ...[]byte) string {
	h := sha256.New()
	var scratch [sha256.Size]byte
	write := func(part []byte) {
		h.Write(binary.BigEndian.AppendUint64(scratch[:0], uint64(len(part))))
		h.Write(part)
	}
	write([]byte(purpose))
	for _, part := range parts {
		write(part)
	}
	var text [2 * sha256.Size]byte
	return string(hex.AppendEncode(text[:0], h.Sum(scratch[:0])))
}
