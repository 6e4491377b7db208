// Package sqlstore is the store contract on database/sql: the SQL, group commit
// and wake-ups. A store's own package opens the database and creates the tables.
package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"

	"github.com/ailens/ailens/authority"
)

// ErrClosed is the error of a store that has been closed.
var ErrClosed = errors.New("the store is closed")

// A Dialect is what differs between databases.
type Dialect struct {
	// WriterSetup is run once on the connection that writes.
	WriterSetup string
	// Begin starts a transaction that excludes all other writers.
	Begin func(ctx context.Context, conn *sql.Conn) error
	// Explain adds to a database's error what its user needs to know.
	Explain func(error) error
}

// A Store implements [authority.Store].
type Store struct {
	db      *sql.DB
	dialect Dialect
	salt    []byte

	pool   statements // for reading outside a transaction
	writer *sql.Conn
	inTxn  statements // on writer
	queue  chan *update

	watchers watchers

	closed context.Context
	close  context.CancelFunc
	done   sync.WaitGroup
}

// New takes over a database that has the tables in [Schema].
func New(ctx context.Context, db *sql.DB, dialect Dialect) (_ *Store, err error) {
	s := &Store{db: db, dialect: dialect, queue: make(chan *update)}
	s.watchers.poke = make(chan struct{}, 1)
	s.closed, s.close = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			err = errors.Join(dialect.Explain(err), s.Close())
		}
	}()
	if err := db.QueryRowContext(ctx, `SELECT salt FROM store`).Scan(&s.salt); err != nil {
		return nil, err
	}
	if s.writer, err = db.Conn(ctx); err != nil {
		return nil, err
	}
	if _, err := s.writer.ExecContext(ctx, dialect.WriterSetup); err != nil {
		return nil, err
	}
	if err := errors.Join(s.pool.prepare(ctx, db.PrepareContext), s.inTxn.prepare(ctx, s.writer.PrepareContext)); err != nil {
		return nil, err
	}
	s.done.Go(s.write)
	s.done.Go(s.watch)
	return s, nil
}

// Salt implements [authority.Store].
func (s *Store) Salt() []byte { return s.salt }

// View implements [authority.Store].
func (s *Store) View(ctx context.Context, read func(authority.Reader) error) error {
	if s.closed.Err() != nil {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return read(s.reader(&s.pool))
}

func (s *Store) reader(on *statements) reader { return reader{on, time.Now(), s.dialect.Explain} }

// Close waits for the transaction under way, and closes the database.
func (s *Store) Close() error {
	s.close()
	s.done.Wait()
	s.pool.close()
	s.inTxn.close()
	if s.writer != nil {
		_ = s.writer.Close() // it only goes back to the pool
	}
	return s.db.Close()
}
