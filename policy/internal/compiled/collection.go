package compiled

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/ir"
)

// The plan makes an empty collection and adds to it. Most stay empty, so each
// starts as one of these, and gets memory of its own with its first member.
var (
	emptyArray  = ast.ArrayTerm()
	emptySet    = ast.SetTerm()
	emptyObject = ast.ObjectTerm()
)

// made returns the collection that stmt makes, or nil, and the local that gets it.
func made(stmt ir.Stmt) (target ir.Local, empty *ast.Term) {
	switch s := stmt.(type) {
	case *ir.MakeArrayStmt:
		return s.Target, emptyArray
	case *ir.MakeSetStmt:
		return s.Target, emptySet
	case *ir.MakeObjectStmt:
		return s.Target, emptyObject
	}
	return 0, nil
}

// A literal is a collection whose members are written out. It is built in one go
// where it is used, or at load time if they are constant.
type literal struct {
	empty *ast.Term
	block *block
	parts []*operand // for an object, keys and values in turn
}

func (l *literal) operand() *operand {
	build := func(r *run) *ast.Term {
		if l.empty == emptyObject {
			object := ast.NewObjectWithCapacity(len(l.parts) / 2)
			for pair := range slices.Chunk(l.parts, 2) {
				object.Insert(pair[0].get(r), pair[1].get(r))
			}
			return ast.NewTerm(object)
		}
		terms := make([]*ast.Term, len(l.parts))
		for i, part := range l.parts {
			terms[i] = part.get(r)
		}
		if l.empty == emptySet {
			return ast.SetTerm(terms...)
		}
		return ast.ArrayTerm(terms...)
	}
	if slices.ContainsFunc(l.parts, func(part *operand) bool { return part.constant == nil }) {
		return &operand{get: build, rebuilt: true, depth: l.block.depth}
	}
	return constant(build(nil))
}

func (b *block) comprehension(maker ir.Stmt, body []ir.Stmt) {
	target, empty := made(maker)
	register := b.register()
	inner := b.inner()
	inner.locals[target] = b.variable(register)
	groups, before := b.groupings[b.placeOf(maker)], len(b.function.reads)
	inner.grouping = b.grouping || groups
	inner.statements(body)
	fill := inner.steps
	value := func(r *run) *ast.Term {
		r.registers[register] = empty
		outer := len(r.items)
		fill.run(r)
		if items := r.items[outer:]; len(items) > 0 {
			r.registers[register], r.items = ast.ArrayTerm(slices.Clone(items)...), r.items[:outer]
		}
		return r.registers[register]
	}
	if groups {
		value = b.oncePerGroup(value, b.function.reads[before:])
	}
	b.locals[target] = b.compute(value)
}

// oncePerGroup remembers the values of a grouping comprehension by its key, which is
// the one variable of b among those that it reads.
func (b *block) oncePerGroup(value getter, reads []ir.Local) getter {
	keys := slices.DeleteFunc(slices.Clone(reads), func(local ir.Local) bool {
		return local == ir.Input || local == ir.Data || b.locals[local] == nil
	})
	if len(slices.Compact(keys)) != 1 { // a join compares one field, and would leave the others to a loop
		refuse("a grouping comprehension with several keys")
	}
	memo, key := ast.InternedTerm(next(&b.memos)), b.locals[keys[0]].get
	return func(r *run) *ast.Term {
		if !ast.IsScalar(key(r).Value) { // no table has it
			panic(errGroupKey)
		}
		return r.remember(ast.Ref{memo, key(r)}, value)
	}
}

// insert compiles the adding of a member, or of a key and its value: to the list
// of a literal, or by a step that adder makes.
func (b *block) insert(target ir.Local, adder func(register int, parts []*operand) step, operands ...ir.Operand) {
	var parts []*operand
	for _, o := range operands {
		parts = append(parts, b.operand(o))
	}
	switch into := b.locals[target]; {
	case into.literal != nil && into.literal.block == b:
		into.literal.parts = append(into.literal.parts, parts...)
	case into.variable:
		b.add(adder(into.register, parts))
	default:
		refuse("a collection that changes after it is made")
	}
}

// appendItem leaves the item for the end of its comprehension.
func appendItem(_ int, parts []*operand) step {
	return func(r *run) flow {
		r.items = append(r.items, parts[0].get(r))
		return proceed
	}
}

func addMember(register int, parts []*operand) step {
	// The usual set in a decision is one reason that is written out.
	var alone *ast.Term
	member := parts[0].get
	if constant := parts[0].constant; constant != nil {
		alone = ast.SetTerm(constant)
	}
	return func(r *run) flow {
		set := &r.registers[register]
		if *set == emptySet {
			if *set = alone; alone == nil {
				*set = ast.SetTerm(member(r))
			}
			return proceed
		}
		if members := (*set).Value.(ast.Set); members.Len() == 1 { // it may be shared
			*set = ast.SetTerm(members.Slice()...)
		}
		(*set).Value.(ast.Set).Add(member(r))
		return proceed
	}
}

func addPair(register int, parts []*operand) step {
	return func(r *run) flow {
		if r.registers[register] == emptyObject {
			r.registers[register] = ast.ObjectTerm()
		}
		object, key, value := r.registers[register].Value.(ast.Object), parts[0].get(r), parts[1].get(r)
		if earlier := object.Get(key); earlier == nil {
			object.Insert(key, value)
		} else if !earlier.Equal(value) {
			panic(errConflict)
		}
		return proceed
	}
}
