package console_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/console"
)

// clickApprove is a script that clicks as a pointer does, and gives whether an answer was sent.
func clickApprove(request, event string) string {
	return fmt.Sprintf(`((b) => (b.dispatchEvent(%s), Boolean(b.closest("[aria-busy]"))))(document.querySelector('[data-id=%q] .primary'))`, event, request)
}

const (
	click       = `new MouseEvent("click", {detail: 1, bubbles: true})`
	secondClick = `new MouseEvent("click", {detail: 2, bubbles: true})`
)

func TestAClickMeantForSomethingElseApprovesNothing(t *testing.T) {
	r := newRig(t)
	upper, lower := r.call("refund", `{"cents":9000}`).Request, r.call("refund", `{"cents":9001}`).Request
	p := newPerson(t)
	p.open(r.console.Link(r.base))
	p.sees("9001")
	if p.eval("%s", clickApprove(lower, secondClick)) != "false" {
		t.Fatal("the second half of a double click approved")
	}
	p.eval("window.aimed = %s", click) // its time is now, however slowly the cards then move
	p.eval(`new MutationObserver((_, self) => { self.disconnect(); window.sent = String(%s) })
		.observe(document.querySelector(".approval").parentNode, {childList: true})`, clickApprove(lower, "aimed"))
	if err := r.approver.Reject(t.Context(), upper, strings.Repeat("a long reason\n", 12)); err != nil {
		t.Fatal(err)
	}
	p.until("window.sent")
	if p.eval("window.sent") != "false" || r.get(lower).State != authority.Pending {
		t.Fatal("a click approved a card that had just moved")
	}
	p.until("%s", clickApprove(lower, click)) // the control
	p.sees("Approved.")
}

func TestACardShowsTheEffectExactly(t *testing.T) {
	r := newRig(t)
	r.lens = r.lens.With(lens.Caller{Actor: "support-agent", Attributes: map[string]any{"isAdmin": nil}})
	held := r.call("send_email", `{"a":["x"],"b":{"0":"x"},"body":"move \u05d0 100 200"}`).Request
	p := newPerson(t)
	p.open(r.console.Link(r.base))
	p.sees("move")
	const inOrder = `(() => {
		const text = [...document.querySelectorAll(".effect .string")].pop().lastChild, range = new Range();
		const left = (word) => (range.setStart(text, text.data.indexOf(word)), range.setEnd(text, range.startOffset + 3), range.getBoundingClientRect().left);
		return left("100") < left("200");
	})()`
	if p.eval(inOrder) != "true" {
		t.Error("100 200 is drawn as 200 100")
	}
	if got := p.eval(`[...document.querySelectorAll(".effect dd dt")].map((n) => n.textContent)`); got != "item 0,0" {
		t.Errorf("an array's item and an object's member are named %s", got)
	}
	if got := p.eval(`document.querySelector(".approval").textContent`); !strings.Contains(got, "isAdminnull") {
		t.Errorf("the attributes are reworded: %s", got)
	}
	p.press(held, "Edit")
	p.eval(`document.activeElement.value = '{"days": 30}'`)
	p.press(held, "Propose edit")
	p.sees("before policy rewrote it")
	if strings.Contains(p.eval("document.body.innerText"), "the model sent") {
		t.Error("a person's edit is put down to the model")
	}
}

func TestARunsPageKeepsWhatIsBeingTyped(t *testing.T) {
	r := newRig(t)
	held := r.call("send_email", `{}`).Request
	p := newPerson(t)
	p.open(r.console.Link(r.base))
	p.sees("send_email")
	p.goTo("#/runs/"+held, "Timeline")
	p.press(held, "Reject")
	p.do(chromedp.KeyEvent("not to"))
	r.call("send_email", `{}`)
	p.sees("request.joined")
	p.do(chromedp.KeyEvent("day"))
	if got := p.eval("document.activeElement.value"); got != "not today" {
		t.Errorf("the reason is %q", got)
	}
}

func TestACardSaysWhyAnApprovalDidNotCount(t *testing.T) {
	r := newRig(t, func(cfg *console.Config) { cfg.Approver = issuer.New(cfg.Store, issuer.NewKey("stranger")) })
	small, large := r.call("refund", `{"cents":9000}`).Request, r.call("refund", `{"cents":600000}`).Request
	p := newPerson(t)
	p.open(r.console.Link(r.base))
	p.press(small, "Approve once")
	p.sees("Approved.")
	_, _ = r.lens.Resume(t.Context(), small)
	p.sees("An earlier approval did not count")
	p.press(large, "Approve once")
	p.sees("It needs more approvers")
}

func TestAFileApprovedByAStrangerIsNotGreen(t *testing.T) {
	theirs := newRig(t)
	held := theirs.call("refund", `{"cents":9000}`)
	theirs.send("api/requests/"+held.Request+"/approve", `{"digest":"`+held.Digest+`"}`)
	must(theirs.lens.Resume(t.Context(), held.Request))
	theirs.approver = issuer.New(theirs.store, issuer.NewKey("another")) // whom the report trusts
	p := newPerson(t)
	p.open(reportOf(theirs))
	for _, view := range [][2]string{{"#/runs", "1 run"}, {"#/runs/" + held.Request, "Timeline"}} {
		p.goTo(view[0], view[1])
		if got := p.eval(`document.querySelector(".notice").className + " " + /untrusted/i.test(document.body.innerText)`); got != "notice wait true" {
			t.Errorf("%s: %s", view[0], got)
		}
	}
}

// The inbox often hears of an answer before the reply to it arrives.
func TestALateReplyChangesNothing(t *testing.T) {
	r := newRig(t)
	first, second := r.call("refund", `{"cents":9000}`).Request, r.call("send_email", `{}`).Request
	p := newPerson(t)
	p.open(r.console.Link(r.base))
	p.eval(`window.send = fetch, window.fetch = async (path, options) => {
		const response = await send(path, options);
		if (!path.startsWith("api/requests/")) return response;
		const items = await response.json();
		return {ok: true, json: () => new Promise((arrive) => { window.deliver = () => arrive(items) })};
	}`)
	p.press(first, "Approve once")
	p.sees("Approved.")
	p.press(second, "Reject")
	deliver := func() {
		p.until("window.deliver")
		p.eval("deliver(), delete window.deliver, new Promise((handled) => setTimeout(handled))")
	}
	deliver()
	if got := p.eval("document.activeElement.tagName"); got != "INPUT" {
		t.Fatalf("the keyboard has gone from the reason being typed to %s", got)
	}

	p.do(chromedp.KeyEvent(kb.Enter))
	p.sees("Rejected.")
	p.press("", "Clear answered")
	p.until(`document.querySelectorAll(".approval").length == 1`)
	deliver()
	if got := p.eval(`document.querySelectorAll(".approval").length`); got != "1" {
		t.Errorf("a card that was cleared is back, and there are %s", got)
	}
}
