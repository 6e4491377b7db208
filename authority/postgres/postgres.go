// Package postgres is the store for several machines: any number of hosts, workers
// and approvers share one PostgreSQL database.
//
// Writers take turns under one lock, and each process commits all its waiting
// callers in its turn. Every deadline uses the database's clock. Nothing depends
// on a session, so a pooler in transaction mode needs no settings.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/internal/sqlstore"
)

const (
	// pollInterval is how soon another process's commit is noticed.
	pollInterval = 50 * time.Millisecond
	// patience is how long a call waits for a database that cannot be reached,
	// so that a restart loses no job's outcome.
	patience = 10 * time.Second
	// turnTimeout bounds a transaction, with the wait for its turn.
	turnTimeout = 30 * time.Second
	// idleTimeout is how long a host that has frozen or been cut off in its turn
	// keeps the others waiting.
	idleTimeout = "5s"
	// setupLock is the advisory lock under which the tables are made: "AILN".
	setupLock = 0x41494c4e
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
func New(ctx context.Context, pool *pgxpool.Pool) (*Store, error) {
	return newStore(ctx, &database{pool: pool})
}

func newStore(ctx context.Context, db *database) (*Store, error) {
	options := pgx.TxOptions{IsoLevel: pgx.ReadCommitted}
	if err := pgx.BeginTxFunc(ctx, db.pool, options, func(tx pgx.Tx) error { return migrate(ctx, tx) }); err != nil {
		return nil, errors.Join(db.Explain(err), db.Close())
	}
	s, err := sqlstore.New(ctx, db, pollInterval)
	if err != nil {
		return nil, err
	}
	return &Store{s, s.Close}, nil
}

// types are PostgreSQL's for those in the schema. IDs sort by their bytes.
var types = strings.NewReplacer(
	"INTEGER PRIMARY KEY", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
	"INTEGER", "BIGINT", "BLOB", "BYTEA", "TEXT", `TEXT COLLATE "C"`, " WITHOUT ROWID", "",
)

func migrate(ctx context.Context, tx pgx.Tx) error {
	if _, err := tx.Exec(ctx, fmt.Sprintf("%s; SELECT pg_advisory_xact_lock(%d)", settings, setupLock)); err != nil {
		return err
	}
	var exists bool
	err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_tables
		WHERE tablename = 'ailens_store' AND schemaname = ANY (current_schemas(false)))`, unprepared).Scan(&exists)
	if err != nil {
		return err
	}
	if !exists {
		salt := make([]byte, 32)
		rand.Read(salt)
		_, err = tx.Exec(ctx, fmt.Sprintf(`%s ALTER TABLE ailens_store ADD version BIGINT NOT NULL;
			ALTER TABLE ailens_log SET (toast_tuple_target = 8160); -- compressing a call's events costs more than it saves
			INSERT INTO ailens_store VALUES (decode('%x', 'hex'), %d)`, types.Replace(sqlstore.Schema), salt, sqlstore.Version))
		return err
	}
	var version int
	if err = tx.QueryRow(ctx, `SELECT version FROM ailens_store`, unprepared).Scan(&version); err == nil {
		err = sqlstore.CheckVersion(version)
	}
	return err
}
