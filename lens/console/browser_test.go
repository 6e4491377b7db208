package console_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/chromium"
	"github.com/ailens/ailens/internal/demo"
	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/internal/visible"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/console"
	"github.com/ailens/ailens/trace"
)

// A person uses the console in Chromium.
type person struct {
	*testing.T
	tab context.Context
}

func newPerson(t *testing.T) person {
	tab, _ := chromium.Start(t)
	return person{t, tab}
}

func (p person) do(steps ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	if err := chromedp.Do(p.tab, steps...); err != nil {
		p.Fatal(err)
	}
}

func (p person) try(format string, args ...any) (string, error) {
	script := "(async () => String(await (" + fmt.Sprintf(format, args...) + ")))()"
	return chromedp.Run(p.tab, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
}

func (p person) eval(format string, args ...any) string {
	p.Helper()
	text, err := p.try(format, args...)
	if err != nil {
		p.Fatal(err)
	}
	return text
}

// until goes on past an error, which is all that a page gives while it is being replaced.
func (p person) until(format string, args ...any) {
	p.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if is, err := p.try("Boolean("+format+")", args...); is == "true" {
			return
		} else if time.Now().After(deadline) {
			p.Fatalf("never true: %s (%v)\nThe page says:\n%s", fmt.Sprintf(format, args...), err, p.eval("document.body.innerText"))
		}
	}
}

func (p person) sees(text string) { p.Helper(); p.until("document.body.innerText.includes(%q)", text) }

func (p person) open(url string) {
	p.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

// goTo waits for the first view, whose drawing would otherwise wipe the one asked for.
func (p person) goTo(hash, text string) {
	p.Helper()
	p.until(`document.querySelector("h1")`)
	p.eval(`location.hash == %[1]q || new Promise((shown) => { addEventListener("hashchange", shown); location.hash = %[1]q })`, hash)
	p.sees(text)
}

// press reaches a button as the keyboard does, within a request's card or anywhere.
func (p person) press(request, label string) {
	p.Helper()
	scope := "body"
	if request != "" {
		scope = `[data-id="` + request + `"]`
	}
	find := fmt.Sprintf("[...document.querySelectorAll(%q)].find((b) => b.textContent == %q)", scope+" button", label)
	p.until("%s", find)
	p.eval("%s.focus()", find)
	p.do(chromedp.KeyEvent(kb.Enter))
}

// search uses the "/" key, which chromedp types even though the page cancels it. Slow typing
// is searched for bit by bit, so it waits for the whole.
func (p person) search(text string) {
	p.Helper()
	p.do(chromedp.KeyEvent("/" + kb.Backspace + text))
	p.until(`new URLSearchParams(location.hash.split("?")[1]).get("q") == %q`, text)
}

func TestApproveAndSeeItRunOnce(t *testing.T) {
	r := newRig(t)
	p := newPerson(t)
	p.open(r.console.Link(r.base))
	p.sees("Nothing awaits approval")
	if address := p.eval("location.href"); strings.Contains(address, "secret") {
		t.Errorf("the address is still %s", address)
	}

	const args = `{"cents":9000,"order":9007199254740993}`
	held := r.call("refund", args)
	go func() { _, _ = r.lens.Wait(t.Context(), held.Request) }()
	for _, text := range []string{"9007199254740993", "refunds over 50 euros", "/notify", "https://shop.example", " left", held.Digest} {
		p.sees(text)
	}
	if r.effects() != "" || p.eval("document.title") != "(1) AI Lens" {
		t.Fatalf("before approval, ran %q under the title %q", r.effects(), p.eval("document.title"))
	}
	p.eval(`window.approve = document.querySelector("button.primary")`)
	p.do(chromedp.Click(chromedp.CSS("button.primary")))
	p.eval("approve.click()") // an impatient second press
	p.sees("It ran once, and completed.")
	if again, _ := r.lens.Resume(t.Context(), held.Request); r.effects() != args || again.Refusal != "already-consumed" {
		t.Errorf("ran %q, and a replay is %q", r.effects(), again.Refusal)
	}
	p.do(chromedp.Click(chromedp.CSS(".approval footer a")))
	p.sees("Its approval is signed by a trusted key.")
	const want = "intent,policy,decision,authority,execution,result,trace"
	if got := p.eval(`[...document.querySelectorAll("[data-section]")].map((s) => s.dataset.section)`); got != want {
		t.Errorf("the sections are %s", got)
	}

	folder := t.TempDir()
	must(chromedp.CallBrowser(p.tab, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder}))
	p.press("", "Export")
	var export []byte
	for ; len(export) == 0 && p.tab.Err() == nil; time.Sleep(20 * time.Millisecond) {
		export, _ = os.ReadFile(filepath.Join(folder, held.Request+".jsonl"))
	}
	if report, err := trace.Verify(bytes.NewReader(export), trace.VerifyOptions{CheckGrant: r.approver.Public().Check}); report.Granted != 1 {
		t.Errorf("the download: %+v, %v", report, err)
	}
}

func TestEditRejectAndRevokeByKeyboard(t *testing.T) {
	r := newRig(t)
	edited, rejected := r.call("refund", `{"cents":9000}`).Request, r.call("send_email", `{}`).Request
	p := newPerson(t)
	p.open(r.console.Link(r.base))
	p.press(edited, "Edit")
	p.eval(`document.activeElement.value = '{"cents": "all"}'`)
	p.press(edited, "Propose edit")
	p.sees("not-admitted")
	p.eval(`document.querySelector("textarea").value = '{"cents": 70}'`)
	r.call("send_email", `{"to":"a late arrival"}`) // must not disturb the typing
	p.sees("a late arrival")
	p.press(edited, "Propose edit")
	p.sees("Replaced by an edit")
	edit := r.get(r.get(edited).ReplacedBy)
	if string(edit.Args) != `{"cents":70}` || edit.State != authority.Pending {
		t.Fatalf("the edit is %s, for %s", edit.State, edit.Args)
	}
	p.until("document.activeElement.dataset.id == %q", edit.ID)

	p.press(rejected, "Reject")
	p.do(chromedp.KeyEvent("not jk today" + kb.Enter))
	p.sees("Rejected. Nothing ran.")
	if got := r.get(rejected).Message; got != "not jk today" {
		t.Errorf("the model is told %q", got)
	}
	p.do(chromedp.KeyEvent("k"))
	p.until(`document.activeElement.matches(".approval") && document.activeElement.dataset.id != %q`, rejected)

	p.press(edit.ID, "Approve once")
	p.sees("Approved.")
	p.do(chromedp.Reload()) // an unused approval is still there to revoke
	p.press(edit.ID, "Revoke")
	p.sees("Withdrawn.")
	if res, _ := r.lens.Resume(t.Context(), edited); res.Refusal != "revoked" || r.effects() != "" {
		t.Errorf("resuming gave %q, and ran %q", res.Refusal, r.effects())
	}
	p.press("", "Clear answered")
	p.until(`document.querySelectorAll(".approval").length == 1`)
}

func TestMarkupIsText(t *testing.T) {
	r := newRig(t)
	r.lens = r.lens.With(lens.Caller{Actor: markup, Capture: time.Hour})
	crash := r.call("crash", fmt.Sprintf(`{"why":%q,%[1]q:[%[1]q]}`, markup))
	named := must(authority.New(r.store, nil).Request(t.Context(), authority.Proposal{Effect: authority.Effect{Tool: markup}}))
	p := newPerson(t)
	isText := func(selectors ...string) {
		t.Helper()
		for _, selector := range selectors {
			p.until("[...document.querySelectorAll(%q)].some((n) => n.textContent.includes(%q))", selector, markup)
		}
		if got := p.eval(`window.injected ?? document.querySelector("img, b")`); got != "null" {
			t.Errorf("markup took effect: %s", got)
		}
	}
	p.open(r.console.Link(r.base))
	isText(".approval h2", ".why", ".effect dt", ".effect dd")
	p.press(crash.Request, "Approve once")
	_, _ = r.lens.Wait(t.Context(), crash.Request)
	isText(".ending")
	p.goTo("#/runs", "2 runs")
	isText(".runs strong", ".runs .muted")
	p.goTo("#/runs/"+named.ID, "Timeline")
	isText("h1")
	p.open(reportOf(r) + "#/runs/" + crash.Request)
	isText("[data-section=authority]", "[data-section=decision]", "[data-section=result]")
}

func TestThePageMarksWhatTheTerminalEscapes(t *testing.T) {
	var hidden []rune
	for _, span := range [][2]rune{{0, 0x3ff}, {0x61c, 0x61c}, {0x115f, 0x1160}, {0x1800, 0x180f}, {0x2000, 0x206f}, {0x2800, 0x2800}, {0x3164, 0x3164}, {0xfe00, 0xfeff}, {0xe0000, 0xe01ff}} {
		for c := span[0]; c <= span[1]; c++ {
			if visible.Lines(string(c)) != string(c) {
				hidden = append(hidden, c)
			}
		}
	}
	r := newRig(t)
	r.call("send_email", `{"body":"`+visible.Text(string(hidden))+`","plain":"naïve 日本語 😀"}`)
	p := newPerson(t)
	p.open(r.console.Link(r.base))
	p.sees("It holds invisible characters")
	if got := p.eval(`document.querySelectorAll(".unseen").length`); got != fmt.Sprint(len(hidden)) || len(hidden) < 500 {
		t.Errorf("%s of %d hidden characters are marked", got, len(hidden))
	}
}

func TestAnotherOriginGetsNothing(t *testing.T) {
	r := newRig(t)
	held := r.call("refund", `{"cents":9000}`)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><iframe src=%q onload="window.loaded = true"></iframe>`, r.console.Link(r.base))
	}))
	defer other.Close()
	p := newPerson(t)
	p.open(other.URL)
	p.until("window.loaded")
	_, given, _ := strings.Cut(r.console.Link(""), "=")
	got := p.eval(`fetch(%q, {method: "POST", headers: {Authorization: %q}, body: %q}).then((r) => r.status, () => "refused")`,
		r.base+"api/requests/"+held.Request+"/approve", "Bearer "+given, `{"digest":"`+held.Digest+`"}`)
	if state := r.get(held.Request).State; got != "refused" || state != authority.Pending {
		t.Errorf("its call was %s, and the request is %s", got, state)
	}
	p.open(r.base) // had the frame loaded, it would have stored the secret
	p.sees("Locked")
	p.eval("location.href = %q", r.console.Link(r.base))
	p.sees("awaiting approval")
}

func reportOf(r *rig) (url string) {
	_, export := r.send("api/export", "")
	var page bytes.Buffer
	if err := console.Report(&page, strings.NewReader(export), r.approver.Public()); err != nil {
		r.Fatal(err)
	}
	return "file:///" + strings.TrimPrefix(filepath.ToSlash(save(r, "report.html", page.String())), "/")
}

func save(t testing.TB, name, text string) string {
	file := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// audit runs axe-core on the page in light and dark, wide and at a side panel's width.
// If AILENS_SCREENSHOTS names a folder, it saves a picture of each there.
func (p person) audit(name string) {
	p.Helper()
	if p.eval("window.axe") == "undefined" {
		axe := must(os.ReadFile(filepath.Join(testenv.NodeModules(p), "axe-core", "axe.min.js")))
		must(chromedp.Run(p.tab, chromedp.Evaluate[int](string(axe)+";0")))
	}
	for _, scheme := range []string{"dark", "light"} {
		must(chromedp.Call(p.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		}))
		for _, width := range []int64{360, 1100} {
			p.do(chromedp.EmulateViewport(width, 640))
			p.eval("scrollTo(0, 0)")
			look := fmt.Sprintf("%s-%s-%d", name, scheme, width)
			if folder := os.Getenv("AILENS_SCREENSHOTS"); folder != "" {
				if err := os.WriteFile(filepath.Join(folder, look+".png"), must(chromedp.Run(p.tab, chromedp.FullScreenshot(100))), 0o600); err != nil {
					p.Fatal(err)
				}
			}
			if p.eval("document.documentElement.scrollWidth > innerWidth") == "true" {
				p.Errorf("%s scrolls sideways", look)
			}
			if (scheme == "dark") != (width == 360) { // colours and layout are independent
				continue
			}
			found := p.eval(`axe.run({preload: false}).then((r) => r.passes.length ? r.violations.map((v) => v.id + ": " + v.nodes[0].html).join("\n") : "no rule ran")`)
			if found != "" {
				p.Errorf("%s: %s", look, found)
			}
		}
	}
}

func TestEveryViewPassesAxe(t *testing.T) {
	testenv.NodeModules(t)
	r := newRig(t)
	p := newPerson(t)
	p.open(r.base)
	p.sees("Locked")
	p.audit("locked")
	p.open(r.console.Link(r.base))
	p.sees("Nothing awaits")
	p.audit("inbox-empty")
	p.goTo("#/runs", "No runs yet")
	p.audit("runs-empty")

	export := must(demo.Scenario{Store: r.store, Model: must(demo.Recorded()), Report: func(demo.Step) {}}.Run(t.Context()))
	r.call("search", `{}`)
	r.call("refund", `{"cents":"many"}`)
	r.call("refund", `{"cents":9000001}`)
	r.call("send_email", `{"to":"grace@partner.example","subject":"Your order A7","body":"Dear Grace,\n\nThe parcel was lost on its way, and we are sorry. `+
		`The full amount goes back to your card today, and should show within three working days.\n\nFollow it at https://shop\u200b.example/refunds/A7"}`)
	refund := r.call("refund", `{"cents":9000,"items":[{"sku":"TEA-12","count":2}],"order":"A7"}`)
	large := r.call("refund", `{"cents":600000,"order":"B2"}`)
	p.goTo("#/", "B2")
	p.audit("inbox")
	if testenv.Recording() {
		p.do(chromedp.EmulateViewport(900, 700))
		if err := os.WriteFile("../../docs/console.png", must(chromedp.Run(p.tab, chromedp.CaptureScreenshot())), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p.press(large.Request, "Approve once")
	p.sees("approved by")
	p.press(refund.Request, "Approve once")
	must(r.lens.Wait(t.Context(), refund.Request))
	p.sees("completed")
	p.press(large.Request, "Edit")
	p.eval(`document.activeElement.value = '{"cents": "all"}'`)
	p.press(large.Request, "Propose edit")
	p.sees("not-admitted")
	p.audit("inbox-answering")

	p.goTo("#/runs", "not admitted")
	p.audit("runs")
	p.search("no such tool")
	p.sees("No run matches")
	p.audit("runs-unmatched")
	for _, mode := range []string{"understand", "explore", "govern"} {
		p.goTo("#/runs/"+fetch[page](r, "api/runs?mode="+mode, "").Rows[0].ID, mode+" · ")
		p.audit("run-" + mode)
	}
	p.goTo("#/runs/"+refund.Request, "Anchored")
	p.eval(`document.querySelector(".timeline details").open = true`)
	p.audit("run-act")
	p.goTo("#/runs/"+r.call("silent", `{}`).Request, "went silent")
	p.audit("run-unknown")
	p.goTo("#/runs/nothing", "unknown-request")
	p.audit("run-missing")

	p.goTo("#/runs", "not admitted")
	p.do(chromedp.SetUploadFiles(chromedp.CSS("[type=file]"), []string{save(t, "cut.jsonl", string(export[:900]))}))
	p.sees("cut.jsonl: invalid trace")
	p.do(chromedp.SetUploadFiles(chromedp.CSS("[type=file]"), []string{save(t, "demo.jsonl", string(export))}))
	p.sees("The trace is whole")
	p.audit("file")
	p.open(reportOf(r))
	p.sees("not admitted")
	p.audit("report")

	readOnly := newRig(t, func(cfg *console.Config) { cfg.Approver = nil })
	readOnly.call("refund", `{"cents":9000}`)
	p.open(readOnly.console.Link(readOnly.base))
	p.sees("read-only")
	if got := p.eval(`document.querySelectorAll(".approval button").length`); got != "0" {
		t.Errorf("a read-only card has %s buttons", got)
	}
	p.audit("read-only")
}

func TestTheListFollowsCursors(t *testing.T) {
	r := newRig(t)
	r.call("refund", `{"cents":9000}`)
	r.fill(700)
	p := newPerson(t)
	for _, start := range []string{r.console.Link(r.base), reportOf(r)} {
		p.open(start)
		p.goTo("#/runs", "50 runs")
		p.press("", "Older runs")
		p.sees("100 runs")
		p.search("refund")
		p.sees("1 run")
		p.do(chromedp.Click(chromedp.CSS(".runs a")))
		p.sees("Timeline")
		p.eval("history.back()")
		p.until(`document.querySelector("[type=search]")?.value == "refund" && document.querySelectorAll(".runs li").length == 1`)
	}
}
