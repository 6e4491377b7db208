// Package canon reads JSON strictly and writes it in one canonical form.
//
// The form is RFC 8785, except that a number which the RFC would round keeps
// its exact value. So equal values have equal bytes and different values never
// do.
//
// A value is nil, a bool, a string, a [json.Number] in canonical form, a []any
// or a map[string]any.
package canon

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"sync"
)

// AnyDepth is a nesting limit for JSON that has no tighter one of its own.
const AnyDepth = 1000

// Causes of an [Error] that callers tell apart.
var (
	ErrDepth      = errors.New("nested too deeply")
	ErrIncomplete = errors.New("the JSON is incomplete")
	ErrTrailing   = errors.New("more text follows the JSON value")
)

// An Error says why and where a text is not acceptable JSON.
type Error struct {
	Pointer      string // RFC 6901
	Line, Column int    // from 1; the column counts bytes
	Err          error
}

func (e *Error) Error() string {
	return fmt.Sprintf("line %d, column %d: %v", e.Line, e.Column, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// TrimBOM drops the byte order mark that some editors put before UTF-8.
func TrimBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

type parser struct {
	in   bytes.Buffer
	dec  jsontext.Decoder
	keys [128]string // short ones seen lately, since records and calls repeat theirs
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// Parse reads one JSON value of at most maxDepth levels. It refuses what two
// readers could understand differently: duplicate keys, invalid Unicode and
// numbers outside a double's range. Its error is an [*Error].
func Parse(data []byte, maxDepth int) (any, error) {
	p := parsers.Get().(*parser)
	defer parsers.Put(p)
	p.in = *bytes.NewBuffer(data)
	p.dec.Reset(&p.in, jsontext.AllowDuplicateNames(true)) // object finds them for less

	v, err := p.value(maxDepth)
	if err == nil && len(bytes.TrimLeft(data[p.dec.InputOffset():], " \t\r\n")) > 0 {
		err = ErrTrailing
	}
	if err != nil {
		return nil, p.locate(data, err)
	}
	return v, nil
}

func (p *parser) value(depth int) (any, error) {
	switch p.dec.PeekKind() {
	case '"':
		text, err := p.text()
		return string(text), err
	case '0':
		text, err := p.dec.ReadValue()
		if err != nil {
			return nil, err
		}
		return number(string(text))
	}
	tok, err := p.dec.ReadToken()
	if err != nil {
		return nil, err
	}
	switch kind := tok.Kind(); {
	case kind == 'n':
		return nil, nil
	case kind == 't' || kind == 'f':
		return tok.Bool(), nil
	case depth == 0:
		return nil, ErrDepth
	case kind == '[':
		return p.array(depth - 1)
	default:
		return p.object(depth - 1)
	}
}

// text reads a string. The result is valid until the next read.
func (p *parser) text() ([]byte, error) {
	quoted, err := p.dec.ReadValue()
	switch {
	case err != nil:
		return nil, err
	case bytes.IndexByte(quoted, '\\') < 0: // the decoder has checked it, so there is no second pass
		return quoted[1 : len(quoted)-1], nil
	}
	return jsontext.AppendUnquote(nil, quoted)
}

func (p *parser) key(text []byte) string {
	if len(text) == 0 || len(text) > 32 {
		return string(text)
	}
	seen := &p.keys[(len(text)+7*int(text[0])+31*int(text[len(text)-1]))%len(p.keys)]
	if *seen != string(text) {
		*seen = string(text)
	}
	return *seen
}

func (p *parser) array(depth int) (any, error) {
	items := []any{}
	for p.dec.PeekKind() != ']' {
		item, err := p.value(depth)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := p.dec.ReadToken()
	return items, err
}

func (p *parser) object(depth int) (any, error) {
	members := map[string]any{}
	for p.dec.PeekKind() == '"' {
		text, err := p.text()
		if err != nil {
			return nil, err
		}
		key := p.key(text)
		if _, seen := members[key]; seen {
			return nil, fmt.Errorf("the key %.80q appears twice", key)
		}
		if members[key], err = p.value(depth); err != nil {
			return nil, err
		}
	}
	_, err := p.dec.ReadToken() // the decoder allows only a closing brace here
	return members, err
}

func (p *parser) locate(data []byte, err error) *Error {
	pointer, offset := p.dec.StackPointer(), p.dec.InputOffset()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		pointer, offset, err = syntax.JSONPointer, syntax.ByteOffset, syntax.Err
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrIncomplete
	}
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		err = errors.New("the text is UTF-16; save it as UTF-8")
	}
	before := data[:min(int(offset), len(data))]
	return &Error{
		Pointer: string(pointer),
		Line:    1 + bytes.Count(before, []byte("\n")),
		Column:  len(before) - bytes.LastIndexByte(before, '\n'),
		Err:     err,
	}
}

// Decode returns the value that encoding/json would write for a Go value.
func Decode(v any) (any, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	return Parse(data, AnyDepth)
}

// Depth returns how many levels of arrays and objects a value has.
func Depth(v any) int {
	deepest := 0
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			deepest = max(deepest, Depth(item))
		}
	case map[string]any:
		for _, member := range v {
			deepest = max(deepest, Depth(member))
		}
	default:
		return 0
	}
	return deepest + 1
}
