package admission

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ailens/ailens/internal/canon"
)

// A Tool is the definition of something that a model may call. All of it but
// Validate goes into the digest of a call, so changing any part voids approvals.
type Tool struct {
	Name        string
	Description string
	// InputSchema is a JSON Schema, draft 2020-12 unless $schema names another.
	// A tool without one takes no arguments.
	InputSchema json.RawMessage
	// Validate, if set, checks what the schema cannot say. It gets the canonical
	// arguments once they match. The model is told its error.
	Validate func(args json.RawMessage) error
	// Annotations is a JSON object of claims, such as MCP's readOnlyHint.
	// Policy may read them; nothing else trusts them.
	Annotations json.RawMessage

	// Origins, if any, are the only ones on which the tool is offered.
	Origins []string
	// Routes, if any, are the only paths on which it is offered. A segment that
	// is *, :name or {name} matches any one, and a final ** matches the rest.
	Routes []string

	// Extra holds the other members of a definition, such as MCP's title.
	Extra map[string]json.RawMessage
}

const noArguments = `{"additionalProperties":false,"properties":{},"type":"object"}`

// definition returns the whole tool as one JSON value.
func (t Tool) definition() (map[string]any, error) {
	if t.Name == "" || !utf8.ValidString(t.Name) || strings.ContainsFunc(t.Name, unicode.IsControl) {
		return nil, errors.New("its name is empty or holds a control character")
	}
	parts := t.members("inputSchema")
	maps.Copy(parts, t.scopeMembers())
	definition := make(map[string]any, len(parts))
	for key, text := range parts {
		var err error
		if definition[key], err = canon.Parse(text, canon.AnyDepth); err != nil {
			return nil, fmt.Errorf("its %s is not acceptable JSON: %w", key, err)
		}
	}
	if _, ok := definition["annotations"].(map[string]any); !ok && definition["annotations"] != nil {
		return nil, errors.New("its annotations are not an object")
	}
	return definition, nil
}

// members returns the tool's MCP definition, with the schema under a key.
func (t Tool) members(schemaKey string) map[string]json.RawMessage {
	members := map[string]json.RawMessage{}
	maps.Copy(members, t.Extra)
	members["name"] = canon.AppendString(nil, t.Name)
	members[schemaKey] = json.RawMessage(cmp.Or(string(t.InputSchema), noArguments))
	if t.Description != "" {
		members["description"] = canon.AppendString(nil, t.Description)
	}
	if len(t.Annotations) > 0 {
		members["annotations"] = t.Annotations
	}
	return members
}

func (t Tool) scopeMembers() map[string]json.RawMessage {
	members := map[string]json.RawMessage{}
	for key, list := range map[string][]string{"origins": t.Origins, "routes": t.Routes} {
		if len(list) > 0 {
			members[key], _ = json.Marshal(list) // strings always marshal
		}
	}
	return members
}

func (t Tool) size() int {
	n := len(t.Name) + len(t.Description) + len(t.InputSchema) + len(t.Annotations)
	for _, text := range slices.Concat(t.Origins, t.Routes) {
		n += len(text)
	}
	for key, value := range t.Extra {
		n += len(key) + len(value)
	}
	return n
}

func (t Tool) clone() Tool {
	t.InputSchema, t.Annotations = slices.Clone(t.InputSchema), slices.Clone(t.Annotations)
	t.Origins, t.Routes, t.Extra = slices.Clone(t.Origins), slices.Clone(t.Routes), maps.Clone(t.Extra)
	for key, value := range t.Extra {
		t.Extra[key] = slices.Clone(value)
	}
	return t
}
