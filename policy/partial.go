package policy

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/ailens/ailens/policy/internal/compiled"
)

// compileMost compiles as many of some rules as it can, and returns those. A refusal
// costs only speed, so there is nothing to report.
func compileMost(c *ast.Compiler, rules []ast.Ref, data ast.Value) (*compiled.Program, []ast.Ref) {
	if program, err := compiled.Compile(c, rules, data); err == nil {
		return program, rules
	}
	var fit []ast.Ref
	for _, group := range groupsOf(c, rules) {
		if _, err := compiled.Compile(c, group.rules, data); err == nil {
			fit = append(fit, group.rules...)
		}
	}
	if len(fit) > 0 {
		if program, err := compiled.Compile(c, fit, data); err == nil {
			return program, fit
		}
	}
	return nil, nil
}

// A group is some rules that use no definition that those outside it use. It has to
// have one evaluator, or what its rules share would be computed twice.
type group struct {
	rules []ast.Ref
	uses  map[*ast.Rule]bool
}

func groupsOf(c *ast.Compiler, rules []ast.Ref) (groups []group) {
	for _, rule := range rules {
		joined := group{[]ast.Ref{rule}, usedBy(c, rule)}
		var apart []group
		for _, other := range groups {
			if joined.meets(other) {
				joined.rules = append(joined.rules, other.rules...)
				maps.Copy(joined.uses, other.uses)
			} else {
				apart = append(apart, other)
			}
		}
		groups = append(apart, joined)
	}
	return groups
}

func (g group) meets(other group) bool {
	for definition := range g.uses {
		if other.uses[definition] {
			return true
		}
	}
	return false
}

// usedBy returns the definitions of a rule, and of all that they lead to.
func usedBy(c *ast.Compiler, rule ast.Ref) map[*ast.Rule]bool {
	used := map[*ast.Rule]bool{}
	for queue := slices.Clone(c.GetRulesExact(rule)); len(queue) > 0; queue = queue[1:] {
		if next := queue[0]; next != nil && !used[next] {
			used[next] = true
			queue = append(queue, next.Else)
			for dependency := range c.Graph.Dependencies(next) {
				queue = append(queue, dependency.(*ast.Rule))
			}
		}
	}
	return used
}
