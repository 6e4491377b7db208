package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ailens/ailens/authority/postgres"
	"github.com/ailens/ailens/internal/testenv/pgtest"
)

// postgresComparisons are the durable ones on PostgreSQL. The peer has a
// connection for each caller, so that the server can group their commits.
func postgresComparisons() (list []comparison) {
	for _, c := range []struct {
		callers   int
		pipelined bool
	}{{1, false}, {64, false}, {64, true}} {
		peer := "a transaction for each step"
		if c.pipelined {
			peer = "the same, each in one trip"
		}
		var cleanUp []func() error
		list = append(list, comparison{
			name: fmt.Sprintf("call on PostgreSQL, %d at once", c.callers), peer: peer, callers: c.callers,
			setup: func(string) (ours, theirs side, err error) { return setUpPostgres(c.pipelined, &cleanUp) },
			tearDown: func() (err error) {
				for i := range cleanUp {
					err = errors.Join(err, cleanUp[len(cleanUp)-1-i]())
				}
				return err
			},
		})
	}
	return list
}

func setUpPostgres(pipelined bool, cleanUp *[]func() error) (ours, theirs side, err error) {
	ctx := context.Background()
	server, err := pgtest.Find()
	if err != nil {
		return nil, nil, err
	}
	url, drop, err := server.Schema()
	if *cleanUp = append(*cleanUp, server.Close, drop); err != nil {
		return nil, nil, err
	}
	store, err := postgres.Open(ctx, url)
	if err != nil {
		return nil, nil, err
	}
	*cleanUp = append(*cleanUp, store.Close)
	pool, err := pgxpool.New(ctx, url+"&pool_max_conns=64")
	if err != nil {
		return nil, nil, err
	}
	*cleanUp = append(*cleanUp, func() error { pool.Close(); return nil })
	if _, err := pool.Exec(ctx, `CREATE TABLE jobs (id TEXT PRIMARY KEY, digest TEXT, state TEXT);
		CREATE TABLE events (run TEXT, seq INTEGER, line BYTEA, PRIMARY KEY (run, seq))`); err != nil {
		return nil, nil, err
	}
	return durableSides(store, func(s usualStep) error {
		change := `UPDATE jobs SET state = 'completed' WHERE id = $1 AND digest = $2 AND state = 'running'`
		if s.starts {
			change = `INSERT INTO jobs VALUES ($1, $2, 'running')`
		}
		var batch pgx.Batch
		batch.Queue(change, s.id, s.digest)
		for i, line := range s.lines {
			batch.Queue(`INSERT INTO events VALUES ($1, $2, $3)`, s.id, s.seq+i, line)
		}
		if pipelined {
			return pool.SendBatch(ctx, &batch).Close()
		}
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			for _, q := range batch.QueuedQueries {
				if _, err := tx.Exec(ctx, q.SQL, q.Arguments...); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
