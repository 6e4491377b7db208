package compiled

import (
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/ir"
)

// mostVariants limits how often one function is compiled for places in the input. A few
// functions that call each other can have any number of them.
const mostVariants = 16

// variant returns a function as it is compiled for some steady arguments.
func (c *compiler) variant(planned *ir.Func, given []*inputRef) *function {
	for _, f := range c.variants[planned] {
		if slices.Equal(f.given, given) {
			return f
		}
	}
	if none := make([]*inputRef, len(given)); len(c.variants[planned]) >= mostVariants && !slices.Equal(given, none) {
		return c.variant(planned, none)
	}
	f := c.function(planned, given)
	c.variants[planned] = append(c.variants[planned], f)
	return f
}

// callFunction compiles the use of a rule, or the call of a Rego function.
func (b *block) callFunction(planned *ir.Func, args []ir.Operand) *operand {
	given := make([]*inputRef, len(args))
	for i, arg := range args {
		given[i] = b.operand(arg).steady()
	}
	f := b.variant(planned, given)
	b.function.loops = b.function.loops || f.loops
	b.function.calls = b.function.calls || len(args) > 0

	var passed []getter
	for i, arg := range args {
		if f.given[i] == nil {
			passed = append(passed, b.operand(arg).get)
		}
	}
	value := f.value
	if len(passed) > 0 {
		value = func(r *run) *ast.Term { return f.apply(r, passed) }
	}
	result := b.compute(value)
	if f.alias != nil {
		return f.alias.operand()
	}
	result.enumerated = f.empty != nil && f.loops
	return result
}

// value returns the value of a function that is passed nothing, which a run computes once.
func (f *function) value(r *run) *ast.Term {
	if state := &r.calls[f.id]; !state.done {
		f.compute(r)
		state.done = true
	}
	return r.registers[f.result]
}

// atSource stands for a value that has been left in the input.
var atSource = new(ast.Term)

// keepsAt reports whether a value of f can stay at a steady place. That holds for the
// first that it names, if f has one value in a run.
func (f *function) keepsAt(in *inputRef) bool {
	if in != nil && f.source == nil && len(f.params) == 0 {
		f.source, f.alias = in, &inputRef{path: in.path, steady: true, part: f.part}
	}
	return in != nil && in == f.source
}

func (f *function) part(r *run) *part {
	state, result := &r.calls[f.id], r.registers[f.result]
	if result == atSource {
		return f.source.part(r)
	}
	if state.part == nil {
		state.part = r.partOf(result)
	}
	return state.part
}

// read returns the value that a result of f stands for.
func (f *function) read(r *run, result *ast.Term) *ast.Term {
	if result == atSource {
		return r.read(f.source.part(r))
	}
	return result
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
	if c.byName[call.Func] == nil || len(call.Args) == 2 { // input and data
		return
	}
	switch following.(type) {
	case *ir.AssignVarStmt, *ir.NotEqualStmt: // it is named, or tested for false
	default:
		refuse("a call with its result among the arguments")
	}
}
