package reach

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// Whole returns a value that is good for any use. It panics, now or when it is read, on
// what is not JSON.
func Whole(value any) ast.Value {
	if object, ok := value.(map[string]any); ok {
		return ast.LazyObject(object)
	}
	return ast.MustInterfaceToValue(value)
}

// View is [Whole] for a value at p. It is good only for the rules that have been noted.
func (p *Place) View(value any) ast.Value {
	switch value := value.(type) {
	case map[string]any:
		if p.byName() {
			return &record{&shelf{place: p}, value}
		}
	case []any:
		if !p.taken && p.ranged {
			return p.each.items(value)
		} else if !p.taken {
			return p.sparse(value)
		}
	}
	if p.listed { // as OPA has it there, for a lazy object is written out as its Go value
		return ast.MustInterfaceToValue(value)
	}
	return Whole(value)
}

func (p *Place) byName() bool { return !p.taken && p.each == nil }

// sparse returns a list with only the items that are read by their position.
func (p *Place) sparse(values []any) *ast.Array {
	list := ast.NewArray(slices.Repeat([]*ast.Term{ast.NewTerm(&blank{})}, len(values))...)
	for i := range p.positions {
		if 0 <= i && i < len(values) {
			list.Set(i, ast.NewTerm(p.each.View(values[i])))
		}
	}
	return list
}

// items returns a list whose items are at p. It allocates once for all of them.
func (p *Place) items(values []any) *ast.Array {
	items := make([]struct {
		term   ast.Term
		record record
	}, len(values))
	terms, shared := make([]*ast.Term, len(values)), &shelf{place: p}
	for i, value := range values {
		item := &items[i]
		if members, ok := value.(map[string]any); ok && p.byName() {
			item.record, item.term.Value = record{shared, members}, &item.record
		} else {
			item.term.Value = p.View(value)
		}
		terms[i] = &item.term
	}
	return ast.NewArray(terms...)
}

// A record is an object that is only read by name. OPA's own lazy object makes a table of
// what has been read, which adds half to the time of a loop.
type record struct {
	*shelf
	members map[string]any
}

// A shelf is what the records of a list share.
type shelf struct {
	blank
	place *Place
	made  map[member]*ast.Term // those that are costly to make again
}

type member struct {
	of   *record
	name string
}

// A blank is an object that can be put in a collection. Any other use panics, rather than
// give a wrong answer.
type blank struct{ ast.Object }

func (*blank) IsGround() bool { return true }
func (*blank) Hash() int      { return 0 }

func (r *record) Len() int { return len(r.members) }

// Compare is for a condition that is only a reference, and so is compared with false.
func (r *record) Compare(other ast.Value) int { return Whole(r.members).Compare(other) }

func (r *record) Get(key *ast.Term) *ast.Term {
	if name, ok := key.Value.(ast.String); ok {
		return r.member(string(name))
	}
	return nil
}

// member returns nil for one that is absent. Only Foreach asks for one that no rule names.
func (r *record) member(name string) *ast.Term {
	value, found := r.members[name]
	if !found {
		return nil
	}
	switch scalar := value.(type) {
	case string:
		return ast.StringTerm(scalar)
	case bool:
		return ast.InternedTerm(scalar)
	case json.Number:
		if small := ast.InternedIntNumberTermFromString(string(scalar)); small != nil {
			return small
		}
		return ast.NewTerm(Whole(value))
	}
	if r.made == nil {
		r.made = map[member]*ast.Term{}
	}
	key := member{r, name}
	if r.made[key] == nil {
		r.made[key] = ast.NewTerm(cmp.Or(r.place.members[name], new(Place)).View(value))
	}
	return r.made[key]
}

// Find is for rule indexes.
func (r *record) Find(path ast.Ref) (ast.Value, error) {
	if len(path) == 0 {
		return r, nil
	}
	if member := r.Get(path[0]); member != nil {
		return member.Value.Find(path[1:])
	}
	return nil, errAbsent
}

var errAbsent = errors.New("not found")

// Foreach is for the keyword with, which copies the objects around its target. The copy
// too is only read by name.
func (r *record) Foreach(visit func(key, value *ast.Term)) {
	for name := range r.members {
		visit(ast.StringTerm(name), r.member(name))
	}
}
