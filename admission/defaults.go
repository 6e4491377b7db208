package admission

import (
	"maps"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/ailens/ailens/internal/canon"
)

// A filler makes the view of valid arguments in which omitted fields have
// their declared defaults. It copies what it changes.
type filler struct {
	schema *schema
	path   []string
	added  map[string]any // by JSON pointer
	room   int            // bytes left for defaults
	// inventing holds the schemas of the omitted values being built, to stop
	// a recursive schema from having defaults without end.
	inventing []*jsonschema.Schema
}

func (f *filler) fill(value any, schemas []*jsonschema.Schema) any {
	if !isContainer(value) || !f.anyDefault(schemas) {
		return value
	}
	f.schema.tick()
	schemas = expand(schemas, value, func(condition *jsonschema.Schema, want bool) bool {
		return (condition.Validate(value) == nil) == want
	})
	if items, ok := value.([]any); ok {
		items = slices.Clone(items)
		for i, item := range items {
			items[i] = f.fillAt(strconv.Itoa(i), item, itemSchemas(schemas, i))
		}
		return items
	}
	object := maps.Clone(value.(map[string]any))
	for key, member := range object {
		if isContainer(member) {
			object[key] = f.fillAt(key, member, memberSchemas(schemas, key))
		}
	}
	for _, sub := range schemas {
		for key, property := range sub.Properties {
			if _, given := object[key]; given || !f.schema.defaulted[property] {
				continue
			}
			if member, ok := f.invent(sub, key, memberSchemas(schemas, key)); ok {
				object[key] = member
			}
		}
	}
	return object
}

func (f *filler) fillAt(token string, value any, schemas []*jsonschema.Schema) any {
	f.path = append(f.path, token)
	value = f.fill(value, schemas)
	f.path = f.path[:len(f.path)-1]
	return value
}

func (f *filler) anyDefault(schemas []*jsonschema.Schema) bool {
	return slices.ContainsFunc(schemas, func(sub *jsonschema.Schema) bool { return f.schema.defaulted[sub] })
}

// invent returns the value of an omitted member: its default or, for an object
// that needs no member and is not another of its parent, the defaults inside it.
// Leaving out "options" must not hide what leaving out "options.public" shows.
func (f *filler) invent(parent *jsonschema.Schema, key string, schemas []*jsonschema.Schema) (any, bool) {
	depth := len(f.inventing)
	if slices.ContainsFunc(schemas, func(sub *jsonschema.Schema) bool { return slices.Contains(f.inventing, sub) }) {
		return nil, false
	}
	empty := map[string]any{}
	described := expand(schemas, empty, func(*jsonschema.Schema, bool) bool { return false })
	var value any = empty
	declared := slices.IndexFunc(described, func(sub *jsonschema.Schema) bool { return sub.Default != nil })
	if declared >= 0 {
		value = *described[declared].Default
	} else if slices.Contains(described, parent) || slices.ContainsFunc(schemas, func(sub *jsonschema.Schema) bool { return sub.Validate(empty) != nil }) {
		return nil, false
	}

	f.inventing = append(f.inventing, schemas...)
	value = f.fillAt(key, value, schemas)
	f.inventing = f.inventing[:depth]
	if object, _ := value.(map[string]any); declared < 0 && len(object) == 0 {
		return nil, false
	}

	pointer := pointerTo(append(f.path, key)...)
	if f.room -= len(pointer) + len(canon.Append(nil, value)); f.room < 0 {
		panic(refuse(StageSchema, "", "The defaults for omitted fields are over the limit of %d bytes. Send less at a time.", f.schema.limits.MaxBytes))
	}
	if depth == 0 { // a value inside an invented one is shown with it
		if f.added == nil {
			f.added = map[string]any{}
		}
		f.added[pointer] = value
	}
	return value, true
}
