package policy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/ailens/ailens/policy/internal/fields"
)

// Lint compares a policy for tool calls with the tools' input schemas, given by
// name. It reports tools and arguments that do not exist, a restriction that an
// omitted argument would silence, and an ordering of something that need not be a
// number. It follows names and helper rules, but not a function's parameters.
func Lint(p *Policy, schemas map[string]json.RawMessage) ([]Note, error) {
	current, err := p.loaded()
	if err != nil {
		return nil, err
	}
	modules, data, err := p.sources(current.source, false)
	if err != nil {
		return nil, err
	}
	delete(modules, orderingFile)
	l := &linter{
		schemas: map[string]fields.Schema{}, data: ast.MustInterfaceToValue(data), rules: map[string][]*ast.Rule{},
		seen: map[string]bool{}, gaps: map[absence][]Note{}, caught: map[absence]bool{},
	}
	for name, text := range schemas {
		l.schemas[name] = fields.Parse(text)
	}
	for _, module := range modules {
		for _, rule := range module.Rules {
			path := rule.Module.Package.Path.Append(ast.StringTerm(nameOf(rule))).String()
			l.rules[path] = append(l.rules[path], rule)
		}
	}
	tools := slices.Sorted(maps.Keys(schemas))
	for _, name := range deciding {
		for _, rule := range l.rules[p.entry().Append(ast.StringTerm(name)).String()] {
			l.rule(rule, tools, name != "allow")
		}
	}
	for absent, notes := range l.gaps {
		if !l.caught[absent] {
			l.notes = append(l.notes, notes...)
		}
	}
	return sorted(l.notes), nil
}

type linter struct {
	schemas map[string]fields.Schema
	data    ast.Value
	rules   map[string][]*ast.Rule // by path
	seen    map[string]bool

	notes  []Note
	gaps   map[absence][]Note // on the rules that it silences
	caught map[absence]bool   // another rule matches it, which closes the gap
}

// An absence is an argument left out of a call.
type absence struct{ tool, field string }

func (b *body) note(expr *ast.Expr, term *ast.Term, format string, args ...any) {
	at := expr.Location
	if term != nil && term.Location != nil {
		at = term.Location
	}
	b.notes = append(b.notes, noteAt(at, b.rule, fmt.Sprintf(format, args...)))
}

// rule reads a rule for some tools, which are sorted.
func (l *linter) rule(rule *ast.Rule, tools []string, restricts bool) {
	key := fmt.Sprintf("%p %v", rule, restricts)
	if len(tools) < len(l.schemas) { // listing all of them for each rule would be quadratic
		key += fmt.Sprintf("%q", tools)
	}
	if rule == nil || l.seen[key] {
		return
	}
	l.seen[key] = true
	l.rule(rule.Else, tools, restricts)
	b := l.read(rule, tools)
	b.tools, b.restricts = b.narrowed(), restricts
	ast.WalkExprs(rule.Body, func(expr *ast.Expr) bool { b.expr(expr); return false })
	for _, term := range []*ast.Term{rule.Head.Key, rule.Head.Value} {
		if term != nil {
			b.expr(ast.NewExpr(term).SetLocation(rule.Location))
		}
	}
}

func (b *body) expr(expr *ast.Expr) {
	b.toolsFor(expr, nil)
	ast.WalkTerms(expr, func(term *ast.Term) bool {
		ref := b.ref(term)
		for n := len(ref); n > 1; n-- {
			for _, helper := range b.rules[ref[:n].String()] {
				b.linter.rule(helper, b.tools, b.restricts != expr.Negated)
			}
		}
		if ref.HasPrefix(argsRef) && len(ref) > len(argsRef) {
			b.argument(expr, term, ref)
		}
		return ref != nil
	})
}

// argument checks one use of an argument.
func (b *body) argument(expr *ast.Expr, term *ast.Term, ref ast.Ref) {
	var path []string
	for _, step := range ref[len(argsRef):] {
		key, _ := step.Value.(ast.String) // empty for an index or a variable
		path = append(path, string(key))
	}
	op, name := operator(expr), strings.Join(slices.DeleteFunc(slices.Clone(path), func(s string) bool { return s == "" }), ".")
	operand := slices.Contains(expr.Operands(), term)
	variable, _ := term.Value.(ast.Var)
	_, defaulted := cmp.Or(b.values[variable], term).Value.(ast.Call) // by object.get
	assigned := b.values[variable] != nil                             // which the rule does not get past if it is absent
	equality := op == "equal" || op == "eq"
	// Rego evaluates a call's arguments before it negates the call, but not so for ==.
	trueIfAbsent := expr.Negated && !assigned && (op == "" || operand && equality)
	negative := expr.Negated || op == "neq" || equality && !operand && slices.ContainsFunc(expr.Operands(), ast.BooleanTerm(false).Equal)
	silenced := negative && !trueIfAbsent && !defaulted && !b.guarded(ref, "")

	var optional, unordered []string
	declaring := 0
	for _, tool := range b.tools {
		field := b.schemas[tool].Field(path)
		if field.Declared {
			declaring++
		}
		if trueIfAbsent && b.restricts {
			b.caught[absence{tool, name}] = true
		}
		if field.Declared && field.Optional && silenced && b.restricts {
			optional = append(optional, tool)
		}
		if field.Declared && operand && slices.Contains([]string{"lt", "lte", "gt", "gte"}, op) &&
			field.Type != "number" && !b.guarded(ref, "is_number") && (field.Type != "string" || !b.againstText(expr)) {
			unordered = append(unordered, tool)
		}
	}
	if b.vague { // the rule may be only for tools that are sound
		if len(optional) < declaring {
			optional = nil
		}
		if len(unordered) < declaring {
			unordered = nil
		}
	}
	if declaring == 0 && len(b.tools) > 0 {
		b.note(expr, term, "%s no argument %q", subject(b.tools, len(b.schemas)), name)
	}
	if unordered != nil {
		b.note(expr, term, "%q is ordered, but the schema of %s does not hold it to a number: null is less than any number, "+
			"and a string greater; add is_number(%v)", name, unordered[0], term)
	}
	for _, tool := range optional {
		problem := fmt.Sprintf("%q is optional, and this rule does not match when it is left out; "+
			"use object.get with a default, or list what is allowed", name)
		b.gaps[absence{tool, name}] = append(b.gaps[absence{tool, name}], noteAt(expr.Location, b.rule, problem))
	}
}

func subject(tools []string, all int) string {
	switch len(tools) {
	case 1:
		return "the tool " + tools[0] + " has"
	case all:
		return "the tools have"
	}
	return "the tools " + strings.Join(tools, ", ") + " have"
}

// guarded reports whether the rule also calls a function on ref, or for "" asks
// whether ref is there. Ruling out null will do for either.
func (b *body) guarded(ref ast.Ref, function string) (found bool) {
	ast.WalkExprs(b.rule, func(expr *ast.Expr) bool {
		op, operands := operator(expr), expr.Operands()
		if term, ok := expr.Terms.(*ast.Term); ok {
			operands = []*ast.Term{term}
		}
		switch {
		case expr.Negated || len(operands) == 0:
		case op == ast.Member.Name && function == "":
			found = found || operands[0].Equal(ref[len(ref)-1]) && strings.HasPrefix(operands[1].String(), "object.keys(")
		case op == function || op == "neq" && operands[1].Equal(ast.NullTerm()):
			found = found || ref.Equal(b.ref(operands[0]))
		}
		return found
	})
	return found
}

func (b *body) againstText(expr *ast.Expr) bool {
	return slices.ContainsFunc(expr.Operands(), func(operand *ast.Term) bool {
		_, isString := operand.Value.(ast.String)
		return isString || b.ref(operand).String() == "input.now"
	})
}
