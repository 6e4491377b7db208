package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/policy/internal/compiled"
)

// documentOf returns the input document, and the time of a decision that starts now.
// Input points to a copy, which it may change.
func documentOf(input any, now time.Time) (compiled.Input, time.Time, error) {
	if call, ok := input.(*Input); ok {
		if call.Now.IsZero() {
			call.Now = now
		}
		var err error
		call.Args, err = decoded(call.Args)
		return (*callDocument)(call), call.Now, err
	}
	value, err := canon.Decode(input)
	if err != nil {
		return nil, now, err
	}
	return jsonDocument{value}, now, nil
}

// decoded parses arguments that are still text. As a string they would have no
// fields, and every rule about one would be silent.
func decoded(args any) (any, error) {
	var text []byte
	switch args := args.(type) {
	case json.RawMessage:
		text = args
	case []byte:
		text = args
	case string:
		text = []byte(args)
	default:
		return args, nil
	}
	if len(text) == 0 {
		return nil, nil
	}
	value, err := canon.Parse(text, canon.AnyDepth)
	if _, twice := value.(string); twice {
		err = errors.New("a string, not an object")
	}
	if err != nil {
		return nil, fmt.Errorf("its arguments: %w", err)
	}
	return value, nil
}

// A jsonDocument is the input of any application but [Act].
type jsonDocument struct{ value any }

func (d jsonDocument) Whole() (any, bool) { return d.value, true }

func (d jsonDocument) Field(name string) (any, bool) {
	object, _ := d.value.(map[string]any)
	member, ok := object[name]
	return member, ok
}
