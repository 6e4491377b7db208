package policy

import (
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
	modules, data, err := p.sources(p.current.Load().source, false)
	if err != nil {
		return nil, err
	}
	delete(modules, orderingFile)
	l := &linter{schemas: map[string]fields.Schema{}, data: ast.MustInterfaceToValue(data), rules: map[string][]*ast.Rule{}, seen: map[string]bool{}}
	for name, text := range schemas {
		l.schemas[name] = fields.Parse(text)
	}
	for _, module := range modules {
		for _, rule := range module.Rules {
			path := rule.Module.Package.Path.Append(ast.StringTerm(nameOf(rule))).String()
			l.rules[path] = append(l.rules[path], rule)
		}
	}
	for _, name := range deciding {
		for _, rule := range l.rules[p.entry().Append(ast.StringTerm(name)).String()] {
			l.rule(rule, slices.Sorted(maps.Keys(schemas)), name != "allow")
		}
	}
	// A rule that catches the absence itself closes the gap.
	for _, gap := range l.gaps {
		if !slices.ContainsFunc(l.caught, func(c absence) bool { return c.field == gap.field && c.tool == gap.tool }) {
			l.notes = append(l.notes, gap.note)
		}
	}
	return sorted(l.notes), nil
}

type linter struct {
	schemas map[string]fields.Schema
	data    ast.Value
	rules   map[string][]*ast.Rule // by path
	seen    map[string]bool

	notes        []Note
	gaps, caught []absence
}

type absence struct {
	tool, field string
	note        Note
}

// A body is one rule being read, for some tools.
type body struct {
	*linter
	rule      *ast.Rule
	names     map[ast.Var]ast.Ref // what its variables and imports stand for
	tools     []string
	restricts bool // matching makes the decision stricter
}

func (l *linter) read(rule *ast.Rule, tools []string) *body {
	b := &body{linter: l, rule: rule, names: map[ast.Var]ast.Ref{}, tools: tools}
	for _, imported := range rule.Module.Imports {
		b.names[imported.Name()] = imported.Path.Value.(ast.Ref)
	}
	ast.WalkExprs(rule, func(expr *ast.Expr) bool {
		if some, ok := expr.Terms.(*ast.SomeDecl); ok { // some item in list
			if call, ok := some.Symbols[0].Value.(ast.Call); ok {
				b.bind(call[len(call)-2], call[len(call)-1], ast.VarTerm("_"))
			}
		} else if every, ok := expr.Terms.(*ast.Every); ok {
			b.bind(every.Value, every.Domain, ast.VarTerm("_"))
		} else if expr.IsAssignment() {
			b.bind(expr.Operand(0), expr.Operand(1))
		}
		return false
	})
	return b
}

func (b *body) bind(name, value *ast.Term, more ...*ast.Term) {
	if v, ok := name.Value.(ast.Var); ok && b.ref(value) != nil {
		b.names[v] = b.ref(value).Concat(more)
	}
}

// ref returns what a term refers to, from input or data, or nil.
func (b *body) ref(term *ast.Term) ast.Ref {
	ref, _ := term.Value.(ast.Ref)
	if _, ok := term.Value.(ast.Var); ok {
		ref = ast.Ref{term}
	}
	if ref == nil || ast.RootDocumentNames.Contains(ref[0]) {
		return ref
	}
	head, _ := ref[0].Value.(ast.Var)
	if known := b.names[head]; known != nil {
		return known.Concat(ref[1:])
	}
	path := b.rule.Module.Package.Path.Append(ast.StringTerm(string(head)))
	if rules := b.rules[path.String()]; len(rules) == 1 && rules[0].Head.Value != nil {
		if alias, ok := rules[0].Head.Value.Value.(ast.Ref); ok && alias.HasPrefix(ast.InputRootRef) {
			return alias.Concat(ref[1:])
		}
	} else if rules == nil {
		return nil
	}
	return path.Concat(ref[1:])
}

var toolRef, argsRef = ast.MustParseRef("input.tool"), ast.MustParseRef("input.args")

// strings returns the strings that a term is, or is a constant collection of.
func (b *body) strings(term *ast.Term) (list []*ast.Term, constant bool) {
	if ref := b.ref(term); ref != nil && ref.HasPrefix(ast.DefaultRootRef) {
		if rules := b.rules[ref.String()]; len(rules) == 1 && rules[0].Head.Value != nil {
			return b.read(rules[0], nil).strings(rules[0].Head.Value)
		} else if value, err := b.data.Find(ref[1:]); err == nil {
			term = ast.NewTerm(value)
		}
	}
	if _, isObject := term.Value.(ast.Object); isObject || !ast.IsConstant(term.Value) {
		return nil, false
	}
	ast.WalkTerms(term, func(t *ast.Term) bool {
		if _, ok := t.Value.(ast.String); ok {
			list = append(list, t)
		}
		return false
	})
	return list, true
}

func operator(expr *ast.Expr) string {
	if !expr.IsCall() {
		return ""
	}
	return expr.Operator().String()
}

// toolsFor returns those of tools for which an expression can hold.
func (b *body) toolsFor(expr *ast.Expr, tools []string) []string {
	if term, ok := expr.Terms.(*ast.Term); ok && !expr.Negated && b.rules[b.ref(term).String()] != nil {
		var some []string
		for _, helper := range b.rules[b.ref(term).String()] {
			if !helper.Default {
				some = append(some, b.read(helper, tools).narrowed()...)
			}
		}
		return slices.DeleteFunc(slices.Clone(tools), func(tool string) bool { return !slices.Contains(some, tool) })
	}
	op := operator(expr)
	if !slices.Contains([]string{"equal", "eq", "neq", ast.Member.Name}, op) {
		return tools
	}
	for side, operand := range expr.Operands() {
		names, constant := b.strings(expr.Operand(1 - side))
		if !toolRef.Equal(b.ref(operand)) || !constant {
			continue
		}
		for _, name := range names {
			if _, known := b.schemas[string(name.Value.(ast.String))]; !known {
				b.note(expr, name, "no tool is named %v", name)
			}
		}
		wanted := (op == "neq") == expr.Negated
		return slices.DeleteFunc(slices.Clone(tools), func(tool string) bool {
			return slices.ContainsFunc(names, ast.StringTerm(tool).Equal) != wanted
		})
	}
	return tools
}

func (b *body) narrowed() []string {
	tools := b.tools
	for _, expr := range b.rule.Body {
		tools = b.toolsFor(expr, tools)
	}
	return tools
}

func (b *body) note(expr *ast.Expr, term *ast.Term, format string, args ...any) {
	at := expr.Location
	if term != nil && term.Location != nil {
		at = term.Location
	}
	b.notes = append(b.notes, noteAt(at, b.rule, fmt.Sprintf(format, args...)))
}

func (l *linter) rule(rule *ast.Rule, tools []string, restricts bool) {
	key := fmt.Sprintf("%p %v %v", rule, restricts, tools)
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
	// Rego evaluates a call's arguments before it negates the call, but not so for ==.
	trueIfAbsent := expr.Negated && (op == "" || operand && (op == "equal" || op == "eq"))
	silenced := !trueIfAbsent && (expr.Negated || op == "neq") && !b.guarded(ref, "")

	var optional, unordered []string
	declared := len(b.tools) == 0
	for _, tool := range b.tools {
		field := b.schemas[tool].Field(path)
		if declared = declared || field.Declared; trueIfAbsent && b.restricts {
			b.caught = append(b.caught, absence{tool: tool, field: name})
		}
		if field.Declared && field.Optional && silenced && b.restricts {
			optional = append(optional, tool)
		}
		if field.Declared && operand && slices.Contains([]string{"lt", "lte", "gt", "gte"}, op) &&
			field.Type != "number" && !b.guarded(ref, "is_number") && (field.Type != "string" || !b.againstText(expr)) {
			unordered = append(unordered, tool)
		}
	}
	if !declared {
		b.note(expr, term, "%s no argument %q", subject(b.tools, len(b.schemas)), name)
	}
	if unordered != nil {
		b.note(expr, term, "%q is ordered, but the schema of %s does not hold it to a number: null is less than any number, "+
			"and a string greater; add is_number(%v)", name, unordered[0], term)
	}
	for _, tool := range optional {
		problem := fmt.Sprintf("%q is optional, and this rule does not match when it is left out; "+
			"use object.get with a default, or list what is allowed", name)
		b.gaps = append(b.gaps, absence{tool, name, noteAt(expr.Location, b.rule, problem)})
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

// guarded reports whether the rule also calls a function on ref, or for "" tests ref itself.
func (b *body) guarded(ref ast.Ref, function string) (found bool) {
	ast.WalkExprs(b.rule, func(expr *ast.Expr) bool {
		term, _ := expr.Terms.(*ast.Term)
		if len(expr.Operands()) == 1 {
			term = expr.Operand(0)
		}
		found = found || term != nil && !expr.Negated && operator(expr) == function && ref.Equal(b.ref(term))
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
