package policy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/policy/internal/compiled"
)

// An evaluator computes a policy's decision rule. Its eval method is all that
// the rest of the package knows of how Rego is run.
type evaluator struct {
	interpreter
	compiled *compiled.Program // nil if the policy has a shape that is not compiled
	affixed  affixed
}

func newEvaluator(compiler *ast.Compiler, entry ast.Ref, data map[string]any) (e evaluator, err error) {
	if e.interpreter, err = newInterpreter(compiler, entry, data); err != nil {
		return e, err
	}
	document, err := e.store.Read(context.Background(), e.txn, storage.RootPath)
	if err != nil {
		return e, err
	}
	e.affixed = affixedIn(compiler)
	// A refusal costs only speed, so there is nothing to report.
	e.compiled, _ = compiled.Compile(compiler, decisionRule(entry), document.(ast.Value))
	return e, nil
}

func decisionRule(entry ast.Ref) ast.Ref { return entry.Append(ast.StringTerm("decision")) }

// eval returns the members of the decision rule. The compiled form either gives the
// interpreter's answer or none, so every failure is the interpreter's to report.
func (e evaluator) eval(ctx context.Context, input any, timeout time.Duration) ([]compiled.Member, error) {
	start := time.Now()
	doc, now, err := documentOf(input, start)
	if err != nil {
		return nil, fmt.Errorf("the input: %w", err)
	}
	deadline := start.Add(timeout)
	if e.unindexed = e.affixed.mistyped(doc); e.compiled != nil && !e.unindexed {
		if result, err := e.compiled.Eval(ctx, doc, now, deadline); err == nil {
			return result, nil
		}
	}
	result, err := e.interpret(ctx, doc, now, deadline)
	if errors.Is(err, errLate) {
		err = fmt.Errorf("%w of %v", errLate, timeout)
	}
	return result, err
}

var errLate = errors.New("the decision took longer than the limit")

// An interpreter evaluates a policy's decision rule with OPA's, the reference.
type interpreter struct {
	compiler  *ast.Compiler
	query     ast.Body
	store     storage.Store
	txn       storage.Transaction // never closed: the data never changes
	unindexed bool
}

const resultVar = ast.Var("result")

func newInterpreter(compiler *ast.Compiler, entry ast.Ref, data map[string]any) (in interpreter, err error) {
	in.compiler = compiler
	decision := ast.NewTerm(decisionRule(entry))
	if in.query, err = compiler.QueryCompiler().Compile(ast.NewBody(ast.Equality.Expr(decision, ast.NewTerm(resultVar)))); err != nil {
		return in, err
	}
	in.store = inmem.NewFromObjectWithOpts(data, inmem.OptReturnASTValuesOnRead(true))
	in.txn, err = in.store.NewTransaction(context.Background())
	return in, err
}

func (in interpreter) interpret(ctx context.Context, doc compiled.Input, now, deadline time.Time) (result []compiled.Member, err error) {
	defer func() {
		if cause := recover(); cause != nil { // OPA panics on input that is not JSON
			result, err = nil, fmt.Errorf("%v", cause)
		}
	}()
	if err := stopped(ctx, deadline); err != nil {
		return nil, err
	}
	stop := topdown.NewCancel()
	defer time.AfterFunc(time.Until(deadline), stop.Cancel).Stop()
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, stop.Cancel)()
	}
	err = topdown.NewQuery(in.query).WithCompiler(in.compiler).WithStore(in.store).WithTransaction(in.txn).
		WithInput(termOf(doc)).WithTime(now).WithMetrics(metrics.NoOp()).
		WithStrictBuiltinErrors(true).WithIndexing(!in.unindexed).WithCancel(stop).
		Iter(ctx, func(bindings topdown.QueryResult) error {
			result = compiled.Members(bindings[resultVar])
			return nil
		})
	if err := stopped(ctx, deadline); err != nil {
		return nil, err
	}
	if failure, ok := errors.AsType[*topdown.Error](err); ok && failure.Location != nil && failure.Location.File == orderingFile {
		return nil, errShape
	}
	return result, err
}

func stopped(ctx context.Context, deadline time.Time) error {
	if ctx.Err() == nil && time.Until(deadline) <= 0 {
		return errLate
	}
	return context.Cause(ctx)
}

// documentOf returns the input document, and the time of a decision that starts now.
func documentOf(input any, now time.Time) (compiled.Input, time.Time, error) {
	if call, ok := input.(Input); ok {
		if call.Now.IsZero() {
			call.Now = now
		}
		return (*callDocument)(&call), call.Now, nil
	}
	value, err := canon.Decode(input)
	if err != nil {
		return nil, now, err
	}
	return jsonDocument{value}, now, nil
}

// termOf converts an object only as far as the policy reads it.
func termOf(doc compiled.Input) *ast.Term {
	whole, given := doc.Whole()
	if !given {
		return nil
	}
	if object, ok := whole.(map[string]any); ok {
		return ast.NewTerm(ast.LazyObject(object))
	}
	return ast.NewTerm(ast.MustInterfaceToValue(whole))
}

// A jsonDocument is the input of any application but [Act].
type jsonDocument struct{ value any }

func (d jsonDocument) Whole() (any, bool) { return d.value, true }

func (d jsonDocument) Field(name string) (any, bool) {
	object, _ := d.value.(map[string]any)
	member, ok := object[name]
	return member, ok
}
