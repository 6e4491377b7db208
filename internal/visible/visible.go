// Package visible makes text safe to show to a person who must judge it:
// nothing in the result is invisible, reorders its neighbours or drives a
// terminal.
package visible

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Text returns s on one line, with each hidden character as a \u escape.
func Text(s string) string { return escape(s, false) }

// Lines is [Text] for text that the program has laid out: it keeps line feeds
// and tabs.
func Lines(s string) string { return escape(s, true) }

// JSON returns valid JSON indented, each line after the first with a prefix.
// The escapes that it adds leave the value as it is.
func JSON(data []byte, prefix string) string {
	var indented bytes.Buffer
	if err := json.Indent(&indented, data, prefix, "  "); err != nil {
		return Text(string(data))
	}
	return Lines(indented.String())
}

func escape(s string, keepLines bool) string {
	if plain(s) {
		return s
	}
	var out strings.Builder
	out.Grow(len(s))
	for _, r := range s {
		if !hidden(r) || keepLines && (r == '\n' || r == '\t') {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func plain(s string) bool {
	for _, r := range s {
		if (r < ' ' || r > '~') && (r == utf8.RuneError || hidden(r)) {
			return false
		}
	}
	return true
}

func hidden(r rune) bool {
	const blankBraille = '\u2800'
	if r <= unicode.MaxASCII {
		return r < ' ' || r == unicode.MaxASCII
	}
	return !unicode.IsPrint(r) || r == blankBraille ||
		unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
