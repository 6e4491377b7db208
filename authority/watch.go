package authority

import (
	"context"
	"iter"
	"time"
)

// pageSize is how many rows or changes are taken at a time.
const pageSize = 128

// Get returns a request as it stands.
func (a *Authority) Get(ctx context.Context, id string) (Request, error) {
	r, _, err := a.get(ctx, id)
	if err != nil {
		return Request{}, err
	}
	return r.Request, nil
}

// get also returns how long the record will stay as it is if no one acts. It
// writes only if a deadline has passed.
func (a *Authority) get(ctx context.Context, id string) (r *record, calm time.Duration, err error) {
	err = a.store.View(ctx, func(reader Viewer) (err error) {
		if r, err = readRecord(reader, id); err == nil {
			calm = until(r.due(), reader.Now())
		}
		return err
	})
	if err == nil && calm <= 0 {
		_, err = a.update(ctx, func(t *txn) (_ *record, err error) {
			r, err = t.load(id)
			return r, err
		})
	}
	return r, calm, err
}

// until is capped, since a timer does not count the time that a laptop sleeps.
func until(due, now time.Time) time.Duration {
	const longest = time.Minute
	if due.IsZero() {
		return longest
	}
	return min(due.Sub(now), longest)
}

// Pending yields the requests that await a person, oldest first.
func (a *Authority) Pending(ctx context.Context) iter.Seq2[Request, error] {
	return a.inState(ctx, Pending)
}

func (a *Authority) inState(ctx context.Context, state State) iter.Seq2[Request, error] {
	return func(yield func(Request, error) bool) {
		ids, err := view(ctx, a, func(reader Viewer) ([]string, error) { return reader.Find(string(state)) })
		for i := 0; err == nil && i < len(ids); i++ {
			var req Request
			if req, err = a.Get(ctx, ids[i]); req.State == state && !yield(req, nil) {
				return
			}
		}
		if err != nil {
			yield(Request{}, err)
		}
	}
}

// Wait blocks while a request is pending or running, and returns it. A rejection
// is no error of the wait's: see [Request.Err]. If ctx ends first, only the waiting stops.
func (a *Authority) Wait(ctx context.Context, id string) (Request, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed, err := a.store.Watch(ctx, id)
	for err == nil {
		r, calm, failed := a.get(ctx, id)
		switch {
		case failed != nil:
			return Request{}, failed
		case r.undelivered():
			return a.updateRequest(ctx, id, func(_ *txn, r *record) error { r.deliver(); return nil })
		case r.State != Pending && r.State != Running:
			return r.Request, nil
		}
		err = pause(ctx, changed, calm)
	}
	return Request{}, err
}

func pause(ctx context.Context, changed <-chan struct{}, longest time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-changed:
	case <-time.After(longest):
	}
	return nil
}

// A Change is a request's move to a new state.
type Change struct {
	Cursor  int64
	Request string
	State   State
}

// Follow yields every change after a cursor, zero for the beginning, in order,
// and waits for more until ctx ends. Expiry is a change too. A host that saves
// the Cursor of each change that it has handled misses none across a restart.
func (a *Authority) Follow(ctx context.Context, after int64) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		changed, err := a.store.Watch(ctx, "")
		for after := after; err == nil; {
			var calm time.Duration
			var entries []Entry
			if _, calm, err = a.sweep(ctx); err == nil {
				entries, err = view(ctx, a, func(reader Viewer) ([]Entry, error) { return reader.Changes(after, pageSize) })
			}
			for _, e := range entries {
				if after = e.Position; !yield(Change{e.Position, e.Run, e.State}, nil) {
					return
				}
			}
			if err == nil && len(entries) == 0 {
				err = pause(ctx, changed, calm)
			}
		}
		yield(Change{}, err)
	}
}

// sweep records the deadlines that have passed, and returns the time to the next.
func (a *Authority) sweep(ctx context.Context) (expired int, calm time.Duration, err error) {
	for {
		var overdue []Row
		err = a.store.View(ctx, func(reader Viewer) error {
			rows, err := reader.Due(pageSize)
			calm = until(time.Time{}, reader.Now())
			for _, row := range rows {
				if calm = until(row.Due, reader.Now()); calm > 0 {
					break
				}
				overdue = append(overdue, row)
			}
			return err
		})
		if err != nil || overdue == nil {
			return expired, calm, err
		}
		_, err = a.update(ctx, func(t *txn) (*record, error) { return nil, t.loadEach(overdue, func(*record) {}) })
		if expired += len(overdue); err != nil {
			return expired, 0, err
		}
	}
}

func view[T any](ctx context.Context, a *Authority, read func(Viewer) (T, error)) (value T, err error) {
	err = a.store.View(ctx, func(reader Viewer) (err error) {
		value, err = read(reader)
		return err
	})
	return value, err
}
