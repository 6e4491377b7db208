package policy

import (
	"cmp"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/util"
)

// OPA's rule index answers some tests of a string without running them. Given a number,
// a list or null, it passes over the test that would fail, and a deny falls silent.
// A strictIndex keeps such a value from it, so both evaluators try those rules.
type strictIndex struct {
	ast.RuleIndex
	texts *util.HasherMap[ast.Ref, bool] // what is tested, and whether a list of strings will do
}

// textTests are those tests, each with the position of the string.
var textTests = map[string]struct {
	operand int
	lists   bool
}{
	ast.StartsWith.Name: {}, ast.EndsWith.Name: {}, ast.GlobMatch.Name: {operand: 2},
	ast.AnyPrefixMatch.Name: {lists: true}, ast.AnySuffixMatch.Name: {lists: true},
}

// makeIndexesStrict changes the indexes of a compiled policy.
func makeIndexesStrict(compiler *ast.Compiler) {
	compiler.RuleTree.DepthFirst(func(node *ast.TreeNode) bool {
		if node.Index == nil {
			return false
		}
		index := &strictIndex{node.Index, util.NewHasherMap[ast.Ref, bool](ast.RefEqual)}
		node.DepthFirst(func(below *ast.TreeNode) bool {
			for _, rule := range below.Values {
				for ; rule != nil; rule = rule.Else {
					index.noteTexts(rule)
				}
			}
			return false
		})
		if index.texts.Len() > 0 {
			node.Index = index
		}
		return false
	})
}

func (x *strictIndex) noteTexts(rule *ast.Rule) {
	bound := bindings{} // the compiler passes every operand through a variable
	for i, arg := range rule.Head.Args {
		bound.bind(arg, ast.RefTerm(ast.FunctionArgRootDocument, ast.InternedTerm(i)))
	}
	ast.WalkExprs(rule.Body, func(expr *ast.Expr) bool {
		if expr.IsEquality() {
			bound.bind(expr.Operand(0), expr.Operand(1))
			bound.bind(expr.Operand(1), expr.Operand(0))
		} else if test, ok := textTests[expr.Operator().String()]; ok {
			if ref, ok := bound.plug(expr.Operand(test.operand)).Value.(ast.Ref); ok {
				lists, seen := x.texts.Get(ref)
				x.texts.Put(ref, test.lists && (lists || !seen))
			}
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
	return x.RuleIndex.Lookup(strictResolver{values, x})
}

type strictResolver struct {
	values ast.ValueResolver
	index  *strictIndex
}

// Resolve calls a value of the wrong type unknown, which rules nothing out.
func (r strictResolver) Resolve(ref ast.Ref) (ast.Value, error) {
	value, err := r.values.Resolve(ref)
	if value == nil || isString(value) {
		return value, err
	}
	lists, tested := r.index.texts.Get(ref)
	list, isList := value.(*ast.Array)
	if !tested || lists && isList && !list.Until(func(item *ast.Term) bool { return !isString(item.Value) }) {
		return value, err
	}
	return nil, ast.UnknownValueErr{}
}

func isString(value ast.Value) bool {
	_, ok := value.(ast.String)
	return ok
}
