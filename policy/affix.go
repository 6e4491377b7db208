package policy

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/policy/internal/compiled"
)

// affixed are the fields of the input whose start or end a policy tests. If one holds
// a number, an object or null, OPA's rule index passes over the test that would fail,
// and a deny falls silent. Such an input is decided without the index.
type affixed [][]string

var affixTests = []string{ast.StartsWith.Name, ast.EndsWith.Name, ast.AnyPrefixMatch.Name, ast.AnySuffixMatch.Name}

func affixedIn(compiler *ast.Compiler) (fields affixed) {
	seen := map[string]bool{}
	for _, module := range compiler.Modules {
		ast.WalkRules(module, func(rule *ast.Rule) bool {
			bound := map[ast.Var]ast.Ref{} // the compiler passes every operand through a variable
			for _, expr := range rule.Body {
				if !expr.IsCall() || len(expr.Operands()) != 2 {
					continue
				}
				name, _ := expr.Operand(0).Value.(ast.Var)
				if expr.IsEquality() {
					bound[name] = referenceIn(expr.Operand(1), bound)
				} else if ref := referenceIn(expr.Operand(0), bound); slices.Contains(affixTests, expr.Operator().String()) && !seen[ref.String()] {
					if seen[ref.String()] = true; len(ref) > 1 && ref.HasPrefix(ast.InputRootRef) {
						fields = append(fields, keysOf(ref[1:]))
					}
				}
			}
			return false
		})
	}
	return fields
}

func referenceIn(term *ast.Term, bound map[ast.Var]ast.Ref) ast.Ref {
	switch value := term.Value.(type) {
	case ast.Var:
		return bound[value]
	case ast.Ref:
		if head, _ := value[0].Value.(ast.Var); bound[head] != nil {
			return bound[head].Concat(value[1:])
		}
		return value
	}
	return nil
}

func keysOf(ref ast.Ref) (keys []string) {
	for _, term := range ref {
		key, _ := term.Value.(ast.String)
		keys = append(keys, string(key))
	}
	return keys
}

// mistyped reports whether one of the fields holds what the index would pass over.
func (fields affixed) mistyped(doc compiled.Input) bool {
	return slices.ContainsFunc(fields, func(keys []string) bool {
		value, found := doc.Field(keys[0])
		for _, key := range keys[1:] {
			object, plain := value.(map[string]any)
			if !plain && found { // it may be a struct of the host's
				written, _ := canon.Decode(value) // one that is not JSON fails where it is read
				object, _ = written.(map[string]any)
			}
			value, found = object[key]
		}
		switch value.(type) {
		case string, []any, []string:
			return false
		}
		return found
	})
}
