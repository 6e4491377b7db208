package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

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

func (a *app) openHome() (err error) {
	a.home, err = home.Open(cmp.Or(a.homeDir, os.Getenv("AILENS_HOME")))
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
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer stop()
		defer f.Close()
		_, err := io.Copy(w, f)
		w.CloseWithError(err)
	}()
	return r, nil
}
