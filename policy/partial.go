package policy

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/ailens/ailens/policy/internal/compiled"
)

// compileMost compiles as many of some rules as it can, and says which. The program is
// nil if there are none. A refusal costs only speed, so there is nothing to report.
func compileMost(c *ast.Compiler, rules []ast.Ref, data ast.Value) (*compiled.Program, []ast.Ref) {
	if program, err := compiled.Compile(c, rules, data); err == nil {
		return program, rules
	}
	var left []ast.Ref
	interpreted := map[*ast.Rule]bool{}
	for _, rule := range rules {
		if _, err := compiled.Compile(c, []ast.Ref{rule}, data); err == nil {
			left = append(left, rule)
		} else {
			maps.Copy(interpreted, usedBy(c, rule))
		}
	}
	// What both evaluators used would be computed twice.
	for before := 0; before != len(left); {
		before = len(left)
		left = slices.DeleteFunc(left, func(rule ast.Ref) bool {
			used := usedBy(c, rule)
			for other := range used {
				if interpreted[other] {
					maps.Copy(interpreted, used)
					return true
				}
			}
			return false
		})
	}
	if len(left) == 0 {
		return nil, nil
	}
	program, _ := compiled.Compile(c, left, data)
	return program, left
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
