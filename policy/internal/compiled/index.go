package compiled

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/util"
)

// outline is read for an index, which mostly asks only whether a part is there, so
// the records of a list are not converted.
func (r *run) outline(p *part) *ast.Term {
	switch {
	case p.term != nil:
		return p.term
	case p.outline != nil:
	case p.object != nil:
		p.outline = ast.NewTerm(ast.LazyObject(p.object))
	case p.list != nil && util.Every(p.list, isObject):
		record := ast.NewTerm(ast.NullValue)
		p.outline = ast.ArrayTerm(slices.Repeat([]*ast.Term{record}, len(p.list))...)
		record.Value = unread{} // only now, since making the list hashes its items
	default:
		return r.read(p)
	}
	return p.outline
}

// unread stands for a record. An index that looks into it or hashes it panics, which
// leaves the call to the interpreter.
type unread struct{ ast.Object }

// Resolve gives a rule index the value of an argument, or of a reference into
// the input or the data. It makes a run an [ast.ValueResolver].
func (r *run) Resolve(ref ast.Ref) (ast.Value, error) {
	var term *ast.Term
	keys, get := ref[1:], dot
	switch ref[0].Value.(ast.Var) {
	case "input":
		p, at := &r.root, r.program.input.path
		for ; len(keys) > 0; keys = keys[1:] {
			name, named := keys[0].Value.(ast.String)
			child := at.children[name]
			if !named || child == nil {
				break
			}
			p, at = r.child(p, at, child), child
		}
		switch {
		case len(keys) == 0:
			term = r.outline(p)
		case p.found || p == &r.root:
			term, keys = r.dot(p, keys[0]), keys[1:]
		}
	case "data":
		term, get = r.program.data, dotData
	default:
		i, _ := keys[0].Value.(ast.Number).Int()
		term, keys = r.asking.argument(r, i), nil // the interpreter follows no further keys either
	}
	for ; term != nil && len(keys) > 0; keys = keys[1:] {
		term = get(term, keys[0])
	}
	if term == nil {
		return nil, nil
	}
	return term.Value, nil
}

// argument returns one of the arguments of the call in hand.
func (f *function) argument(r *run, i int) *ast.Term {
	if in := f.given[i]; in != nil {
		return r.outline(in.part(r))
	}
	return r.registers[f.params[util.Count(func(in *inputRef) bool { return in == nil }, f.given[:i]...)]]
}
