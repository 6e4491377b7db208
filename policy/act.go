package policy

import (
	"io/fs"
	"time"
)

// A Policy decides tool calls.
type Policy = Engine[Input]

// Act returns the application that decides tool calls: package lens.act.
func Act() Application[Input] {
	return Application[Input]{Package: "lens.act", Schema: actSchema, Actions: []string{rewrite}}
}

// Load reads a policy for tool calls from the files in fsys.
func Load(fsys fs.FS) (*Policy, error) { return Act().Load(fsys) }

// Open reads a policy for tool calls from a .rego file, a folder or an OPA bundle.
func Open(path string) (*Policy, error) { return Act().Open(path) }

// Compile reads a policy for tool calls from the text of one Rego module.
func Compile(rego string) (*Policy, error) { return Act().Compile(rego) }

// AllowAll returns a policy that allows every call, for observing a host before
// writing its real one.
func AllowAll() *Policy {
	p, err := Compile("package lens.act\n\nversion := \"allow-all\"\n\nallow contains \"observing only\"\n")
	if err != nil {
		panic(err)
	}
	return p
}

// Input is what a policy knows about a tool call. Every field is always there
// for it to read: one that is not set is empty, never undefined.
type Input struct {
	Tool string `json:"tool"`
	// Args is a map or a struct, or its JSON text in a string or in bytes.
	Args        any            `json:"args"`
	Annotations map[string]any `json:"annotations"` // the tool's own claims
	Origin      string         `json:"origin"`
	URL         string         `json:"url"`
	Target      string         `json:"target"` // where the call would run
	Paths       []string       `json:"paths"`  // the files that Args name, resolved
	Actor       Actor          `json:"actor"`
	// Now is input.now, in RFC 3339, and also time.now_ns(). Zero means the present.
	Now     time.Time      `json:"now"`
	Context map[string]any `json:"context"` // the host's own facts
}

// An Actor is the one for whom a call is made.
type Actor struct {
	ID         string         `json:"id"`
	Attributes map[string]any `json:"attributes"`
}

const actSchema = `{
	"type": "object",
	"additionalProperties": false,
	"properties": {
		"tool": {"type": "string"},
		"args": {},
		"annotations": {"type": "object"},
		"origin": {"type": "string"},
		"url": {"type": "string"},
		"target": {"type": "string"},
		"paths": {"type": "array", "items": {"type": "string"}},
		"actor": {
			"type": "object",
			"additionalProperties": false,
			"properties": {"id": {"type": "string"}, "attributes": {"type": "object"}}
		},
		"now": {"type": "string"},
		"context": {"type": "object"}
	}
}`

// A callDocument is an Input as a policy sees it. Nothing is encoded, and a field
// costs nothing until it is read.
type callDocument Input

var callFields = []string{"tool", "args", "annotations", "origin", "url", "target", "paths", "actor", "now", "context"}

func (d *callDocument) Whole() (any, bool) {
	whole := make(map[string]any, len(callFields))
	for _, name := range callFields {
		whole[name], _ = d.Field(name)
	}
	return whole, true
}

func (d *callDocument) Field(name string) (any, bool) {
	switch name {
	case "tool":
		return d.Tool, true
	case "args":
		if d.Args == nil {
			return noMembers, true
		}
		return d.Args, true
	case "annotations":
		return orEmpty(d.Annotations), true
	case "origin":
		return d.Origin, true
	case "url":
		return d.URL, true
	case "target":
		return d.Target, true
	case "paths":
		return append([]string{}, d.Paths...), true
	case "actor":
		return map[string]any{"id": d.Actor.ID, "attributes": orEmpty(d.Actor.Attributes)}, true
	case "now":
		return d.Now.UTC().Format(time.RFC3339Nano), true
	case "context":
		return orEmpty(d.Context), true
	}
	return nil, false
}

var noMembers = map[string]any{}

func orEmpty(object map[string]any) map[string]any {
	if object == nil {
		return noMembers
	}
	return object
}
