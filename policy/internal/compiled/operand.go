package compiled

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/ir"
)

// A getter returns a value during a run.
type getter func(*run) *ast.Term

// An operand is a local of the plan: how to get its value, and what is known of
// it beforehand. Constants, aliases and paths into the input cost a run no step.
type operand struct {
	get      getter
	constant *ast.Term
	input    *inputRef
	literal  *literal // if its members are still being listed
	rebuilt  bool     // get builds it anew each time

	stream func(*run, func(row) bool) // in place of get, if it can only be looped over

	register int
	variable bool // steps may change the register
	depth    int  // how many loops are around the step that sets it

	// It is the member of root at keys, if root is set.
	root *operand
	keys []*ast.Term

	stored     bool // a reference into data is being followed
	enumerated bool // it is a set or an object that a rule builds in a loop
}

func constant(term *ast.Term) *operand {
	return &operand{constant: term, get: func(*run) *ast.Term { return term }}
}

func stored(o *operand) *operand {
	o.stored = true
	return o
}

// held returns the operand for what a register holds.
func (b *block) held(register int) *operand {
	return &operand{register: register, depth: b.depth, get: func(r *run) *ast.Term { return r.registers[register] }}
}

func (b *block) variable(register int) *operand {
	o := b.held(register)
	o.variable = true
	return o
}

// compute adds a step that keeps a value in a new register, or leaves the block
// if there is none.
func (b *block) compute(value getter) *operand {
	register := b.register()
	b.add(func(r *run) flow {
		v := value(r)
		r.registers[register] = v
		return proceedIf(v != nil)
	})
	return b.held(register)
}

func (b *block) operand(o ir.Operand) *operand {
	switch v := o.Value.(type) {
	case ir.Bool:
		return constant(ast.InternedTerm(bool(v)))
	case ir.StringIndex:
		return constant(ast.StringTerm(b.plan.Static.Strings[v].Value))
	}
	return b.local(o.Value.(ir.Local))
}

func (b *block) local(local ir.Local) *operand {
	o := b.locals[local]
	if o == nil { // the planner lets a variable of one "every" leak into the next
		refuse("a variable that the plan reads outside its scope")
	}
	if b.function.reads = append(b.function.reads, local); o.literal != nil {
		*o = *o.literal.operand()
	}
	return o
}

func (b *block) getters(operands []ir.Operand) []getter {
	getters := make([]getter, len(operands))
	for i, o := range operands {
		getters[i] = b.operand(o).get
	}
	return getters
}

// member compiles source[key].
func (b *block) member(source, key *operand) *operand {
	if source.enumerated {
		refuse("a lookup in a rule that loops, where the interpreter computes one member only")
	}
	name, named := key.name()
	if _, err := strconv.Atoi(string(name)); source.stored && err == nil {
		named = false // it may be an index
	}
	get := dot
	if source.stored && !named {
		get = dotData
	}
	var result *operand
	switch {
	case named && source.constant != nil && dot(source.constant, key.constant) != nil:
		result = constant(dot(source.constant, key.constant))
	case named && source.input != nil:
		in := source.input.member(name)
		b.require(func(r *run) bool { return in.part(r).found })
		result = in.operand()
	case source.input != nil:
		result = b.compute(func(r *run) *ast.Term { return r.dot(source.input.part(r), key.get(r)) })
	default:
		result = b.compute(func(r *run) *ast.Term { return get(source.get(r), key.get(r)) })
	}
	if named {
		result.root, result.keys = source.origin(), append(slices.Clip(source.keys), key.constant)
	}
	result.stored = source.stored
	return result
}

// name returns o's value, if that is a constant string.
func (o *operand) name() (name ast.String, named bool) {
	if o.constant != nil {
		name, named = o.constant.Value.(ast.String)
	}
	return name, named
}

// steady returns the place in the input that o is, if that has one value throughout a run.
func (o *operand) steady() *inputRef {
	if o.input == nil || !o.input.steady {
		return nil
	}
	return o.input
}

// kind returns a getter for a value of o's type, which spares converting the input's.
func (o *operand) kind() getter {
	if o.input == nil {
		return o.get
	}
	return func(r *run) *ast.Term {
		switch p := o.input.part(r); {
		case p.list != nil:
			return emptyArray
		case p.object != nil:
			return emptyObject
		default:
			return r.read(p)
		}
	}
}

// compared returns getters for two operands that are only compared. Against a scalar,
// a collection's type is all that counts.
func compared(x, y *operand) (getter, getter) {
	switch {
	case y.constant != nil && ast.IsScalar(y.constant.Value):
		return x.kind(), y.get
	case x.constant != nil && ast.IsScalar(x.constant.Value):
		return x.get, y.kind()
	}
	return x.get, y.get
}

// origin returns the operand that o is a member of by constant keys, or o itself.
func (o *operand) origin() *operand { return cmp.Or(o.root, o) }

// peek returns a getter that needs only the steps up to o's origin to have run.
// It returns nil where a later one would have left the block.
func (o *operand) peek() getter {
	if o.input != nil || o.constant != nil {
		return o.get
	}
	return func(r *run) *ast.Term {
		term := o.origin().get(r)
		for i := 0; term != nil && i < len(o.keys); i++ {
			term = dot(term, o.keys[i])
		}
		return term
	}
}

// dot returns a member of a collection, or nil.
func dot(collection, key *ast.Term) *ast.Term {
	switch c := collection.Value.(type) {
	case *ast.Array:
		return c.Get(key)
	case ast.Object:
		return c.Get(key)
	case ast.Set:
		if c.Contains(key) {
			return key
		}
	}
	return nil
}

// dotData is dot within data. The interpreter reads data by a path of strings, so
// it may find the key "1" under 1, and an array's first item under "0".
func dotData(collection, key *ast.Term) *ast.Term {
	_, named := key.Value.(ast.String)
	_, array := collection.Value.(*ast.Array)
	if named == array {
		panic(errDataKey)
	}
	return dot(collection, key)
}
