package lens_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/lens"
)

// promise runs a check as it is, and with a sabotage that it must notice.
func promise(t *testing.T, rules string, holds func(w *world, sabotage bool) bool) {
	if !holds(newWorld(t, rules), false) {
		t.Error("the promise is broken")
	}
	if holds(newWorld(t, rules), true) {
		t.Error("the control passed, so the check shows nothing")
	}
}

// A faultyStore tampers with what each transaction writes.
type faultyStore struct {
	authority.Store
	tamper func(authority.Writes) (authority.Writes, error)
}

func (s faultyStore) Update(ctx context.Context, change func(authority.Reader) (authority.Writes, error)) error {
	return s.Store.Update(ctx, func(r authority.Reader) (authority.Writes, error) {
		writes, err := change(r)
		if err != nil {
			return writes, err
		}
		return s.tamper(writes)
	})
}

func (w *world) withFaults(tamper func(authority.Writes) (authority.Writes, error)) *lens.Lens {
	return w.variant(func(c *lens.Config) { c.Store = faultyStore{c.Store, tamper} })
}

// loseWrites acknowledges a transaction and drops it.
func loseWrites(authority.Writes) (authority.Writes, error) { return authority.Writes{}, nil }

func TestWhatWasApprovedIsWhatRuns(t *testing.T) {
	promise(t, "", func(w *world, sabotage bool) bool {
		output := []byte(`{"name":"pay","arguments":{"cents":500}}`)
		held := w.approve(must(w.Act(w.ctx, output)))
		shown := "pay " + string(held.Effect.Args)
		copy(output[len(output)-5:], "999")
		copy(held.Effect.Args[len(held.Effect.Args)-4:], "999")
		if sabotage { // a host that keeps the model's bytes and runs those
			_, _ = w.tool(admission.Tool{Name: "pay"}).Run(w.ctx, held.Effect.Args)
		} else {
			_, _ = w.Resume(w.ctx, held.Request)
		}
		return len(w.effects) == 1 && w.effects[0] == shown
	})
}

func TestARequestStartsAtMostOneJob(t *testing.T) {
	promise(t, "", func(w *world, sabotage bool) bool {
		held, host := w.approve(w.held("pay", `{}`)), w.Lens
		if sabotage {
			host = w.withFaults(loseWrites)
		}
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() { _, _ = host.Resume(w.ctx, held.Request) })
		}
		wg.Wait()
		return len(w.effects) == 1 && strings.Count(w.export(), "already-consumed") == 15
	})
}

func TestTheLensCannotMint(t *testing.T) {
	promise(t, "", func(w *world, sabotage bool) bool {
		key := issuer.NewKey("ada") // all that a host without the approver's key can make
		if sabotage {
			key = w.key
		}
		held := w.held("pay", `{}`)
		w.is(issuer.New(w.file, key).Approve(w.ctx, held.Request, held.Digest), nil)
		_, _ = w.Resume(w.ctx, held.Request)
		return len(w.effects) == 0
	})
}

func TestNoRecordNoEffect(t *testing.T) {
	full := errors.New("the disk is full")
	promise(t, `allow if input.tool == "read"`, func(w *world, sabotage bool) bool {
		held := w.approve(w.held("pay", `{}`))
		host := w.withFaults(func(writes authority.Writes) (authority.Writes, error) { return writes, full })
		if sabotage {
			host = w.withFaults(loseWrites)
		}
		_, err1 := host.Resume(w.ctx, held.Request)
		res, err2 := host.Call(w.ctx, "read", nil)
		outage := errors.Is(err1, full) && errors.Is(err2, full) && !errors.Is(err2, lens.ErrRefused)
		return len(w.effects) == 0 && outage && !strings.Contains(res.Text(), "disk")
	})
}

func TestFailureCloses(t *testing.T) {
	promise(t, allow+`deny if startswith(input.args.path, "/etc")`, func(w *world, sabotage bool) bool {
		if sabotage { // what skipping a rule that errs comes to
			w.setPolicy(allow + `deny if { is_string(input.args.path); startswith(input.args.path, "/etc") }`)
		}
		res, _ := w.call("read", `{"path":["/etc/passwd"]}`)
		return len(w.effects) == 0 && res.Refusal == "policy-error"
	})
}

func TestTheTraceHoldsNoContentUnlessAsked(t *testing.T) {
	const rules = `require_approval contains "a literal"
		require_approval contains sprintf("for %v", [input.args.to])
		require_approval contains {"groups": [input.args.group]}
		deny contains input.args.deny
		deny contains "n" if to_number(input.args.number)`
	promise(t, rules, func(w *world, sabotage bool) bool {
		if w.Capture("https://other.test", time.Hour); sabotage {
			w.Capture("file:///SECRET.html", time.Hour)
		}
		w.is(w.Add(lens.Tool{Name: "echo", InputSchema: []byte(`{}`), Run: func(_ context.Context, args json.RawMessage) (json.RawMessage, error) {
			return args, fmt.Errorf("no such user: %s", args)
		}}), nil)
		w.Lens = w.With(lens.Caller{
			URL: "file:///SECRET.html", IdempotencyKey: "SECRET", Attributes: map[string]any{"a": "SECRET"},
			Context: map[string]any{"c": "SECRET"}, Labels: map[string]string{"l": "SECRET"},
		})
		results := w.ActAll(w.ctx, []byte(`[
			{"name":"echo","id":"SECRET","arguments":{"to":"SECRET"}}, {"name":"pay","arguments":{"group":"SECRET"}},
			{"name":"SECRET"}, {"name":"pay","arguments":"{\"SECRET\""}, {"name":"invite","arguments":{"ROLE":"SECRET"}},
			{"name":"pay","arguments":{"deny":"SECRET"}}, {"name":"pay","arguments":{"number":"SECRET"}}]`))
		_, _ = w.Resume(w.ctx, w.approve(results[0]).Request)
		w.is(w.approver.Reject(w.ctx, results[1].Request, "SECRET"), nil)
		_, _ = w.Resume(w.ctx, results[1].Request)
		_, _ = w.Resume(w.ctx, "SECRET")
		return !strings.Contains(w.export(), "SECRET") && strings.Contains(w.export(), "a literal")
	})
}

func TestCaptureLapses(t *testing.T) {
	w := newWorld(t, "")
	w.Lens = w.With(lens.Caller{Capture: time.Minute})
	held := w.approve(w.held("pay", `{"to":"bo"}`))
	w.pass(2 * time.Minute)
	w.resume(held, lens.Completed, nil)
	w.equal([]bool{strings.Contains(w.export(), `"to":"bo"`), strings.Contains(w.export(), "effect 1")}, []bool{true, false})
}

// The tool runs, and then its host dies.
func TestAMissingOutcomeStaysMissing(t *testing.T) {
	promise(t, "", func(w *world, sabotage bool) bool {
		held := w.approve(w.held("pay", `{}`))
		_, _ = w.withFaults(func(writes authority.Writes) (authority.Writes, error) {
			if len(w.effects) > 0 && !sabotage {
				return writes, errors.New("killed")
			}
			return writes, nil
		}).Resume(w.ctx, held.Request)
		w.pass(time.Minute)
		repeated, _ := w.call("pay", `{}`)
		resumed, _ := w.Resume(w.ctx, held.Request)
		return len(w.effects) == 1 && repeated.Refusal == "outcome-unknown" && resumed.Status == lens.OutcomeUnknown && resumed.Output == nil
	})
}

func TestRecordedCallsRunOnceEach(t *testing.T) {
	w := newWorld(t, "")
	valid := 0
	for _, c := range testenv.ToolCalls(t) {
		if testing.Short() && valid == 100 {
			return
		}
		definition := must(admission.ParseTools(fmt.Appendf(nil, "[%s]", c.Tool)))[0]
		w.is(w.Add(w.tool(definition)), nil)
		if w.effects = nil; !c.Valid {
			w.gives(lens.Refused, admission.ErrNotAdmitted)(w.call(definition.Name, string(c.Arguments)))
			w.ran()
			continue
		}
		held := w.approve(w.held(definition.Name, string(c.Arguments)))
		w.ran()
		w.resume(held, lens.Completed, nil)
		w.resume(held, lens.Completed, authority.ErrConsumed)
		w.ran(definition.Name + " " + string(held.Effect.Args))
		var sent, ran any
		w.is(errors.Join(json.Unmarshal(c.Arguments, &sent), json.Unmarshal(held.Effect.Args, &ran)), nil)
		w.equal(ran, sent)
		valid++
	}
	w.equal(valid, 1203)
}
