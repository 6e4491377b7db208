package postgres

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/internal/sqlstore"
)

// settings last for one transaction. A commit is never reported before it is on
// disk, whatever the server's default; a stricter default stays. Every row is
// reached by its key, however small the planner believes a growing table to be, and by
// a plain index scan, since a bitmap scan visits dead entries again until a vacuum.
const settings = `SELECT set_config('idle_in_transaction_session_timeout', '` + idleTimeout + `', true),
	set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)`

// Plan runs a change as far as its first reads, to learn what they are.
func (d *database) Plan(c *sqlstore.Change) {
	trial := turn{now: time.Now(), began: time.Now()}
	_, _ = c.Run(&trial) // only the last call counts
	c.IDs, c.Keys = trial.ids, trial.keys
}

// Commit takes two round trips, however many changes share it: one to lock and
// read, and one to write and commit. Reads that depend on others add a few.
func (d *database) Commit(ctx context.Context, queued iter.Seq[*sqlstore.Change]) error {
	changes := slices.Collect(queued)
	var ids, keys []string
	for _, c := range changes {
		ids, keys = append(ids, c.IDs...), append(keys, c.Keys...)
	}
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	var t *turn
	conn, err := d.connect(ctx, func(conn *pgx.Conn) (err error) {
		t, err = begin(ctx, conn, ids, keys)
		return err
	})
	if err != nil {
		return err
	}
	defer conn.Release() // which closes a connection that is still in a transaction

	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), turnTimeout)
	defer cancel()
	t.fetch = func(ids, keys []string) (fetched, error) {
		_, got, err := fetch(&pipeline{ctx: ctx, conn: conn.Conn()}, ids, keys)
		return got, err
	}
	if err := t.run(slices.DeleteFunc(changes, func(c *sqlstore.Change) bool { return !c.Take() })); err != nil {
		return err
	}
	return d.write(ctx, conn.Conn(), t)
}

// evict ends the session of a host that stopped in its turn while sending or receiving,
// where no time-out of the server's applies. Its transaction is lost whole.
const evict = `SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
	WHERE relation = 'ailens_store'::regclass AND datname = current_database() AND mode = 'ExclusiveLock' AND granted
	AND state = 'active' AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '` + idleTimeout + `'`

const lockNotAvailable = "55P03"

// begin waits for this process's turn, and makes its first reads.
func begin(ctx context.Context, conn *pgx.Conn, ids, keys []string) (*turn, error) {
	for {
		p := pipeline{ctx: ctx, conn: conn}
		p.add(`BEGIN ISOLATION LEVEL READ COMMITTED`) // so each statement sees all earlier turns
		p.add(settings + `, set_config('lock_timeout', '` + lockTimeout + `', true)`)
		p.add(`LOCK ailens_store IN EXCLUSIVE MODE`) // which lets readers and backups through
		p.add(selectNow + `, pg_backend_pid()::bigint, set_config('lock_timeout', '0', true)`)
		results, got, err := fetch(&p, ids, keys)
		if err == nil {
			row := results[3].Rows[0]
			noteSession(conn, bigint(row[1]))
			return newTurn(time.UnixMicro(bigint(row[0])), got), nil
		}
		if failure, ok := errors.AsType[*pgconn.PgError](err); !ok || failure.Code != lockNotAvailable {
			return nil, err
		}
		if _, err := conn.Exec(ctx, `ROLLBACK`); err != nil {
			return nil, err
		}
		_, _ = conn.Exec(ctx, evict) // without the right to, there is only waiting
	}
}

// fetch adds reads to a pipeline and sends it. It also returns the earlier results.
func fetch(p *pipeline, ids, keys []string) (results []*pgconn.Result, got fetched, err error) {
	if keys != nil {
		p.add(`SELECT key, id FROM ailens_keys WHERE key = ANY ($1::text[])`, keys)
	}
	if ids != nil {
		p.add(`SELECT id, version, body FROM ailens_rows WHERE id = ANY ($1::text[])`, ids)
	}
	if results, err = p.send(); err != nil {
		return nil, got, err
	}
	got = newFetched(ids, keys)
	if ids != nil {
		for _, row := range results[len(results)-1].Rows {
			got.rows[string(row[0])] = authority.Row{ID: string(row[0]), Version: bigint(row[1]), Body: row[2]}
		}
		results = results[:len(results)-1]
	}
	if keys != nil {
		for _, row := range results[len(results)-1].Rows {
			got.found[string(row[0])] = append(got.found[string(row[0])], string(row[1]))
		}
	}
	return results, got, nil
}

const (
	givenRows  = `unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bytea[]) AS given (id, was, version, due, body)`
	insertRows = `INSERT INTO ailens_rows (id, version, due, body)
		SELECT id, version, due, body FROM ` + givenRows
	// A row that is not at the version expected gets none, which the table refuses.
	updateRows = `UPDATE ailens_rows AS kept
		SET version = CASE kept.version WHEN given.was THEN given.version END, due = given.due, body = given.body
		FROM ` + givenRows + `
		WHERE kept.id = ANY ($1::text[]) AND kept.id = given.id`
	insertKeys    = `INSERT INTO ailens_keys (id, key) SELECT * FROM unnest($1::text[], $2::text[])`
	insertEntries = `INSERT INTO ailens_log (run, seq, state, events)
		SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[], $4::bytea[])`
	deleteRows    = `DELETE FROM ailens_rows WHERE id = ANY ($1::text[])`
	deleteKeys    = `DELETE FROM ailens_keys WHERE id = ANY ($1::text[])`
	deleteEntries = `DELETE FROM ailens_log WHERE run = ANY ($1::text[])`
)

// write commits a turn's writes, with one statement for each kind.
func (d *database) write(ctx context.Context, conn *pgx.Conn, t *turn) error {
	p := pipeline{ctx: ctx, conn: conn}
	var fresh, changed []written
	var stale, ids, keys []string
	for _, row := range t.written {
		if row.was == 0 {
			fresh = append(fresh, row)
		} else {
			changed, stale = append(changed, row), append(stale, row.ID)
		}
		for _, key := range row.Keys {
			ids, keys = append(ids, row.ID), append(keys, key)
		}
	}
	p.addRows(insertRows, fresh)
	p.addRows(updateRows, changed)
	if stale != nil {
		p.add(deleteKeys, stale)
	}
	if keys != nil {
		p.add(insertKeys, ids, keys)
	}
	p.addEntries(t.entries)
	if drop := slices.Collect(maps.Keys(t.dropped)); drop != nil {
		p.add(deleteRows, drop)
		p.add(deleteKeys, drop)
		p.add(deleteEntries, drop)
	}
	p.add(`COMMIT`) // which is skipped if anything before it fails
	commit := p.count
	// Within the transaction a notice could fail it, and would hold a lock of the whole
	// server's until the disk had synced.
	if slices.ContainsFunc(t.entries, func(e authority.Entry) bool { return e.State != "" }) {
		p.add(`NOTIFY ` + d.channel + `, '` + d.sender + `'`)
	}
	results, err := p.send()
	if len(results) >= commit && results[commit-1].CommandTag.String() == "COMMIT" {
		return nil
	}
	if err != nil && conn.IsClosed() {
		return fmt.Errorf("the commit was not confirmed, and may or may not have happened: %w", err)
	}
	return err
}

func (p *pipeline) addRows(statement string, rows []written) {
	for rows := range chunks(rows, func(row written) int { return len(row.Body) }) {
		var ids []string
		var was, versions []int64
		var due []*int64
		var bodies [][]byte
		for _, row := range rows {
			ids, was, versions = append(ids, row.ID), append(was, row.was), append(versions, row.Version)
			due, bodies = append(due, sqlstore.Due(row.Row)), append(bodies, row.Body)
		}
		p.add(statement, ids, was, versions, due, bodies)
	}
}

func (p *pipeline) addEntries(entries []authority.Entry) {
	for entries := range chunks(entries, func(e authority.Entry) int { return len(e.Events) }) {
		var runs, states []string
		var seqs []int64
		var events [][]byte
		for _, e := range entries {
			runs, seqs = append(runs, e.Run), append(seqs, int64(e.Seq))
			states, events = append(states, string(e.State)), append(events, e.Events)
		}
		p.add(insertEntries, runs, seqs, states, events)
	}
}

// chunks keeps a statement well below the gigabyte that PostgreSQL takes.
func chunks[T any](items []T, size func(T) int) iter.Seq[[]T] {
	largest := 1
	for _, item := range items {
		largest = max(largest, size(item))
	}
	return slices.Chunk(items, max(1, 128<<20/largest))
}
