package compiled

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// A vetter reads the source for the shapes that the plan no longer shows, and in
// which it parts from the interpreter.
type vetter struct {
	findings
	policy *ast.Compiler
	seen   map[*ast.TreeNode]bool

	mentioned map[ast.Var]bool // so far, in the body in hand
}

// findings are the places where the interpreter takes a short cut.
type findings struct {
	groupings map[place]bool // comprehensions that it computes for all their keys at once
	pathless  map[place]bool // calls such as walk(x, [_, value])
}

// vet refuses those shapes in rules and all that they use.
func vet(policy *ast.Compiler, rules []ast.Ref) findings {
	v := vetter{findings: findings{map[place]bool{}, map[place]bool{}}, policy: policy, seen: map[*ast.TreeNode]bool{}}
	for _, rule := range rules {
		v.ref(rule)
	}
	return v.findings
}

func (v *vetter) walk(x any) { ast.NewGenericVisitor(v.visit).Walk(x) }

func (v *vetter) visit(x any) (done bool) {
	switch x := x.(type) {
	case *ast.Expr:
		return v.expr(x)
	case *ast.Term:
		if v.policy.ComprehensionIndex(x) != nil {
			v.grouping(x)
		}
	case *ast.ArrayComprehension:
		return v.comprehension(x.Body, x.Term)
	case *ast.SetComprehension:
		return v.comprehension(x.Body, x.Term)
	case *ast.ObjectComprehension:
		return v.comprehension(x.Body, x.Key, x.Value)
	case ast.Var:
		v.mentioned[x] = true
	case ast.Ref:
		v.ref(x)
	case ast.Number:
		if !tidy(x) {
			refuse("the number %v, which has a shorter spelling", x)
		}
	case ast.Set:
		// The interpreter goes through such a set as written: unsorted, and with repeats.
		if x.Len() > 1 && !ast.IsConstant(x) {
			refuse("a set with computed members")
		}
	case ast.Object:
		// The plan matches such an object by its length as written.
		if x.Len() > 1 && slices.ContainsFunc(x.Keys(), func(key *ast.Term) bool { return !ast.IsConstant(key.Value) }) {
			refuse("an object whose computed keys may coincide")
		}
	}
	return false
}

// comprehension goes through one in the order of its evaluation.
func (v *vetter) comprehension(body ast.Body, head ...*ast.Term) (done bool) {
	v.walk(body)
	v.walk(ast.Args(head))
	return true
}

func (v *vetter) expr(expr *ast.Expr) (done bool) {
	switch expr.Terms.(type) {
	case *ast.Term, []*ast.Term, *ast.Every:
	default:
		refuse("the keywords and, or, and not with a body")
	}
	if len(expr.With) > 0 {
		refuse("the keyword with")
	}
	operator := expr.Operator().String()
	if ast.BuiltinMap[operator] == nil || expr.IsEquality() {
		return false
	}
	if operator == ast.WalkBuiltin.Name {
		v.callOfWalk(expr)
	}
	for i, operand := range expr.Operands() {
		switch value := operand.Value.(type) {
		case ast.Set: // a built-in gets it with its members filled in
			value.Foreach(func(member *ast.Term) { v.walk(member) })
		case ast.Number:
			if i >= 2 || !slices.Contains(numeric, operator) {
				v.walk(operand)
			}
		default:
			v.walk(operand)
		}
	}
	return true
}

func (v *vetter) callOfWalk(expr *ast.Expr) {
	output := expr.Operand(1)
	if output == nil {
		refuse("a walk that names no result")
	}
	path := output
	if pair, ok := output.Value.(*ast.Array); ok && pair.Len() == 2 {
		path = pair.Elem(0)
	}
	name, ok := path.Value.(ast.Var)
	if !ok || v.mentioned[name] {
		refuse("a walk to a known path") // the interpreter goes straight there
	}
	at := placeOf(expr.Location)
	others, shared := v.pathless[at] // the copies of a rule have one place
	v.pathless[at] = path != output && name.IsWildcard() && (others || !shared)
}

// numeric are the operators to which the spelling of a number makes no difference.
var numeric = []string{"lt", "lte", "gt", "gte", "plus", "minus", "mul", "div"}

// ref allows a reference to plain data, or into the value of one rule.
func (v *vetter) ref(ref ast.Ref) {
	if !ref.HasPrefix(ast.DefaultRootRef) {
		return
	}
	node := v.policy.RuleTree.Child(ref[0].Value)
	for i, key := range ref[1:] {
		if _, named := key.Value.(ast.String); !named {
			break
		}
		if node = node.Child(key.Value); node == nil {
			return
		}
		if len(node.Values) > 0 {
			v.rules(node, ref[:i+2], ref[i+2:])
			return
		}
	}
	refuse("a reference to several rules at once")
}

// rules vets the definitions of one name, which is being read at some keys.
func (v *vetter) rules(node *ast.TreeNode, name, keys ast.Ref) {
	if len(keys) > 0 && node.Values[0].Head.DocKind() != ast.CompleteDoc {
		if _, variable := keys[0].Value.(ast.Var); !variable && !ast.IsScalar(keys[0].Value) {
			refuse("a pattern as the key into a rule") // the interpreter binds it in the rule's body
		}
	}
	if v.seen[node] {
		return
	}
	v.seen[node] = true
	defer func(outer map[ast.Var]bool) { v.mentioned = outer }(v.mentioned)
	for _, rule := range node.Values {
		depth := len(rule.Ref()) - len(name)
		if len(node.Children) > 0 || depth > 1 || depth == 1 && rule.Head.RuleKind() == ast.MultiValue {
			refuse("rules that build nested objects")
		}
		for ; rule != nil; rule = rule.Else {
			v.mentioned = map[ast.Var]bool{}
			v.walk(rule.Head.Args)
			v.walk(rule.Body)
			for _, term := range append([]*ast.Term{rule.Head.Key, rule.Head.Value}, rule.Head.Ref()[1:]...) {
				if term != nil {
					v.walk(term)
				}
			}
		}
	}
}

// grouping allows a grouping comprehension that cannot fail. One that can might
// fail in the interpreter on a group that nobody asks for.
func (v *vetter) grouping(term *ast.Term) {
	fallible, exprs := false, 0
	ast.NewGenericVisitor(func(x any) bool {
		switch x := x.(type) {
		case *ast.Expr:
			exprs++
			fallible = fallible || x.IsCall() && !x.IsEquality() && comparisons[x.Operator().String()] == nil
		case *ast.ObjectComprehension: // its keys may conflict
			fallible = true
		case ast.Ref: // to a rule, or to more input than the first line goes through, which may not be JSON
			fallible = fallible || x.HasPrefix(ast.InputRootRef) && exprs > 1 ||
				x.HasPrefix(ast.DefaultRootRef) && len(v.policy.GetRulesDynamicWithOpts(x, ast.RulesOptions{})) > 0
		}
		return fallible
	}).Walk(term)
	if fallible {
		refuse("a grouping comprehension that can fail")
	}
	v.groupings[placeOf(term.Location)] = true
}
