package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/ailens/ailens/policy/internal/compiled"
	"github.com/ailens/ailens/policy/internal/reach"
)

// An inputUse is what a policy does with its input.
type inputUse struct {
	fields []string        // those that it names, as in input.tool
	whole  bool            // it also takes the input as a value, or computes a key
	words  map[string]bool // its strings, any of which may then be a key
	root   *reach.Place
}

func inputUseOf(c *ast.Compiler) inputUse {
	use, named := inputUse{words: map[string]bool{}, root: new(reach.Place)}, map[string]bool{}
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
				use.root.Note(rule)
			}
		}
	}
	use.fields = slices.Sorted(maps.Keys(named))
	return use
}

func (use *inputUse) reads(field string) bool {
	return slices.Contains(use.fields, field) || use.whole && use.words[field]
}

// A conversion turns a Go value into one of OPA's.
type conversion func(any) ast.Value

// term gives the interpreter as much of a document as the policy can see.
func (use *inputUse) term(doc compiled.Input, convert conversion) *ast.Term {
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
	return ast.NewTerm(convert(value))
}

// sparing is a conversion after which a member that is not JSON, such as a channel,
// fails only a policy that reads it. That holds for the compiled form. OPA converts a
// list all at once, so one bad record would spoil the others.
func sparing(value any) ast.Value { return reach.Whole(spare(value)) }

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
			items[i].Value = ast.LazyObject(spare(record).(map[string]any))
		}
		return list
	}
	return value
}

// A lenientCache does not remember a function's value for arguments that are not JSON.
// Hashing them would fail a policy that only passes them on.
type lenientCache struct{ virtualCache }

type virtualCache = topdown.VirtualCache // embedded under a name that is not exported

func (c lenientCache) Get(key ast.Ref) (value *ast.Term, undefined bool) {
	defer func() { _ = recover() }()
	return c.virtualCache.Get(key)
}

func (c lenientCache) Put(key ast.Ref, value *ast.Term) {
	defer func() { _ = recover() }()
	c.virtualCache.Put(key, value)
}
