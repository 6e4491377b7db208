package postgres_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/postgres"
	"github.com/ailens/ailens/internal/testenv/pgtest"
)

// onPool opens a store on a pool of one connection, with its settings changed.
func onPool(t *testing.T, url string, create func(context.Context, *pgxpool.Pool) (*postgres.Store, error), change func(*pgx.ConnConfig)) *postgres.Store {
	t.Helper()
	config, err := pgxpool.ParseConfig(url + "&pool_max_conns=1")
	must(t, err)
	change(config.ConnConfig)
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	store, err := create(t.Context(), pool)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

// column returns the first column of a query's rows.
func column[T any](t *testing.T, url, query string, args ...any) []T {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	rows, _ := conn.Query(t.Context(), query, args...)
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	must(t, err)
	return values
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 2*time.Minute {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

// wakes changes a run through one store, and waits for another to tell of it.
func wakes(t *testing.T, writer, waiter authority.Store) {
	t.Helper()
	run := rand.Text()
	changed, err := waiter.Watch(t.Context(), run)
	must(t, err)
	must(t, writer.Update(t.Context(), func(authority.Reader) (authority.Writes, error) {
		return authority.Writes{Entries: []authority.Entry{{Run: run, Seq: 1, State: authority.Pending, Events: []byte("1")}}}, nil
	}))
	eventually(t, "the waiter is woken", func() bool { return len(changed) > 0 })
}

func testWakeUps(t *testing.T, server *pgtest.Server) {
	for name, hook := range map[string]pgconn.NotificationHandler{"plain": nil, "hooked": func(*pgconn.PgConn, *pgconn.Notification) {}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, application := server.Empty(t), rand.Text()
			const listeners = ` FROM pg_stat_activity WHERE application_name = $1 AND query LIKE 'LISTEN%'`
			var down atomic.Bool
			writer, waiter := open(t, url), onPool(t, url, postgres.NewUnpolled, func(c *pgx.ConnConfig) {
				dial := c.DialFunc
				c.RuntimeParams["application_name"], c.OnNotification = application, hook
				c.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
					if down.Load() {
						return nil, net.ErrClosed
					}
					return dial(ctx, network, address)
				}
			})
			for range 5 { // more than starting to listen accounts for
				wakes(t, writer, waiter)
			}

			// A change that is made while it is cut off is told of when it is back.
			changed, err := waiter.Watch(t.Context(), "")
			must(t, err)
			down.Store(true)
			if cut := column[bool](t, url, `SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = $1`, application); len(cut) != 2 {
				t.Fatalf("it had %d connections, want the pool's and one to listen on", len(cut))
			}
			must(t, request(t, writer))
			down.Store(false)
			eventually(t, "it catches up", func() bool { return len(changed) > 0 })
			for range 5 {
				wakes(t, writer, waiter)
			}

			must(t, waiter.Close())
			eventually(t, "it stops listening", func() bool { return len(column[int](t, url, `SELECT pid`+listeners, application)) == 0 })
		})
	}
	t.Run("a change with no notice", func(t *testing.T) {
		t.Parallel()
		url := server.Empty(t)
		waiter := open(t, url)
		for range 2 {
			run := rand.Text()
			wakes(t, open(t, url), waiter)
			changed, err := waiter.Watch(t.Context(), run)
			must(t, err)
			must(t, pgtest.Exec(url, `INSERT INTO ailens_log (run, seq, state, events) VALUES ('`+run+`', 1, 'pending', '')`))
			eventually(t, "the poll finds it", func() bool { return len(changed) > 0 })
		}
	})
}

// A stallingConn stops halfway through a large message, in or out, until it is thawed.
type stallingConn struct {
	net.Conn
	read  atomic.Int64 // pgx may read from two goroutines as it closes
	stall func()
}

const large = 4 << 20 // more than a socket holds

func (c *stallingConn) Write(message []byte) (int, error) {
	if len(message) < large {
		return c.Conn.Write(message)
	}
	n, _ := c.Conn.Write(message[:len(message)/2])
	c.stall()
	rest, err := c.Conn.Write(message[n:])
	return n + rest, err
}

func (c *stallingConn) Read(buffer []byte) (int, error) {
	if c.read.Load() > large/4 {
		c.stall()
	}
	n, err := c.Conn.Read(buffer)
	c.read.Add(int64(n))
	return n, err
}

// The server's own time-out covers only a host that stops between round trips.
func testStalls(t *testing.T, url func(*testing.T) string) {
	for name, c := range map[string]struct {
		reads  string
		writes int
	}{"sending": {"none", large}, "receiving": {"large", 1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := url(t)
			other := open(t, url)
			must(t, other.Update(t.Context(), func(authority.Reader) (authority.Writes, error) {
				body := make([]byte, 2*large)
				return authority.Writes{Rows: []authority.Row{{ID: "large", Body: body}}}, nil
			}))
			frozen, thaw, result := make(chan bool), make(chan bool), make(chan error)
			stall := sync.OnceFunc(func() { close(frozen); <-thaw })
			store := onPool(t, url, postgres.New, func(c *pgx.ConnConfig) {
				dial := c.DialFunc
				c.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
					conn, err := dial(ctx, network, address)
					return &stallingConn{Conn: conn, stall: stall}, err
				}
			})
			go func() {
				result <- store.Update(t.Context(), func(r authority.Reader) (authority.Writes, error) {
					_, err := r.Row(c.reads)
					return authority.Writes{
						Rows:    []authority.Row{{ID: "late", Body: []byte("x")}},
						Entries: []authority.Entry{{Run: "late", Seq: 1, Events: make([]byte, c.writes)}},
					}, err
				})
			}()
			select {
			case <-frozen:
			case err := <-result:
				t.Fatalf("it never stalled: %v", err)
			}
			err := request(t, other)
			close(thaw)
			late := <-result // which is nil if it had run nothing, and so could try again
			must(t, err)
			must(t, other.View(t.Context(), func(v authority.Viewer) error {
				row, err := v.Row("late")
				if (row.ID != "") != (late == nil) {
					t.Errorf("the stalled host got %v, and the store has the row %q", late, row.ID)
				}
				return err
			}))
		})
	}
}

// The look for changes, which serves all waiters, hangs on a server that does not answer.
func testImpatientWaiter(t *testing.T, url string) {
	var silent atomic.Bool
	asked, answer := make(chan bool), make(chan bool)
	defer close(answer)
	hang := sync.OnceFunc(func() { close(asked); <-answer })
	store := onPool(t, url, postgres.New, func(c *pgx.ConnConfig) {
		c.Tracer = beforeQuery(func(query string) {
			if silent.Load() && strings.Contains(query, "position >") {
				hang()
			}
		})
	})
	_, err := store.Watch(t.Context(), "patient")
	must(t, err)
	silent.Store(true)
	<-asked

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	left := make(chan error, 1)
	go func() {
		_, err := authority.New(store, nil).Wait(ctx, "impatient")
		left <- err
	}()
	eventually(t, "the waiter leaves", func() bool { return len(left) > 0 })
	if err := <-left; !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

type beforeQuery func(query string)

func (f beforeQuery) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	f(data.SQL)
	return ctx
}

func (beforeQuery) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}
