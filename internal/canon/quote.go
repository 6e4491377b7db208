package canon

import (
	"encoding/binary"
	"encoding/json/jsontext"
	"unicode/utf8"
)

// AppendString appends s as a JSON string, with U+FFFD for any invalid UTF-8.
//
// It gives what [jsontext.AppendQuote] does. That goes byte by byte, which would be
// the largest cost of admitting a long text, so those are copied a stretch at a time.
func AppendString(dst []byte, s string) []byte {
	if len(s) < 32 || !utf8.ValidString(s) {
		dst, _ = jsontext.AppendQuote(dst, s)
		return dst
	}
	dst = append(dst, '"')
	for {
		n := beforeEscape(s)
		if dst = append(dst, s[:n]...); n == len(s) {
			return append(dst, '"')
		}
		dst, s = append(dst, escapes[s[n]]...), s[n+1:]
	}
}

// escapes has the spelling of each byte that cannot stand for itself.
var escapes = func() (table [256]string) {
	for b := range byte(utf8.RuneSelf) {
		if quoted, _ := jsontext.AppendQuote(nil, []byte{b}); len(quoted) > len(`"a"`) {
			table[b] = string(quoted[1 : len(quoted)-1])
		}
	}
	return table
}()

// beforeEscape counts the bytes before the first that needs an escape.
func beforeEscape(s string) (n int) {
	const each = 0x0101010101010101 // times a byte, it is eight of them
	anyBelow := func(word, limit uint64) uint64 { return (word - each*limit) &^ word & (each * 0x80) }
	for ; n+8 <= len(s); n += 8 {
		word := binary.LittleEndian.Uint64([]byte(s[n : n+8]))
		if anyBelow(word, ' ')|anyBelow(word^(each*'"'), 1)|anyBelow(word^(each*'\\'), 1) != 0 {
			break
		}
	}
	for n < len(s) && escapes[s[n]] == "" {
		n++
	}
	return n
}
