package compiled

import (
	"fmt"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/ir"
)

// A loop runs its body once for each member of a collection.
type loop struct {
	id     int
	source *operand
	body   steps
	join   *join // or nil
}

// A row is a member of a collection.
type row struct {
	index  int
	key    *ast.Term // nil in an array
	member *ast.Term
	item   *part // in place of member, in the input
}

// rowsOf yields the members of a collection, in the interpreter's order.
func rowsOf(collection ast.Value) iter.Seq[row] {
	return func(yield func(row) bool) {
		switch c := collection.(type) {
		case *ast.Array:
			for i := range c.Len() {
				if !yield(row{index: i, member: c.Elem(i)}) {
					return
				}
			}
		case ast.Object:
			for _, key := range c.Keys() {
				if !yield(row{key: key, member: c.Get(key)}) {
					return
				}
			}
		case ast.Set:
			for _, member := range c.Slice() {
				if !yield(row{key: member, member: member}) {
					return
				}
			}
		}
	}
}

// A pass is the state of a loop in one run.
type pass struct {
	row // the current one

	collection any // the last that it went through
	table      table
}

func (b *block) loop(s *ir.ScanStmt) {
	b.function.loops = true
	l := &loop{id: next(&b.loops), source: b.local(s.Source)}
	member := &operand{get: func(r *run) *ast.Term { return r.passes[l.id].member }, stored: l.source.stored}
	if in := l.source.input; in != nil {
		if in.each == nil {
			in.each = new(path)
		}
		member = (&inputRef{path: in.each, part: func(r *run) *part { return r.passes[l.id].item }}).operand()
	}
	inner := b.inner()
	inner.depth++
	member.depth = inner.depth
	inner.locals[s.Value] = member
	inner.locals[s.Key] = &operand{get: l.key, depth: inner.depth}

	var rest []ir.Stmt
	if l.join, rest = inner.findJoin(l.source, member, flatten(s.Block.Stmts)); l.join == nil && b.grouping {
		refuse("a grouping comprehension that does not compare its key first")
	}
	inner.statements(rest)
	l.body = inner.steps
	if b.grouping && l.source.input != nil { // the interpreter also makes the groups that nobody asks for
		b.check(l.source.input)
	}
	b.add(l.run)
}

func (l *loop) key(r *run) *ast.Term {
	current := &r.passes[l.id]
	if current.key == nil {
		current.key = ast.InternedTerm(current.index)
	}
	return current.key
}

func (l *loop) run(r *run) flow {
	ending := proceed
	visit := func(row row) bool {
		r.tick()
		r.passes[l.id].row = row
		ending = max(l.body.run(r)-leave, proceed) // leaving the body only goes on to the next row
		return ending == proceed
	}
	if rows, ok := l.matches(r); ok {
		slices.Values(rows)(visit)
	} else {
		l.each(r, visit)
	}
	return ending
}

func (l *loop) each(r *run, visit func(row) bool) {
	switch source := l.source; {
	case source.stream != nil:
		source.stream(r, visit)
	case source.input != nil:
		r.each(source.input.part(r), visit)
	default:
		rowsOf(source.get(r).Value)(visit)
	}
}

// A join is a loop that begins by comparing a field of each member with a value
// from outside it:
//
//	some user in data.users
//	user.name == input.actor.id
//
// A table finds the members that pass. Nothing before the comparison can fail,
// so skipping the others hides no error.
type join struct {
	field, wanted getter
	inputs        []*inputRef            // those read on the way, which fail if they are not JSON
	shared        *atomic.Pointer[table] // if the collection is constant
}

// A table lists the members of a collection by a field, where that is a scalar.
type table map[ast.Value][]row

type tableKey struct {
	collection ast.Value
	field      string
}

// findJoin compiles the statements at the start of a loop, for as long as they
// may be those of a join. It returns the join, or nil, and the other statements.
func (b *block) findJoin(source, member *operand, stmts []ir.Stmt) (*join, []ir.Stmt) {
	if source.stream != nil {
		return nil, stmts
	}
	j := new(join)
	outside := func(o *operand) bool { return o.origin().depth < b.depth }
	for i, stmt := range stmts {
		switch s := stmt.(type) {
		case *ir.AssignVarStmt, *ir.MakeNumberRefStmt, *ir.MakeNullStmt, *ir.NotEqualStmt:
			b.statement(s)
		case *ir.DotStmt:
			b.statement(s)
			if from := b.operand(s.Source); from.input != nil && outside(from) {
				read := b.locals[s.Target].input
				if read == nil { // a computed key, so there is no telling what it reads
					return nil, stmts[i+1:]
				}
				j.inputs = append(j.inputs, read)
			}
		case *ir.EqualStmt:
			field, wanted := b.operand(s.A), b.operand(s.B)
			if outside(field) {
				field, wanted = wanted, field
			}
			if field.origin() != member || !outside(wanted) || wanted.constant != nil { // a later field may narrow it more
				b.statement(s)
				continue
			}
			j.field, j.wanted = field.peek(), wanted.peek()
			if source.constant != nil {
				key := tableKey{source.constant.Value, fmt.Sprint(field.keys)}
				if b.tables[key] == nil {
					b.tables[key] = new(atomic.Pointer[table])
				}
				j.shared = b.tables[key]
			}
			return j, stmts[i:]
		default:
			return nil, stmts[i:]
		}
	}
	return nil, nil
}

// matches returns the members that can pass a join, if a table knows.
func (l *loop) matches(r *run) (rows []row, ok bool) {
	if l.join == nil {
		return nil, false
	}
	t := l.table(r)
	if t == nil {
		return nil, false
	}
	for _, in := range l.join.inputs {
		in.part(r)
	}
	wanted := l.join.wanted(r)
	if wanted == nil {
		return nil, true
	}
	return t[wanted.Value], ast.IsScalar(wanted.Value)
}

// table returns nil on the first pass over a collection that is not constant: a
// table would cost more than it saves.
func (l *loop) table(r *run) table {
	if shared := l.join.shared; shared != nil {
		if shared.Load() == nil {
			shared.Store(new(l.tabulate(r)))
		}
		return *shared.Load()
	}
	var collection any
	if in := l.source.input; in != nil {
		collection = in.part(r)
	} else {
		collection = l.source.get(r).Value
	}
	state := &r.passes[l.id]
	if state.collection != collection {
		state.collection, state.table = collection, nil
	} else if state.table == nil {
		state.table = l.tabulate(r)
	}
	return state.table
}

func (l *loop) tabulate(r *run) table {
	if in := l.source.input; in != nil {
		r.check(in.part(r)) // a join passes over rows that the interpreter reads
	}
	t := table{}
	l.each(r, func(row row) bool {
		r.passes[l.id].row = row
		if value := l.join.field(r); value != nil && ast.IsScalar(value.Value) {
			t[value.Value] = append(t[value.Value], row)
		}
		return true
	})
	return t
}
