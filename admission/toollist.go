package admission

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ailens/ailens/internal/canon"
)

// A Format is one provider's way of writing a list of tools.
type Format uint8

// The formats.
const (
	MCP Format = iota
	OpenAIChat
	OpenAIResponses
	Anthropic
)

// ParseTools reads a list of tools in any [Format]: a bare array, or an object
// that has it under "tools". The members "origins" and "routes" give a tool's
// scope. If some definitions are unreadable it returns the others, and an error.
func ParseTools(data []byte) ([]Tool, error) {
	list, err := splitList(canon.TrimBOM(data))
	if err != nil {
		return nil, err
	}
	tools, errs := make([]Tool, 0, len(list)), []error(nil)
	for i, text := range list {
		tool, err := parseTool(text)
		if err != nil {
			errs = append(errs, fmt.Errorf("tool %d %.80q: %w", i+1, tool.Name, err))
			continue
		}
		tools = append(tools, tool)
	}
	return tools, errors.Join(errs...)
}

// splitList is lenient about what is inside each definition, so that a fault
// there refuses that tool only.
func splitList(data []byte) ([]json.RawMessage, error) {
	if !json.Valid(data) {
		_, err := canon.Parse(data, canon.AnyDepth)
		return nil, fmt.Errorf("the list of tools is not JSON: %w", err)
	}
	var wrapped struct {
		Tools  []json.RawMessage
		Result struct{ Tools []json.RawMessage } // a saved tools/list response
	}
	var bare []json.RawMessage
	_, _ = json.Unmarshal(data, &bare), json.Unmarshal(data, &wrapped) // at most one fits
	for _, list := range [][]json.RawMessage{bare, wrapped.Tools, wrapped.Result.Tools} {
		if list != nil {
			return list, nil
		}
	}
	return nil, errors.New(`expected {"tools": [...]} or an array of tools`)
}

func parseTool(text json.RawMessage) (Tool, error) {
	var members map[string]json.RawMessage
	if json.Unmarshal(text, &members) != nil {
		return Tool{}, errors.New("it is not an object")
	}
	if string(members["type"]) == `"function"` || string(members["type"]) == `"custom"` {
		delete(members, "type")
	}
	if inner, ok := members["function"]; ok {
		delete(members, "function")
		if json.Unmarshal(inner, &members) != nil {
			return Tool{}, errors.New(`its "function" is not an object`)
		}
	}
	var t Tool
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if value := members[key]; string(value) != "null" {
			errs = append(errs, t.set(key, value))
		}
	}
	if !text.IsValid() {
		_, err := canon.Parse(text, canon.AnyDepth)
		return t, err
	}
	if t.Name == "" {
		errs = append(errs, errors.New("it has no name"))
	}
	return t, errors.Join(errs...)
}

// set takes in one member of a definition.
func (t *Tool) set(key string, value json.RawMessage) error {
	decode := func(into any, want string) error {
		if json.Unmarshal(value, into) != nil {
			return fmt.Errorf("its %q is not %s", key, want)
		}
		return nil
	}
	switch key {
	case "name":
		return decode(&t.Name, "a string")
	case "description":
		return decode(&t.Description, "a string")
	case "origins":
		return decode(&t.Origins, "a list of strings")
	case "routes":
		return decode(&t.Routes, "a list of strings")
	case "annotations":
		t.Annotations = value
		return nil
	case "inputSchema", "input_schema", "parameters":
		if t.InputSchema != nil {
			return errors.New("it has two input schemas")
		}
		t.InputSchema = value
		return nil
	}
	// Kept as an extra, a misspelt scope would offer the tool everywhere.
	switch strings.TrimSuffix(strings.ToLower(key), "s") {
	case "origin", "route", "scope":
		return fmt.Errorf(`it has %q: a scope is given by "origins" and "routes"`, key)
	case "schema", "inputschema", "input_schema", "parameter":
		return fmt.Errorf(`it has %q: the schema goes under "inputSchema"`, key)
	}
	if t.Extra == nil {
		t.Extra = map[string]json.RawMessage{}
	}
	t.Extra[key] = value
	return nil
}

// Marshal writes tools as the JSON array that the provider expects, with only
// the members that it knows. Scopes are left out.
func (f Format) Marshal(tools []Tool) ([]byte, error) {
	list := make([]map[string]json.RawMessage, len(tools))
	for i, t := range tools {
		var err error
		if list[i], err = f.members(t); err != nil {
			return nil, fmt.Errorf("tool %q: %w", t.Name, err)
		}
	}
	return json.Marshal(list)
}

func (f Format) members(t Tool) (map[string]json.RawMessage, error) {
	only := func(schemaKey string, extras ...string) map[string]json.RawMessage {
		members := t.members(schemaKey)
		keep := append(extras, "name", "description", schemaKey)
		maps.DeleteFunc(members, func(key string, _ json.RawMessage) bool { return !slices.Contains(keep, key) })
		return members
	}
	function := json.RawMessage(`"function"`)
	switch f {
	case MCP:
		return only("inputSchema", "annotations", "title", "outputSchema", "icons", "execution", "_meta"), nil
	case Anthropic:
		return only("input_schema", "strict", "cache_control"), nil
	case OpenAIResponses:
		members := only("parameters", "strict")
		members["type"] = function
		return members, nil
	case OpenAIChat:
		inner, err := json.Marshal(only("parameters", "strict"))
		return map[string]json.RawMessage{"type": function, "function": inner}, err
	}
	return nil, fmt.Errorf("unknown format %d", f)
}
