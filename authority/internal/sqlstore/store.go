// Package sqlstore is the store contract on a SQL database: the tables, the
// queries, group commit and wake-ups. A store's own package connects, creates the
// tables, and applies writes in the way that is quick for its database.
package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ailens/ailens/authority"
)

// ErrClosed is the error of a store that has been closed.
var ErrClosed = errors.New("the store is closed")

// A Querier reads the tables.
type Querier interface {
	// Query calls each for every row, until it returns false.
	Query(ctx context.Context, query string, args []any, each func(Scanner) bool) error
	// Explain adds to a database's error what its user needs to know.
	Explain(error) error
}

// A Scanner is one row of a query's result.
type Scanner interface{ Scan(fields ...any) error }

// A Database is what differs between stores.
type Database interface {
	Querier
	// Now returns the time by which deadlines are judged.
	Now(ctx context.Context) (time.Time, error)
	// Plan may look at a change on its caller's goroutine, before it is queued.
	Plan(*Change)
	// Commit excludes all other writers, runs the changes that it can then take as
	// if one after another, and makes the writes of those that succeed durable.
	// Because writers take turns, positions rise in the order of commits. Only the
	// wait for a turn ends with ctx. Calls do not overlap.
	Commit(ctx context.Context, changes iter.Seq[*Change]) error
	// Listen calls wake when another process may have committed, or PollInterval has
	// changed. It returns when ctx ends, or sooner if the database cannot tell.
	Listen(ctx context.Context, wake func())
	// PollInterval is how soon to look for commits that Listen has not told of.
	PollInterval() time.Duration
	Close() error
}

// A Store implements [authority.Store].
type Store struct {
	db   Database
	salt []byte

	queue      chan *Change
	callers    atomic.Int32 // those inside Update
	committing sync.Mutex

	watchers watchers

	closed context.Context
	close  context.CancelFunc
	done   sync.WaitGroup
}

// New takes over a database that has the tables in [Schema].
func New(ctx context.Context, db Database) (_ *Store, err error) {
	s := &Store{db: db, queue: make(chan *Change)}
	if s.salt, err = first(query(s.reader(ctx), selectSalt, itself[[]byte])); err == nil && s.salt == nil {
		err = db.Explain(errors.New("it is damaged: its salt is missing"))
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	s.watchers.poke = make(chan struct{}, 1)
	s.closed, s.close = context.WithCancel(context.Background())
	s.done.Go(s.write)
	s.done.Go(s.watch)
	return s, nil
}

// Salt implements [authority.Store].
func (s *Store) Salt() []byte { return s.salt }

// View implements [authority.Store].
func (s *Store) View(ctx context.Context, read func(authority.Viewer) error) (err error) {
	if s.closed.Err() != nil {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	r := s.reader(ctx)
	if r.now, err = s.db.Now(ctx); err != nil {
		return s.db.Explain(err)
	}
	return read(r)
}

func (s *Store) reader(ctx context.Context) reader { return reader{ctx: ctx, db: s.db} }

// Close waits for the transaction under way, and closes the database.
func (s *Store) Close() error {
	s.close()
	s.done.Wait()
	s.committing.Lock()
	defer s.committing.Unlock()
	return s.db.Close()
}

// CheckVersion refuses a store of another format.
func CheckVersion(version int) error {
	if version != Version {
		return fmt.Errorf("it has format version %d, and this release reads version %d; use a newer release", version, Version)
	}
	return nil
}
