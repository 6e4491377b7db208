// Package soak_test checks that a host can live long, and can be sent anything: the
// cost of a call does not grow with the calls before it, and input far past a limit
// is refused in little memory.
package soak_test

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/internal/testenv/pgtest"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
)

var long = flag.Bool("long", false, "make a million calls on each store")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type payment struct {
	N int64 `json:"n"`
}

// A host makes calls, of which one in a hundred is approved first.
type host struct {
	*lens.Lens
	approver *issuer.Issuer
	store    authority.Store
	made     atomic.Int64
}

func newHost(t *testing.T, address string) *host {
	store := must(home.Home("").OpenStore(t.Context(), address))
	t.Cleanup(func() { store.Close() })
	return hostOn(store)
}

func hostOn(store authority.Store) *host {
	h := &host{store: store, approver: issuer.New(store, issuer.NewKey("ada"))}
	h.Lens = must(lens.New(lens.Config{
		Store: store, Approvers: h.approver.Public(),
		Policy: must(policy.Compile("package lens.act\nallow if input.args.n % 100 != 0")),
		Tools:  []lens.Tool{lens.Func("pay", "", func(_ context.Context, p payment) (int64, error) { return p.N, nil })},
	}))
	return h
}

// call makes n calls from 64 goroutines, and returns how long they took.
func (h *host) call(t *testing.T, n int64) time.Duration {
	var left atomic.Int64
	var wg sync.WaitGroup
	left.Store(n)
	start := time.Now()
	for range 64 {
		wg.Go(func() {
			for left.Add(-1) >= 0 && !t.Failed() {
				res, err := h.Call(t.Context(), "pay", fmt.Appendf(nil, `{"n":%d}`, h.made.Add(1)))
				if res.Status == lens.AwaitingApproval {
					if err = h.approver.Approve(t.Context(), res.Request, res.Digest); err == nil {
						res, err = h.Wait(t.Context(), res.Request)
					}
				}
				if res.Status != lens.Completed {
					t.Errorf("%s: %v", res.Status, err)
				}
			}
		})
	}
	wg.Wait()
	return time.Since(start)
}

func footprint() (heap int64, goroutines int) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc), runtime.NumGoroutine()
}

func TestLongLife(t *testing.T) {
	total, stretch, slack := int64(4000), int64(500), int64(1<<20)
	if *long {
		total, stretch = 1_000_000, 10_000
	}
	run := func(t *testing.T, empty func() string) {
		h := newHost(t, empty())
		first := h.call(t, stretch)
		heap, goroutines := footprint()
		h.call(t, total-2*stretch)
		last := h.call(t, stretch)
		heapAfter, goroutinesAfter := footprint()
		t.Logf("%d calls: heap %d KiB to %d KiB, goroutines %d to %d; the first %d took %v, the last %v (%.2fx)",
			total, heap>>10, heapAfter>>10, goroutines, goroutinesAfter, stretch, first, last, last.Seconds()/first.Seconds())
		if heapAfter > heap+slack || goroutinesAfter > goroutines+8 { // a pool's connections come and go
			t.Error("the host has grown")
		}
		if !*long {
			return
		}
		// The machine has changed too since the first calls, so take turns with a new store.
		fresh := newHost(t, empty())
		var ratios []float64
		for range 9 {
			ratios = append(ratios, h.call(t, stretch/10).Seconds()/fresh.call(t, stretch/10).Seconds())
		}
		slices.Sort(ratios)
		t.Logf("in turns with a new store: %.2fx", ratios[len(ratios)/2])
		start := time.Now()
		pruned := must(authority.New(fresh.store, nil).Prune(t.Context(), 0))
		t.Logf("pruning that one's %d runs took %v", pruned, time.Since(start))
	}
	t.Run("sqlite", func(t *testing.T) { run(t, func() string { return filepath.Join(t.TempDir(), "lens.db") }) })
	t.Run("postgres", func(t *testing.T) {
		server := pgtest.Use(t, pgtest.Find)
		run(t, func() string { return server.Empty(t) })
	})
}

type countingStore struct {
	authority.Store
	commits atomic.Int32
}

func (s *countingStore) Update(ctx context.Context, change func(authority.Reader) (authority.Writes, error)) error {
	s.commits.Add(1)
	return s.Store.Update(ctx, change)
}

// Each commit is one sync, and those are most of what a lone call costs.
func TestAnAllowedCallCommitsTwice(t *testing.T) {
	file := must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "lens.db")))
	defer file.Close()
	store := &countingStore{Store: file}
	if hostOn(store).call(t, 1); store.commits.Load() != 2 {
		t.Errorf("it committed %d times", store.commits.Load())
	}
}
