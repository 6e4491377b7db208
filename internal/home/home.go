// Package home is the folder in which the ailens command keeps the store, the
// approver's private key and the trusted public keys.
package home

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/postgres"
	"github.com/ailens/ailens/authority/sqlite"
)

// A Home is the path of the folder.
type Home string

// Find returns the home at dir, or in the user's config folder if dir is "". It creates nothing.
func Find(dir string) (Home, error) {
	if dir != "" {
		return Home(dir), nil
	}
	config, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("name a home with --home: %w", err)
	}
	return Home(filepath.Join(config, "ailens")), nil
}

// Open returns the home at dir, and creates the folder for its owner only.
func Open(dir string) (Home, error) { return Home(dir), os.MkdirAll(dir, 0o700) }

func (h Home) path(name string) string { return filepath.Join(string(h), name) }

// Trust returns the file of trusted keys.
func (h Home) Trust() authority.TrustFile { return authority.TrustFile(h.path("trusted")) }

// A Store is an open store of either kind.
type Store interface {
	authority.Store
	io.Closer
}

// OpenStore opens the store at a path or a sqlite:, file: or postgres:// URL, or
// the home's own if the address is "".
func (h Home) OpenStore(ctx context.Context, address string) (Store, error) {
	scheme, rest, _ := strings.Cut(address, "://")
	if strings.EqualFold(scheme, "postgres") || strings.EqualFold(scheme, "postgresql") {
		return opened(postgres.Open(ctx, "postgres://"+rest))
	}
	path, err := h.storePath(address)
	if err != nil {
		return nil, err
	}
	return opened(sqlite.Open(ctx, path))
}

// opened keeps a nil pointer from becoming a Store that is not nil.
func opened(store Store, err error) (Store, error) {
	if err != nil {
		return nil, err
	}
	return store, nil
}

// serverAddress matches the other ways in which people name a database server. Taken
// for a path, one would put its password in an error, or name a new and empty store.
var serverAddress = regexp.MustCompile(`(?i)^(jdbc|postgres\w*):.|^[^/\\]+:[^/\\].*@|password\s*=|(^|[\s;])(host|dbname)\s*=`)

func (h Home) storePath(address string) (string, error) {
	switch scheme, rest, _ := strings.Cut(address, ":"); {
	case address == "":
		return h.path("lens.db"), nil
	case scheme == "sqlite" || scheme == "file":
		return url.PathUnescape(strings.TrimPrefix(rest, "//"))
	case strings.HasPrefix(rest, "//"): // the rest may hold a password
		return "", fmt.Errorf("there is no %s store: give a path, a sqlite: URL or a postgres:// URL", scheme)
	case serverAddress.MatchString(address):
		return "", errors.New("name a PostgreSQL store by a URL that begins with postgres://; if this is a file's path, put sqlite: before it")
	}
	return address, nil
}

// Files returns the home, and the files of the store at an address.
func (h Home) Files(address string) []string {
	if path, err := h.storePath(address); err == nil {
		return []string{string(h), path, path + "-wal", path + "-shm", path + "-journal"}
	}
	return []string{string(h)}
}

// write puts a whole file in place at once, so that no reader sees half of it.
// Unless replace is set, a file that is already there stays.
func write(path string, data []byte, replace bool) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if replace {
		return os.Rename(f.Name(), path)
	}
	if err = os.Link(f.Name(), path); errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
