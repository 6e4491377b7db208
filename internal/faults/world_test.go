// Package faults_test breaks things on purpose, on both stores, and then checks the
// promises against a log that is kept outside the store. Each test has a control:
// a store that is broken in a way which the same check must catch.
//
// The tests are short unless -long is given.
package faults_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/internal/testenv/pgtest"
	"github.com/ailens/ailens/trace"
)

var long = flag.Bool("long", false, "run the fault tests at full length")

func size(short, full int) int {
	if *long {
		return full
	}
	return short
}

var (
	sharedOnce   sync.Once
	sharedServer *pgtest.Server
	errShared    error
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		play(role)
		return
	}
	m.Run()
	if sharedServer != nil {
		must(sharedServer.Close())
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

// A world is a store, and beside it a folder with a key and the outside log.
type world struct {
	Dir, Address string
	Flaw         flaw
}

func newWorld(t *testing.T, address string, f flaw) world {
	w := world{t.TempDir(), address, f}
	get(home.Home(w.Dir).Key("ada"))
	must(get(w.connect()).Close())
	return w
}

// emptyStore returns the address of a new store of a kind.
func emptyStore(t *testing.T, kind string) string {
	if kind == "sqlite" {
		return filepath.Join(t.TempDir(), "lens.db")
	}
	return pgtest.Use(t, func() (*pgtest.Server, error) {
		if sharedOnce.Do(func() { sharedServer, errShared = pgtest.Find() }); errShared != nil {
			return nil, errShared
		}
		return &pgtest.Server{URL: sharedServer.URL}, nil // which is not this test's to stop
	}).Empty(t)
}

// A check returns a broken promise, if it finds one.
type check func(t *testing.T, w world) error

// withControl requires that a check passes on a sound store, and fails on a flawed one.
func withControl(t *testing.T, flawed flaw, address func(*testing.T) string, c check) {
	t.Run("sound", func(t *testing.T) {
		if err := c(t, newWorld(t, address(t), sound)); err != nil {
			t.Error(err)
		}
	})
	t.Run(string(flawed), func(t *testing.T) {
		if err := c(t, newWorld(t, address(t), flawed)); err == nil {
			t.Error("the flaw went unnoticed")
		} else {
			t.Logf("caught: %.150v", err)
		}
	})
}

func on(kind string) func(*testing.T) string {
	return func(t *testing.T) string { return emptyStore(t, kind) }
}

func onBoth(t *testing.T, flawed flaw, c check) {
	t.Parallel()
	for _, kind := range []string{"sqlite", "postgres"} {
		t.Run(kind, func(t *testing.T) { withControl(t, flawed, on(kind), c) })
	}
}

func (w world) connect() (home.Store, error) {
	return home.Home(w.Dir).OpenStore(context.Background(), w.Address)
}

// A party is one process's view of a world.
type party struct {
	*authority.Authority
	store    authority.Store
	approver *issuer.Issuer
	log      *os.File
}

func (w world) party(store authority.Store, lease time.Duration) party {
	store = w.Flaw.on(store)
	approver := issuer.New(store, get(home.Home(w.Dir).Key(""))).WithTTL(time.Hour)
	options := authority.Options{Approvers: approver.Public(), Limits: authority.Limits{Lease: lease}}
	log := get(os.OpenFile(filepath.Join(w.Dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	return party{authority.New(store, &options), store, approver, log}
}

// join returns a party on a connection of its own.
func (w world) join(t *testing.T) party {
	store := get(w.connect())
	p := w.party(store, 0)
	t.Cleanup(func() { must(errors.Join(store.Close(), p.log.Close())) })
	return p
}

// note is one write, so a kill leaves a line whole or absent.
func (p party) note(what, id string) { get(fmt.Fprintf(p.log, "%s %s\n", what, id)) }

func (p party) approve(ctx context.Context, req authority.Request) error {
	err := p.approver.Approve(ctx, req.ID, req.Digest)
	if err == nil {
		p.note("approved", req.ID)
	}
	return err
}

// perform has a job's effect, if there is a job.
func (p party) perform(job *authority.Job, err error) error {
	if job != nil {
		p.note("effect", job.ID)
		if key := job.Labels["key"]; key != "" {
			p.note("key", key)
		}
		if _, err = job.Finish(context.Background(), nil, nil); err == nil {
			p.note("finished", job.ID)
		}
	}
	return err
}

func held(name string) authority.Proposal {
	return authority.Proposal{Effect: authority.Effect{Tool: "pay", Args: fmt.Appendf(nil, `{"to":%q}`, name)}}
}

// keyed makes an allowed call that must have one effect however often it is made.
func (p party) keyed(ctx context.Context, name string) error {
	call, key := held("key "+name), fmt.Sprintf("%.40s", name)
	call.Decision, call.Key, call.Details.Labels = trace.Decision{Class: "allow"}, key, map[string]string{"key": key}
	call.Budgets = []authority.Budget{{Key: "all", Amount: 1, Max: 1e9, Window: time.Hour}}
	_, job, err := p.Dispatch(ctx, call, "worker")
	return p.perform(job, err)
}

// life takes one request from proposal to outcome and makes one allowed call. It
// calls before ahead of each step, and stops at the first error.
func (p party) life(ctx context.Context, name string, before func()) (err error) {
	var req authority.Request
	var lease *authority.Lease
	var job *authority.Job
	for _, step := range []func(){
		func() { err = p.keyed(ctx, name) },
		func() { req, err = p.Request(ctx, held(name)) },
		func() { err = p.approve(ctx, req) },
		func() { lease, err = p.Lease(ctx, req.ID, "worker") },
		func() { job, err = lease.Start(ctx, req.Effect) },
		func() { err = p.perform(job, nil) },
	} {
		if before != nil {
			before()
		}
		if step(); err != nil {
			break
		}
	}
	return err
}

const lifeSteps = 6

// proof names the event that the store must have for each kind of line in the log.
var proof = map[string]string{"approved": trace.RequestGranted, "effect": trace.JobStarted, "finished": trace.JobFinished}

// audit holds the store to the outside log, and counts that log's lines by kind.
func (w world) audit(t *testing.T) (map[string]int, error) {
	w.Flaw = sound
	p := w.join(t)
	recorded, err := p.verify(t.Context())
	if err != nil {
		return nil, err
	}
	seen, counts := map[string]bool{}, map[string]int{}
	for line := range strings.Lines(string(get(os.ReadFile(p.log.Name())))) {
		what, id, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch {
		case seen[line] && (what == "effect" || what == "key"):
			return nil, fmt.Errorf("%s %s ran twice", what, id)
		case proof[what] != "" && !recorded[proof[what]+id]:
			return nil, fmt.Errorf("the log says %s %s, and the trace has no %s", what, id, proof[what])
		case !seen[line]:
			counts[what]++
		}
		seen[line] = true
	}
	// An approval must be in its request as well as in the trace.
	for req, err := range p.Pending(t.Context()) {
		if must(err); seen["approved "+req.ID+"\n"] {
			return nil, fmt.Errorf("the approval of %s was lost", req.ID)
		}
	}
	if t.Logf("%v", counts); counts["effect"] == 0 {
		t.Fatal("nothing ran, so nothing was tested")
	}
	return counts, nil
}

// verify returns the type and run of each event, once the whole trace has verified.
func (p party) verify(ctx context.Context) (map[string]bool, error) {
	recorded := map[string]bool{}
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		out := trace.NewWriter(w)
		for e, err := range p.Events(ctx, "") {
			if recorded[e.Type+e.Run] = true; err != nil || out.Write(e) != nil {
				w.CloseWithError(err)
				return
			}
		}
		_, err := out.End()
		w.CloseWithError(err)
	}()
	_, err := trace.Verify(r, trace.VerifyOptions{CheckGrant: p.approver.Public().Check})
	return recorded, err
}

func errorOf[T any](_ T, err error) error { return err }
