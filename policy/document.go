package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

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

// An inputUse is what a policy does with its input.
type inputUse struct {
	fields []string        // those that it names, as in input.tool
	whole  bool            // it also takes the input as a value, or computes a key
	words  map[string]bool // its strings, any of which may then be a key
}

func inputUseOf(c *ast.Compiler) inputUse {
	use, named := inputUse{words: map[string]bool{}}, map[string]bool{}
	visitor := ast.NewGenericVisitor(func(x any) bool {
		switch x := x.(type) {
		case ast.String:
			use.words[string(x)] = true
		case ast.Ref:
			if !x.HasPrefix(ast.InputRootRef) {
				break
			}
			if field, ok := x[min(1, len(x)-1)].Value.(ast.String); ok {
				named[string(field)] = true
			} else {
				use.whole = true
			}
		}
		return false
	})
	for _, module := range c.Modules {
		for _, rule := range module.Rules {
			if !strings.HasPrefix(nameOf(rule), "test_") || len(c.Graph.Dependents(rule)) > 0 {
				visitor.Walk(rule)
			}
		}
	}
	use.fields = slices.Sorted(maps.Keys(named))
	return use
}

func (use *inputUse) reads(field string) bool {
	return slices.Contains(use.fields, field) || use.whole && use.words[field]
}

// term gives the interpreter as much of a document as the policy can see.
func (use *inputUse) term(doc compiled.Input) *ast.Term {
	var value any
	if use.whole {
		var given bool
		if value, given = doc.Whole(); !given {
			return nil
		}
	} else {
		named := make(map[string]any, len(use.fields))
		for _, field := range use.fields {
			if member, ok := doc.Field(field); ok {
				named[field] = member
			}
		}
		value = named
	}
	if object, ok := value.(map[string]any); ok {
		return ast.NewTerm(ast.LazyObject(object)) // converted only as far as it is read
	}
	return ast.NewTerm(ast.MustInterfaceToValue(value))
}

// sparing returns a document in which a member that is not JSON, such as a channel,
// fails only a policy that reads it. That holds for the compiled form. OPA converts a
// list all at once, so one bad record would spoil the others.
func sparing(doc compiled.Input) compiled.Input {
	whole, _ := doc.Whole()
	return jsonDocument{spare(whole)}
}

func spare(value any) any {
	switch v := value.(type) {
	case map[string]any:
		spared := make(map[string]any, len(v))
		for key, member := range v {
			spared[key] = spare(member)
		}
		return spared
	case []any:
		items, bad := make([]*ast.Term, len(v)), map[int]map[string]any{}
		for i, item := range v {
			if converted, err := ast.InterfaceToValue(item); err == nil {
				items[i] = ast.NewTerm(converted)
			} else if record, ok := item.(map[string]any); ok {
				items[i], bad[i] = ast.NewTerm(ast.NullValue), record
			} else {
				return v
			}
		}
		if len(bad) == 0 { // within a lazy object, one of OPA's lists would be written as its syntax tree
			return v
		}
		list := ast.NewArray(items...) // it reads every item, so the bad ones go in afterwards
		for i, record := range bad {
			items[i].Value = ast.LazyObject(record)
		}
		return list
	}
	return value
}
