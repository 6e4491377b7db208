package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/ailens/ailens/authority"
)

// Version is the format of the tables and of what is kept in them.
const Version = 1

// Schema creates the tables. The caller then inserts the salt.
const Schema = `
CREATE TABLE store (salt BLOB NOT NULL);

CREATE TABLE requests (
	id      TEXT PRIMARY KEY,
	version INTEGER NOT NULL,
	due     INTEGER, -- microseconds since 1970
	body    BLOB NOT NULL
);
CREATE INDEX requests_due ON requests (due) WHERE due IS NOT NULL;

CREATE TABLE lookups (
	id  TEXT NOT NULL,
	key TEXT NOT NULL,
	PRIMARY KEY (id, key)
) WITHOUT ROWID;
CREATE INDEX lookups_key ON lookups (key, id);

CREATE TABLE entries (
	position INTEGER PRIMARY KEY,
	run      TEXT NOT NULL,
	seq      INTEGER NOT NULL,
	state    TEXT NOT NULL,
	events   BLOB NOT NULL,
	UNIQUE (run, seq)
);
`

const (
	selectRow = iota
	selectByKey
	countByKey
	selectDue
	selectChanges
	selectLast
	selectAllEvents
	selectRunEvents
	selectRuns
	insertRow
	updateRow
	deleteKeys
	insertKey
	insertEntry
)

var queries = [...]string{
	selectRow:       `SELECT version, body FROM requests WHERE id = $1`,
	selectByKey:     `SELECT id FROM lookups WHERE key = $1 ORDER BY id`,
	countByKey:      `SELECT count(*) FROM lookups WHERE key = $1`,
	selectDue:       `SELECT id, due FROM requests WHERE due IS NOT NULL ORDER BY due LIMIT $1`,
	selectChanges:   `SELECT position, run, seq, state FROM entries WHERE position > $1 AND state <> '' ORDER BY position LIMIT $2`,
	selectLast:      `SELECT coalesce(max(position), 0) FROM entries`,
	selectAllEvents: `SELECT events FROM entries ORDER BY position`,
	selectRunEvents: `SELECT events FROM entries WHERE run = $1 ORDER BY seq`,
	selectRuns:      `SELECT run FROM entries WHERE run < $1 AND seq = 1 ORDER BY run DESC LIMIT $2`,
	insertRow:       `INSERT INTO requests (id, version, due, body) VALUES ($1, $2 + 1, $3, $4)`,
	updateRow:       `UPDATE requests SET version = $2 + 1, due = $3, body = $4 WHERE id = $1 AND version = $2`,
	deleteKeys:      `DELETE FROM lookups WHERE id = $1`,
	insertKey:       `INSERT INTO lookups (id, key) VALUES ($1, $2)`,
	insertEntry:     `INSERT INTO entries (run, seq, state, events) VALUES ($1, $2, $3, $4)`,
}

// statements are the queries, prepared. They run without a context: each is
// short, and watching one would cost a goroutine a statement.
type statements [len(queries)]*sql.Stmt

func (s *statements) prepare(ctx context.Context, prepare func(context.Context, string) (*sql.Stmt, error)) (err error) {
	for i := 0; i < len(s) && err == nil; i++ {
		s[i], err = prepare(ctx, queries[i])
	}
	return err
}

func (s *statements) close() {
	for _, stmt := range s {
		if stmt != nil {
			_ = stmt.Close() // nothing is lost if it fails
		}
	}
}

func (s *statements) apply(w authority.Writes) error {
	for _, row := range w.Rows {
		if err := s.put(row); err != nil {
			return err
		}
	}
	for _, e := range w.Entries {
		if _, err := s[insertEntry].Exec(e.Run, e.Seq, string(e.State), e.Events); err != nil {
			return err
		}
	}
	return nil
}

func (s *statements) put(row authority.Row) error {
	write := s[insertRow]
	if row.Version > 0 {
		write = s[updateRow]
		if _, err := s[deleteKeys].Exec(row.ID); err != nil {
			return err
		}
	}
	result, err := write.Exec(row.ID, row.Version, sql.NullInt64{Int64: row.Due.UnixMicro(), Valid: !row.Due.IsZero()}, row.Body)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); n != 1 {
		return errors.Join(fmt.Errorf("request %s is not at version %d", row.ID, row.Version), err)
	}
	for _, key := range row.Keys {
		if _, err := s[insertKey].Exec(row.ID, key); err != nil {
			return err
		}
	}
	return nil
}

// A reader implements [authority.Reader].
type reader struct {
	statements *statements
	now        time.Time
	explain    func(error) error
}

// query yields the rows of a query, each scanned into the fields of a T.
func query[T any](r reader, which int, fields func(*T) []any, args ...any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var zero T
		rows, err := r.statements[which].Query(args...)
		if err != nil {
			yield(zero, r.explain(err))
			return
		}
		defer rows.Close()
		for err == nil && rows.Next() {
			var item T
			if err = rows.Scan(fields(&item)...); err == nil && !yield(item, nil) {
				return
			}
		}
		if err = errors.Join(err, rows.Err()); err != nil {
			yield(zero, r.explain(err))
		}
	}
}

func itself[T any](item *T) []any { return []any{item} }

func all[T any](items iter.Seq2[T, error]) (list []T, err error) {
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	return list, nil
}

func first[T any](items iter.Seq2[T, error]) (item T, err error) {
	for item, err = range items {
		break
	}
	return item, err
}

func (r reader) Now() time.Time { return r.now }

func (r reader) Row(id string) (authority.Row, error) {
	return first(query(r, selectRow, func(row *authority.Row) []any {
		row.ID = id
		return []any{&row.Version, &row.Body}
	}, id))
}

func (r reader) Find(key string) ([]string, error) {
	return all(query(r, selectByKey, itself[string], key))
}

func (r reader) Count(key string) (int, error) { return first(query(r, countByKey, itself[int], key)) }

func (r reader) Due(limit int) ([]authority.Row, error) {
	return all(query(r, selectDue, func(row *authority.Row) []any { return []any{&row.ID, (*microseconds)(&row.Due)} }, limit))
}

func (r reader) Changes(after int64, limit int) ([]authority.Entry, error) {
	return all(query(r, selectChanges, func(e *authority.Entry) []any { return []any{&e.Position, &e.Run, &e.Seq, &e.State} }, after, limit))
}

func (r reader) Events(run string) iter.Seq2[[]byte, error] {
	if run == "" {
		return query(r, selectAllEvents, itself[[]byte])
	}
	return query(r, selectRunEvents, itself[[]byte], run)
}

func (r reader) Runs(before string, limit int) ([]string, error) {
	if before == "" {
		before = "~" // after every ULID
	}
	return all(query(r, selectRuns, itself[string], before, limit))
}

type microseconds time.Time

func (m *microseconds) Scan(value any) error {
	n, ok := value.(int64)
	if !ok {
		return fmt.Errorf("a deadline is stored as %T", value)
	}
	*m = microseconds(time.UnixMicro(n))
	return nil
}
