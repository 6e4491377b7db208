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
)

// An interpreter evaluates a policy's decision rule with OPA's. Its eval method
// is all that the rest of the package knows of how Rego is run.
type interpreter struct {
	compiler *ast.Compiler
	query    ast.Body
	store    storage.Store
	txn      storage.Transaction // never closed: the data never changes
}

const resultVar = ast.Var("result")

func newInterpreter(compiler *ast.Compiler, entry ast.Ref, data map[string]any) (in interpreter, err error) {
	in.compiler = compiler
	decision := ast.NewTerm(entry.Append(ast.StringTerm("decision")))
	if in.query, err = compiler.QueryCompiler().Compile(ast.NewBody(ast.Equality.Expr(decision, ast.NewTerm(resultVar)))); err != nil {
		return in, err
	}
	in.store = inmem.NewFromObjectWithOpts(data, inmem.OptReturnASTValuesOnRead(true))
	in.txn, err = in.store.NewTransaction(context.Background())
	return in, err
}

// eval returns the value of the decision rule.
func (in interpreter) eval(ctx context.Context, input any, timeout time.Duration) (result map[string]any, err error) {
	defer func() {
		if cause := recover(); cause != nil { // OPA panics on input that is not JSON
			result, err = nil, fmt.Errorf("%v", cause)
		}
	}()
	document, now, err := documentOf(input)
	if err != nil {
		return nil, fmt.Errorf("the input: %w", err)
	}
	stop := topdown.NewCancel()
	defer time.AfterFunc(timeout, stop.Cancel).Stop()
	defer context.AfterFunc(ctx, stop.Cancel)()

	var value any
	err = topdown.NewQuery(in.query).WithCompiler(in.compiler).WithStore(in.store).WithTransaction(in.txn).
		WithInput(ast.NewTerm(document)).WithTime(now).WithMetrics(metrics.NoOp()).
		WithStrictBuiltinErrors(true).WithCancel(stop).
		Iter(ctx, func(bindings topdown.QueryResult) (err error) {
			value, err = ast.JSON(bindings[resultVar].Value)
			return err
		})
	result, _ = value.(map[string]any)
	switch failure, _ := errors.AsType[*topdown.Error](err); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case stop.Cancelled():
		return nil, fmt.Errorf("the decision took longer than the limit of %v", timeout)
	case failure != nil && failure.Location != nil && failure.Location.File == orderingFile:
		return nil, errShape
	}
	return result, err
}

// documentOf returns the input document and the time of the decision. An
// object is converted only as far as the policy reads it.
func documentOf(input any) (ast.Value, time.Time, error) {
	now := time.Now()
	if call, ok := input.(Input); ok {
		if !call.Now.IsZero() {
			now = call.Now
		}
		return ast.LazyObject(call.document(now)), now, nil
	}
	value, err := canon.Decode(input)
	if err != nil {
		return nil, now, err
	}
	document, err := ast.InterfaceToValue(value)
	return document, now, err
}
