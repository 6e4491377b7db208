package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"iter"
	"sync"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/internal/sqlstore"
)

// A database implements [sqlstore.Database].
type database struct {
	*statements // for reading outside a transaction
	db          *sql.DB
	writer      *sql.Conn
	inTxn       *statements // on writer
}

func newDatabase(ctx context.Context, db *sql.DB, explain func(error) error) (*database, error) {
	writer, err := db.Conn(ctx)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	d := &database{
		&statements{prepare: db.PrepareContext, explain: explain}, db,
		writer, &statements{prepare: writer.PrepareContext, explain: explain},
	}
	if _, err := writer.ExecContext(ctx, "PRAGMA busy_timeout = 0"); err != nil { // see whenFree
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *database) Now(context.Context) (time.Time, error) { return time.Now(), nil }

func (d *database) Plan(*sqlstore.Change) {} // a read costs no round trip

func (d *database) Listen(context.Context, func()) {} // a file tells no one

func (d *database) PollInterval() time.Duration { return pollInterval }

func (d *database) Commit(ctx context.Context, changes iter.Seq[*sqlstore.Change]) error {
	if err := whenFree(ctx, func() error { return d.inTxn.run("BEGIN IMMEDIATE") }); err != nil {
		return err
	}
	committed := false
	defer func() {
		if !committed {
			_ = d.inTxn.run("ROLLBACK") // SQLite may have done so itself
		}
	}()
	for c := range changes {
		if !c.Take() {
			continue
		}
		var writes authority.Writes
		if writes, c.Err = c.Run(sqlstore.Reader(ctx, d.inTxn, time.Now())); c.Err != nil {
			continue
		}
		if err := d.inTxn.apply(writes); err != nil {
			return err
		}
	}
	err := d.inTxn.run("COMMIT")
	committed = err == nil
	return err
}

func (d *database) Close() error {
	d.close()
	d.inTxn.close()
	_ = d.writer.Close() // it only goes back to the pool
	return d.db.Close()
}

// statements are prepared on first use. They run without a context: each is
// short, and watching one would cost a goroutine a statement.
type statements struct {
	prepare  func(context.Context, string) (*sql.Stmt, error)
	explain  func(error) error
	prepared sync.Map // query to *sql.Stmt
}

func (s *statements) get(query string) (*sql.Stmt, error) {
	if stmt, ok := s.prepared.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := s.prepare(context.Background(), query)
	if err != nil {
		return nil, err
	}
	if earlier, raced := s.prepared.LoadOrStore(query, stmt); raced {
		return earlier.(*sql.Stmt), stmt.Close()
	}
	return stmt, nil
}

func (s *statements) close() {
	for _, stmt := range s.prepared.Range {
		_ = stmt.(*sql.Stmt).Close() // nothing is lost if it fails
	}
}

func (s *statements) Explain(err error) error { return s.explain(err) }

func (s *statements) Query(_ context.Context, query string, args []any, each func(sqlstore.Scanner) bool) error {
	stmt, err := s.get(query)
	if err != nil {
		return err
	}
	rows, err := stmt.Query(args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for more := true; more && rows.Next(); {
		more = each(rows)
	}
	return rows.Err()
}

func (s *statements) exec(query string, args ...any) (changed int64, err error) {
	stmt, err := s.get(query)
	if err != nil {
		return 0, err
	}
	result, err := stmt.Exec(args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (s *statements) run(query string) error {
	_, err := s.exec(query)
	return err
}

const (
	insertRow     = `INSERT INTO ailens_rows (id, version, due, body) VALUES ($1, $2 + 1, $3, $4)`
	updateRow     = `UPDATE ailens_rows SET version = $2 + 1, due = $3, body = $4 WHERE id = $1 AND version = $2`
	insertKey     = `INSERT INTO ailens_keys (id, key) VALUES ($1, $2)`
	insertEntry   = `INSERT INTO ailens_log (run, seq, state, events) VALUES ($1, $2, $3, $4)`
	deleteRow     = `DELETE FROM ailens_rows WHERE id = $1`
	deleteKeys    = `DELETE FROM ailens_keys WHERE id = $1`
	deleteEntries = `DELETE FROM ailens_log WHERE run = $1`
)

// apply stops at the first error, after which SQLite may have ended the transaction.
func (s *statements) apply(w authority.Writes) (err error) {
	exec := func(query string, args ...any) (changed int64) {
		if err == nil {
			changed, err = s.exec(query, args...)
		}
		return changed
	}
	for _, row := range w.Rows {
		write := insertRow
		if row.Version > 0 {
			write = updateRow
			exec(deleteKeys, row.ID)
		}
		if exec(write, row.ID, row.Version, sqlstore.Due(row), row.Body) != 1 {
			return cmp.Or(err, sqlstore.Conflict(row))
		}
		for _, key := range row.Keys {
			exec(insertKey, row.ID, key)
		}
	}
	for _, e := range w.Entries {
		exec(insertEntry, e.Run, e.Seq, string(e.State), e.Events)
	}
	for _, id := range w.Drop {
		exec(deleteRow, id)
		exec(deleteKeys, id)
		exec(deleteEntries, id)
	}
	return err
}
