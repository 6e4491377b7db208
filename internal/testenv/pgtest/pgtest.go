// Package pgtest gives tests and benchmarks a real PostgreSQL: the one that
// AILENS_TEST_POSTGRES names, or a throwaway cluster on a socket in a temporary folder.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/ailens/ailens/internal/testenv"
)

// ErrMissing is the error of a machine that cannot run a cluster.
var ErrMissing = errors.New("needs PostgreSQL's initdb, on PATH or from Debian's postgresql package")

// A Server is a running PostgreSQL.
type Server struct {
	URL string
	Dir string // holds its socket; "" unless it is a throwaway cluster
	bin string
}

// Find returns the server that AILENS_TEST_POSTGRES names, or else starts one.
func Find() (*Server, error) {
	if given := os.Getenv("AILENS_TEST_POSTGRES"); given != "" {
		return &Server{URL: given}, nil
	}
	return Start()
}

// Start starts a throwaway cluster.
func Start() (*Server, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	if found == nil || os.Geteuid() < 0 { // as on Windows
		return nil, ErrMissing
	}
	dir, err := os.MkdirTemp("", "pg-")
	if err != nil {
		return nil, err
	}
	s := &Server{URL: "postgres:///postgres?user=test&host=" + url.QueryEscape(dir), Dir: dir, bin: filepath.Dir(found[len(found)-1])}
	if os.Geteuid() == 0 {
		err = os.Chown(dir, nobody, nobody)
	}
	if err == nil {
		err = s.run(filepath.Join(s.bin, "initdb"), "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync", "--wal-segsize=1")
	}
	if err == nil {
		err = s.Boot("unlimited")
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return s, nil
}

// nobody is the account that runs PostgreSQL and its tools for root, which they refuse.
const nobody = 65534

// Command returns a command in the cluster's folder, and under its account.
func (s *Server) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = s.Dir
	if os.Geteuid() == 0 {
		runAs(cmd, nobody)
	}
	return cmd
}

func (s *Server) run(args ...string) error {
	if out, err := s.Command(args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", args[0], err, out)
	}
	return nil
}

// Boot starts a stopped cluster. No file of it can grow past maxBlocks of 512
// bytes, which may be "unlimited".
func (s *Server) Boot(maxBlocks string) error {
	options := fmt.Sprintf("-k '%s' -c listen_addresses= -c max_connections=300 -c max_wal_size=1GB", s.Dir)
	return s.run("/bin/sh", "-c", `ulimit -f "$0" && exec "$@"`, maxBlocks, filepath.Join(s.bin, "pg_ctl"), "start", "-w", "-D", "data", "-l", "log", "-o", options)
}

// Crash stops a throwaway cluster with no checkpoint.
func (s *Server) Crash() error {
	return s.run(filepath.Join(s.bin, "pg_ctl"), "stop", "-w", "-D", "data", "-m", "immediate")
}

// Close removes a throwaway cluster.
func (s *Server) Close() error {
	if s.Dir == "" {
		return nil
	}
	return errors.Join(s.Crash(), os.RemoveAll(s.Dir))
}

// Exec runs statements on the database at a URL.
func Exec(url, statements string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statements)
	return errors.Join(err, conn.Close(ctx))
}

// Schema creates an empty schema, and returns a URL that leads to it.
func (s *Server) Schema() (address string, drop func() error, err error) {
	name, separator := "test_"+strings.ToLower(rand.Text()), "?"
	if strings.Contains(s.URL, "?") {
		separator = "&"
	}
	drop = func() error {
		if s.Dir != "" { // it goes with the cluster
			return nil
		}
		return Exec(s.URL, "DROP SCHEMA "+name+" CASCADE")
	}
	return s.URL + separator + "search_path=" + name, drop, Exec(s.URL, "CREATE SCHEMA "+name)
}

// Use returns the server from [Find] or [Start], for the length of a test.
func Use(t testing.TB, get func() (*Server, error)) *Server {
	t.Helper()
	s, err := get()
	if errors.Is(err, ErrMissing) {
		testenv.Missing(t, err.Error())
	} else if err != nil {
		t.Fatal(err)
	}
	cleanUp(t, s.Close)
	return s
}

// Empty is [Server.Schema] for the length of a test.
func (s *Server) Empty(t testing.TB) string {
	t.Helper()
	address, drop, err := s.Schema()
	if err != nil {
		t.Fatal(err)
	}
	cleanUp(t, drop)
	return address
}

func cleanUp(t testing.TB, f func() error) {
	t.Cleanup(func() {
		if err := f(); err != nil {
			t.Error(err)
		}
	})
}
