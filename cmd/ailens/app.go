package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/policy"
)

// app holds the global flags, and what commands open through them.
type app struct {
	homeDir, storeURL string
	out               *output

	home  home.Home
	store home.Store
}

func (a *app) findHome() (err error) {
	a.home, err = home.Find(cmp.Or(a.homeDir, os.Getenv("AILENS_HOME")))
	return err
}

func (a *app) openHome() (err error) {
	if err = a.findHome(); err == nil {
		a.home, err = home.Open(string(a.home))
	}
	return err
}

// openStore opens the home and the store, and leaves the private key alone.
func (a *app) openStore(ctx context.Context) (err error) {
	if err = a.openHome(); err == nil {
		a.store, err = a.home.OpenStore(ctx, a.address())
	}
	return err
}

// openAuthority is openStore for a person's commands. The first of them in a
// home makes that person's key.
func (a *app) openAuthority(ctx context.Context) (*authority.Authority, error) {
	err := a.openStore(ctx)
	if err != nil {
		return nil, err
	}
	if a.home.Fresh() {
		_, err = a.home.Key("")
	}
	requests := authority.New(a.store, &authority.Options{Approvers: a.home.Trust()})
	if runs, _ := requests.Runs(ctx, "", 1); runs == nil && a.address() != "" { // perhaps a misspelt path
		warn(errors.New("no host has used this store yet"))
	}
	return requests, err
}

func (a *app) address() string { return cmp.Or(a.storeURL, os.Getenv("AILENS_STORE")) }

func (a *app) close() error {
	if a.store == nil {
		return nil
	}
	return a.store.Close()
}

// protected returns what no tool call may lead to: the home, the store, the policy
// and the links in it, which may lead elsewhere.
func (a *app) protected(policyPath string) (files []string) {
	if a.home != "" {
		files = a.home.Files(a.address())
	}
	if policyPath == "" {
		return files
	}
	_ = fs.WalkDir(os.DirFS(policyPath), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&fs.ModeSymlink != 0 {
			files = append(files, filepath.Join(policyPath, name))
		}
		return nil
	})
	return append(files, policyPath)
}

func policyFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "policy", "", "`path` of a Rego file, folder or bundle")
}

func toolsFlag(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVar(file, "tools", "", "`file` of MCP, OpenAI or Anthropic tool definitions")
}

// openPolicy returns no policy for no path.
func openPolicy(path string) (*policy.Policy, error) {
	if path == "" {
		return nil, nil
	}
	return policy.Open(path)
}

// openInput opens a file, or standard input for "-". Reading ends with ctx, even
// from a terminal or a pipe.
func openInput(ctx context.Context, name string) (io.ReadCloser, error) {
	r, w := io.Pipe()
	f := os.Stdin
	if name != "-" {
		var err error
		if f, err = os.Open(name); err != nil {
			return nil, err
		}
	}
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		defer f.Close()
		_, err := io.Copy(w, f)
		w.CloseWithError(err)
	}()
	return r, nil
}

// readInput has read take in a file, or standard input for "-", and names it in read's error.
func readInput(ctx context.Context, name string, read func(io.Reader) error) error {
	f, err := openInput(ctx, name)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := read(f); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
