package compiled

import (
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/ir"
)

// A step is a compiled statement.
type step func(*run) flow

// A flow is the number of blocks to leave after a step.
type flow int

const (
	proceed   flow = 0
	leave     flow = 1 // the statement is undefined
	leaveBody flow = math.MaxInt32
)

func proceedIf(holds bool) flow {
	if holds {
		return proceed
	}
	return leave
}

// steps are a compiled block.
type steps []step

// run returns the flow that ended the block; proceed means that it ran to its end.
func (s steps) run(r *run) flow {
	for _, step := range s {
		if f := step(r); f != proceed {
			return f
		}
	}
	return proceed
}

// A compiler turns one plan into a Program.
type compiler struct {
	*Program
	policy *ast.Compiler
	plan   *ir.Policy
	findings
	byName   map[string]*ir.Func
	variants map[*ir.Func][]*function
	memos    int // the functions and comprehensions that remember their values
	// Indexes of constant collections, which rules share.
	sets   map[*ast.Array]ast.Set
	tables map[tableKey]*atomic.Pointer[table]
}

// next takes the next number from a counter.
func next(counter *int) int {
	*counter++
	return *counter - 1
}

// A block is a block of the plan while it is compiled.
type block struct {
	*compiler
	function *draft
	locals   map[ir.Local]*operand
	depth    int  // of loops
	grouping bool // it is within a grouping comprehension
	steps    steps
}

func (b *block) inner() *block {
	return &block{compiler: b.compiler, function: b.function, locals: maps.Clone(b.locals), depth: b.depth, grouping: b.grouping}
}

func (b *block) nested(stmts []ir.Stmt) steps {
	inner := b.inner()
	inner.statements(stmts)
	return inner.steps
}

func (b *block) add(s step) { b.steps = append(b.steps, s) }

func (b *block) require(holds func(*run) bool) {
	b.add(func(r *run) flow { return proceedIf(holds(r)) })
}

func (b *block) statements(stmts []ir.Stmt) {
	for stmts = flatten(stmts); len(stmts) > 0; stmts = stmts[1:] {
		var following ir.Stmt
		if len(stmts) > 1 {
			following = stmts[1]
		}
		if target, empty := made(stmts[0]); empty != nil && only(following) != nil && fills(following, target) {
			b.comprehension(stmts[0], only(following))
			stmts = stmts[1:]
			continue
		}
		if call, ok := stmts[0].(*ir.CallStmt); ok {
			b.vetResult(call, following)
		}
		b.statement(stmts[0])
	}
}

func (b *block) statement(stmt ir.Stmt) {
	switch s := stmt.(type) {
	// Values.
	case *ir.MakeNullStmt:
		b.locals[s.Target] = constant(ast.NullTerm())
	case *ir.MakeNumberRefStmt:
		b.locals[s.Target] = constant(ast.NewTerm(ast.Number(b.plan.Static.Strings[s.Index].Value)))
	case *ir.MakeNumberIntStmt:
		b.locals[s.Target] = constant(ast.InternedTerm(s.Value))
	case *ir.AssignIntStmt:
		b.locals[s.Target] = constant(ast.InternedTerm(s.Value))
	case *ir.DotStmt:
		b.locals[s.Target] = b.member(b.operand(s.Source), b.operand(s.Key))
	case *ir.LenStmt:
		source := b.operand(s.Source).get
		b.locals[s.Target] = b.compute(func(r *run) *ast.Term { return ast.InternedTerm(source(r).Value.(sized).Len()) })
	case *ir.CallStmt:
		if f := b.byName[s.Func]; f != nil {
			b.locals[s.Result] = b.callFunction(f, s.Args[2:]) // after input and data
		} else {
			b.locals[s.Result] = b.callBuiltin(s)
		}

	// Collections.
	case *ir.MakeArrayStmt, *ir.MakeSetStmt, *ir.MakeObjectStmt:
		target, empty := made(s)
		b.locals[target] = &operand{literal: &literal{empty: empty, block: b}}
	case *ir.ArrayAppendStmt:
		b.insert(s.Array, appendItem, s.Value)
	case *ir.SetAddStmt:
		b.insert(s.Set, addMember, s.Value)
	case *ir.ObjectInsertStmt:
		b.insert(s.Object, addPair, s.Key, s.Value)
	case *ir.ObjectInsertOnceStmt:
		b.insert(s.Object, addPair, s.Key, s.Value)

	// Assignments.
	case *ir.ResetLocalStmt:
		register := b.register()
		b.locals[s.Target] = b.variable(register)
		b.set(register, func(*run) *ast.Term { return nil })
	case *ir.AssignVarStmt:
		b.assign(s.Target, b.operand(s.Source))
	case *ir.AssignVarOnceStmt:
		b.yield(s.Source)

	// Conditions.
	case *ir.EqualStmt:
		x, y := compared(b.operand(s.A), b.operand(s.B))
		b.add(func(r *run) flow { return proceedIf(x(r).Equal(y(r))) })
	case *ir.NotEqualStmt:
		x, y := compared(b.operand(s.A), b.operand(s.B))
		b.add(func(r *run) flow { return proceedIf(!x(r).Equal(y(r))) })
	case *ir.IsDefinedStmt:
		source := b.local(s.Source).get
		b.require(func(r *run) bool { return source(r) != nil })
	case *ir.IsUndefinedStmt:
		source := b.local(s.Source).get
		b.require(func(r *run) bool { return source(r) == nil })
	case *ir.IsArrayStmt:
		b.require(is[*ast.Array](b.operand(s.Source).kind()))
	case *ir.IsObjectStmt:
		b.require(is[ast.Object](b.operand(s.Source).kind()))
	case *ir.IsSetStmt:
		b.require(is[ast.Set](b.operand(s.Source).kind()))

	// Control.
	case *ir.BreakStmt:
		b.add(func(*run) flow { return leave + flow(s.Index) })
	case *ir.BlockStmt:
		b.blocks(s)
	case *ir.NotStmt:
		b.not(s.Block.Stmts)
	case *ir.ScanStmt:
		b.loop(s)
	default:
		refuse("the statement %T", stmt)
	}
}

type sized interface{ Len() int }

func is[T ast.Value](value getter) func(*run) bool {
	return func(r *run) bool {
		_, ok := value(r).Value.(T)
		return ok
	}
}

func (b *block) set(register int, value getter) {
	b.add(func(r *run) flow {
		r.registers[register] = value(r)
		return proceed
	})
}

// assign sets a flag of the plan, or gives a value another name.
func (b *block) assign(target ir.Local, source *operand) {
	if flag := b.locals[target]; flag != nil && flag.variable {
		b.set(flag.register, source.get)
		return
	}
	alias := *source
	if source.rebuilt {
		alias = *b.compute(source.get)
	} else {
		alias.root = source.origin()
	}
	alias.variable, alias.stored, alias.enumerated = false, false, false
	b.locals[target] = &alias
}

func (b *block) blocks(s *ir.BlockStmt) {
	blocks := make([]steps, len(s.Blocks))
	for i, block := range s.Blocks {
		blocks[i] = b.nested(block.Stmts)
	}
	b.add(func(r *run) flow {
		for _, block := range blocks {
			if f := block.run(r); f > leave {
				return f - leave
			}
		}
		return proceed
	})
}

func (b *block) not(stmts []ir.Stmt) {
	// A loop runs to its end whether or not anything in it holds.
	if slices.ContainsFunc(stmts, func(stmt ir.Stmt) bool { _, loop := stmt.(*ir.ScanStmt); return loop }) {
		refuse("a negated loop")
	}
	negated := b.nested(stmts)
	b.require(func(r *run) bool { return negated.run(r) != proceed })
}
