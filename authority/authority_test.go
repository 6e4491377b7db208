package authority_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/authority/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func says(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func open(t *testing.T, path string) authority.Store {
	t.Helper()
	store, err := sqlite.Open(t.Context(), path)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

// The suite holds the tests of this package's rules, so that every store runs them.
func TestRules(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() authority.Store {
		path := filepath.Join(t.TempDir(), "lens.db")
		return func() authority.Store { return open(t, path) }
	})
}

func TestAProposalsFaultIsNamed(t *testing.T) {
	gate := authority.New(open(t, filepath.Join(t.TempDir(), "lens.db")), nil)
	pay, broken := authority.Effect{Tool: "pay"}, []byte("{")
	for want, p := range map[string]authority.Proposal{
		"names no tool":            {},
		"not UTF-8":                {Effect: authority.Effect{Tool: "pay", Actor: "\xff"}},
		"the arguments: line 1":    {Effect: authority.Effect{Tool: "pay", Args: broken}},
		"the actor's attributes":   {Effect: authority.Effect{Tool: "pay", Attributes: broken}},
		"the arguments as sent":    {Effect: pay, Details: authority.Details{Sent: broken}},
		"details cannot be stored": {Effect: pay, Details: authority.Details{Context: broken}},
		"must wrap ErrRefused":     {Effect: pay, Refusal: errors.New("too much")},
		`the budget "refunds"`:     {Effect: pay, Budgets: []authority.Budget{{Key: "refunds", Amount: -1, Window: time.Hour}}},
	} {
		_, err := gate.Request(t.Context(), p)
		if says(t, err, want); errors.Is(err, authority.ErrRefused) {
			t.Errorf("%v reads as a refusal", err)
		}
	}
	if runs, err := gate.Runs(t.Context(), "", 1); err != nil || runs != nil {
		t.Errorf("the store has the runs %v: %v", runs, err)
	}

	_, err := gate.Request(t.Context(), authority.Proposal{Effect: pay, Refusal: fmt.Errorf("%w: too much", authority.ErrRefused)})
	says(t, err, "policy-denied: refused: too much")
}

func TestATrustFileIsReadAtEachStart(t *testing.T) {
	dir := t.TempDir()
	store, file := open(t, filepath.Join(dir, "lens.db")), filepath.Join(dir, "trusted")
	gate, ada := authority.New(store, &authority.Options{Approvers: authority.TrustFile(file)}), issuer.New(store, issuer.NewKey("ada"))
	req, err := gate.Request(t.Context(), authority.Proposal{Effect: authority.Effect{Tool: "pay"}})
	must(t, err)
	start := func() error {
		job, err := gate.Start(t.Context(), req.ID, req.Effect)
		if err == nil {
			_, err = job.Finish(t.Context(), nil, nil)
		}
		return err
	}
	must(t, ada.Approve(t.Context(), req.ID, req.Digest))
	says(t, start(), "untrusted-approver: no approver's key is trusted here")

	// A damaged file is an outage, which costs no approval.
	must(t, ada.Approve(t.Context(), req.ID, req.Digest))
	must(t, os.WriteFile(file, []byte("\nada"), 0o600))
	says(t, start(), file+": line 2")
	must(t, os.WriteFile(file, []byte(ada.Public()[0].String()), 0o600))
	must(t, start())
}
