package sqlite_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/authority/storetest"
)

func open(t *testing.T, path string) *sqlite.Store {
	t.Helper()
	store, err := sqlite.Open(t.Context(), path)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestStore(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() authority.Store {
		path := filepath.Join(t.TempDir(), "a #1 100%.db")
		return func() authority.Store { return open(t, path) }
	})
}

func nothing(authority.Reader) (authority.Writes, error) { return authority.Writes{}, nil }

// The other caller is in another process, or in this one.
func TestACallerCanStopWaitingForItsTurn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lens.db")
	holder := open(t, path)
	waiters := []*sqlite.Store{open(t, path), holder}
	must(t, holder.Update(t.Context(), func(r authority.Reader) (authority.Writes, error) {
		for _, waiter := range waiters {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			if err := waiter.Update(ctx, nothing); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
			cancel()
		}
		return nothing(r)
	}))
	for _, waiter := range waiters {
		must(t, waiter.Update(t.Context(), nothing))
	}
}

func TestAPanicGivesTheTurnBack(t *testing.T) {
	store := open(t, filepath.Join(t.TempDir(), "lens.db"))
	defer func() {
		if recover() == nil {
			t.Error("the caller did not get its panic")
		}
		must(t, store.Update(t.Context(), nothing))
	}()
	_ = store.Update(t.Context(), func(authority.Reader) (authority.Writes, error) { panic("in a change") })
}

func TestAClosedStoreRefuses(t *testing.T) {
	store := open(t, filepath.Join(t.TempDir(), "lens.db"))
	must(t, store.Close())
	_, watch := store.Watch(t.Context(), "")
	for _, err := range []error{store.Update(t.Context(), nothing), store.View(t.Context(), nil), watch} {
		if err == nil || !strings.Contains(err.Error(), "the store is closed") {
			t.Errorf("got %v", err)
		}
	}
}

func TestCreation(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lens.db")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { open(t, path) })
	}
	wg.Wait()
	for _, suffix := range []string{"", "-wal", "-shm"} {
		info, err := os.Stat(path + suffix)
		must(t, err)
		if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", info.Name(), info.Mode())
		}
	}
	if bytes.Equal(open(t, path).Salt(), open(t, path+"2").Salt()) {
		t.Error("two stores share a salt")
	}
}

func TestBadFilesAreLeftUntouched(t *testing.T) {
	run := func(statement string) func(string, []byte) error {
		return func(path string, _ []byte) error {
			db, _ := sql.Open("sqlite", path)
			_, err := db.Exec(statement)
			return errors.Join(err, db.Close())
		}
	}
	write := func(change func([]byte) []byte) func(string, []byte) error {
		return func(path string, data []byte) error { return os.WriteFile(path, change(data), 0o600) }
	}
	for _, c := range []struct {
		says  string
		spoil func(path string, data []byte) error
	}{
		{"format version 2", run("PRAGMA user_version = 2")},
		{"another program", run("PRAGMA application_id = 0")},
		{"damaged", write(func([]byte) []byte { return []byte(strings.Repeat("notes\n", 99)) })},
		{"damaged", write(func(data []byte) []byte { return data[:len(data)/2] })},
		{"damaged", write(func(data []byte) []byte {
			copy(data[len(data)-4096:], bytes.Repeat([]byte{0xff}, 4096))
			return data
		})},
	} {
		path := filepath.Join(t.TempDir(), "lens.db")
		must(t, open(t, path).Close())
		data, _ := os.ReadFile(path)
		must(t, c.spoil(path, data))
		before, _ := os.ReadFile(path)
		_, err := sqlite.Open(t.Context(), path)
		if err == nil || !strings.Contains(err.Error(), c.says) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %q and the path", err, c.says)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
			t.Errorf("%s: the file was changed", c.says)
		}
	}
}

func TestClosingWakesWaitersWithAnOutage(t *testing.T) {
	store := open(t, filepath.Join(t.TempDir(), "lens.db"))
	a := authority.New(store, nil)
	req, err := a.Request(t.Context(), authority.Proposal{Effect: authority.Effect{Tool: "t"}})
	must(t, err)
	go store.Close()
	if _, err := a.Wait(t.Context(), req.ID); err == nil || errors.Is(err, authority.ErrRefused) {
		t.Errorf("got %v", err)
	}
}
