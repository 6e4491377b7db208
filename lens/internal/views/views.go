// Package views holds the approval and trace views that the console, its report and the
// extension share: their scripts and style sheet, and the data that they draw.
//
// All that needs judgement is worked out here, and the page only shows it. JSON values
// reach the page as text, since JavaScript would round a long number and so show the
// approver another one than the tool gets.
package views

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/trace"
)

// FS holds the scripts and views.css.
//
//go:embed *.js views.css
var FS embed.FS

// A Card is the whole of a request, for the person who answers it. Nothing is shortened.
type Card struct {
	ID        string          `json:"id"`
	State     authority.State `json:"state"`
	Tool      string          `json:"tool"`
	Digest    string          `json:"digest"`
	Arguments []Field         `json:"arguments"`
	Source    string          `json:"source"` // the arguments as indented JSON, to edit; empty if they were not kept
	Defaults  []Field         `json:"defaults"`
	Sent      []Field         `json:"sent"`  // what the model wrote, if policy rewrote it
	Facts     []Field         `json:"facts"` // origin, actor, target and the like
	Reasons   []string        `json:"reasons"`
	Quorums   []trace.Quorum  `json:"quorums"`
	Approvers []string        `json:"approvers"` // who has approved so far
	// Expires is the request's deadline or, once it is approved, that of its first grant.
	Expires    time.Time `json:"expires"`
	Message    string    `json:"message,omitempty"`    // why it was refused, or how its tool failed
	ResolvedBy string    `json:"resolvedBy,omitempty"` // who gave the outcome, whose note is then the Message
	Repeats    string    `json:"repeats,omitempty"`
	Edits      string    `json:"edits,omitempty"`
	ReplacedBy string    `json:"replacedBy,omitempty"`
}

// CardOf returns the data of approvalCard in card.js.
func CardOf(r authority.Request) Card {
	c := Card{
		ID: r.ID, State: r.State, Tool: r.Tool, Digest: r.Digest, Reasons: r.Reasons, Quorums: r.Quorums,
		Arguments: fieldsOf(r.Args), Source: indent(r.Args), Defaults: fieldsOf(r.Defaults), Sent: fieldsOf(r.Sent),
		Expires: r.Expires, Message: r.Message, Repeats: r.Repeats, Edits: r.Edits, ReplacedBy: r.ReplacedBy,
	}
	if c.ResolvedBy = r.ResolvedBy; r.ResolvedBy != "" && r.Output != nil {
		_ = json.Unmarshal(r.Output, &c.Message) // a note is a string
	}
	for _, g := range r.Grants {
		if c.Approvers = append(c.Approvers, g.Subject); r.State == authority.Approved && g.Expires.Before(c.Expires) {
			c.Expires = g.Expires
		}
	}
	fact := func(name, text string) {
		if text != "" {
			c.Facts = append(c.Facts, Field{Name: name, Kind: "string", Text: text})
		}
	}
	for _, path := range r.Paths {
		fact("Leads to", path)
	}
	fact("Origin", r.Origin)
	if r.URL != r.Origin {
		fact("Page", r.URL)
	}
	fact("Runs on", r.Target)
	fact("Actor", r.Actor)
	if r.Attributes != nil {
		c.Facts = append(c.Facts, fieldOf("Attributes", r.Attributes, new(maxFields), 0))
	}
	for _, key := range slices.Sorted(maps.Keys(r.Labels)) {
		fact("Label", key+"="+r.Labels[key])
	}
	return c
}

// A Field is a JSON value laid out for reading.
type Field struct {
	Name string `json:"name"`
	// Kind is "string", with Text decoded; "json", with Text as it is written; or
	// "object" or "array", with Fields.
	Kind   string  `json:"kind"`
	Text   string  `json:"text,omitempty"`
	Fields []Field `json:"fields,omitempty"`
}

// What is larger or deeper than this is shown as indented JSON, which is one node on a page.
const (
	maxFields = 2000
	maxDepth  = 5
)

// fieldsOf returns the members of an object.
func fieldsOf(object json.RawMessage) []Field {
	if len(object) == 0 || string(object) == "{}" {
		return nil
	}
	whole := fieldOf("", object, new(maxFields), 0)
	if whole.Kind != "object" {
		return []Field{whole}
	}
	return whole.Fields
}

func fieldOf(name string, value json.RawMessage, budget *int, depth int) Field {
	f := Field{Name: name}
	in := json.NewDecoder(bytes.NewReader(value))
	in.UseNumber()
	first, err := in.Token()
	if text, ok := first.(string); ok {
		return Field{Name: name, Kind: "string", Text: text}
	}
	open, nests := first.(json.Delim)
	for nests && depth < maxDepth && err == nil && *budget > 0 && in.More() {
		*budget--
		var key json.Token
		if f.Kind = "array"; open == '{' {
			f.Kind = "object"
			key, err = in.Token()
		}
		name, named := key.(string)
		if !named {
			name = strconv.Itoa(len(f.Fields))
		}
		var member json.RawMessage
		err = cmp.Or(err, in.Decode(&member))
		f.Fields = append(f.Fields, fieldOf(name, member, budget, depth+1))
	}
	if f.Fields == nil || err != nil || in.More() {
		return Field{Name: name, Kind: "json", Text: indent(value)}
	}
	return f
}

func indent(value json.RawMessage) string {
	var out bytes.Buffer
	if json.Indent(&out, value, "", "  ") != nil {
		return string(value)
	}
	return out.String()
}
