// Package sqlite is the embedded store: one file, which any number of processes
// on one machine can share. A commit is synced to disk before it is reported.
//
// The file must be on a local disk, since SQLite's write-ahead log needs shared
// memory.
package sqlite

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/internal/sqlstore"
)

const (
	applicationID = 0x41494c4e // "AILN"
	// lockTimeout is how long another process may hold the write lock.
	lockTimeout = 30 * time.Second
	// busyTimeout is how long SQLite waits by itself, for a reader's sake.
	busyTimeout = 5 * time.Second
	// pollInterval is how soon another process's commit is noticed.
	pollInterval = 20 * time.Millisecond
	// maxCheckedBytes keeps opening quick. Damage in a larger file is found
	// when the damaged part is used.
	maxCheckedBytes = 16 << 20
)

// A Store is an open file.
type Store struct {
	authority.Store
	close func() error
}

// Close waits for the commit under way, and closes the file.
func (s *Store) Close() error { return s.close() }

// Open opens the store at path, creating it, readable by its owner only, if
// there is none. A file that is damaged, newer or not a store is left untouched.
func Open(ctx context.Context, path string) (*Store, error) {
	explain := func(err error) error {
		switch code(err) {
		case codes.SQLITE_CORRUPT, codes.SQLITE_NOTADB:
			return fmt.Errorf("the store %s is damaged, or is not a store: %w", path, err)
		}
		return fmt.Errorf("the store %s: %w", path, err)
	}
	db, err := connect(ctx, path)
	if err != nil {
		return nil, explain(err)
	}
	file, err := newDatabase(ctx, db, explain)
	if err != nil {
		return nil, explain(err)
	}
	s, err := sqlstore.New(ctx, file)
	if err != nil {
		return nil, err
	}
	return &Store{s, s.Close}, nil
}

func connect(ctx context.Context, path string) (*sql.DB, error) {
	size, err := create(path)
	if err != nil {
		return nil, err
	}
	// Look first without being able to write: closing a writable connection
	// would fold the log into the file.
	probe, err := open(path, "mode=ro")
	if err != nil {
		return nil, err
	}
	empty, err := inspect(ctx, probe, size <= maxCheckedBytes)
	if err := errors.Join(err, probe.Close()); err != nil {
		return nil, err
	}
	db, err := open(path, "mode=rw&_pragma=synchronous(FULL)&_pragma=fullfsync(1)")
	if err != nil {
		return nil, err
	}
	if err := initialise(ctx, db, empty); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// Closing any descriptor of a file drops the process's locks on it, so no
// goroutine may get as far as SQLite while another is creating the file.
var creating sync.Mutex

func create(path string) (size int64, err error) {
	creating.Lock()
	defer creating.Unlock()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		return 0, f.Close()
	} else if !errors.Is(err, fs.ErrExist) {
		return 0, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	if info.IsDir() {
		return 0, errors.New("it is a folder")
	}
	return info.Size(), nil
}

func open(path, options string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	name := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: fmt.Sprintf("_pragma=busy_timeout(%d)&%s", busyTimeout.Milliseconds(), options),
	}
	return sql.Open("sqlite", name.String())
}

type querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// inspect checks that a database is a store of this version, or is empty.
func inspect(ctx context.Context, db querier, thorough bool) (empty bool, err error) {
	var id, version, tables int
	err = db.QueryRowContext(ctx, `SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&id, &version, &tables)
	switch {
	case err != nil:
		return false, err
	case id == 0 && version == 0 && tables == 0:
		return true, nil
	case id != applicationID:
		return false, errors.New("it is another program's database")
	case version != sqlstore.Version:
		return false, sqlstore.CheckVersion(version)
	case !thorough:
		return false, nil
	}
	var verdict string
	if err = db.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict); err == nil && verdict != "ok" {
		err = fmt.Errorf("it is damaged: %s", strings.Join(strings.Fields(verdict), " "))
	}
	return false, err
}

// initialise turns the log on, and creates the tables unless another process
// gets there first.
func initialise(ctx context.Context, db *sql.DB, empty bool) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	exec := func(statement string) error {
		return whenFree(ctx, func() error {
			_, err := conn.ExecContext(context.Background(), statement)
			return err
		})
	}
	if err := exec("PRAGMA journal_mode = WAL"); err != nil || !empty {
		return err
	}
	if err := exec("BEGIN IMMEDIATE"); err != nil {
		return err
	}
	if empty, err = inspect(ctx, conn, false); empty {
		salt := make([]byte, 32)
		rand.Read(salt)
		_, err = conn.ExecContext(ctx, fmt.Sprintf("%s INSERT INTO ailens_store VALUES (x'%x'); PRAGMA application_id = %d; PRAGMA user_version = %d",
			sqlstore.Schema, salt, applicationID, sqlstore.Version))
	}
	if err == nil {
		_, err = conn.ExecContext(ctx, "COMMIT")
	}
	return err // the caller closes the database, which rolls back
}

// whenFree runs a statement that needs the write lock. It does its own
// waiting: SQLite's backs off for up to 100 ms, so a busy process starves the rest.
func whenFree(ctx context.Context, run func() error) error {
	for start := time.Now(); ; time.Sleep(time.Millisecond / 2) {
		err := run()
		if code(err) != codes.SQLITE_BUSY || ctx.Err() != nil || time.Since(start) > lockTimeout {
			return err
		}
	}
}

// code returns the primary result code of an error from SQLite.
func code(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return codes.SQLITE_OK
}
