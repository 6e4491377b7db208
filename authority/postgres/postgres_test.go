package postgres_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/postgres"
	"github.com/ailens/ailens/authority/storetest"
	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/internal/testenv/pgtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url string) *postgres.Store {
	t.Helper()
	store, err := postgres.Open(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func request(t *testing.T, store authority.Store) error {
	_, err := authority.New(store, nil).Request(t.Context(), authority.Proposal{Effect: authority.Effect{Tool: "t"}})
	return err
}

func TestStore(t *testing.T) {
	t.Parallel()
	server := pgtest.Use(t, pgtest.Find)
	storetest.Run(t, func(t *testing.T) func() authority.Store {
		url := server.Empty(t)
		return func() authority.Store { return open(t, url) }
	})

	t.Run("wake-ups", func(t *testing.T) { t.Parallel(); testWakeUps(t, server) })
	t.Run("a waiter can leave during an outage", func(t *testing.T) { t.Parallel(); testImpatientWaiter(t, server.Empty(t)) })
	t.Run("a stalled host loses its turn", func(t *testing.T) {
		t.Parallel()
		testStalls(t, func(t *testing.T) string { return server.Empty(t) })
	})
	t.Run("hosts start together", func(t *testing.T) {
		url, salts := server.Empty(t), make([][]byte, 8)
		var wg sync.WaitGroup
		for i := range salts {
			wg.Go(func() { salts[i] = open(t, url).Salt() })
		}
		wg.Wait()
		for _, salt := range salts {
			if !bytes.Equal(salt, salts[0]) {
				t.Error("the hosts have different salts")
			}
		}
	})
	t.Run("a newer store is refused", func(t *testing.T) {
		url := server.Empty(t)
		open(t, url)
		must(t, pgtest.Exec(url, "UPDATE ailens_store SET version = 2"))
		if _, err := postgres.Open(t.Context(), url); err == nil || !strings.Contains(err.Error(), "format version 2") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("the host's pool stays open", func(t *testing.T) {
		pool, err := pgxpool.New(t.Context(), server.Empty(t)+"&pool_max_conns=1&default_transaction_isolation=serializable")
		must(t, err)
		defer pool.Close()
		store, err := postgres.New(t.Context(), pool)
		must(t, err)
		must(t, request(t, store))
		must(t, store.Close())
		must(t, pool.Ping(t.Context()))
	})
	t.Run("a busy host keeps its turn", func(t *testing.T) {
		t.Parallel()
		store := open(t, server.Empty(t))
		var wg sync.WaitGroup
		for i := range 40 { // which take longer together than a frozen host gets, and fill two statements
			wg.Go(func() {
				err := store.Update(t.Context(), func(r authority.Reader) (authority.Writes, error) {
					if _, err := r.Row("any"); err != nil {
						return authority.Writes{}, err
					}
					time.Sleep(140 * time.Millisecond)
					row := authority.Row{ID: fmt.Sprint(i), Body: []byte("small")}
					if i%10 == 0 {
						row.Body = make([]byte, 4<<20)
					}
					return authority.Writes{Rows: []authority.Row{row}}, nil
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	})
	t.Run("a frozen host loses its turn", func(t *testing.T) {
		t.Parallel()
		url := server.Empty(t)
		frozen, thaw, result := make(chan bool), make(chan bool), make(chan error)
		store := open(t, url)
		go func() {
			result <- store.Update(t.Context(), func(r authority.Reader) (authority.Writes, error) {
				if _, err := r.Row("late"); err != nil { // it is not in its turn yet
					return authority.Writes{}, err
				}
				close(frozen)
				<-thaw
				return authority.Writes{Rows: []authority.Row{{ID: "late", Body: []byte("x")}}}, nil
			})
		}()
		<-frozen
		err := request(t, open(t, url))
		close(thaw)
		if late := <-result; err != nil || late == nil {
			t.Errorf("the other host got %v, and the frozen one %v", err, late)
		}
	})
}

// The pooler hands each transaction to any of two sessions, and has neither LISTEN
// nor prepared statements.
func TestBehindAPooler(t *testing.T) {
	t.Parallel()
	program := testenv.Program(t, "pgbouncer")
	server := pgtest.Use(t, pgtest.Start)
	must(t, os.WriteFile(filepath.Join(server.Dir, "pooler.ini"), fmt.Appendf(nil, `[databases]
* = host=%[1]s user=test
[pgbouncer]
unix_socket_dir = %[1]s
listen_port = 6432
auth_type = any
pool_mode = transaction
default_pool_size = 2
`, server.Dir), 0o644))
	pooler := server.Command(program, "pooler.ini")
	must(t, pooler.Start())
	t.Cleanup(func() { _, _ = pooler.Process.Kill(), pooler.Wait() })
	eventually(t, "the pooler starts", func() bool { return pgtest.Exec(server.URL+"&port=6432", "SELECT 1") == nil })
	empty := func(t *testing.T) string {
		name := "test_" + strings.ToLower(rand.Text())
		must(t, pgtest.Exec(server.URL, "CREATE DATABASE "+name))
		return server.URL + "&port=6432&dbname=" + name
	}
	storetest.Run(t, func(t *testing.T) func() authority.Store {
		url := empty(t)
		return func() authority.Store { return open(t, url) }
	})

	t.Run("a stalled host loses its turn", func(t *testing.T) { t.Parallel(); testStalls(t, empty) })
	t.Run("waiters poll, and leave no session listening", func(t *testing.T) {
		url := empty(t)
		writer, waiter := open(t, url), open(t, url)
		for range 5 {
			wakes(t, writer, waiter)
		}
		for range 2 { // which it holds open, so as to see both sessions
			conn, err := pgx.Connect(t.Context(), url+"&default_query_exec_mode=exec")
			must(t, err)
			defer conn.Close(t.Context())
			_, err = conn.Exec(t.Context(), `BEGIN; DO $$ BEGIN ASSERT NOT EXISTS (SELECT pg_listening_channels()); END $$`)
			must(t, err)
		}
	})
	t.Run("a host needs no right to create", func(t *testing.T) {
		host := strings.Replace(server.URL, "user=test", "user=host", 1)
		must(t, pgtest.Exec(server.URL, `CREATE ROLE host LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC`))
		if _, err := postgres.Open(t.Context(), host); err == nil || !strings.Contains(err.Error(), "ailens store migrate") {
			t.Errorf("before the tables are made, got %v", err)
		}
		open(t, server.URL)
		must(t, pgtest.Exec(server.URL, `GRANT SELECT, INSERT, UPDATE, DELETE ON ailens_store, ailens_rows, ailens_keys, ailens_log TO host`))
		must(t, request(t, open(t, host)))
	})
}

// No server listens in the folder that these name.
func TestErrorsHoldNoPassword(t *testing.T) {
	nowhere := "host=" + t.TempDir()
	for _, url := range []string{
		"postgres://u:hunter2@/db?", "postgres:///db?password=hunter2&", "postgres:///db?password=hunter2&sslmode=wrong&",
		"postgres://u:1/hunter2@/db?", "postgres://u:x@hunter2@/db?", "postgres://u:hunter2%@/db?", "password=hunter2 port=x ",
		"postgres:///db&password=hunter2?", "postgres:///db;Password=hunter2?",
	} {
		if _, err := postgres.Open(t.Context(), url+nowhere); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}
