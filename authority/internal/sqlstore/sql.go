package sqlstore

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/ailens/ailens/authority"
)

// Version is the format of the tables and of what is kept in them.
const Version = 1

// Schema creates the tables, in SQLite's types. The caller then inserts the salt.
const Schema = `
CREATE TABLE ailens_store (salt BLOB NOT NULL);

CREATE TABLE ailens_rows (
	id      TEXT PRIMARY KEY,
	version INTEGER NOT NULL,
	due     INTEGER, -- microseconds since 1970
	body    BLOB NOT NULL
);
CREATE INDEX ailens_rows_due ON ailens_rows (due) WHERE due IS NOT NULL;

CREATE TABLE ailens_keys (
	id  TEXT NOT NULL,
	key TEXT NOT NULL,
	PRIMARY KEY (id, key)
) WITHOUT ROWID;
CREATE INDEX ailens_keys_key ON ailens_keys (key, id);

CREATE TABLE ailens_log (
	position INTEGER PRIMARY KEY,
	run      TEXT NOT NULL,
	seq      INTEGER NOT NULL,
	state    TEXT NOT NULL,
	events   BLOB NOT NULL,
	UNIQUE (run, seq)
);
`

const (
	selectSalt      = `SELECT salt FROM ailens_store`
	selectRow       = `SELECT version, body FROM ailens_rows WHERE id = $1`
	selectByKey     = `SELECT id FROM ailens_keys WHERE key = $1 ORDER BY id`
	countByKey      = `SELECT count(*) FROM ailens_keys WHERE key = $1`
	selectDue       = `SELECT id, due FROM ailens_rows WHERE due IS NOT NULL ORDER BY due LIMIT $1`
	selectChanges   = `SELECT position, run, seq, state FROM ailens_log WHERE position > $1 AND state <> '' ORDER BY position LIMIT $2`
	selectLast      = `SELECT coalesce(max(position), 0) FROM ailens_log`
	selectAllEvents = `SELECT events FROM ailens_log ORDER BY position`
	selectRunEvents = `SELECT events FROM ailens_log WHERE run = $1 ORDER BY seq`
	selectRuns      = `SELECT run FROM ailens_log WHERE run < $1 AND seq = 1 ORDER BY run DESC LIMIT $2`
)

// Due returns a row's value for the column due.
func Due(row authority.Row) *int64 {
	if row.Due.IsZero() {
		return nil
	}
	return new(row.Due.UnixMicro())
}

// Conflict returns the error for a write to a row that is not at its version.
func Conflict(row authority.Row) error {
	return fmt.Errorf("row %s is not at version %d", row.ID, row.Version)
}

// A reader implements [authority.Viewer].
type reader struct {
	ctx context.Context
	db  Querier
	now time.Time
}

// Reader returns a reader that makes one query for each read.
func Reader(ctx context.Context, db Querier, now time.Time) authority.Reader {
	return reader{ctx, db, now}
}

// query yields the rows of a query, each scanned into the fields of a T.
func query[T any](r reader, text string, fields func(*T) []any, args ...any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var unreadable error
		more := true
		err := r.db.Query(r.ctx, text, args, func(row Scanner) bool {
			var item T
			if unreadable = row.Scan(fields(&item)...); unreadable != nil {
				return false
			}
			more = yield(item, nil)
			return more
		})
		if err = cmp.Or(unreadable, err); err != nil && more {
			var zero T
			yield(zero, r.db.Explain(err))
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
	return all(query(r, selectChanges, func(e *authority.Entry) []any { return []any{&e.Position, &e.Run, &e.Seq, (*string)(&e.State)} }, after, limit))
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
