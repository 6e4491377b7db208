package compiled

import (
	"encoding/json"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// An Input is the input document. Its values are those that
// [ast.InterfaceToValue] takes, and are converted only as far as they are read.
type Input interface {
	// Field returns a member of the document, if it is an object that has it.
	Field(name string) (any, bool)
	// Whole returns the document, if there is one.
	Whole() (any, bool)
}

// A path is a place in the input that the policy names, such as input.args.cents
// or input.args.lines[_].qty. A run looks each up once, however many rules read it.
type path struct {
	key      *ast.Term
	index    int // among its siblings
	children map[ast.String]*path
	each     *path // for the members that a loop visits
}

func (p *path) child(name ast.String) *path {
	if p.children == nil {
		p.children = map[ast.String]*path{}
	}
	if p.children[name] == nil {
		p.children[name] = &path{key: ast.NewTerm(name), index: len(p.children)}
	}
	return p.children[name]
}

// A part is what one input has at a path. Converting objects and arrays to OPA's
// would cost more than most decisions, so they stay as they are while they can.
type part struct {
	looked, found bool
	checked       bool // it is known to be tidy

	object map[string]any
	list   []any
	term   *ast.Term

	outline *ast.Term // once an index has asked

	children []part  // by path index
	items    []*part // of list, as they are asked for
	rows     []row   // the members of anything else, once a loop has asked
}

// An inputRef is a path, and the way to its part in a run.
type inputRef struct {
	*path
	part    func(*run) *part
	steady  bool // no loop or argument changes the part during a run
	members map[ast.String]*inputRef
}

func (in *inputRef) member(name ast.String) *inputRef {
	if in.members == nil {
		in.members = map[ast.String]*inputRef{}
	}
	if in.members[name] == nil {
		at := in.child(name)
		in.members[name] = &inputRef{path: at, steady: in.steady, part: func(r *run) *part { return r.child(in.part(r), in.path, at) }}
	}
	return in.members[name]
}

func (in *inputRef) operand() *operand {
	return &operand{input: in, get: func(r *run) *ast.Term { return r.read(in.part(r)) }}
}

// child returns the part at a path, given the part at its parent.
func (r *run) child(parent *part, from, at *path) *part {
	if parent.children == nil {
		parent.children = r.newParts(len(from.children))
	}
	p := &parent.children[at.index]
	if p.looked {
		return p
	}
	p.looked, p.checked = true, parent.checked
	switch name := string(at.key.Value.(ast.String)); {
	case parent == &r.root:
		p.hold(r.input.Field(name))
	case parent.object != nil:
		value, found := parent.object[name]
		p.hold(value, found)
	case parent.term != nil:
		p.term = dot(parent.term, at.key)
		p.found = p.term != nil
	}
	return p
}

// hold gives p its value. It looks as deep into it as the interpreter must: not
// into an object, by itself or in a list, and all through anything else.
func (p *part) hold(value any, found bool) {
	if p.found = found; !found {
		return
	}
	switch v := value.(type) {
	case string:
		p.term, p.checked = ast.StringTerm(v), true
	case json.Number:
		p.check(value)
		p.term = ast.NumberTerm(v)
	case map[string]any:
		if p.object = v; v == nil {
			panic(errUntidy)
		}
	case []any:
		p.list = v
		if !slices.ContainsFunc(v, isObject) {
			p.check(value)
		} else if !p.checked && slices.ContainsFunc(v, func(item any) bool { return !isObject(item) && !tidy(item) }) {
			panic(errUntidy)
		}
	default:
		p.term = ast.NewTerm(ast.MustInterfaceToValue(v))
		p.check(p.term.Value)
	}
}

func isObject(value any) bool {
	_, ok := value.(map[string]any)
	return ok
}

func (p *part) check(value any) {
	if p.checked = p.checked || tidy(value); !p.checked {
		panic(errUntidy)
	}
}

// check gives up unless all of a part is tidy.
func (r *run) check(p *part) {
	if p == &r.root && !p.found {
		p.hold(r.input.Whole())
	}
	switch {
	case p.object != nil:
		p.check(p.object)
	case p.list != nil:
		p.check(p.list)
	}
}

// check adds a step that does so.
func (b *block) check(in *inputRef) {
	b.add(func(r *run) flow {
		r.check(in.part(r))
		return proceed
	})
}

// read returns the value of a part, or nil.
func (r *run) read(p *part) *ast.Term {
	if p.term != nil {
		return p.term
	}
	switch r.check(p); {
	case p.object != nil:
		p.term = ast.NewTerm(ast.LazyObject(p.object))
	case p.list != nil:
		p.term = ast.NewTerm(ast.MustInterfaceToValue(p.list))
	}
	return p.term
}

// each visits the members of a part, each as a part of its own, until visit returns false.
func (r *run) each(p *part, visit func(row) bool) {
	if p.list != nil {
		for i := range p.list {
			if !visit(row{index: i, item: r.item(p, i)}) {
				break
			}
		}
		return
	}
	if p.rows == nil {
		for row := range rowsOf(r.read(p).Value) {
			row.item = r.partOf(row.member)
			p.rows = append(p.rows, row)
		}
	}
	slices.Values(p.rows)(visit)
}

// item returns the part for one item of a list.
func (r *run) item(p *part, i int) *part {
	if p.items == nil {
		p.items = make([]*part, len(p.list))
	}
	if p.items[i] == nil {
		item := &r.newParts(1)[0]
		item.checked = p.checked
		item.hold(p.list[i], true)
		p.items[i] = item
	}
	return p.items[i]
}

// dot returns a member of a part, or nil. Of a list it converts only that item.
func (r *run) dot(p *part, key *ast.Term) *ast.Term {
	if p.list == nil {
		return dot(r.read(p), key)
	}
	number, _ := key.Value.(ast.Number)
	if i, ok := number.Int(); ok && 0 <= i && i < len(p.list) {
		return r.read(r.item(p, i))
	}
	return nil
}

// partOf returns a part for a value that the run already holds, or for nil.
func (r *run) partOf(term *ast.Term) *part {
	p := &r.newParts(1)[0]
	*p = part{found: term != nil, checked: true, term: term}
	return p
}

// newParts takes parts from the run's supply, which the next run uses again.
func (r *run) newParts(n int) []part {
	const mostKept = 2048
	if n > mostKept {
		return make([]part, n)
	}
	if len(r.parts)+n > cap(r.parts) {
		r.parts = make([]part, 0, min(2*(cap(r.parts)+n), mostKept))
	}
	r.parts = r.parts[:len(r.parts)+n]
	return r.parts[len(r.parts)-n:]
}
