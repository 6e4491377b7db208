package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ailens/ailens/authority/internal/sqlstore"
)

// unprepared keeps a statement out of the session, which a pooler may change.
const unprepared = pgx.QueryExecModeExec

// A database implements [sqlstore.Database].
type database struct {
	pool  *pgxpool.Pool
	owned bool

	channel   string // of this store's notices, among others in the database
	sender    string // marks those of this process, which needs none
	pacing    pacing
	listening atomic.Bool
}

func (d *database) Explain(err error) error {
	config := d.pool.Config().ConnConfig
	return fmt.Errorf("the store %q on %s: %w", config.Database, config.Host, err)
}

func (d *database) Close() error {
	if d.owned {
		d.pool.Close()
	}
	return nil
}

// connect returns a connection on which greet has succeeded. It tries another for
// as long as connections fail, so greet must do nothing that lasts.
func (d *database) connect(ctx context.Context, greet func(*pgx.Conn) error) (*pgxpool.Conn, error) {
	for start := time.Now(); ; {
		conn, err := d.pool.Acquire(ctx)
		if err == nil {
			if err = greet(conn.Conn()); err == nil {
				return conn, nil
			}
			lost := conn.Conn().IsClosed()
			if conn.Release(); !lost {
				return nil, err
			}
		}
		if time.Since(start) > patience {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), err)
		case <-time.After(retryDelay):
		}
	}
}

func (d *database) Query(ctx context.Context, query string, args []any, each func(sqlstore.Scanner) bool) error {
	sent := []any{unprepared}
	for _, arg := range args {
		if s, ok := arg.(string); ok {
			arg = text(s)
		}
		sent = append(sent, arg)
	}
	var rows pgx.Rows
	var more bool
	conn, err := d.connect(ctx, func(conn *pgx.Conn) error {
		rows, _ = conn.Query(ctx, query, sent...) // rows has the error too
		more = rows.Next()
		return rows.Err()
	})
	if err != nil {
		return err
	}
	defer conn.Release()
	defer rows.Close()
	for more && each(rows) {
		more = rows.Next()
	}
	return rows.Err()
}

// text makes a string that PostgreSQL would refuse into one that matches nothing.
func text(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

const selectNow = `SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint`

func (d *database) Now(ctx context.Context) (time.Time, error) {
	var now int64
	var unreadable error
	err := d.Query(ctx, selectNow, nil, func(row sqlstore.Scanner) bool {
		unreadable = row.Scan(&now)
		return true
	})
	return time.UnixMicro(now), errors.Join(err, unreadable)
}
