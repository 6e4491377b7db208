// Package fields reads from a JSON Schema what a policy's author needs to know
// about one field. It validates nothing.
package fields

import (
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	"slices"
	"strings"

	"github.com/ailens/ailens/internal/canon"
)

// A Schema is a decoded schema.
type Schema struct{ root node }

type node = map[string]any

// Parse takes anything that is not a schema for one that declares nothing.
func Parse(text json.RawMessage) Schema {
	value, _ := canon.Parse(text, canon.AnyDepth)
	root, _ := value.(node)
	return Schema{root}
}

// A Field is what a schema says about a place in its value.
type Field struct {
	Declared bool   // by name, or as part of a free-form value
	Optional bool   // it can be absent, even after defaults
	Type     string // "number" or "string" if it can be nothing else
}

// Field looks up a path of keys, in which "" stands for any item or member.
func (s Schema) Field(path []string) Field {
	f := Field{Declared: true}
	at := []node{s.root}
	for depth, key := range path {
		var next []node
		required, closed := key == "", depth == 0
		for _, n := range s.expand(at, "allOf", "anyOf", "oneOf", "then", "else") {
			properties, _ := n["properties"].(node)
			if child, ok := properties[key]; ok {
				next = append(next, asNode(child))
				continue
			}
			for _, keyword := range []string{"items", "additionalProperties", "patternProperties"} {
				if child, ok := n[keyword].(node); ok && (keyword != "items" || key == "") {
					next = append(next, child)
				}
			}
			closed = closed || len(properties) > 0
		}
		for _, n := range s.expand(at, "allOf") {
			names, _ := n["required"].([]any)
			required = required || slices.Contains(names, any(key))
		}
		defaulted := slices.ContainsFunc(s.expand(next, "allOf"), func(n node) bool { _, ok := n["default"]; return ok })
		f.Declared = f.Declared && (next != nil || required || !closed)
		f.Optional = !defaulted && (f.Optional || !required)
		at = next
	}
	f.Type = s.onlyType(at, 0)
	return f
}

func asNode(value any) node {
	n, _ := value.(node)
	return n
}

// expand adds the schemas that nodes refer to, and those under some keywords.
func (s Schema) expand(nodes []node, keywords ...string) []node {
	nodes = slices.Clone(nodes)
	followed := map[string]bool{}
	for i := 0; i < len(nodes); i++ {
		if ref, ok := nodes[i]["$ref"].(string); ok && !followed[ref] {
			followed[ref] = true
			target := s.root
			for token := range jsontext.Pointer(strings.TrimPrefix(ref, "#")).Tokens() {
				target = asNode(target[token])
			}
			nodes = append(nodes, target)
		}
		for _, keyword := range keywords {
			nodes = append(nodes, listOf(nodes[i][keyword])...)
		}
	}
	return nodes
}

func listOf(value any) (nodes []node) {
	if n, ok := value.(node); ok {
		return []node{n}
	}
	list, _ := value.([]any)
	for _, item := range list {
		nodes = append(nodes, asNode(item))
	}
	return nodes
}

// onlyType returns the one type that all of some alternatives are held to.
func (s Schema) onlyType(alternatives []node, depth int) string {
	var types []string
	for _, alternative := range alternatives {
		held := ""
		for _, n := range s.expand([]node{alternative}, "allOf") {
			if held == "" && depth < 8 {
				held = cmp.Or(ownType(n), s.onlyType(listOf(n["anyOf"]), depth+1), s.onlyType(listOf(n["oneOf"]), depth+1))
			}
		}
		types = append(types, held)
	}
	return only(types)
}

func ownType(n node) string {
	var types []string
	names, isList := n["type"].([]any)
	if !isList && n["type"] != nil {
		names = []any{n["type"]}
	}
	for _, name := range names {
		name, _ := name.(string)
		types = append(types, map[string]string{"integer": "number", "number": "number", "string": "string"}[name])
	}
	if values, _ := n["enum"].([]any); only(types) == "" && values != nil {
		types = nil
		for _, value := range values {
			if _, isNumber := value.(json.Number); !isNumber {
				return ""
			}
			types = append(types, "number")
		}
	}
	return only(types)
}

func only(types []string) string {
	if types = slices.Compact(types); len(types) == 1 {
		return types[0]
	}
	return ""
}
