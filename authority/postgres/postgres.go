// Package postgres is the store for several machines: any number of hosts, workers
// and approvers share one PostgreSQL database.
//
// Writers take turns under one lock, and each process commits all its waiting
// callers in its turn. Every deadline uses the database's clock. A pooler in
// transaction mode needs no settings: waiters are woken by LISTEN on a direct
// connection, and poll behind a pooler. It needs PostgreSQL 14 or later.
package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/internal/sqlstore"
)

const (
	// retryDelay is the pause between attempts to connect.
	retryDelay = 50 * time.Millisecond
	// patience is how long a call waits for a database that cannot be reached,
	// so that a restart loses no job's outcome.
	patience = 10 * time.Second
	// turnTimeout bounds a transaction, with the wait for its turn.
	turnTimeout = 30 * time.Second
	// idleTimeout is how long a host that has frozen or been cut off in its turn
	// keeps the others waiting.
	idleTimeout = "5s"
	// lockTimeout is how often those who wait look for such a host.
	lockTimeout = "3s"
)

// A Store is a connected database.
type Store struct {
	authority.Store
	close func() error
}

// Close waits for the commit under way. It closes the pool if [Open] made it.
func (s *Store) Close() error { return s.close() }

// Open is [New] on a pool of its own. The URL is read as libpq reads it, with the
// PG environment variables and the password file. No error quotes it.
func Open(ctx context.Context, url string) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil || spills(url, config.ConnConfig) {
		return nil, errors.New("the store's URL is malformed, or names a file or setting that cannot be used: " +
			"write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any @ / ? # or % in a value percent-encoded")
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = patience
	}
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	return newStore(ctx, &database{pool: pool, owned: true})
}

// spills reports whether part of a password may be taken for the name of a host or
// a database, which errors do quote.
func spills(url string, read *pgx.ConnConfig) bool {
	if strings.Contains(strings.ToLower(read.Host+read.Database+read.User), "password=") { // as after & in place of ?
		return true
	}
	_, rest, _ := strings.Cut(url, "://")
	last := strings.LastIndex(rest, "@")
	return last >= 0 && strings.Contains(rest[:last], ":") && strings.ContainsAny(rest[:last], "@/?#")
}

// New returns the store in a pool's database. If the search path has none, it
// creates the tables, whose names begin with "ailens_"; hosts may start together.
// Otherwise it needs no right to create anything, and leaves a newer store untouched.
// Once a caller has waited for a change, the store keeps one more connection, outside the pool.
func New(ctx context.Context, pool *pgxpool.Pool) (*Store, error) {
	return newStore(ctx, &database{pool: pool})
}

func newStore(ctx context.Context, db *database) (*Store, error) {
	db.sender, db.pacing = rand.Text(), cmp.Or(db.pacing, usualPacing)
	err := pgx.BeginTxFunc(ctx, db.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if err := migrate(ctx, tx); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `SELECT 'ailens_' || 'ailens_log'::regclass::oid`, unprepared).Scan(&db.channel)
	})
	if err != nil {
		return nil, errors.Join(db.Explain(err), db.Close())
	}
	s, err := sqlstore.New(ctx, db)
	if err != nil {
		return nil, err
	}
	return &Store{s, s.Close}, nil
}
