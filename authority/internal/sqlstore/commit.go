package sqlstore

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/ailens/ailens/authority"
)

// maxBatch bounds how long one process keeps the others from writing.
const maxBatch = 256

// A Change is one caller's part of a group commit.
type Change struct {
	Run func(authority.Reader) (authority.Writes, error)
	Err error // what Run last returned
	// IDs and Keys are what Run is expected to read first, if the database plans ahead.
	IDs, Keys []string

	taken  atomic.Bool
	answer chan error
}

// Take reports whether the change is still wanted. It is true for whoever comes
// first: the writer, which may then run it, or a caller who gives up.
func (c *Change) Take() bool { return c.taken.CompareAndSwap(false, true) }

// Update implements [authority.Store]. Callers that arrive during one commit
// share the next, and its sync. No timer is involved, so a lone caller never waits.
func (s *Store) Update(ctx context.Context, change func(authority.Reader) (authority.Writes, error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	u := &Change{Run: change}
	s.db.Plan(u)
	defer s.callers.Add(-1)
	if s.callers.Add(1) == 1 && s.committing.TryLock() {
		defer s.committing.Unlock()
		return s.commitAlone(ctx, u)
	}
	u.answer = make(chan error, 1)
	select {
	case s.queue <- u:
	case <-ctx.Done():
		return ctx.Err()
	case <-s.closed.Done():
		return ErrClosed
	}
	select {
	case err := <-u.answer:
		return err
	case <-ctx.Done():
		if u.Take() {
			return ctx.Err()
		}
		return <-u.answer
	}
}

// commitAlone spares a lone caller the trip to the writer's goroutine and back.
func (s *Store) commitAlone(ctx context.Context, u *Change) error {
	if s.closed.Err() != nil {
		return ErrClosed
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.closed, cancel)()
	err := s.db.Commit(waiting, slices.Values([]*Change{u}))
	s.watchers.wake()
	switch {
	case err == nil:
		return u.Err
	case ctx.Err() != nil && u.Take():
		return ctx.Err()
	}
	return s.db.Explain(err)
}

func (s *Store) write() {
	for {
		select {
		case u := <-s.queue:
			s.commit(u)
		case <-s.closed.Done():
			return
		}
	}
}

// commit runs u, and whatever else is waiting, in one transaction. A change that
// fails has written nothing and fails alone. A write that fails fails them all.
func (s *Store) commit(u *Change) {
	s.committing.Lock()
	defer s.committing.Unlock()
	var batch []*Change
	var asked bool
	changes := func(yield func(*Change) bool) {
		asked = true
		for ; u != nil; u = s.next(len(batch) < maxBatch) {
			if batch = append(batch, u); !yield(u) {
				return
			}
		}
	}
	err := s.db.Commit(s.closed, changes)
	if !asked { // all who queued meanwhile have waited as long
		changes(func(*Change) bool { return true })
	}
	s.watchers.wake()
	for _, u := range batch {
		if err != nil {
			u.Err = s.db.Explain(err)
		}
		u.answer <- u.Err
	}
}

func (s *Store) next(room bool) *Change {
	if !room {
		return nil
	}
	select {
	case u := <-s.queue:
		return u
	default:
		return nil
	}
}
