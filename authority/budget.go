package authority

import (
	"encoding/json/v2"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/trace"
)

// A Budget caps what may start without approval: in any stretch of time as long as
// Window, the amounts charged to Key add up to Max at most. Sums are exact in
// decimal. The same key with another window is another budget.
//
// A charge is made when the job starts, and stays however the job ends. An
// approved job is not charged.
type Budget struct {
	Key    string        `json:"key"`
	Amount float64       `json:"amount"`
	Max    float64       `json:"max"`
	Window time.Duration `json:"window"`
}

func (b Budget) check() error {
	if b.Key == "" || b.Window <= 0 || !(b.Amount >= 0 && b.Max >= 0) || math.IsInf(b.Amount, 0) || math.IsInf(b.Max, 0) {
		return fmt.Errorf("authority: the budget %.80q needs a key, a window, and an amount and a maximum from 0", b.Key)
	}
	return nil
}

func decimal(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

func exact(x float64) *big.Rat {
	r, _ := new(big.Rat).SetString(decimal(x))
	return r
}

// A ledger is the charges that still count against a budget: the body of a row.
type ledger struct {
	Charges []charge `json:"charges"`

	id      string
	version int64
	dirty   bool
}

// A charge stands for all those made within a hundredth of a window, and lasts as
// long as the latest of them. So a ledger stays small, and errs towards asking.
type charge struct {
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	Amount *big.Rat  `json:"amount"`
}

const (
	chargesPerWindow = 100
	ledgersKey       = "budgets"
)

// ledger returns a ledger without the charges that have run out.
func (t *txn) ledger(id string) (*ledger, error) {
	if i := slices.IndexFunc(t.ledgers, func(l *ledger) bool { return l.id == id }); i >= 0 {
		return t.ledgers[i], nil
	}
	row, err := t.reader.Row(id)
	if err != nil {
		return nil, err
	}
	l := &ledger{id: id, version: row.Version}
	if row.ID != "" {
		if err := json.Unmarshal(row.Body, l); err != nil {
			return nil, fmt.Errorf("authority: the store's record of %s is damaged: %w", id, err)
		}
	}
	l.Charges = slices.DeleteFunc(l.Charges, func(c charge) bool { return !t.now.Before(c.Until) })
	t.ledgers = append(t.ledgers, l)
	return l, nil
}

// add charges a budget, and reports whether it is still kept.
func (l *ledger) add(b Budget, now time.Time) bool {
	if n := len(l.Charges); n == 0 || now.Sub(l.Charges[n-1].Since) >= b.Window/chargesPerWindow {
		l.Charges = append(l.Charges, charge{Since: now, Amount: new(big.Rat)})
	}
	last := &l.Charges[len(l.Charges)-1]
	last.Amount.Add(last.Amount, exact(b.Amount))
	if until := now.Add(b.Window); until.After(last.Until) {
		last.Until = until
	}
	spent := new(big.Rat)
	for _, c := range l.Charges {
		spent.Add(spent, c.Amount)
	}
	return spent.Cmp(exact(b.Max)) <= 0
}

func (l *ledger) row() (Row, error) {
	body, err := json.Marshal(l)
	return Row{ID: l.id, Version: l.version, Keys: []string{ledgersKey}, Body: body}, err
}

// charge charges all of an allowed request's budgets, or none. If one would be
// exceeded, the request awaits approval instead.
func (t *txn) charge(r *record) error {
	if len(r.Budgets) == 0 {
		return nil
	}
	var charged, exceeded trace.Budgets
	var reasons []string
	for _, b := range r.Budgets {
		name := canon.Sum("ailens budget v1", t.store.Salt(), []byte(b.Key), []byte(b.Window.String()))
		l, err := t.ledger("budget:" + name)
		if err != nil {
			return err
		}
		if charged.Digests = append(charged.Digests, name); !l.add(b, t.now) {
			exceeded.Digests = append(exceeded.Digests, name)
			reasons = append(reasons, fmt.Sprintf("%s more would exceed the budget %q of %s in %v", decimal(b.Amount), b.Key, decimal(b.Max), b.Window))
		}
	}
	if reasons != nil {
		t.log(r, trace.Draft{Type: trace.BudgetExceeded, Data: exceeded, Content: Details{Reasons: reasons}})
		return t.escalate(r, reasons)
	}
	for _, l := range t.ledgers {
		l.dirty = true
	}
	t.log(r, trace.Draft{Type: trace.BudgetCharged, Data: charged, Content: struct {
		Budgets []Budget `json:"budgets"`
	}{r.Budgets}})
	return nil
}

// escalate makes an allowed request, under its lease, into one that awaits a person.
func (t *txn) escalate(r *record, reasons []string) error {
	t.release(r)
	if err := t.hold(r, nil); err != nil {
		t.close(r, Revoked, err, "")
		return err
	}
	r.Held, r.Reasons, r.Expires = true, reasons, t.now.Add(t.limits.RequestTTL)
	t.log(r, trace.Draft{Type: trace.RequestHeld, Data: trace.Request{Digest: r.Digest, Held: true, Expires: r.Expires}})
	r.become(Pending)
	return ErrPending
}
