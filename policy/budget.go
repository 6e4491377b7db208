package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
)

// A Budget caps the sum of the amounts that calls may charge to a key, without
// approval, in any stretch of time as long as Window. A policy only states it:
// whoever starts the call must keep the count.
type Budget struct {
	Key    string
	Amount float64
	Max    float64
	Window time.Duration
}

// MarshalJSON writes the budget as a policy states it.
func (b Budget) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{"key": b.Key, "amount": b.Amount, "max": b.Max, "window": b.Window.String()})
}

func (b Budget) String() string {
	plain := func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
	return fmt.Sprintf("charging %s to %q, of %s in %v", plain(b.Amount), b.Key, plain(b.Max), b.Window)
}

// undefinedAt is the key of the entry that stands for an undefined one.
const undefinedAt = "lens_undefined_at"

// guardBudgets gives each budget rule a twin that matches when the rule's body does
// and its entry is undefined. Rego would drop that entry, so a call could escape its
// budget by leaving the amount out. It reports whether there were any such rules.
func guardBudgets(rules []*ast.Rule) (guarded bool) {
	for _, rule := range rules {
		if rule.Head.Key == nil || rule.Head.RuleKind() != ast.MultiValue || ast.IsConstant(rule.Head.Key.Value) {
			continue
		}
		twin := rule.Copy()
		twin.Head.Location = new(*rule.Head.Location)
		twin.Head.Location.Col *= -1 // the compiled form tells rules apart by their places
		defined := ast.ArrayComprehensionTerm(twin.Head.Key, ast.NewBody(ast.NewExpr(ast.BooleanTerm(true))))
		twin.Body.Append(ast.Equal.Expr(defined.SetLocation(rule.Location), ast.ArrayTerm()).SetLocation(rule.Location))
		place := fmt.Sprintf("%s:%d", rule.Location.File, rule.Location.Row)
		twin.Head.Key, twin.Annotations = ast.ObjectTerm(ast.Item(ast.StringTerm(undefinedAt), ast.StringTerm(place))), nil
		rule.Module.Rules, guarded = append(rule.Module.Rules, twin), true
	}
	return guarded
}

func (d *Decision) readBudget(entry map[string]any) error {
	if place, undefined := entry[undefinedAt]; undefined {
		return fmt.Errorf("the rule at %v applies, but its entry reads a field that this call lacks", place)
	}
	if err := onlyKeys(entry, "key", "amount", "max", "window"); err != nil {
		return err
	}
	var b Budget
	if b.Key, _ = entry["key"].(string); b.Key == "" {
		return errors.New(`an entry must be an object whose "key" is a string that is not empty`)
	}
	window, _ := entry["window"].(string)
	if b.Window, _ = time.ParseDuration(window); b.Window <= 0 {
		return errors.New(`"window" must be a duration such as "90s", "1h" or "168h"`)
	}
	var err error
	if b.Amount, err = quantity(entry, "amount"); err != nil {
		return err
	}
	if b.Max, err = quantity(entry, "max"); err != nil {
		return err
	}
	switch i := slices.IndexFunc(d.Budgets, func(have Budget) bool { return have.Key == b.Key && have.Window == b.Window }); {
	case i < 0:
		d.Budgets = append(d.Budgets, b)
	case d.Budgets[i].Amount != b.Amount:
		return fmt.Errorf("two entries charge different amounts to %q in the same window; give their sum", b.Key)
	default:
		d.Budgets[i].Max = min(d.Budgets[i].Max, b.Max)
	}
	return nil
}

// quantity refuses a negative number, which would refill the budget.
func quantity(entry map[string]any, name string) (float64, error) {
	number, _ := entry[name].(json.Number)
	x, err := number.Float64()
	if err != nil || x < 0 {
		return 0, fmt.Errorf("%q must be a number from 0", name)
	}
	return x, nil
}
