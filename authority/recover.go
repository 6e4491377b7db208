package authority

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/ailens/ailens/internal/canon"
)

// Unresolved yields the requests whose outcome is [OutcomeUnknown], oldest first.
func (a *Authority) Unresolved(ctx context.Context) iter.Seq2[Request, error] {
	return func(yield func(Request, error) bool) {
		if _, _, err := a.sweep(ctx); err != nil {
			yield(Request{}, err)
			return
		}
		a.inState(ctx, OutcomeUnknown)(yield)
	}
}

// Resolve records, in a person's name, what really became of a job whose outcome
// is [OutcomeUnknown]: [Completed] or [Failed]. It runs nothing and frees no grant. The
// note is content, and takes the place of the tool's output or error.
func (a *Authority) Resolve(ctx context.Context, id, by string, outcome State, note string) error {
	var output []byte
	var failure error
	switch {
	case by == "" || outcome != Completed && outcome != Failed:
		return fmt.Errorf("authority: resolving needs a person's name, and the outcome %s or %s", Completed, Failed)
	case outcome == Failed:
		failure = errors.New(note)
	case note != "":
		output = canon.AppendString(nil, note)
	}
	_, err := a.updateRequest(ctx, id, func(t *txn, r *record) error {
		switch {
		case r.State == OutcomeUnknown:
			r.ResolvedBy = by
			t.finish(r, output, failure)
		case r.State != outcome || r.ResolvedBy == "": // else the wish is already granted
			return fmt.Errorf("%w: request %s is %s", ErrOutcomeKnown, r.ID, r.State)
		}
		return nil
	})
	return err
}

// RevokeAll revokes every request that is open, and returns how many. It is for a
// store that has gone back in time, in which any of them may have run already.
func (a *Authority) RevokeAll(ctx context.Context, by string) (revoked int, err error) {
	rows, err := view(ctx, a, func(v Viewer) ([]Row, error) { return v.Due(math.MaxInt32) }) // each has a deadline
	if err != nil {
		return 0, err
	}
	why := fmt.Errorf("%w: all open requests were withdrawn, and this one may have run; check before making it again", ErrRevoked)
	for rows := range slices.Chunk(rows, pageSize) {
		var closed int
		_, err := a.update(ctx, func(t *txn) (*record, error) {
			closed = 0
			return nil, t.loadEach(rows, func(r *record) {
				if r.State.Open() {
					t.close(r, Revoked, why, by)
					closed++
				}
			})
		})
		if err != nil {
			return revoked, err
		}
		revoked += closed
	}
	return revoked, nil
}
