// Package reach gives OPA's interpreter its input without converting all of it.
//
// OPA converts an object as it is read, but a list all at once, since a list keeps the
// hash of its items. That takes as long as many decisions. This package finds the places
// in the input that a policy only reads into, and never compares, returns or passes on.
// Nothing asks for a hash there, so a light view of the Go value will do.
//
// A view that is used as a value may be unequal to that value, with no error. So every use
// counts as such, except the few that this package knows to be harmless.
package reach

import (
	"cmp"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// A Place is what a policy does with one place in its input. The zero value is nothing.
type Place struct {
	taken   bool              // it is used as a value
	listed  bool              // it may be in a list
	members map[string]*Place // those that are read by name

	// If it is read at other keys: what is done with those members, and which they are.
	each      *Place
	positions map[int]bool
	ranged    bool // any of them, as in a loop
}

// Note adds what a compiled rule does to p, the root of the input.
func (p *Place) Note(rule *ast.Rule) {
	s := scan{sources: map[ast.Var][]ast.Ref{}, places: map[ast.Var]*Place{"input": p}}
	s.walk(rule)
	s.walk(ast.Args(rule.Head.Ref()[1:]))
	for name, sources := range s.sources {
		if len(sources) > 1 { // so they are compared with each other
			s.taken = append(s.taken, sources...)
			delete(s.sources, name)
		}
	}
	for _, ref := range s.read {
		s.place(ref)
	}
	for _, ref := range s.taken {
		s.place(ref).taken = true
	}
}

// A scan sorts the references in one rule. A variable by itself is one without keys.
//
// The compiler passes nearly every value through a variable, as in x = input.list;
// count(x, n). What is done with such a variable is done with its source. If it is also
// bound in another way, so that x = input.list is a comparison, then that takes it.
type scan struct {
	read, taken []ast.Ref
	sources     map[ast.Var][]ast.Ref
	places      map[ast.Var]*Place
}

// place returns where a reference leads. Outside the input, that is a place of no consequence.
func (s *scan) place(ref ast.Ref) *Place {
	name := ref[0].Value.(ast.Var)
	if s.places[name] == nil {
		s.places[name] = new(Place) // first, in case two variables are each other's source
		if sources := s.sources[name]; sources != nil {
			s.places[name] = s.place(sources[0])
		}
	}
	p := s.places[name]
	for _, key := range ref[1:] {
		p = p.below(key)
	}
	return p
}

func (p *Place) below(key *ast.Term) *Place {
	if name, ok := key.Value.(ast.String); ok {
		if p.members == nil {
			p.members = map[string]*Place{}
		}
		p.members[string(name)] = cmp.Or(p.members[string(name)], &Place{listed: p.listed})
		return p.members[string(name)]
	}
	if p.each == nil {
		p.each, p.positions = &Place{listed: true}, map[int]bool{}
	}
	number, _ := key.Value.(ast.Number)
	if i, ok := number.Int(); ok {
		p.positions[i] = true
	} else {
		p.ranged = true
	}
	return p.each
}

func (s *scan) walk(x any) { ast.NewGenericVisitor(s.visit).Walk(x) }

// visit takes whatever it has no case for.
func (s *scan) visit(x any) (done bool) {
	switch x := x.(type) {
	case *ast.Expr:
		return s.expr(x)
	case *ast.Every:
		s.unify(x.Value, s.look(x.Domain).Append(ast.NullTerm())) // at any key
		if x.Key != nil {
			s.walk(x.Key)
		}
		s.walk(x.Body)
		return true
	case *ast.With:
		if target := s.look(x.Target); !ast.RootDocumentNames.Contains(target[0]) {
			s.taken = append(s.taken, ast.InputRootRef) // what stands in for a built-in may do anything
		}
		s.walk(x.Value)
		return true
	case *ast.Term:
		if refOf(x) != nil {
			ref := s.look(x)
			s.taken = append(s.taken, ref)
			return true
		}
	}
	return false
}

// glances are the built-ins that ask only for the size or the type of their operand.
var glances = []string{"count", "is_array", "is_boolean", "is_null", "is_number", "is_object", "is_set", "is_string", "type_name"}

func (s *scan) expr(expr *ast.Expr) (done bool) {
	operator, operands := expr.Operator().String(), expr.Operands()
	switch term, bare := expr.Terms.(*ast.Term); {
	case bare: // it is only told apart from false
		s.look(term)
	case expr.IsEquality():
		s.unify(operands[0], s.look(operands[1]))
	case slices.Contains(glances, operator):
		s.look(operands[0])
		s.walk(ast.Args(operands[1:]))
	case operator == ast.ObjectGet.Name && len(operands) == 4 && ast.IsScalar(operands[1].Value):
		s.unify(operands[3], s.look(operands[0]).Append(operands[1]))
		s.walk(operands[2])
	default:
		return false
	}
	for _, with := range expr.With {
		s.walk(with)
	}
	return true
}

// look notes that a term is read, and returns it as a reference. Any other term has
// its parts taken, and then stands for something outside the input.
func (s *scan) look(term *ast.Term) ast.Ref {
	ref := refOf(term)
	if ref == nil {
		s.walk(term)
		return ast.DefaultRootRef
	}
	s.read = append(s.read, ref)
	s.walk(ast.Args(ref[1:]))
	return ref
}

// unify notes that a term is bound to, or compared with, what is at a reference.
func (s *scan) unify(term *ast.Term, source ast.Ref) {
	if name, ok := term.Value.(ast.Var); ok {
		s.sources[name] = append(s.sources[name], source)
		s.read = append(s.read, source)
		return
	}
	s.taken = append(s.taken, source)
	s.walk(term)
}

func refOf(term *ast.Term) ast.Ref {
	switch value := term.Value.(type) {
	case ast.Var:
		return ast.Ref{term}
	case ast.Ref:
		if _, ok := value[0].Value.(ast.Var); ok {
			return value
		}
	}
	return nil
}
