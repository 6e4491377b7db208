package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/topdown/builtins"

	"github.com/ailens/ailens/policy/internal/compiled"
)

// An evaluator computes a policy's deciding rules. Its eval method is all that
// the rest of the package knows of how Rego is run.
type evaluator struct {
	interpreter
	compiled *compiled.Program // nil if no rule is compiled
	places   []int             // if only some are: the place of each in that program, or -1
	ranking  *ranking
}

func newEvaluator(compiler *ast.Compiler, k *ranking, data map[string]any) (e evaluator, err error) {
	if e.interpreter, err = newInterpreter(compiler, k.refs, data); err != nil {
		return e, err
	}
	document, err := e.store.Read(context.Background(), e.txn, storage.RootPath)
	if err != nil {
		return e, err
	}
	program, rules := compileMost(compiler, k.refs, document.(ast.Value))
	if e.ranking, e.compiled = k, program; len(rules) < len(k.refs) {
		for _, rule := range k.refs {
			e.places = append(e.places, slices.IndexFunc(rules, func(r ast.Ref) bool { return r.Equal(rule) }))
		}
	}
	return e, nil
}

// eval returns what matches an input. The compiled form either gives the
// interpreter's answer or none, so every failure is the interpreter's to report.
func (e *evaluator) eval(ctx context.Context, input any, timeout time.Duration) (m matches, err error) {
	start := time.Now()
	doc, now, err := documentOf(input, start)
	if err != nil {
		return m, fmt.Errorf("the input: %w", err)
	}
	deadline := start.Add(timeout)
	rank := func(values compiled.Values) { m = e.ranking.rank(values) }
	if e.places == nil && e.compiled != nil && e.compiled.Eval(ctx, doc, now, deadline, rank) == nil {
		return m, nil
	}
	err = e.interpret(ctx, doc, e.input.root.View, now, deadline, func(interpreted compiled.Values) {
		if !e.mix(ctx, doc, now, deadline, interpreted, rank) {
			rank(interpreted) // which remembers what it has computed, and any failure
		}
	})
	if errors.Is(err, errAborted) {
		err = e.interpret(ctx, doc, sparing, now, deadline, rank)
	}
	if errors.Is(err, errLate) {
		err = fmt.Errorf("%w of %v", errLate, timeout)
	}
	return m, err
}

// mix is [compiled.Program.Eval] for a policy that is compiled in part. It reports
// whether this is such a policy, and that part did not give up.
func (e *evaluator) mix(ctx context.Context, doc compiled.Input, now, deadline time.Time, interpreted compiled.Values, read func(compiled.Values)) bool {
	if e.compiled == nil || e.places == nil {
		return false
	}
	err := e.compiled.Eval(ctx, doc, now, deadline, func(values compiled.Values) {
		read(func(rule int) *ast.Term {
			if place := e.places[rule]; place >= 0 {
				return values(place)
			}
			return interpreted(rule)
		})
	})
	return err == nil
}

var (
	errLate    = errors.New("the decision took longer than the limit")
	errAborted = errors.New("the evaluation was aborted")
)

// An interpreter evaluates rules with OPA's, the reference.
type interpreter struct {
	compiler *ast.Compiler
	rules    []ast.Body // a query for each
	input    inputUse
	store    storage.Store
	txn      storage.Transaction // never closed: the data never changes
}

func newInterpreter(compiler *ast.Compiler, rules []ast.Ref, data map[string]any) (in interpreter, err error) {
	in.compiler, in.input = compiler, inputUseOf(compiler)
	for _, rule := range rules {
		in.rules = append(in.rules, queryFor(rule))
	}
	in.store = inmem.NewFromObjectWithOpts(data, inmem.OptReturnASTValuesOnRead(true))
	in.txn, err = in.store.NewTransaction(context.Background())
	return in, err
}

// interpret is [compiled.Program.Eval] for the interpreter.
func (in *interpreter) interpret(ctx context.Context, doc compiled.Input, convert conversion, now, deadline time.Time, read func(compiled.Values)) (err error) {
	defer abortOnPanic(&err)
	if err := stopped(ctx, deadline); err != nil {
		return err
	}
	stop := topdown.NewCancel()
	defer time.AfterFunc(time.Until(deadline), stop.Cancel).Stop()
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, stop.Cancel)()
	}
	// The rules share what one query would remember, random numbers included.
	input, computed, drawn := in.input.term(doc, convert), &lenientCache{topdown.NewVirtualCache()}, builtins.NDBCache{}
	var failure error
	read(func(rule int) (value *ast.Term) {
		if failure == nil {
			defer abortOnPanic(&failure) // here too, or the compiled form could hide it
			value, failure = valueOf(ctx, in.query(in.rules[rule], stop).WithInput(input).WithTime(now).
				WithVirtualCache(computed).WithNDBuiltinCache(drawn))
		}
		return value
	})
	if err := stopped(ctx, deadline); err != nil {
		return err
	}
	return failure
}

// abortOnPanic is for input that is not JSON, on which OPA panics.
func abortOnPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v", errAborted, cause)
	}
}

const resultVar = ast.Var("result")

func queryFor(rule ast.Ref) ast.Body {
	return ast.NewBody(ast.Equality.Expr(ast.NewTerm(rule), ast.NewTerm(resultVar)))
}

func (in *interpreter) query(body ast.Body, stop topdown.Cancel) *topdown.Query {
	return topdown.NewQuery(body).WithCompiler(in.compiler).WithStore(in.store).WithTransaction(in.txn).
		WithMetrics(metrics.NoOp()).WithStrictBuiltinErrors(true).WithCancel(stop)
}

// valueOf returns nil for a rule that is undefined.
func valueOf(ctx context.Context, query *topdown.Query) (value *ast.Term, err error) {
	err = query.Iter(ctx, func(bindings topdown.QueryResult) error {
		value = bindings[resultVar]
		return nil
	})
	return value, err
}

func stopped(ctx context.Context, deadline time.Time) error {
	if ctx.Err() == nil && time.Until(deadline) <= 0 {
		return errLate
	}
	return context.Cause(ctx)
}
