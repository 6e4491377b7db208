package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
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

func (d *Decision) readBudget(entry map[string]any) error {
	if err := onlyKeys(entry, "key", "amount", "max", "window"); err != nil {
		return err
	}
	var b Budget
	if b.Key, _ = entry["key"].(string); b.Key == "" {
		return errors.New(`an entry must be an object whose "key" is a string`)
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
