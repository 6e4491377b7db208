// Package compiled runs Rego as Go closures, made from the output of OPA's
// planner. The parser, the compiler, the rule indexes and the built-ins stay OPA's.
//
// OPA's interpreter is the reference, and the package keeps one promise: if
// [Program.Eval] succeeds, the interpreter gives the rules the same values, and no
// error, under strict built-in errors. Three things uphold it.
//
//   - A program does all the work that could make the interpreter fail. It asks
//     the interpreter's own index which rules to try and whether to stop at the
//     first match, and it skips nothing else that can fail.
//   - [Compile] refuses rules whose plan means something else than their source,
//     or would be much slower than the interpreter.
//   - Eval gives up at the first error or doubt. Its error is never a verdict:
//     the caller asks the interpreter.
//
// Inside the package, refusing and giving up are panics, which Compile and Eval
// recover. OPA's own code panics on bad values, so they have to in any case.
package compiled

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/ir"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// A Program computes some rules of a policy. It is safe for concurrent use.
type Program struct {
	rules        []*function
	data         *ast.Term
	input        *inputRef
	capabilities *ast.Capabilities
	// How many of each a run needs. Rego has no recursion, so every function
	// has registers of its own and there is no stack.
	registers, functions, loops, choices int

	runs sync.Pool
}

// Compile returns the program for some rules of a compiled policy. An error says
// why they are for the interpreter.
func Compile(policy *ast.Compiler, rules []ast.Ref, data ast.Value) (_ *Program, err error) {
	defer catch(&err)
	if !tidy(data) {
		refuse("a number in the data that has a shorter spelling")
	}
	p := &Program{rules: make([]*function, len(rules)), data: ast.NewTerm(data), capabilities: policy.Capabilities()}
	p.input = &inputRef{path: new(path), steady: true, part: func(r *run) *part { return &r.root }}
	c := compiler{
		Program: p, policy: policy, findings: vet(policy, rules), byName: map[string]*ir.Func{}, variants: map[*ir.Func][]*function{},
		sets: map[*ast.Array]ast.Set{}, tables: map[tableKey]*atomic.Pointer[table]{},
	}
	if c.plan, err = planOf(policy, rules); err != nil {
		return nil, err
	}
	for _, planned := range c.plan.Funcs.Funcs { // a function comes after those it calls
		c.byName[planned.Name] = planned
		if i := slices.IndexFunc(rules, func(rule ast.Ref) bool { return rule.Equal(nameOf(planned)) }); i >= 0 {
			p.rules[i] = c.variant(planned, nil)
		}
	}
	if i := slices.Index(p.rules, nil); i >= 0 {
		return nil, fmt.Errorf("%v is not a rule", rules[i])
	}
	p.runs.New = func() any { return newRun(p) }
	return p, nil
}

// Values gives the value of a rule, by its position in the list that was compiled,
// or nil if it is undefined. A rule that nobody asks for is not computed.
type Values func(rule int) *ast.Term

// Eval calls read with the rules' values for one input. Now is what time.now_ns
// returns. Eval gives up when ctx ends or the deadline passes, and what read has
// gathered is then void.
func (p *Program) Eval(ctx context.Context, input Input, now, deadline time.Time, read func(Values)) (err error) {
	r := p.runs.Get().(*run)
	defer r.release()
	defer catch(&err)
	r.builtins.Context, r.input, r.now, r.deadline = ctx, input, now, deadline
	read(r.values)
	r.poll()
	return nil
}

func refuse(format string, args ...any) {
	panic(fmt.Errorf("not compiled: "+format, args...))
}

func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case error:
		*err = cause
	default:
		*err = fmt.Errorf("%v", cause)
	}
}

// The reasons to give up, besides an error in a built-in.
var (
	errStopped  = errors.New("cancelled, or out of time")
	errConflict = errors.New("two values for one rule or key")
	errUntidy   = errors.New("a value that is not JSON, or a number that has a shorter spelling")
	errDataKey  = errors.New("a key into data that OPA's store would convert")
	errGroupKey = errors.New("a group whose key is a collection")
)

// A run is the state of one evaluation.
type run struct {
	program       *Program
	input         Input
	now, deadline time.Time
	ticks         uint
	values        Values

	registers []*ast.Term // nil is undefined
	calls     []call      // by function
	passes    []pass      // by loop
	chosen    []*part     // by call of object.get
	root      part        // of the input
	parts     []part      // the supply for those below it
	items     []*ast.Term // of the arrays being built, the innermost last
	memos     topdown.VirtualCache
	asking    *function // whose index is calling Resolve

	builtins topdown.BuiltinContext
	operands []*ast.Term
	output   *ast.Term
	receive  func(*ast.Term) error // sets output
}

func newRun(p *Program) *run {
	r := &run{
		program: p, registers: make([]*ast.Term, p.registers), calls: make([]call, p.functions),
		passes: make([]pass, p.loops), chosen: make([]*part, p.choices),
	}
	r.builtins = topdown.BuiltinContext{Metrics: metrics.NoOp(), Cancel: r, Capabilities: p.capabilities}
	r.values = func(rule int) *ast.Term { return p.rules[rule].read(r, p.rules[rule].value(r)) }
	r.receive = func(output *ast.Term) error {
		r.output = output
		return nil
	}
	return r
}

// release forgets everything that came from the input, and returns r to the pool.
func (r *run) release() {
	clear(r.registers)
	clear(r.calls)
	clear(r.passes)
	clear(r.chosen)
	clear(r.parts)
	clear(r.operands[:cap(r.operands)])
	r.root, r.parts, r.ticks = part{}, r.parts[:0], 0
	r.builtins.Context, r.input, r.items, r.memos, r.output = nil, nil, nil, nil, nil
	r.program.runs.Put(r)
}

// remember computes a value once for equal keys. It does so wherever the interpreter
// does, or a loop that takes the interpreter linear time could take quadratic.
func (r *run) remember(key ast.Ref, compute getter) *ast.Term {
	if r.memos == nil {
		r.memos = topdown.NewVirtualCache()
	}
	value, undefined := r.memos.Get(key)
	if value == nil && !undefined {
		value = compute(r)
		r.memos.Put(key, value)
	}
	return value
}

// poll gives up if it is time to. Reading the clock costs a usual decision less
// than setting a timer would.
func (r *run) poll() {
	if r.over() {
		panic(errStopped)
	}
}

// tick is poll for steps that are too small to read the clock for each.
func (r *run) tick() {
	if r.Cancelled() {
		panic(errStopped)
	}
}

func (r *run) over() bool { return r.builtins.Context.Err() != nil || time.Until(r.deadline) < 0 }

// Cancelled looks at every 32nd call. With Cancel it makes a run a
// [topdown.Cancel], which built-ins ask while they work.
func (r *run) Cancelled() bool {
	r.ticks++
	return r.ticks%32 == 0 && r.over()
}

// Cancel ends the run's time.
func (r *run) Cancel() { r.deadline = time.Time{} }
