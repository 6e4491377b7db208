package sqlstore

import (
	"context"
	"sync/atomic"

	"github.com/ailens/ailens/authority"
)

// maxBatch bounds how long one process keeps the others from writing.
const maxBatch = 256

// An update is one caller's part of a group commit.
type update struct {
	change func(authority.Reader) (authority.Writes, error)
	// taken is set by whoever comes first: the writer, which then owes an
	// answer, or a caller who gives up.
	taken  atomic.Bool
	err    error
	answer chan error
}

// Update implements [authority.Store]. Callers that arrive during one commit
// share the next, and its sync. No timer is involved, so a lone caller never waits.
func (s *Store) Update(ctx context.Context, change func(authority.Reader) (authority.Writes, error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	u := &update{change: change, answer: make(chan error, 1)}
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
		if u.taken.CompareAndSwap(false, true) {
			return ctx.Err()
		}
		return <-u.answer
	}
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
func (s *Store) commit(u *update) {
	if err := s.dialect.Begin(s.closed, s.writer); err != nil {
		u.answer <- s.dialect.Explain(err)
		return
	}
	var batch []*update
	var err error
	for ; u != nil; u = s.next(err == nil && len(batch) < maxBatch) {
		if !u.taken.CompareAndSwap(false, true) {
			continue
		}
		batch = append(batch, u)
		var writes authority.Writes
		if writes, u.err = u.change(s.reader(&s.inTxn)); u.err == nil {
			err = s.inTxn.apply(writes)
		}
	}
	if err == nil {
		_, err = s.writer.ExecContext(context.Background(), "COMMIT")
	}
	if err != nil {
		_, _ = s.writer.ExecContext(context.Background(), "ROLLBACK") // the database may have done so itself
	}
	s.watchers.wake()
	for _, u := range batch {
		if err != nil {
			u.err = s.dialect.Explain(err)
		}
		u.answer <- u.err
	}
}

func (s *Store) next(room bool) *update {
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
