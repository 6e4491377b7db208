package policy

import (
	"fmt"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/ailens/ailens/policy/internal/compiled"
)

// deciding are the rules that a policy answers with.
var deciding = []string{"deny", "require_approval", "transform", "allow", "budget"}

// Positions in deciding. A class has that of its rule.
const (
	askRule       = int(RequireApproval)
	transformRule = int(Transform)
	budgetRule    = int(Allow) + 1
)

// A ranking finds the class of a decision, whichever evaluator gives it the values of
// the rules. It asks for the same ones, in the same order, as ordering.tmpl.
type ranking struct {
	refs  []ast.Ref // of the deciding rules that the policy has
	rules [budgetRule + 1]struct {
		defined bool
		ref     int  // its position in refs
		boolean bool // it is a single value, so it may be true or false
	}
}

func rankingOf(pkg ast.Ref, rules map[string][]*ast.Rule) *ranking {
	k := new(ranking)
	for i, name := range deciding {
		if defined := rules[name]; len(defined) > 0 {
			k.rules[i].defined, k.rules[i].ref, k.rules[i].boolean = true, len(k.refs), isBoolean(defined)
			k.refs = append(k.refs, pkg.Append(ast.StringTerm(name)))
		}
	}
	return k
}

func isBoolean(defined []*ast.Rule) bool { return defined[0].Head.RuleKind() != ast.MultiValue }

// matches are the entries of the rules that bear on a decision.
type matches struct {
	class   Class
	boolean bool                        // of the rule of class
	entries [budgetRule + 1][]*ast.Term // by position in deciding; each list is sorted
	err     error                       // a rule has the wrong shape
}

// yes is the one entry of a rule that is true. It gives no reason.
var yes = ast.BooleanTerm(true)

func (k *ranking) rank(values compiled.Values) (m matches) {
	matched := func(rule int) bool {
		if k.rules[rule].defined && m.err == nil {
			m.entries[rule], m.err = entriesOf(values(k.rules[rule].ref))
		}
		return len(m.entries[rule]) > 0
	}
	for m.class < Unknown && !matched(int(m.class)) {
		m.class++
	}
	switch m.class {
	case Unknown:
		return m
	case RequireApproval: // what a person approves is the rewritten call
		matched(transformRule)
	case Transform, Allow:
		matched(budgetRule)
	case Deny:
	}
	m.boolean = k.rules[m.class].boolean
	return m
}

func entriesOf(value *ast.Term) ([]*ast.Term, error) {
	if value == nil {
		return nil, nil
	}
	switch value := value.Value.(type) {
	case ast.Set:
		return value.Slice(), nil
	case ast.Boolean:
		if value {
			return []*ast.Term{yes}, nil
		}
		return nil, nil
	}
	return nil, errShape
}

var reasonKey = ast.StringTerm("reason")

// reasons returns those of the class, sorted.
func (m *matches) reasons() (reasons []string, err error) {
	if m.class == Unknown {
		return nil, nil
	}
	takesObjects := m.class == RequireApproval || m.class == Transform
	for _, entry := range m.entries[m.class] {
		if object, ok := entry.Value.(ast.Object); ok && takesObjects {
			if entry = object.Get(reasonKey); entry == nil {
				continue
			}
		} else if (m.boolean || takesObjects) && entry.Equal(yes) {
			continue
		}
		reason, ok := entry.Value.(ast.String)
		if !ok {
			return nil, fmt.Errorf("a reason for %v is not a string", m.class)
		}
		reasons = append(reasons, string(reason))
	}
	slices.Sort(reasons)
	return slices.Compact(reasons), nil
}
