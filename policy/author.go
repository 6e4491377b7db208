package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/bundle"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/ailens/ailens/policy/internal/reach"
)

// The methods in this file are for a policy's author. None is on a call's path.

// A Note is something to know about a place in a policy.
type Note struct {
	File string `json:"file"`
	Line int    `json:"line"`
	Rule string `json:"rule"`
	// Problem is empty if the note is only that the rule matched, or its test passed.
	Problem string `json:"problem,omitempty"`
}

func noteAt(at *ast.Location, rule *ast.Rule, problem string) Note {
	return Note{at.File, at.Row, nameOf(rule), problem}
}

func sorted(notes []Note) []Note {
	slices.SortFunc(notes, func(a, b Note) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Problem, b.Problem))
	})
	return slices.Compact(notes)
}

func (e *Engine[In]) entry() ast.Ref { return ast.MustParseRef("data." + e.app.Package) }

// thorough evaluates one document with OPA's interpreter, missing no rule that
// matches. It is nil if the document is undefined.
func (in *interpreter) thorough(ctx context.Context, ref ast.Ref, with func(*topdown.Query)) (*ast.Term, error) {
	stop := topdown.NewCancel()
	defer context.AfterFunc(ctx, stop.Cancel)()
	query := in.query(queryFor(ref), stop).WithEarlyExit(false)
	with(query)
	return valueOf(ctx, query)
}

// Explain returns the deciding rules that match an input, outranked ones too.
func (e *Engine[In]) Explain(ctx context.Context, input In) ([]Note, error) {
	if e == nil {
		return nil, nil
	}
	p, err := e.loaded()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*cmp.Or(e.app.Timeout, time.Second))
	defer cancel()
	document, now, err := documentOf(&input, time.Now())
	if err != nil {
		return nil, fmt.Errorf("the input: %w", err)
	}
	matches := &matchTracer{pkg: e.entry()}
	for _, name := range deciding {
		_, failed := p.thorough(ctx, e.entry().Append(ast.StringTerm(name)), func(q *topdown.Query) {
			q.WithInput(p.input.term(document, reach.Whole)).WithTime(now).WithQueryTracer(matches)
		})
		err = cmp.Or(err, failed)
	}
	return sorted(matches.notes), err
}

type matchTracer struct {
	pkg   ast.Ref
	notes []Note
}

func (*matchTracer) Enabled() bool               { return true }
func (*matchTracer) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (t *matchTracer) TraceEvent(event topdown.Event) {
	rule, _ := event.Node.(*ast.Rule)
	if event.Op != topdown.ExitOp || rule == nil || !rule.Module.Package.Path.Equal(t.pkg) || !slices.Contains(deciding, nameOf(rule)) {
		return
	}
	if value := rule.Head.Value; value == nil || !value.Equal(ast.BooleanTerm(false)) {
		t.notes = append(t.notes, noteAt(rule.Location, rule, ""))
	}
}

// Test runs the policy's test_ rules as "opa test" does, but with errors in
// built-ins fatal. A test can look at the ranked result as decision.class.
func (e *Engine[In]) Test(ctx context.Context) ([]Note, error) {
	const timeout = 5 * time.Second
	p, err := e.loaded()
	if err != nil {
		return nil, err
	}
	modules, data, err := e.sources(p.source, true)
	if err != nil {
		return nil, err
	}
	// Two tests of one name would be one rule, which passes if either does.
	tests := map[*ast.Rule]Note{}
	for _, file := range util.KeysSorted(modules) {
		for _, rule := range modules[file].Rules {
			if name := nameOf(rule); strings.HasPrefix(name, "test_") {
				tests[rule] = noteAt(rule.Location, rule, "")
				rule.Head.Name = ast.Var(fmt.Sprintf("%s_%d", name, len(tests)))
				rule.Head.Reference = append(ast.Ref{ast.NewTerm(rule.Head.Name)}, rule.Head.Ref()[1:]...)
			}
		}
	}
	compiler, err := compileModules(modules, e.app.Schema, data)
	if err != nil {
		return nil, err
	}
	in, err := newInterpreter(compiler, nil, data)
	if err != nil {
		return nil, err
	}
	var notes []Note
	for rule, note := range tests {
		limited, cancel := context.WithTimeout(ctx, timeout)
		value, err := in.thorough(limited, rule.Module.Package.Path.Append(ast.StringTerm(nameOf(rule))), func(*topdown.Query) {})
		if cancel(); err != nil {
			note.Problem = err.Error()
		} else if value == nil || !passes(value) {
			note.Problem = "failed"
		}
		notes = append(notes, note)
	}
	return sorted(notes), ctx.Err()
}

// passes reports whether a test is true, or is a table of cases that all are.
func passes(value *ast.Term) bool {
	if cases, ok := value.Value.(ast.Object); ok {
		return cases.Len() > 0 && !cases.Until(func(_, result *ast.Term) bool { return !passes(result) })
	}
	return value.Equal(ast.BooleanTerm(true))
}

// sources parses a policy afresh, with the module that ranks the classes.
func (e *Engine[In]) sources(src source, withTests bool) (map[string]*ast.Module, map[string]any, error) {
	modules, err := parse(src, e.entry())
	data, badData := src.data()
	if err = errors.Join(err, badData); err != nil {
		return nil, nil, err
	}
	modules[orderingFile] = ast.MustParseModule(ordering(e.app.Package, rulesOf(modules, e.entry())))
	for _, name := range src.names() {
		if withTests && isTest(name) {
			if modules[src.place(name)], err = parseModule(src, name); err != nil {
				return nil, nil, err
			}
		}
	}
	return modules, data, nil
}

// WriteBundle writes the policy as an OPA bundle. In it, the rule "decision" of
// the application's package gives the same class under stock OPA, provided that
// errors in built-ins are strict and that OPA's rule index passes over no rule:
// docs/policy.md says when it does.
func (e *Engine[In]) WriteBundle(w io.Writer) error {
	p, err := e.loaded()
	if err != nil {
		return err
	}
	modules, data, err := e.sources(p.source, false)
	if err != nil {
		return err
	}
	b := bundle.Bundle{Data: data, Manifest: bundle.Manifest{Revision: cmp.Or(p.version, p.digest)}}
	b.SetRegoVersion(ast.RegoV1)
	add := func(name, text string) {
		b.Modules = append(b.Modules, bundle.ModuleFile{Path: "/" + name, Raw: []byte(text)})
	}
	for _, name := range p.source.names() {
		if modules[p.source.place(name)] != nil && !isOrdering(name) {
			add(name[:len(name)-len(".rego")]+".rego", p.source.text(name)) // OPA reads no other letter case
		}
	}
	delete(modules, orderingFile)
	add(orderingFile, ordering(e.app.Package, rulesOf(modules, e.entry())))
	return bundle.Write(w, b)
}
