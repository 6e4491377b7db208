package console_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/policy/aiorigin"
)

func TestAStaleLinkLeavesTheSecret(t *testing.T) {
	r := newRig(t)
	p := newPerson(t)
	stale := r.base + "#secret=that-of-an-earlier-start"
	p.open(stale)
	p.sees("Locked")
	for _, address := range []string{r.console.Link(r.base), stale, r.base} {
		p.open(address)
		p.sees("Nothing awaits approval")
	}
}

func TestAnUnknownOutcomeIsFollowedAndResolved(t *testing.T) {
	r := newRig(t)
	held := r.call("silent", `{"why":"it is risky"}`).Request
	p := newPerson(t)
	p.open(r.console.Link(r.base))
	p.press(held, "Approve once")
	_, _ = r.lens.Wait(t.Context(), held)
	p.sees("It started and went silent")
	if err := r.late([]byte(`"done"`), nil); err != nil {
		t.Fatal(err)
	}
	p.sees("It ran once, and completed.")

	t.Log("a call that needed no approval, in the inbox and on its own page")
	for _, outcome := range []authority.State{authority.Completed, authority.Failed} {
		id := r.call("silent", `{"for":"`+string(outcome)+`"}`).Request
		if p.open(r.base); outcome == authority.Failed {
			p.goTo("#/runs/"+id, "Timeline")
		}
		p.sees("Its arguments were not kept.")
		p.press(id, "It "+string(outcome))
		p.do(chromedp.KeyEvent("the bank says so" + kb.Enter))
		p.sees("ada recorded that it " + string(outcome))
		p.sees("the bank says so")
		if req := r.get(id); req.State != outcome || req.ResolvedBy != "ada" || strings.Contains(p.eval("document.body.innerText"), "no rule") {
			t.Errorf("the request is %s by %q, and the page says:\n%s", req.State, req.ResolvedBy, p.eval("document.body.innerText"))
		}
	}
}

func TestTheListIsLive(t *testing.T) {
	r := newRig(t)
	p := newPerson(t)
	const lines = `[...document.querySelectorAll(".runs a")].map((a) => a.querySelector("strong").textContent + " " + a.querySelector(".badge").textContent).join()`
	p.open(r.console.Link(r.base))
	p.goTo("#/runs", "No runs yet")
	held := r.call("refund", `{"cents":9000}`).Request
	p.sees("1 run")
	p.do(chromedp.KeyEvent("j"))
	r.call("search", `{}`)
	if err := r.approver.Reject(t.Context(), held, ""); err != nil {
		t.Fatal(err)
	}
	p.until(lines + ` == "search completed,refund rejected" && document.activeElement.textContent.includes("refund")`)

	t.Log("a run that stops matching leaves")
	held = r.call("send_email", `{}`).Request
	p.goTo("#/runs?outcome=awaiting-approval", "1 run")
	if err := r.approver.Reject(t.Context(), held, ""); err != nil {
		t.Fatal(err)
	}
	p.sees("No run matches")

	t.Log("a gap is owned up to")
	p.goTo("#/runs", "3 runs")
	p.eval(`Object.defineProperty(document, "hidden", {value: true, configurable: true})`)
	r.fill(120)
	p.eval("delete document.hidden")
	p.sees("too many runs to follow")
}

func TestACallOverItsBudget(t *testing.T) {
	r := newRig(t)
	within, over := r.call("search", `{"pages":7}`).Request, r.call("search", `{"pages":6}`).Request
	p := newPerson(t)
	p.open(r.console.Link(r.base))
	p.sees(`6 more would exceed the budget "searches" of 10`)
	p.goTo("#/runs/"+within, "budget.charged 1 budget")
	p.goTo("#/runs/"+over, "budget.exceeded 1 budget")
	p.press(over, "Approve once")
	p.sees("Approved.")
}

func TestALargeRecordIsFoldedAndAnEffectIsNot(t *testing.T) {
	r := newRig(t)
	items := slices.Repeat([]aiorigin.Item{{Kind: aiorigin.KindElement, Attribute: "ai-generated"}}, 400)
	run := must(r.lens.Govern(t.Context(), items...)).Run[0].Run
	r.call("send_email", `{"to":[`+strings.Repeat("7,", 5000)+`"the last"]}`)
	p := newPerson(t)
	p.open(r.console.Link(r.base))
	p.sees("the last")
	p.goTo("#/runs/"+run, "characters of JSON")
	p.eval(`document.querySelector("[data-section=evidence] summary").click()`)
	p.sees(`"item": 399`)
}
