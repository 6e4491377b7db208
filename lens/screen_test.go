package lens_test

import (
	"testing"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
)

func TestApprovalIsForOnePart(t *testing.T) {
	w := newWorld(t, `require_approval contains "always"`)
	part := "Ada's account"
	w.config.Target = "bank"
	w.config.Screen = func(string, any) lens.Screening { return lens.Screening{Part: part} }
	w.restart()

	held := w.approve(w.held("pay", `{"to":1}`))
	w.equal(held.Effect.Target, "bank › Ada's account")
	w.equal(lens.PartOf(held.Effect), part)
	_, err := w.variant(func(cfg *lens.Config) { cfg.Target = "ban" }).Resume(w.ctx, held.Request)
	w.is(err, authority.ErrWorkerUnavailable)
	w.resume(held, lens.Completed, nil)

	moved := w.approve(w.held("pay", `{"to":2}`))
	part = "Bob's account"
	w.resume(moved, lens.Refused, authority.ErrDigestMismatch)
	part = "Ada's account"
	w.resume(moved, lens.Refused, authority.ErrDigestMismatch)
	w.resume(held, lens.Completed, authority.ErrConsumed)
	w.equal(len(w.effects), 1)
}

func TestARedeliveryIsTheSameCallWhateverPartItNowLeadsTo(t *testing.T) {
	w := newWorld(t, `allow := true`)
	part := "Ada's account"
	w.config.Screen = func(string, any) lens.Screening { return lens.Screening{Part: part} }
	w.restart()
	keyed := w.With(lens.Caller{IdempotencyKey: "response-1"})
	first := must(keyed.Call(w.ctx, "pay", []byte(`{"to":1}`)))
	part = "Bob's account"
	again := must(keyed.Call(w.ctx, "pay", []byte(`{"to":1}`)))
	w.equal([]any{again.Request, len(w.effects)}, []any{first.Request, 1})
}

func TestACallThatWasWithdrawnCanBeMadeAgain(t *testing.T) {
	w := newWorld(t, `require_approval contains "always"`)
	first := w.held("pay", `{"to":1}`)
	must(0, w.Withdraw(w.ctx, first.Request))
	w.equal(w.held("pay", `{"to":1}`).Request == first.Request, false)
}
