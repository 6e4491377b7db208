package lens_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/trace"
)

var errOutage = errors.New("the store is down")

// A blindStore cannot be read outside a transaction.
type blindStore struct{ authority.Store }

func (blindStore) View(context.Context, func(authority.Viewer) error) error { return errOutage }

func TestACallerThatIsNotJSONDecidesNothing(t *testing.T) {
	w := newWorld(t, allow)
	w.Lens = w.With(lens.Caller{Attributes: map[string]any{"role": make(chan int)}})
	if res, err := w.call("pay", `{}`); err == nil || res.Status != lens.Failed {
		t.Errorf("Act: %s, %v", res.Status, err)
	}
	if _, err := w.Check(w.ctx, []byte(`{"name":"pay"}`)); err == nil {
		t.Error("Check gave a verdict")
	}
	w.ran()
}

func TestPolicyIsNotAskedAboutWhatWasNotAdmitted(t *testing.T) {
	w := newWorld(t, allow)
	v := must(w.Check(w.ctx, []byte(`{"name":"unheard-of"}`)))[0]
	w.equal([]any{v.Decision.Class, v.Digest}, []any{policy.Deny, ""})
}

func TestOnlyItsActorCanTouchARequest(t *testing.T) {
	w := newWorld(t, ask)
	host := w.Lens
	w.Lens = host.With(lens.Caller{Actor: "bo"})
	held, stranger := w.approve(w.held("pay", `{}`)), host.With(lens.Caller{Actor: "cy"})
	w.gives(lens.Refused, authority.ErrUnknownRequest)(stranger.Wait(w.ctx, held.Request))
	w.gives(lens.Refused, authority.ErrUnknownRequest)(stranger.Edit(w.ctx, held.Request, []byte(`{"to":"cy"}`)))
	w.is(stranger.Withdraw(w.ctx, held.Request), authority.ErrUnknownRequest)
	w.equal(strings.Count(w.export(), `"unknown-request"`), 3)
	w.ran()
	w.gives(lens.Completed, nil)(host.Resume(w.ctx, held.Request)) // a Lens with no actor is the host itself
}

func TestAnOutageIsNeverTakenForARefusal(t *testing.T) {
	w := newWorld(t, ask)
	held := w.held("pay", `{}`)
	down := w.withFaults(func(authority.Writes) (authority.Writes, error) { return authority.Writes{}, errOutage })
	w.gives(lens.Failed, errOutage)(down.Resume(w.ctx, "no such request"))
	w.is(down.Withdraw(w.ctx, held.Request), errOutage)

	// It may be a redelivery of a call that ran.
	blind := w.variant(func(c *lens.Config) { c.Store = blindStore{c.Store} }).With(lens.Caller{IdempotencyKey: "k"})
	w.gives(lens.Failed, errOutage)(blind.Call(w.ctx, "unheard-of", nil))

	if _, err := w.variant(func(c *lens.Config) { c.Store = nil }).Resume(w.ctx, held.Request); err == nil {
		t.Error("a Lens with no store resumed a request")
	}
}

func TestAKeyAnswersOnlyForItsOwnTool(t *testing.T) {
	w := newWorld(t, allow)
	w.Lens = w.With(lens.Caller{IdempotencyKey: "k"})
	w.gives(lens.Refused, admission.ErrNotAdmitted)(w.Act(w.ctx, []byte("no call")))
	w.gives(lens.Completed, nil)(w.call("pay", `{}`))
	w.gives(lens.Refused, admission.ErrNotAdmitted)(w.call("share", `{"days":"many"}`))
}

func TestResumeAdmitsAgain(t *testing.T) {
	w := newWorld(t, ask)
	tool := w.tool(admission.Tool{Name: "close"})
	var refusal error
	tool.Validate = func(json.RawMessage) error { return refusal }
	w.is(w.Add(tool), nil)
	held := w.approve(w.held("close", `{}`))
	refusal = errors.New("the account is gone")
	w.resume(held, lens.Refused, admission.ErrNotAdmitted)

	tool.Description = "Closes for good"
	w.is(w.Add(tool), nil)
	w.resume(held, lens.Refused, authority.ErrToolChanged)
	w.ran()
}

func TestARewriteIsAdmittedLikeTheCall(t *testing.T) {
	w := newWorld(t, allow+`transform contains {"action": "rewrite", "args": {"days": "seven"}} if input.args.days == 30`)
	if res := w.gives(lens.Refused, policy.ErrFailed)(w.call("share", `{"days":30}`)); !strings.Contains(res.Err.Error(), "/days") {
		t.Errorf("the cause is missing: %v", res.Err)
	}

	w.setPolicy(allow + week)
	w.config.Screen = func(string, any) lens.Screening { // between the call's admission and the rewrite's
		w.is(w.Add(w.tool(admission.Tool{Name: "share", InputSchema: []byte(`{}`)})), nil)
		return lens.Screening{}
	}
	w.restart()
	w.gives(lens.Refused, policy.ErrFailed)(w.call("share", `{"days":30}`))
	w.ran()
}

func TestARepeatNeedNotWaitForTheRunningCall(t *testing.T) {
	w := newWorld(t, ask)
	w.is(w.Add(lens.Tool{Name: "slow", Run: func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		res, err := w.With(lens.Caller{NoWait: true}).Call(ctx, "slow", nil)
		output, _ := json.Marshal(res.Status)
		return output, err
	}}), nil)
	w.equal(string(w.resume(w.approve(w.held("slow", `{}`)), lens.Completed, nil).Output), `"running"`)
}

func TestAnEditedRequestIsWithdrawnByItsFirstID(t *testing.T) {
	w := newWorld(t, ask)
	first := w.held("pay", `{"to":"bo"}`)
	edited := w.approve(must(w.Edit(w.ctx, first.Request, []byte(`{"to":"cy"}`))))
	w.is(w.Withdraw(w.ctx, first.Request), nil)
	w.resume(edited, lens.Refused, authority.ErrRevoked)
}

func TestNobodyIsToldOfAnEventThatWasNotStored(t *testing.T) {
	w := newWorld(t, allow)
	w.config.OnEvent = func(e trace.Event) { t.Errorf("told of %s", e.Type) }
	down := w.withFaults(func(authority.Writes) (authority.Writes, error) { return authority.Writes{}, errOutage })
	w.gives(lens.Failed, errOutage)(down.Call(w.ctx, "pay", nil))
}

func TestARefusedRepeatDoesNotRunItsRequest(t *testing.T) {
	w := newWorld(t, ask+`deny if input.context.frozen`)
	w.approve(w.held("pay", `{}`))
	w.gives(lens.Refused, policy.ErrDenied)(w.With(lens.Caller{Context: map[string]any{"frozen": true}}).Call(w.ctx, "pay", nil))
	w.ran()
}

func TestAResumeFollowsAnEditThatOvertakesIt(t *testing.T) {
	w := newWorld(t, ask)
	first := w.approve(w.held("pay", `{"to":"bo"}`))
	overtaken := w.variant(func(c *lens.Config) {
		c.Screen = func(_ string, args any) lens.Screening {
			if args.(map[string]any)["to"] == "bo" {
				must(w.Edit(w.ctx, first.Request, []byte(`{"to":"cy"}`)))
			}
			return lens.Screening{}
		}
	})
	res := w.gives(lens.AwaitingApproval, nil)(overtaken.Resume(w.ctx, first.Request))
	w.equal(string(res.Effect.Args), `{"to":"cy"}`)
	w.ran()
}
