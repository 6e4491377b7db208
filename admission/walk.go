package admission

import (
	"encoding/json/jsontext"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// The validator reports verdicts, not which subschemas describe which part of
// a value. The functions here work that out, for the two checks that need it.

// expand adds to schemas all that describe the same value as they do. It
// follows a conditional branch only if applies says that its condition holds.
func expand(schemas []*jsonschema.Schema, value any, applies func(condition *jsonschema.Schema, want bool) bool) []*jsonschema.Schema {
	schemas = slices.Clip(schemas)
	add := func(more ...*jsonschema.Schema) {
		for _, sub := range more {
			if sub != nil && !slices.Contains(schemas, sub) {
				schemas = append(schemas, sub)
			}
		}
	}
	object, _ := value.(map[string]any)
	for i := 0; i < len(schemas); i++ {
		sub := schemas[i]
		add(references(sub)...)
		add(sub.AllOf...)
		for _, branch := range slices.Concat(sub.AnyOf, sub.OneOf) {
			if applies(branch, true) {
				add(branch)
			}
		}
		if sub.Not != nil && applies(sub.Not, true) {
			add(sub.Not)
		}
		if sub.If != nil && applies(sub.If, true) {
			add(sub.If, sub.Then)
		}
		if sub.If != nil && applies(sub.If, false) {
			add(sub.Else)
		}
		if len(sub.DependentSchemas)+len(sub.Dependencies) > 0 {
			for _, key := range sortedKeys(object) {
				add(appendSchemas(nil, sub.DependentSchemas[key], sub.Dependencies[key])...)
			}
		}
	}
	return schemas
}

// memberSchemas returns what schemas say about an object's member.
func memberSchemas(schemas []*jsonschema.Schema, key string) []*jsonschema.Schema {
	var list []*jsonschema.Schema
	for _, sub := range schemas {
		before := len(list)
		list = appendSchemas(list, sub.Properties[key])
		for re, member := range sub.PatternProperties {
			if re.MatchString(key) {
				list = append(list, member)
			}
		}
		if len(list) == before {
			list = appendSchemas(list, sub.AdditionalProperties)
		}
	}
	if len(list) == 0 {
		for _, sub := range schemas {
			list = appendSchemas(list, sub.UnevaluatedProperties)
		}
	}
	return list
}

// itemSchemas returns what schemas say about an array's item.
func itemSchemas(schemas []*jsonschema.Schema, index int) []*jsonschema.Schema {
	var list []*jsonschema.Schema
	for _, sub := range schemas {
		tuple, isTuple := sub.Items.([]*jsonschema.Schema)
		switch {
		case index < len(sub.PrefixItems):
			list = append(list, sub.PrefixItems[index])
		case index < len(tuple):
			list = append(list, tuple[index])
		case isTuple:
			list = appendSchemas(list, sub.AdditionalItems)
		default:
			list = appendSchemas(list, sub.Items, sub.Items2020, sub.UnevaluatedItems)
		}
	}
	return list
}

func isContainer(value any) bool {
	switch value.(type) {
	case map[string]any, []any:
		return true
	}
	return false
}

func sortedKeys[V any](m map[string]V) []string {
	keys := make([]string, 0, len(m))
	for key := range m {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys
}

func pointerTo(path ...string) string {
	var pointer strings.Builder
	for _, token := range path {
		pointer.WriteString(string(jsontext.Pointer("").AppendToken(token)))
	}
	return pointer.String()
}
