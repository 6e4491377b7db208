package authority

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/ailens/ailens/trace"
)

// Prune deletes the finished runs in which nothing has happened for age, with
// their requests, and returns how many. Each transaction leaves an event that says so.
//
// It keeps a request that is open, running or [OutcomeUnknown], one whose outcome a
// repeated call would still get, and every charge that counts against a budget.
// A grant goes with its request, which is unknown from then on. So does an
// idempotency key: age must be longer than any redelivery can take.
func (a *Authority) Prune(ctx context.Context, age time.Duration) (pruned int, err error) {
	if age < 0 {
		return 0, errors.New("authority: the age to prune at cannot be negative")
	}
	if _, _, err := a.sweep(ctx); err != nil {
		return 0, err
	}
	cutoff, err := view(ctx, a, func(v Viewer) (time.Time, error) { return v.Now().Add(-age).UTC(), nil })
	if err != nil || cutoff.Unix() <= 0 {
		return 0, err
	}
	// IDs only narrow the search, since they go by the clocks of hosts.
	var newest ulid.ULID
	if err := newest.SetTime(ulid.Timestamp(cutoff) + 1); err != nil {
		return 0, err
	}
	for before := newest.String(); ; {
		ids, err := a.Runs(ctx, before, 4*pageSize)
		if err != nil {
			return pruned, err
		} else if len(ids) == 0 {
			return pruned, a.pruneLedgers(ctx)
		}
		before = ids[len(ids)-1]
		n, err := a.prune(ctx, ids, cutoff)
		if pruned += n; err != nil {
			return pruned, err
		}
	}
}

// prune takes newer runs first, so an edit comes before the request that it replaced.
func (a *Authority) prune(ctx context.Context, ids []string, cutoff time.Time) (pruned int, err error) {
	// The judging is done outside the transaction, which others wait for. That has
	// only to see that nothing has changed.
	seen := map[string]Row{}
	err = a.store.View(ctx, func(v Viewer) error {
		for _, id := range ids {
			if row, finished, err := finishedBy(v, id, cutoff, seen); err != nil {
				return err
			} else if finished {
				seen[id] = row
			}
		}
		return nil
	})
	if err != nil || len(seen) == 0 {
		return 0, err
	}
	_, err = a.update(ctx, func(t *txn) (*record, error) {
		var unread error
		for id, was := range seen {
			row, err := t.reader.Row(was.ID) // all are asked for, so that a store can fetch them together
			if unread = cmp.Or(unread, err); row.Version == was.Version {
				t.drop = append(t.drop, id, hostRunID(id))
			}
		}
		pruned = len(t.drop) / 2
		t.log(t.newRun(), trace.Draft{Type: trace.StorePruned, Data: trace.Pruned{Runs: pruned, Before: cutoff}})
		return nil, unread
	})
	if err != nil {
		return 0, err
	}
	return pruned, nil
}

// finishedBy reports whether a run may go, and returns the row that would change
// if that stopped being so.
func finishedBy(v Viewer, id string, cutoff time.Time, going map[string]Row) (row Row, finished bool, err error) {
	if row, err = v.Row(id); err != nil {
		return row, false, err
	}
	if row.ID == "" {
		return hostRunFinishedBy(v, id, cutoff)
	}
	r, err := decodeRecord(row)
	switch {
	case err != nil:
		return row, false, err
	case r.State.Open(), r.State == Running, r.State == OutcomeUnknown, r.Updated.After(cutoff), r.undelivered() && v.Now().Before(r.Expires):
		return row, false, nil
	case r.ReplacedBy == "" || going[r.ReplacedBy].ID != "":
		return row, true, nil
	}
	edit, err := v.Row(r.ReplacedBy) // to which this one's keys lead
	return row, edit.ID == "", err
}

func hostRunFinishedBy(v Viewer, id string, cutoff time.Time) (row Row, finished bool, err error) {
	if row, err = v.Row(hostRunID(id)); err != nil {
		return row, false, err
	}
	var updated time.Time
	if row.ID != "" {
		err = updated.UnmarshalText(row.Body)
	} else { // it was stored whole
		err = scan(v, id, func(e trace.Event) error { updated = e.Time; return nil })
	}
	row.ID = hostRunID(id)
	return row, !updated.After(cutoff), err
}

// pruneLedgers deletes the budgets against which nothing counts any more.
func (a *Authority) pruneLedgers(ctx context.Context) error {
	all, err := view(ctx, a, func(v Viewer) ([]string, error) { return v.Find(ledgersKey) })
	for ids := range slices.Chunk(all, pageSize) {
		_, err = a.update(ctx, func(t *txn) (*record, error) {
			for _, id := range ids {
				if l, err := t.ledger(id); err != nil {
					return nil, err
				} else if len(l.Charges) == 0 {
					t.drop = append(t.drop, id)
				}
			}
			return nil, nil
		})
		if err != nil {
			break
		}
	}
	return err
}
