package lens_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
)

func TestACallOverBudgetAsks(t *testing.T) {
	w := newWorld(t, `allow if input.tool == "pay"
		transform contains {"action": "rewrite", "args": {"euros": 300}} if input.args.euros > 300
		budget contains {"key": "refunds", "amount": input.args.euros, "max": 500, "window": "1h"}`)
	w.gives(lens.Completed, nil)(w.call("pay", `{"euros":900}`))
	w.gives(lens.Completed, nil)(w.call("pay", `{"euros":199.5}`))
	over := w.held("pay", `{"euros":1}`)
	w.equal(over.Reasons, []string{`1 more would exceed the budget "refunds" of 500 in 1h0m0s`})
	w.resume(over, lens.AwaitingApproval, nil)
	w.resume(w.approve(over), lens.Completed, nil)
	w.gives(lens.Completed, nil)(w.call("pay", `{"euros":0.5}`))
	w.pass(time.Hour)
	w.gives(lens.Completed, nil)(w.call("pay", `{"euros":2}`))
	w.ran(`pay {"euros":300}`, `pay {"euros":199.5}`, `pay {"euros":1}`, `pay {"euros":0.5}`, `pay {"euros":2}`)
}

func TestAMalformedBudgetDenies(t *testing.T) {
	const sound = `{"key": "k", "amount": 1, "max": 5, "window": "1h"}`
	w := newWorld(t, fmt.Sprintf("allow := true\nbudget contains %s\nbudget contains object.union(%[1]s, input.args)", sound))
	for _, change := range []string{
		`{"key":"b","amount":-1}`, `{"key":"b","amount":"1"}`, `{"max":null}`, `{"window":3600}`, `{"window":"0s"}`, `{"key":""}`, `{"maxx":1}`, `{"amount":2}`,
	} {
		w.gives(lens.Refused, policy.ErrFailed)(w.call("pay", change))
	}
	w.gives(lens.Completed, nil)(w.call("pay", `{"max":1}`)) // charged once, against the lower maximum
	w.held("pay", `{"max":1}`)
}

func TestLeavingTheAmountOutDodgesNoBudget(t *testing.T) {
	w := newWorld(t, `allow := true
		budget contains {"key": key, "amount": input.args.cents / 100, "max": 5, "window": "1h"} if {
			some key in input.args.accounts
		}`)
	w.gives(lens.Refused, policy.ErrFailed)(w.call("pay", `{"accounts":["a"]}`))
	w.gives(lens.Completed, nil)(w.call("pay", `{"accounts":[]}`)) // the rule does not apply
	w.gives(lens.Completed, nil)(w.call("pay", `{"accounts":["a","b"],"cents":500}`))
	w.held("pay", `{"accounts":["b"],"cents":1}`)
}

func TestShutdownDrains(t *testing.T) {
	w := newWorld(t, `allow if input.tool == "slow"`)
	began, release, results := make(chan bool), make(chan bool), make(chan lens.Result)
	w.is(w.Add(lens.Tool{
		Name: "slow", InputSchema: []byte(`{}`),
		Run: func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
			began <- true
			<-ctx.Done()
			<-release
			return []byte(`"done"`), nil
		},
	}), nil)
	approved := w.approve(w.held("pay", `{}`))
	go func() { results <- must(w.call("slow", `{}`)) }()
	<-began

	brief, cancel := context.WithTimeout(w.ctx, 10*time.Millisecond)
	defer cancel()
	w.is(w.Shutdown(brief), context.DeadlineExceeded)
	w.gives(lens.Refused, authority.ErrWorkerUnavailable)(w.call("slow", `{}`))
	w.resume(approved, lens.Refused, authority.ErrWorkerUnavailable)
	close(release)
	w.is(w.Shutdown(w.ctx), nil)

	w.restart() // which closes the store
	w.equal(must(w.authority().Get(w.ctx, (<-results).Request)).State, authority.Completed)
	w.resume(approved, lens.Completed, nil)
}
