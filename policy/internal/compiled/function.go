package compiled

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/ir"
)

// A function is all the definitions of one rule or Rego function.
type function struct {
	id     int
	memo   *ast.Term // the start of its keys for [run.remember]
	params []int     // registers
	result int       // a register
	empty  *ast.Term // what a rule that builds a set or an object starts from
	bodies map[*ast.Rule]steps

	index ast.RuleIndex
	fixed *ast.IndexResult // the index's answer, if it is always the same

	loops bool // it has a loop, or calls something that has
	calls bool // it calls a Rego function or a built-in
}

// A call is the state of a function in one run.
type call struct {
	done      bool // it has been computed
	firstOnly bool // every body has the same value, so the first match settles it
	matched   bool // the latest body gave a value
}

func (c *compiler) function(planned *ir.Func) *function {
	name := ast.DefaultRootRef.Copy()
	for _, key := range planned.Path[1:] {
		name = append(name, ast.StringTerm(key))
	}
	node := c.policy.RuleTree.Find(name)
	f := &function{id: next(&c.functions), result: next(&c.registers), index: node.Index, bodies: map[*ast.Rule]steps{}}
	f.memo = ast.InternedTerm(next(&c.memos))
	if i := slices.IndexFunc(c.wanted, func(rule ast.Ref) bool { return rule.Equal(name) }); i >= 0 {
		c.rules[i] = f
	}
	var asked probe
	if answer, err := f.index.Lookup(&asked); err == nil && !asked {
		f.fixed = answer
	}

	outer := block{compiler: c, function: f, locals: map[ir.Local]*operand{
		ir.Input: (&inputRef{c.input, func(r *run) *part { return &r.root }}).operand(),
		ir.Data:  stored(constant(c.data)),
	}}
	for _, param := range planned.Params[2:] { // after input and data
		f.params = append(f.params, next(&c.registers))
		outer.locals[param] = outer.held(f.params[len(f.params)-1])
	}
	if _, f.empty = made(planned.Blocks[0].Stmts[0]); f.empty != nil {
		outer.locals[planned.Return] = outer.variable(f.result)
	}

	bodies := map[place][]ir.Stmt{}
	c.findBodies(planned.Blocks, bodies)
	first, last := c.registers, c.registers
	for _, rule := range node.Values {
		for ; rule != nil; rule = rule.Else {
			body, ok := bodies[placeOf(rule.Head.Location)]
			if !ok {
				refuse("a rule that the plan leaves out")
			}
			c.registers = first // one body runs at a time
			f.bodies[rule] = outer.nested(body)
			last = max(last, c.registers)
		}
	}
	c.registers = last
	return f
}

// findBodies picks the rule bodies out of a planned function. The blocks around
// them, and the first statement of each, order else and default and find
// conflicts. That is done by [function.compute] instead, which can use the index.
func (c *compiler) findBodies(blocks []*ir.Block, bodies map[place][]ir.Stmt) {
	for _, block := range blocks {
		switch first := block.Stmts[0].(type) {
		case *ir.BlockStmt:
			c.findBodies(first.Blocks, bodies)
		case *ir.ResetLocalStmt, *ir.IsUndefinedStmt:
			if _, taken := bodies[c.placeOf(first)]; taken {
				refuse("two bodies under one head")
			}
			bodies[c.placeOf(first)] = block.Stmts[1:]
		}
	}
}

// A probe notes whether an index asks anything.
type probe bool

func (p *probe) Resolve(ast.Ref) (ast.Value, error) {
	*p = true
	return nil, nil
}

// compute tries the bodies as the interpreter does, and returns the value or nil.
func (f *function) compute(r *run) *ast.Term {
	candidates := f.fixed
	if candidates == nil {
		var err error
		r.asking = f
		if candidates, err = f.index.Lookup(r); err != nil {
			panic(err)
		}
		defer ast.IndexResultPool.Put(candidates)
	}
	state := &r.calls[f.id]
	state.firstOnly, r.registers[f.result] = candidates.EarlyExit, f.empty
	matches := func(rule *ast.Rule) bool {
		r.tick()
		state.matched = false
		f.bodies[rule].run(r)
		return state.matched
	}
	for _, rule := range candidates.Rules {
		if !matches(rule) {
			for _, otherwise := range candidates.Else[rule] {
				if matches(otherwise) {
					break
				}
			}
		}
		if state.matched && state.firstOnly {
			break
		}
	}
	if r.registers[f.result] == nil && candidates.Default != nil {
		matches(candidates.Default)
	}
	return r.registers[f.result]
}

// yield compiles the end of a body of a rule with a single value.
func (b *block) yield(source ir.Operand) {
	f := b.function
	value := b.operand(source).get
	b.add(func(r *run) flow {
		state, result := &r.calls[f.id], &r.registers[f.result]
		if v := value(r); *result == nil {
			*result = v
		} else if !v.Equal(*result) {
			panic(errConflict)
		}
		if state.matched = true; state.firstOnly {
			return leaveBody
		}
		return proceed
	})
}

// value returns the value of a rule, which a run computes once.
func (f *function) value(r *run) *ast.Term {
	if state := &r.calls[f.id]; !state.done {
		f.compute(r)
		state.done = true
	}
	return r.registers[f.result]
}

// apply returns the value of a function for some arguments. From its second call
// on, one that may be costly remembers its values.
func (f *function) apply(r *run, args []getter) *ast.Term {
	for i, param := range f.params {
		r.registers[param] = args[i](r)
	}
	if state := &r.calls[f.id]; !state.done || !f.loops && !f.calls {
		state.done = true
		return f.compute(r)
	}
	key := append(make(ast.Ref, 0, 1+len(args)), f.memo)
	for _, param := range f.params {
		key = append(key, r.registers[param])
	}
	return r.remember(key, f.compute)
}

// vetResult refuses a call such as f(x, 2), which gives the result that it expects.
// The interpreter passes over the bodies with another result, and so can reach an
// else or a default that the plan does not.
func (c *compiler) vetResult(call *ir.CallStmt, following ir.Stmt) {
	if f := c.byName[call.Func]; f == nil || len(f.params) == 0 {
		return
	}
	switch following.(type) {
	case *ir.AssignVarStmt, *ir.NotEqualStmt: // it is named, or tested for false
	default:
		refuse("a call with its result among the arguments")
	}
}

// callFunction compiles the use of a rule, or the call of a Rego function.
func (b *block) callFunction(f *function, args []ir.Operand) *operand {
	b.function.loops = b.function.loops || f.loops
	if len(args) == 0 {
		result := b.compute(f.value)
		result.enumerated = f.empty != nil && f.loops
		return result
	}
	b.function.calls = true
	values := b.getters(args)
	return b.compute(func(r *run) *ast.Term { return f.apply(r, values) })
}
