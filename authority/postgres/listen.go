package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// pacing is how often a process with waiters reads the log unprompted.
type pacing struct {
	deaf      time.Duration // while it cannot listen
	listening time.Duration // in case a writer died between its commit and its notice
}

var usualPacing = pacing{deaf: 50 * time.Millisecond, listening: time.Second}

const (
	// quietTimeout is how long a listener hears nothing before it tests its connection.
	quietTimeout = 10 * time.Second
	// relistenDelay spares a server that is down, or is out of connections.
	relistenDelay = time.Second
)

var errPooled = errors.New("a pooler stands between")

func (d *database) PollInterval() time.Duration {
	if d.listening.Load() {
		return d.pacing.listening
	}
	return d.pacing.deaf
}

// Listen gives up only behind a pooler, where LISTEN would stay with a session that
// goes to other clients.
func (d *database) Listen(ctx context.Context, wake func()) {
	for !errors.Is(d.listen(ctx, wake), errPooled) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(relistenDelay):
		}
	}
}

// listen lasts as long as one connection.
func (d *database) listen(ctx context.Context, wake func()) error {
	conn, err := d.subscribe(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	// Both changes wake the store: it may have missed a commit, and must poll at another pace.
	setListening := func(is bool) { d.listening.Store(is); wake() }
	setListening(true)
	defer setListening(false)
	for err == nil {
		err = d.hear(ctx, conn, wake)
	}
	return err
}

// subscribe returns a connection that has left the pool, so as not to use it up.
func (d *database) subscribe(ctx context.Context) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := d.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Release()
	var pid int64
	if err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`, unprepared).Scan(&pid); err != nil {
		return nil, err
	}
	if !direct(conn.Conn(), pid) {
		return nil, errPooled
	}
	if _, err := conn.Exec(ctx, `LISTEN `+d.channel); err != nil {
		return nil, err
	}
	return conn.Hijack(), nil
}

// hear waits for one notice, or else sees that the connection is alive.
func (d *database) hear(ctx context.Context, conn *pgx.Conn, wake func()) error {
	quiet, cancel := context.WithTimeout(ctx, quietTimeout)
	defer cancel()
	notice, err := conn.WaitForNotification(quiet)
	if err != nil {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return conn.Ping(ctx)
	}
	if notice == nil || notice.Payload != d.sender { // nil if the pool's OnNotification took it
		wake()
	}
	return nil
}
