package policy

import (
	"cmp"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// This file works out what the names in a rule stand for, and which tools it is about.

// A body is one rule being read, for some tools.
type body struct {
	*linter
	rule      *ast.Rule
	names     map[ast.Var]ast.Ref // what its variables and imports stand for
	tools     []string
	values    map[ast.Var]*ast.Term // what was assigned to each
	vague     bool                  // it picks tools in a way that is not followed here
	restricts bool                  // matching makes the decision stricter
}

func (l *linter) read(rule *ast.Rule, tools []string) *body {
	b := &body{linter: l, rule: rule, names: map[ast.Var]ast.Ref{}, values: map[ast.Var]*ast.Term{}, tools: tools}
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
		b.values[v] = value
	} else if ok {
		b.values[v] = value
	}
}

// ref returns what a term refers to, from input or data, or nil.
func (b *body) ref(term *ast.Term) ast.Ref {
	if call, ok := term.Value.(ast.Call); ok && call[0].String() == "object.get" && b.ref(call[1]) != nil {
		if path, ok := call[2].Value.(*ast.Array); ok {
			return b.ref(call[1]).Concat(elements(path))
		}
		return b.ref(call[1]).Concat(call[2:3])
	}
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

func elements(array *ast.Array) (list []*ast.Term) {
	array.Foreach(func(element *ast.Term) { list = append(list, element) })
	return list
}

// strings returns the strings that a term is, or is a constant collection of.
func (b *body) strings(term *ast.Term) (list []*ast.Term, constant bool) {
	union := func(in *body, part *ast.Term) {
		more, ok := in.strings(part)
		list, constant = append(list, more...), constant && ok
	}
	name, _ := term.Value.(ast.Var)
	call, _ := term.Value.(ast.Call)
	switch ref := b.ref(term); {
	case b.values[name] != nil && b.values[name] != term:
		return b.strings(b.values[name])
	case call != nil && call[0].String() == ast.Or.Name:
		constant = true
		union(b, call[1])
		union(b, call[2])
		return list, constant
	case b.rules[ref.String()] != nil:
		constant = true
		for _, rule := range b.rules[ref.String()] {
			union(b.read(rule, nil), cmp.Or(rule.Head.Value, rule.Head.Key))
		}
		return list, constant
	case ref.HasPrefix(ast.DefaultRootRef):
		if value, err := b.data.Find(ref[1:]); err == nil {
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
				inner := b.read(helper, tools)
				some, b.vague = append(some, inner.narrowed()...), b.vague || inner.vague
			}
		}
		return among(tools, some)
	}
	op, operands := operator(expr), expr.Operands()
	if term, ok := expr.Terms.(*ast.Term); ok { // set[input.tool]
		if ref, ok := term.Value.(ast.Ref); ok && len(ref) == 2 {
			op, operands = ast.Member.Name, []*ast.Term{ref[1], ref[0]}
		}
	}
	for side, operand := range operands {
		if !toolRef.Equal(b.ref(operand)) {
			continue
		}
		var names []*ast.Term
		followed := slices.Contains([]string{"equal", "eq", "neq", ast.Member.Name}, op)
		if followed {
			names, followed = b.strings(operands[1-side])
		}
		if b.vague = b.vague || !followed; !followed {
			continue
		}
		var named []string
		for _, name := range names {
			tool := string(name.Value.(ast.String))
			if _, known := b.schemas[tool]; !known {
				b.note(expr, name, "no tool is named %v", name)
			}
			named = append(named, tool)
		}
		if (op == "neq") == expr.Negated {
			return among(tools, named)
		}
		return slices.DeleteFunc(slices.Clone(tools), func(tool string) bool { return slices.Contains(named, tool) })
	}
	return tools
}

// among returns the names that are in a sorted list of tools, sorted too.
func among(tools, names []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		_, found := slices.BinarySearch(tools, name)
		return !found
	})
}

func (b *body) narrowed() []string {
	tools := b.tools
	for _, expr := range b.rule.Body {
		tools = b.toolsFor(expr, tools)
	}
	return tools
}
