package policy

import (
	"cmp"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/util"
)

// OPA's rule index answers some tests of a string without running them. Given a number
// it passes over the test that would fail, so a deny falls silent. A strictIndex keeps
// such values from it, and both evaluators then try those rules.
type strictIndex struct {
	ruleIndex
	needs *util.HasherMap[ast.Ref, grade] // what the index must have at each place that is tested
	most  grade                           // of those
}

type ruleIndex = ast.RuleIndex // embedded under a name that is not exported

// A grade says how plain a value is. Each will do for the tests that need a lower one.
type grade uint8

const (
	anyValue grade = iota
	listOfTexts
	anyText
)

func gradeOf(value ast.Value) grade {
	switch value := value.(type) {
	case ast.String:
		return anyText
	case *ast.Array:
		if !value.Until(func(item *ast.Term) bool { return gradeOf(item.Value) < anyText }) {
			return listOfTexts
		}
	}
	return anyValue
}

// makeIndexesStrict changes the indexes of a compiled policy.
func makeIndexesStrict(compiler *ast.Compiler) {
	compiler.RuleTree.DepthFirst(func(node *ast.TreeNode) bool {
		if node.Index == nil {
			return false
		}
		index := &strictIndex{ruleIndex: node.Index, needs: util.NewHasherMap[ast.Ref, grade](ast.RefEqual)}
		node.DepthFirst(func(below *ast.TreeNode) bool {
			for _, rule := range below.Values {
				for ; rule != nil; rule = rule.Else {
					index.noteTests(rule)
				}
			}
			return false
		})
		if index.most > anyValue {
			node.Index = index
		}
		return false
	})
}

func (x *strictIndex) noteTests(rule *ast.Rule) {
	bound := bindings{} // the compiler passes every operand through a variable
	for i, arg := range rule.Head.Args {
		bound.bind(arg, ast.RefTerm(ast.FunctionArgRootDocument, ast.InternedTerm(i)))
	}
	need := func(operand *ast.Term, g grade) {
		if ref, ok := bound.plug(operand).Value.(ast.Ref); ok {
			before, _ := x.needs.Get(ref)
			x.needs.Put(ref, max(before, g))
			x.most = max(x.most, g)
		}
	}
	ast.WalkExprs(rule.Body, func(expr *ast.Expr) bool {
		switch expr.Operator().String() {
		case ast.Equality.Name:
			bound.bind(expr.Operand(0), expr.Operand(1))
			bound.bind(expr.Operand(1), expr.Operand(0))
		case ast.AnyPrefixMatch.Name, ast.AnySuffixMatch.Name:
			need(expr.Operand(0), listOfTexts)
		case ast.StartsWith.Name, ast.EndsWith.Name:
			need(expr.Operand(0), anyText)
		case ast.GlobMatch.Name:
			need(expr.Operand(2), anyText)
		}
		return false
	})
}

// bindings are what the variables of a rule stand for.
type bindings map[ast.Var]*ast.Term

func (b bindings) bind(variable, value *ast.Term) {
	if name, ok := variable.Value.(ast.Var); ok && b[name] == nil {
		b[name] = b.plug(value)
	}
}

// plug writes a variable or a reference as the index does, without the variables.
func (b bindings) plug(term *ast.Term) *ast.Term {
	switch value := term.Value.(type) {
	case ast.Var:
		return cmp.Or(b[value], term)
	case ast.Ref:
		ref, ok := b.plug(value[0]).Value.(ast.Ref)
		if !ok {
			ref = value[:1]
		}
		for _, key := range value[1:] {
			ref = ref.Append(b.plug(key))
		}
		return ast.NewTerm(ref)
	}
	return term
}

func (x *strictIndex) Lookup(values ast.ValueResolver) (*ast.IndexResult, error) {
	return x.ruleIndex.Lookup(strictResolver{values, x})
}

type strictResolver struct {
	values ast.ValueResolver
	index  *strictIndex
}

// Resolve calls a value that will not do unknown, which rules nothing out.
func (r strictResolver) Resolve(ref ast.Ref) (ast.Value, error) {
	value, err := r.values.Resolve(ref)
	if has := gradeOf(value); value != nil && has < r.index.most {
		if needed, _ := r.index.needs.Get(ref); has < needed {
			return nil, ast.UnknownValueErr{}
		}
	}
	return value, err
}
