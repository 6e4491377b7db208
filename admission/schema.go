package admission

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A schema is a compiled input schema: the last stage.
type schema struct {
	root   *jsonschema.Schema
	limits Limits
	// defaulted holds the subschemas that declare a default, or lead to one.
	defaulted map[*jsonschema.Schema]bool
	declared  map[*jsonschema.Schema]map[string][]string // see declaredKeys

	// References and backtracking patterns can take exponential time, and the
	// validator takes no context. A schema with either is timed: its checks
	// take turns, and hooks in the validator look at the deadline.
	timed    bool
	mu       sync.Mutex
	deadline time.Time
}

const schemaURL = "tool:///input"

// compileSchema compiles a decoded schema. With a nil loader, a reference can
// reach only the schema itself and the built-in meta-schemas.
func compileSchema(doc any, limits Limits, loader jsonschema.URLLoader) (*schema, error) {
	s := &schema{limits: limits}
	c := jsonschema.NewCompiler()
	c.DefaultDraft(jsonschema.Draft2020)
	c.UseLoader(loader)
	c.UseRegexpEngine(s.compilePattern)
	err := c.AddResource(schemaURL, doc)
	if err == nil {
		err = s.guard(0, func() (err error) {
			s.root, err = c.Compile(schemaURL)
			return err
		})
	}
	if err != nil {
		return nil, explainSchema(err)
	}
	s.instrument(doc)
	return s, nil
}

func explainSchema(err error) error {
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return fmt.Errorf("its schema refers to %.200q, but references never read a file or the network", outside.URL)
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if cause, ok := errors.AsType[*jsonschema.ValidationError](invalid.Err); ok {
			return fmt.Errorf("its schema is not valid JSON Schema: %s", faultsOf(cause)[0].at("the schema"))
		}
	}
	return fmt.Errorf("its schema: %w", err)
}

// instrument visits every subschema once, to hook the deadline in and to find
// the defaults.
func (s *schema) instrument(doc any) {
	tick := &jsonschema.Format{Validate: func(any) error { s.tick(); return nil }}
	parents := map[*jsonschema.Schema][]*jsonschema.Schema{s.root: nil}
	s.declared = map[*jsonschema.Schema]map[string][]string{}
	var marked []*jsonschema.Schema
	for queue := []*jsonschema.Schema{s.root}; len(queue) > 0; queue = queue[1:] {
		sub := queue[0]
		s.declared[sub] = declaredKeys(sub)
		sub.Format = nil // an annotation in every draft, as it is in 2020-12
		if len(references(sub)) > 0 {
			sub.Format, s.timed = tick, true
		}
		if sub.Ref != nil && sub.Default == nil {
			sub.Default = writtenDefault(doc, sub.Location)
		}
		if sub.Default != nil {
			marked = append(marked, sub)
		}
		for _, child := range subschemas(sub) {
			if _, seen := parents[child]; !seen {
				queue = append(queue, child)
			}
			parents[child] = append(parents[child], sub)
		}
	}
	s.defaulted = map[*jsonschema.Schema]bool{}
	for ; len(marked) > 0; marked = marked[1:] {
		if sub := marked[0]; !s.defaulted[sub] {
			s.defaulted[sub] = true
			marked = append(marked, parents[sub]...)
		}
	}
}

// writtenDefault finds a default that stands beside a $ref. Drafts before 2019
// ignore it, but schema generators write it and their tools apply it.
func writtenDefault(doc any, location string) *any {
	fragment, ours := strings.CutPrefix(location, schemaURL+"#")
	pointer, err := url.PathUnescape(fragment)
	if !ours || err != nil {
		return nil
	}
	found := false
	for token := range jsontext.Pointer(pointer + "/default").Tokens() {
		list, _ := doc.([]any)
		object, _ := doc.(map[string]any)
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(list) {
			doc = list[i]
		} else if doc, found = object[token]; !found {
			return nil
		}
	}
	return &doc
}

// check validates arguments of a given size, and fills in their defaults.
func (s *schema) check(args any, size int) (filled any, defaults map[string]any, refused *Refusal) {
	if s.timed {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	f := filler{schema: s, room: s.limits.MaxBytes}
	err := s.guard(size, func() error {
		if err := s.validate(args); err != nil {
			return err
		}
		// Such a schema passes a list or a number by saying nothing about it,
		// and so would a policy.
		_, isObject := args.(map[string]any)
		_, isString := args.(string) // which whoever gets it next might unwrap again
		if isString || !isObject && s.root.Types == nil && len(s.root.Properties)+len(s.root.Required) > 0 {
			return refuse(StageSchema, "", "The arguments must be an object.")
		}
		filled = f.fill(args, []*jsonschema.Schema{s.root})
		return nil
	})
	refused, _ = errors.AsType[*Refusal](err)
	return filled, f.added, refused
}

// validate returns a *Refusal, or nil.
func (s *schema) validate(args any) error {
	if refused := s.checkCase(args, []*jsonschema.Schema{s.root}); refused != nil {
		return refused
	}
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](s.root.Validate(args)); ok {
		return explain(invalid)
	}
	return nil
}

// guard runs f with the deadline set. A hook cannot return an error, since
// "not" would turn it into a pass, so it panics with a *Refusal that ends here.
func (s *schema) guard(size int, f func() error) (err error) {
	if s.timed || s.root == nil {
		s.deadline = time.Now().Add(s.limits.Timeout * time.Duration(1+size>>20))
	}
	defer func() {
		switch stopped := recover().(type) {
		case nil:
		case *Refusal:
			err = stopped
		default:
			panic(stopped)
		}
	}()
	return f()
}

func (s *schema) tick() {
	if s.timed && time.Now().After(s.deadline) {
		panic(s.tooSlow())
	}
}

func (s *schema) tooSlow() *Refusal {
	return refuse(StageSchema, "", "Checking the arguments took longer than the limit of %v. Send shorter or simpler ones.", s.limits.Timeout)
}

// references returns the schemas that sub refers to.
func references(sub *jsonschema.Schema) []*jsonschema.Schema {
	var refs []*jsonschema.Schema
	if sub.DynamicRef != nil {
		refs = append(refs, sub.DynamicRef.Ref)
	}
	return appendSchemas(refs, sub.Ref, sub.RecursiveRef)
}

// subschemas returns every schema directly under sub.
func subschemas(sub *jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Concat(references(sub), sub.AllOf, sub.AnyOf, sub.OneOf, sub.PrefixItems)
	all = slices.AppendSeq(all, maps.Values(sub.Properties))
	all = slices.AppendSeq(all, maps.Values(sub.PatternProperties))
	all = slices.AppendSeq(all, maps.Values(sub.DependentSchemas))
	all = appendSchemas(all, slices.Collect(maps.Values(sub.Dependencies))...)
	return appendSchemas(all, sub.Not, sub.If, sub.Then, sub.Else, sub.PropertyNames, sub.AdditionalProperties,
		sub.UnevaluatedProperties, sub.Contains, sub.Items, sub.AdditionalItems, sub.Items2020, sub.UnevaluatedItems)
}

// appendSchemas appends the schemas in keywords, each of which the validator
// keeps as a schema, a list of them, or something else.
func appendSchemas(list []*jsonschema.Schema, keywords ...any) []*jsonschema.Schema {
	for _, keyword := range keywords {
		switch k := keyword.(type) {
		case *jsonschema.Schema:
			if k != nil {
				list = append(list, k)
			}
		case []*jsonschema.Schema:
			list = append(list, k...)
		}
	}
	return list
}
