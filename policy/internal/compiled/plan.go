package compiled

import (
	"context"
	"errors"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/ir"
	"github.com/open-policy-agent/opa/v1/rego"
)

// OPA's planner is internal. The way to its output is to be a target of package
// rego, which hands the plan to the plugin of that name.
const target = "ailens-compiled"

func init() { rego.RegisterPlugin(target, planTaker{}) }

type planTaker struct{}

// A takenPlan carries the plan out of the plugin, as the error that ends the
// preparation.
type takenPlan struct{ *ir.Policy }

func (takenPlan) Error() string { return "the plan was taken" }

func (planTaker) IsTarget(name string) bool { return name == target }

func (planTaker) PrepareForEval(_ context.Context, plan *ir.Policy, _ ...rego.PrepareOption) (rego.TargetPluginEval, error) {
	return nil, takenPlan{plan}
}

func planOf(policy *ast.Compiler, rules []ast.Ref) (*ir.Policy, error) {
	var query ast.Body
	for _, rule := range rules {
		query.Append(ast.NewExpr(ast.NewTerm(rule)))
	}
	_, err := rego.New(rego.Compiler(policy), rego.ParsedQuery(query), rego.Target(target)).PrepareForEval(context.Background())
	if taken, ok := errors.AsType[takenPlan](err); ok {
		return taken.Policy, nil
	}
	return nil, errors.Join(errors.New("not planned"), err)
}

// A place is where something stands in the source. It is all that ties a
// statement of the plan to the rule or term that it came from.
type place struct {
	file     string
	row, col int
}

func placeOf(at *ast.Location) place { return place{at.File, at.Row, at.Col} }

func (c *compiler) placeOf(stmt ir.Stmt) place {
	at := stmt.GetLocation()
	return place{c.plan.Static.Files[at.File].Value, at.Row, at.Col}
}

// only returns the statements of stmt, if it is a block statement with one block.
func only(stmt ir.Stmt) []ir.Stmt {
	if s, ok := stmt.(*ir.BlockStmt); ok && len(s.Blocks) == 1 {
		return s.Blocks[0].Stmts
	}
	return nil
}

// flatten takes each lookup in data out of its two blocks. They leave room for
// rules at the same path, which vet has ruled out.
//
//	block { block { lookups; break 1 }; break 1 }
func flatten(stmts []ir.Stmt) (flat []ir.Stmt) {
	breaks := func(stmts []ir.Stmt) bool {
		if len(stmts) == 0 {
			return false
		}
		last, ok := stmts[len(stmts)-1].(*ir.BreakStmt)
		return ok && last.Index == 1
	}
	for _, stmt := range stmts {
		if outer := only(stmt); len(outer) == 2 && breaks(outer) && breaks(only(outer[0])) {
			inner := only(outer[0])
			flat = append(flat, inner[:len(inner)-1]...)
		} else {
			flat = append(flat, stmt)
		}
	}
	return flat
}

// fills reports whether stmt, or a statement inside it, adds to a collection.
func fills(stmt ir.Stmt, collection ir.Local) bool {
	var blocks []*ir.Block
	switch s := stmt.(type) {
	case *ir.ArrayAppendStmt:
		return s.Array == collection
	case *ir.SetAddStmt:
		return s.Set == collection
	case *ir.ObjectInsertOnceStmt:
		return s.Object == collection
	case *ir.BlockStmt:
		blocks = s.Blocks
	case *ir.ScanStmt:
		blocks = []*ir.Block{s.Block}
	}
	for _, block := range blocks {
		if n := len(block.Stmts); n > 0 && fills(block.Stmts[n-1], collection) { // adding comes last
			return true
		}
	}
	return false
}
