package admission

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// checkCase refuses a key that differs from a declared one only by letter case.
// Go's encoding/json would read "QTY" into the field for "qty", after the
// schema and the policy had both passed it by.
func (s *schema) checkCase(value any, schemas []*jsonschema.Schema) *Refusal {
	if len(schemas) == 0 {
		return nil
	}
	schemas = expand(schemas, value, func(*jsonschema.Schema, bool) bool { return true })
	var first *Refusal
	switch v := value.(type) {
	case []any:
		for i, item := range v {
			if !isContainer(item) {
				continue
			}
			if refused := s.checkCase(item, itemSchemas(schemas, i)); refused != nil {
				refused.Pointer = pointerTo(strconv.Itoa(i)) + refused.Pointer
				return refused
			}
		}
	case map[string]any:
		for key, member := range v {
			var refused *Refusal
			if declared := s.otherCase(schemas, key); declared != "" {
				refused = refuse(StageSchema, "", "The key %q differs only by letter case from %q. Use only %[2]q.", key, declared)
			} else if isContainer(member) {
				refused = s.checkCase(member, memberSchemas(schemas, key))
			}
			if refused == nil {
				continue
			}
			// Keep the least, so that the same call always gets the same answer.
			if refused.Pointer = pointerTo(key) + refused.Pointer; first == nil || refused.Pointer < first.Pointer {
				first = refused
			}
		}
	}
	return first
}

// otherCase returns the declared key that an undeclared key could be taken for.
func (s *schema) otherCase(schemas []*jsonschema.Schema, key string) (twin string) {
	if slices.ContainsFunc(schemas, func(sub *jsonschema.Schema) bool { return sub.Properties[key] != nil }) {
		return ""
	}
	folded := fold(key)
	for _, sub := range schemas {
		spellings := s.declared[sub][folded]
		if slices.Contains(spellings, key) {
			return ""
		} else if len(spellings) > 0 {
			twin = spellings[0]
		}
	}
	return twin
}

// declaredKeys returns the keys that a schema names, by their folded form.
func declaredKeys(sub *jsonschema.Schema) map[string][]string {
	keys := slices.Concat(sortedKeys(sub.Properties), sub.Required, sortedKeys(sub.DependentSchemas))
	for key, needed := range sub.DependentRequired {
		keys = append(append(keys, key), needed...)
	}
	for key, dependency := range sub.Dependencies {
		needed, _ := dependency.([]string)
		keys = append(append(keys, key), needed...)
	}
	byFolded := make(map[string][]string, len(keys))
	for _, key := range keys {
		byFolded[fold(key)] = append(byFolded[fold(key)], key)
	}
	return byFolded
}

// fold maps the strings that strings.EqualFold takes for equal to one of them.
func fold(key string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, key)
}
