package faults_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/storetest"
	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/internal/testenv/pgtest"
	"github.com/ailens/ailens/trace"
)

// The files in testdata/v1 are at format version 1. They are never made again:
// every later release must open them as they are. Both stores have the same contents.
func fixture(name string) []byte { return get(os.ReadFile(filepath.Join("testdata", "v1", name))) }

func TestVersion1(t *testing.T) {
	t.Parallel()
	trusted := get(authority.ParseApprovers(fixture("trusted")))
	if report, err := trace.Verify(bytes.NewReader(fixture("trace.jsonl")), trace.VerifyOptions{CheckGrant: trusted.Check}); err != nil || report.Granted != 2 {
		t.Fatalf("%+v: %v", report, err)
	}
	for _, kind := range []string{"sqlite", "postgres"} {
		t.Run(kind, func(t *testing.T) {
			address := emptyStore(t, kind)
			if kind == "sqlite" {
				must(os.WriteFile(address, fixture("lens.db"), 0o600))
			} else {
				must(pgtest.Exec(address, string(fixture("postgres.sql"))))
			}
			store := get(home.Home("").OpenStore(t.Context(), address))
			defer store.Close()
			goOnFromVersion1(t, store, trusted)
		})
	}
}

func goOnFromVersion1(t *testing.T, store authority.Store, trusted authority.Approvers) {
	var began time.Time
	ids := map[string]string{} // each request's tool is named for the state it was left in
	for e, err := range trace.Read(bytes.NewReader(fixture("trace.jsonl"))) {
		if must(err); e.Type == trace.RequestOpened {
			ids[trace.DataOf[trace.Request](e).Tool], began = e.Run, e.Time
		}
	}
	var skew atomic.Int64
	skew.Store(int64(time.Until(began.Add(time.Second))))
	ctx, host := t.Context(), authority.New(storetest.Skew(store, &skew), &authority.Options{Approvers: trusted})

	var export bytes.Buffer
	if get(host.Export(ctx, &export, "")); !bytes.Equal(export.Bytes(), fixture("trace.jsonl")) {
		t.Error("the store's trace is not the one that was exported")
	}
	for _, state := range []authority.State{authority.Pending, authority.Approved, authority.Completed, authority.OutcomeUnknown, authority.Rejected} {
		req := get(host.Get(ctx, ids[string(state)]))
		job, err := host.Start(ctx, req.ID, req.Effect)
		if job != nil {
			get(job.Finish(ctx, nil, nil))
		}
		if req.State != state || (err == nil) != (state == authority.Approved) || outage(err) != nil {
			t.Errorf("the %s request is %s, and its start gives %v", state, req.State, err)
		}
	}
	call := authority.Proposal{
		Effect: authority.Effect{Tool: "keyed"}, Decision: trace.Decision{Class: "allow"}, Key: "k",
		Budgets: []authority.Budget{{Key: "b", Amount: 0.75, Max: 1, Window: time.Hour}},
	}
	again, _, err1 := host.Dispatch(ctx, call, "worker")
	call.Key = "another"
	over, _, err2 := host.Dispatch(ctx, call, "worker")
	joined, err3 := host.Request(ctx, authority.Proposal{Effect: authority.Effect{Tool: "pending"}})
	if must(errors.Join(err1, err2, err3)); again.ID != ids["keyed"] || over.State != authority.Pending || joined.ID != ids["pending"] {
		t.Errorf("a key, a budget or a request was forgotten: %+v, %+v, %+v", again, over, joined)
	}
	var after strings.Builder
	get(host.Export(ctx, &after, ""))
	get(trace.Verify(strings.NewReader(after.String()), trace.VerifyOptions{CheckGrant: trusted.Check}))
}
