package compiled

import (
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/ir"
)

// A function is all the definitions of one rule or Rego function.
//
// Converting a list in the input costs more than most decisions, and passing it on should
// not. So a Rego function is compiled again for the places in the input that it is called
// with, and a value that is such a place stays there.
type function struct {
	id     int
	memo   *ast.Term   // the start of its keys for [run.remember]
	given  []*inputRef // for each argument, the steady place that it always is, or nil
	params []int       // registers, for the others
	result int         // a register
	source *inputRef   // where the value is, when the result is [atSource]
	alias  *inputRef   // if it has a source: its value as a part, wherever that is
	empty  *ast.Term   // what a rule that builds a set or an object starts from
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

	part *part // its value, if that is not at its source
}

// A draft is a function while it is compiled.
type draft struct {
	*function
	reads   []ir.Local // of the statements compiled so far
	scratch []int      // registers, which each body uses in its turn
	used    int        // of those, by the body in hand
}

func (b *block) register() int {
	d := b.function
	if d.used == len(d.scratch) {
		d.scratch = append(d.scratch, next(&b.registers))
	}
	return d.scratch[next(&d.used)]
}

func nameOf(planned *ir.Func) ast.Ref {
	name := ast.DefaultRootRef.Copy()
	for _, key := range planned.Path[1:] {
		name = append(name, ast.StringTerm(key))
	}
	return name
}

func (c *compiler) function(planned *ir.Func, given []*inputRef) *function {
	node := c.policy.RuleTree.Find(nameOf(planned))
	f := &function{id: next(&c.functions), given: given, result: next(&c.registers), index: node.Index, bodies: map[*ast.Rule]steps{}}
	f.memo = ast.InternedTerm(next(&c.memos))
	var asked probe
	if answer, err := f.index.Lookup(&asked); err == nil && !asked {
		f.fixed = answer
	}

	bodies := map[place][]ir.Stmt{}
	c.findBodies(planned.Blocks, bodies)
	d := &draft{function: f}
	outer := block{compiler: c, function: d, locals: map[ir.Local]*operand{
		ir.Input: c.input.operand(),
		ir.Data:  stored(constant(c.data)),
	}}
	for i, param := range planned.Params[2:] { // after input and data
		if given[i] != nil {
			outer.locals[param] = given[i].operand()
			continue
		}
		f.params = append(f.params, next(&c.registers))
		outer.locals[param] = outer.held(f.params[len(f.params)-1])
	}
	if _, f.empty = made(planned.Blocks[0].Stmts[0]); f.empty != nil {
		outer.locals[planned.Return] = outer.variable(f.result)
	}
	for _, rule := range node.Values {
		for ; rule != nil; rule = rule.Else {
			body, ok := bodies[placeOf(rule.Head.Location)]
			if !ok {
				refuse("a rule that the plan leaves out")
			}
			d.used = 0
			f.bodies[rule] = outer.nested(body)
		}
	}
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
	f, yielded := b.function.function, b.operand(source)
	if f.keepsAt(yielded.steady()) {
		yielded = constant(atSource)
		if len(f.given) > 0 { // the interpreter may give this value again, for equal arguments
			b.check(f.source)
		}
	}
	value := yielded.get
	b.add(func(r *run) flow {
		state, result := &r.calls[f.id], &r.registers[f.result]
		if v := value(r); *result == nil {
			*result = v
		} else if !f.read(r, v).Equal(f.read(r, *result)) {
			panic(errConflict)
		}
		if state.matched = true; state.firstOnly {
			return leaveBody
		}
		return proceed
	})
}
