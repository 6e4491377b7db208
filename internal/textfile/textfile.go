// Package textfile reads text, and JSON Lines of texts, as people save them.
// Its errors give a place and never quote the file.
package textfile

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns the text of a file in UTF-8, or in UTF-16 with a byte order
// mark. It has no mark, and its lines end in a line feed alone.
func Decode(data []byte) (string, error) {
	data = Normalize(data)
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) {
			return "", fmt.Errorf("line %d: %w", number, errEncoding)
		}
		if bytes.IndexByte(line, 0) >= 0 {
			return "", fmt.Errorf("line %d: a NUL byte, as in a binary file or UTF-16 without its mark", number)
		}
	}
	return string(data), nil
}

var errEncoding = errors.New("not UTF-8 text; save the file as UTF-8")

// Normalize does what [Decode] does, but lets bytes of any other encoding through.
func Normalize(data []byte) []byte {
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		data = decoded
	}
	if bytes.IndexByte(data, '\r') < 0 {
		return data
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}

// A Row is one line of a corpus or of a list of queries.
type Row struct {
	ID      string `json:"-"`
	Title   string `json:"title,case:ignore"`
	Text    string `json:"text,case:ignore"`
	URL     string `json:"url,case:ignore"`
	Hash    string `json:"contentHash,case:ignore"`
	Private bool   `json:"private,case:ignore"`
	Line    int    `json:"-"`
}

// Rows yields each line that is not blank, or why it cannot be read. A row may
// lack any field.
func Rows(data []byte) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		number := 0
		for line := range bytes.Lines(Normalize(data)) {
			number++
			// Files that were joined have a mark at each seam.
			if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
				continue
			}
			row, err := parseRow(line)
			if row.Line = number; err != nil {
				err = fmt.Errorf("line %d: %w", number, err)
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

func parseRow(line []byte) (Row, error) {
	if !utf8.Valid(line) {
		return Row{}, errEncoding
	}
	if line[0] == '[' || bytes.HasSuffix(line, []byte("},")) {
		return Row{}, errors.New("written as a JSON array; put one object on each line, with no brackets or commas between")
	}
	var fields struct {
		Row
		ID jsontext.Value `json:"_id"`
	}
	// All that this still allows is half a surrogate pair, which programs that
	// shorten strings leave behind.
	err := json.Unmarshal(line, &fields, jsontext.AllowInvalidUTF8(true))
	if bad, ok := errors.AsType[*json.SemanticError](err); ok && bad.JSONPointer != "" {
		return Row{}, fmt.Errorf("%q must be a %v", strings.ToLower(bad.JSONPointer.LastToken()), bad.GoType)
	}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return Row{}, errors.New("a key is given twice")
	}
	if err != nil || line[0] != '{' {
		return Row{}, errors.New("not one whole JSON object")
	}
	switch fields.ID.Kind() {
	case '0':
		fields.Row.ID = string(fields.ID)
	case '"', 'n':
		err = json.Unmarshal(fields.ID, &fields.Row.ID)
	}
	if err != nil || strings.ContainsRune("{[tf", rune(fields.ID.Kind())) {
		return Row{}, errors.New(`"_id" must be a string or a number`)
	}
	return fields.Row, nil
}
