package faults_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/storetest"
	"github.com/ailens/ailens/internal/refusal"
)

// A state is all that the model knows of a request.
type state struct {
	refusal string // what a start would meet; "" once it is approved
	holder  int    // the lease that is in force, or 0
}

// An op is a call. Lease names the one that it takes or starts under.
type op struct {
	kind  string
	lease int
}

const (
	pending  = "awaiting-approval"
	consumed = "already-consumed"
	unknown  = "?" // the answer to a call that timed out
)

// next is the specification: the answer to a call, "" for yes, and the state after it.
func (s state) next(o op) (string, state) {
	open := s.refusal == "" || s.refusal == pending
	switch {
	case o.kind == "lapse":
		return "", state{s.refusal, 0}
	case o.kind == "expire" && open:
		return "", state{refusal: "expired"}
	case o.kind == "approve" && open:
		return "", state{"", s.holder}
	case o.kind == "revoke" && open:
		return "", state{refusal: "revoked"}
	case o.kind == "expire", o.kind == "approve" && s.refusal == consumed, o.kind == "revoke" && s.refusal == "revoked":
		return "", s
	case s.refusal != "":
		return s.refusal, s
	case o.kind == "start leased" && s.holder != o.lease:
		return "lease-lost", s
	case o.kind != "start leased" && s.holder != 0:
		return "lease-held", s
	case o.kind == "lease":
		return "", state{holder: o.lease}
	}
	return "", state{refusal: consumed}
}

// A call that timed out never returns, so it may take effect at any later point,
// or after everything else, which is as good as never.
var model = porcupine.Model{
	Init: func() any { return state{refusal: pending} },
	Step: func(s, in, out any) (bool, any) {
		answer, after := s.(state).next(in.(op))
		return out == unknown || out == answer, after
	},
}

func TestHistoriesAreLinearizable(t *testing.T) {
	onBoth(t, cached, func(t *testing.T, w world) error {
		var stores []authority.Store
		for range 3 {
			store := get(w.connect())
			defer store.Close()
			stores = append(stores, store)
		}
		histories := make([][]porcupine.Operation, 64)
		if w.Flaw == sound {
			histories = make([][]porcupine.Operation, size(64, 5000))
		}
		each(len(histories), func(i int) { histories[i] = history(t.Context(), w, stores, i) })
		answers := map[any]int{}
		for _, h := range histories {
			if !porcupine.CheckOperations(model, h) {
				return fmt.Errorf("no order explains %+v", h)
			}
			for _, call := range h {
				answers[call.Output]++
			}
		}
		t.Logf("%d histories, with the answers %v", len(histories), answers)
		return errorOf(w.audit(t))
	})
}

// history has a client on each store make random calls on one request, which has a
// clock of its own.
func history(ctx context.Context, w world, stores []authority.Store, seed int) (calls []porcupine.Operation) {
	var skew, tick atomic.Int64
	var clients []party
	for _, store := range stores {
		p := w.party(storetest.Skew(store, &skew), 10*time.Minute)
		defer p.log.Close()
		p.approver = p.approver.WithTTL(12 * time.Hour)
		clients = append(clients, p)
	}
	req := get(clients[0].Request(ctx, held(strconv.Itoa(seed))))
	kinds := []string{"approve", "approve", "approve", "approve", "lease", "lease", "lease", "lease", "start", "start", "lapse", "lapse", "revoke", "expire"}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for i, p := range clients {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(uint64(seed), uint64(i)))
			var lease *authority.Lease
			var leased int
			for n := range 5 {
				o := op{kinds[random.IntN(len(kinds))], 1 + i*10 + n}
				if lease != nil && random.IntN(2) == 0 {
					o = op{"start leased", leased}
				}
				patience := time.Minute
				if random.IntN(10) == 0 {
					patience = time.Duration(random.IntN(300)) * time.Microsecond
				}
				ctx, cancel := context.WithTimeout(ctx, patience)
				call := porcupine.Operation{ClientId: i, Input: o, Call: tick.Add(1)}
				var err error
				switch o.kind {
				case "approve":
					err = p.approve(ctx, req)
				case "revoke":
					err = p.approver.Revoke(ctx, req.ID)
				case "lease":
					lease, err = p.Lease(ctx, req.ID, "worker")
					leased = o.lease
				case "start":
					err = p.perform(p.Start(ctx, req.ID, req.Effect))
				case "start leased":
					err = p.perform(lease.Start(ctx, req.Effect))
				case "lapse":
					skew.Add(int64(11 * time.Minute))
				case "expire":
					skew.Add(int64(25 * time.Hour))
				}
				call.Output, call.Return = refusal.Of(err), tick.Add(1)
				if ctx.Err() != nil || outage(err) != nil && w.Flaw != sound {
					call.Output, call.Return = unknown, math.MaxInt64
				} else {
					must(outage(err))
				}
				cancel()
				mu.Lock()
				calls = append(calls, call)
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	return calls
}

// A worker loses its lease while it is paused, another runs the job, and the first
// comes back.
func TestStaleWorker(t *testing.T) {
	onBoth(t, cached, func(t *testing.T, w world) error {
		var skew atomic.Int64
		store := get(w.connect())
		defer store.Close()
		ctx, stale, other := t.Context(), w.join(t), w.party(storetest.Skew(store, &skew), 0)
		defer other.log.Close()
		req := get(stale.Request(ctx, held("bo")))
		must(stale.approve(ctx, req))
		lease := get(stale.Lease(ctx, req.ID, "stale"))
		skew.Add(int64(time.Minute))
		must(other.perform(other.Start(ctx, req.ID, req.Effect)))

		var refused error
		if err := stale.perform(lease.Start(ctx, req.Effect)); !errors.Is(err, authority.ErrConsumed) {
			refused = fmt.Errorf("the stale worker's start gave %w", err)
		}
		return cmp.Or(errorOf(w.audit(t)), refused)
	})
}
