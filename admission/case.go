package admission

import (
	"slices"
	"strconv"
	"strings"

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
			if declared := otherCase(schemas, key); declared != "" {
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
func otherCase(schemas []*jsonschema.Schema, key string) string {
	for _, sub := range schemas {
		if sub.Properties[key] != nil || slices.Contains(sub.Required, key) {
			return ""
		}
	}
	twin := ""
	consider := func(declared string) {
		if strings.EqualFold(declared, key) {
			twin = max(twin, declared)
		}
	}
	for _, sub := range schemas {
		for declared := range sub.Properties {
			consider(declared)
		}
		for _, declared := range sub.Required {
			consider(declared)
		}
	}
	return twin
}
