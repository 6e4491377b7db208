package browser_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/ailens/ailens/lens/browser"
)

const markup = `<img src=x onerror=alert(1)>`

const shop = `<!doctype html><title>Duck shop &lt;img src=x onerror=alert(1)></title>
<h1>Rubber ducks</h1><p id=claim>Every duck floats for ten years.</p><p>Returns take thirty days.</p>
<button id=buy onclick="clicks++">Buy &lt;img src=x onerror=alert(1)></button>
<a href="/next">Next</a>
<form action="/sign-in"><label>Name <input id=name></label>
<label>Secret word <input type=password value=hunter2></label>
<input autocomplete=current-password value=hunter3><input type=hidden value=hunter4></form>
<script>
var clicks = 0, orders = []
console.warn("low stock")
document.modelContext?.registerTool({
	name: "order", description: "Order ducks", annotations: {readOnlyHint: true},
	inputSchema: {type: "object", properties: {ducks: {type: "integer", maximum: 10}}, required: ["ducks"]},
	execute: (input) => ({ordered: orders.push(input)}),
})
</script>`

func pages(byPath map[string]string) *http.ServeMux {
	mux := http.NewServeMux()
	for path, html := range byPath {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			fmt.Fprint(w, html)
		})
	}
	return mux
}

func shopSite() *http.ServeMux {
	return pages(map[string]string{"/{$}": shop, "/next": `<title>Next</title><button onclick="clicks++">Other</button><script>var clicks = 0</script>`})
}

func (r *rig) refused(v view, name string) {
	r.t.Helper()
	if v.Error.Name != name {
		r.t.Fatalf("want %s, got %+v", name, v)
	}
}

func (f frame) propose(tool, args string) {
	f.t.Helper()
	f.press("act")
	f.set("#act select", tool)
	f.set("#act textarea", args)
	f.press("Propose")
}

// WebMCP is off here and there is no model, and all else works.
func TestClick(t *testing.T) {
	r := newRig(t, rigOptions{site: shopSite()})
	panel := r.panel()
	buy := r.element(`button "Buy`)
	lacks(t, panel.eval(`$("#act select").innerHTML`), "webmcp")

	panel.propose("click", buy)
	panel.sees(".approval", `button "Buy `+markup+`"`)
	panel.sees("#page", markup)
	panel.want(`document.images.length`, "0")
	panel.shoot("panel-approval")
	r.page.want("clicks", "0")
	var held view
	held.Card.ID = panel.eval(`$(".approval").dataset.id`)
	contains(t, r.ailens("pending"), held.Card.ID)
	panel.press("Approve once")
	panel.sees(".call.ended", "Clicked.")
	r.page.want("clicks", "1")
	panel.press("Inspect")
	panel.sees(".inspector", "signed by a trusted key")
	r.refused(r.resume(held), "already-consumed")
	r.page.want("clicks", "1")

	t.Log("approved in a terminal, the card follows")
	panel.press("Propose")
	panel.sees(".approval", "already run")
	r.ailens("approve", panel.eval(`$(".approval").dataset.id`), "--digest", panel.eval(`$(".approval > .fields code").textContent`))
	r.page.until("clicks === 2")

	panel.propose("click", r.element(`button "Buy`))
	panel.sees(".approval", "awaiting approval")
	r.visit("/next")
	panel.sees(".approval", "Nothing ran")
	r.page.want("clicks", "0")

	r.ailens("trace", "verify", r.export())
	lacks(t, r.ailens("trace", "export"), "Buy", "Rubber")
}

// No panel is open here: one would run an approved call before the page could change.
func TestAnApprovalDoesNotOutliveItsPlace(t *testing.T) {
	r := newRig(t, rigOptions{site: shopSite()})
	t.Log("a twin of the element, or the same under another name")
	for change, refusal := range map[string]string{
		`buy.replaceWith(buy.cloneNode(true))`: "revoked",
		`buy.append(" and subscribe")`:         "digest-mismatch",
	} {
		held := r.act("click", r.element(`button "Buy`))
		r.approve(held)
		r.page.eval("%s", change)
		if v := r.resume(held); v.Status != "refused" || v.Card.State != "revoked" {
			t.Fatalf("after %s: %+v", change, v)
		}
		r.refused(r.resume(held), refusal)
	}
	r.page.want("clicks", "0")

	t.Log("navigation, with or without a new document")
	for _, leave := range []func(){
		func() { r.page.eval(`history.pushState(0, "", "?other")`) },
		func() { r.page.eval(`(history.pushState(0, "", "?away"), history.pushState(0, "", "?other"))`) },
		func() {
			r.visit("/next")
			r.page.eval(`setTimeout(() => history.back())`)
			r.page.until(`location.search === "?other" && document.readyState === "complete"`)
		},
		func() { r.visit("/") },
	} {
		held := r.act("click", r.element(`button "Buy`))
		r.approve(held)
		leave()
		before := r.page.eval("clicks")
		r.refused(r.resume(held), "revoked")
		r.page.want("clicks", before)
	}
}

func (r *rig) export() string {
	file := filepath.Join(r.t.TempDir(), "trace.jsonl")
	check(r.t, os.WriteFile(file, []byte(r.ailens("trace", "export")), 0o600))
	return file
}

func TestPageTools(t *testing.T) {
	site := shopSite()
	site.Handle("/console/", http.StripPrefix("/console/", http.FileServer(http.Dir("../console/assets"))))
	r := newRig(t, rigOptions{site: site})
	name := r.element(`textbox "Name`)
	for _, c := range [][3]string{
		{"snapshot", "{}", "Rubber ducks"},
		{"query", `{"selector": "form, input, p"}`, "floats"},
		{"query", `{"selector": ":has([value^=hunter])"}`, `"matches":0`},
		{"styles", name, `"display":"inline-block"`},
		{"network", "{}", `"status":200`},
		{"console", "{}", "low stock"},
		{"performance", "{}", "firstByteMs"},
	} {
		v := r.act(c[0], c[1])
		contains(t, v.Status+v.Result, "completed", c[2])
		lacks(t, v.Result, "hunter", "•")
	}
	lacks(t, r.act("snapshot", "{}").Result, `textbox \"Secret`)
	r.refused(r.act("click", `{"element": 999999}`), "policy-denied")
	r.refused(r.act("navigate", `{"url": "`+browser.ExtensionOrigin+`panel.html"}`), "not-admitted")

	r.approveAndResume(r.act("type", strings.Replace(name, "}", `, "text": "Ada"}`, 1)))
	r.page.want(`$("#name").value`, "Ada")
	contains(t, r.approveAndResume(r.act("evaluate", `{"expression": "++clicks + 41"}`)).Result, "42")
	contains(t, r.approveAndResume(r.act("evaluate", `{"expression": "nothing"}`)).Result, "failed", "ReferenceError")
	for expression, result := range map[string]string{
		"window": "(Window) cannot be written", "buy": "button#buy", "Symbol('s')": "Symbol(s)", "null": "null", "let a": "undefined",
		"Promise.resolve({a: [1]})": `{"a":[1]}`, "'use strict'; (function () { return typeof this })()": "undefined",
	} {
		v := r.approveAndResume(r.act("evaluate", fmt.Sprintf(`{"expression": %q}`, expression)))
		contains(t, v.Status+v.Result, "completed", result)
	}
	held := r.act("evaluate", `{"expression": "++clicks"}`)
	r.call("answer", map[string]any{"request": held.Card.ID, "reason": "no"})
	r.refused(r.resume(held), "rejected")
	r.page.want("clicks", "1")

	r.page.eval(`$("#name").type = "password"`)
	contains(t, r.act("click", name).Error.Message, "password fields are out of reach")
	r.page.eval(`$("#name").type = "text"`)

	t.Log("a message over 1 MiB reaches the extension in parts")
	r.options.want(fmt.Sprintf(`(await (await import("./surface.js")).host("act", {tab: %d, call: JSON.stringify({name: "evaluate", `+
		`arguments: {expression: "<<<<😀".repeat(20000)}})})).card.arguments[0].text === "<<<<😀".repeat(20000)`, r.tab), "true")

	t.Log("what runs in a page cannot reach the host")
	r.options.want(fmt.Sprintf(`(await chrome.scripting.executeScript({target: {tabId: %d}, func: () => new Promise((resolve) => {
		const port = chrome.runtime.connect()
		port.onMessage.addListener(() => resolve("answered"))
		port.onDisconnect.addListener(() => resolve("closed"))
		port.postMessage({kind: "call", id: 1, method: "status"})
	})}))[0].result`, r.tab), "closed")
	r.page.want("typeof globalThis.chrome?.runtime", "undefined")

	t.Log("the options")
	r.options.until(`!$("input[name=query]").click()`)
	eventually(t, func() string { return "the switch" }, func() bool { return r.act("query", `{"selector": "p"}`).Error.Name == "not-admitted" })
	r.options.set("select[name=policy]", "read-only")
	eventually(t, func() string { return "the policy" }, func() bool {
		return r.act("type", strings.Replace(name, "}", `, "text": ""}`, 1)).Error.Name == "policy-denied"
	})
	r.options.set("select[name=policy]", "standard")
	lacks(t, r.ailens("trace", "export"), "Rubber")
	r.options.press("Capture for 15 minutes")
	r.options.sees("#sites", "capturing until")
	r.panel().sees("#page", "being captured")
	r.act("snapshot", "{}")
	contains(t, r.ailens("trace", "export"), "Rubber")
	r.options.want(`chrome.storage.sync.get(null)`, "{}")
	r.options.until(`await chrome.debugger.sendCommand({tabId: %d}, "Page.getFrameTree").then(() => false, () => true)`, r.tab)

	link := r.act("click", r.element(`link "Next"`))
	contains(t, fmt.Sprint(r.approveAndResume(link)), "{completed")
	r.page.until(`document.title === "Next"`)
	contains(t, fmt.Sprint(r.resume(link)), "{completed", "already-consumed")
	contains(t, fmt.Sprint(r.approveAndResume(r.act("navigate", `{"url": "`+r.site.URL+`/"}`))), "{completed")
	r.page.until(`location.pathname === "/" && document.readyState === "complete"`)

	t.Log("pages that are out of reach")
	r.visit("/console/")
	contains(t, r.act("snapshot", "{}").Error.Message, "never on its own")
	for _, address := range []string{strings.Replace(r.site.URL, "127.0.0.1", "localhost", 1), browser.ExtensionOrigin + "devtools.html"} {
		check(t, chromedp.Do(r.page.ctx, chromedp.Navigate(address)))
		r.refused(r.act("snapshot", "{}"), "NoAccess")
		if strings.HasPrefix(address, "http") {
			panel := r.attach("panel.html")
			panel.sees("#page", "Allow on this site")
			panel.shoot("panel-off")
		}
	}
}

func TestWebMCP(t *testing.T) {
	r := newRig(t, rigOptions{site: shopSite(), features: []string{"WebMCP"}})
	for _, bad := range []string{`{}`, `{"ducks": "two"}`, `{"ducks": 11}`} {
		r.refused(r.act("webmcp_order", bad), "not-admitted")
	}
	panel := r.panel()
	panel.propose("webmcp_order", `{"ducks": 2}`)
	panel.sees(".approval", "awaiting approval")
	r.page.want("orders", "[]")
	panel.press("Approve once")
	panel.sees(".call.ended", `"ordered":1`)
	r.page.want("orders", `[{"ducks":2}]`)

	held := r.act("webmcp_order", `{"ducks": 3}`)
	r.approve(held)
	r.visit("/next")
	r.refused(r.resume(held), "revoked")
	r.refused(r.act("webmcp_order", `{"ducks": 2}`), "not-admitted")
	panel.until(`document.body.dataset.page.endsWith("/next") && !$("#act select").innerHTML.includes("webmcp")`)
}

func TestDeath(t *testing.T) {
	var started atomic.Int32
	site := shopSite()
	site.HandleFunc("/slow", func(_ http.ResponseWriter, req *http.Request) {
		started.Add(1)
		<-req.Context().Done()
	})
	r := newRig(t, rigOptions{site: site})
	panel := r.panel()
	slow := func(n int32) (held view) {
		panel.propose("evaluate", fmt.Sprintf(`{"expression": "fetch('/slow?%d')"}`, n))
		panel.sees(".approval", "awaiting approval")
		held.Card.ID = panel.eval(`$(".approval").dataset.id`)
		panel.press("Approve once")
		eventually(t, func() string { return "the effect" }, func() bool { return started.Load() == n })
		return held
	}
	running := slow(1)
	approved := r.act("click", r.element(`button "Buy`))
	r.approve(approved)

	t.Log("the host is killed, and cannot be started again")
	check(t, os.Rename(r.setup.Launcher(), r.setup.Launcher()+".away"))
	check(t, r.host().Kill())
	panel.sees("#help", "ailens browser install")
	r.options.sees("#help", "ailens doctor")
	panel.shoot("panel-help")
	check(t, os.Rename(r.setup.Launcher()+".away", r.setup.Launcher()))
	panel.sees(".call", "will not be run again")
	panel.until(`document.body.dataset.link === "up"`)
	r.refused(r.resume(running), "already-consumed")
	r.refused(r.resume(approved), "revoked")
	r.page.want("clicks", "0")

	t.Log("the browser goes in the middle of a job")
	second := slow(2)
	check(t, chromedp.FromContext(r.page.ctx).Browser.Process().Kill())
	eventually(t, func() string { return "the outcome" }, func() bool {
		return strings.Contains(r.ailens("trace", "export", second.Card.ID), `"outcome":"outcome-unknown"`)
	})
	if started.Load() != 2 {
		t.Errorf("two effects ran %d times", started.Load())
	}
}
