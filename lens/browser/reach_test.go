package browser_test

import (
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/ailens/ailens/lens/browser"
)

func TestAllowingASiteAllowsOnePort(t *testing.T) {
	// Every port of shop.test leads to this test's own server, so it needs no port 80.
	server := httptest.NewServer(shopSite())
	t.Cleanup(server.Close)
	r := newRig(t, rigOptions{site: shopSite(), flags: []string{
		"--host-resolver-rules=MAP shop.test " + server.Listener.Addr().String() + ", MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}})
	visit := func(address string) { check(t, chromedp.Do(r.page.ctx, chromedp.Navigate(address))) }
	visit("http://shop.test/")
	asked := r.options.eval(`new Promise(async (resolve) => {
		chrome.permissions.request = ({origins}) => resolve(origins[0])
		const offer = await (await import("./surface.js")).siteOffer(%d)
		offer.querySelector("button").click()
	})`, r.tab)

	// Nothing can press Chromium's prompt, so what the button asked for goes into the manifest.
	r.edit(filepath.Join(r.setup.Extension(), "manifest.json"), r.site.URL+"/*", asked)
	r.command("Extensions.loadUnpacked", map[string]any{"path": r.setup.Extension()})
	r.command("Target.createTarget", map[string]any{"url": browser.ExtensionOrigin + "options.html?again", "newWindow": true})
	r.options = r.attach("options.html?again")
	r.options.until(`document.body?.dataset.link === "up"`)
	r.options.sees("#sites", "http://shop.test\n")
	contains(t, r.act("snapshot", "{}").Result, "Rubber ducks")
	r.options.want(fmt.Sprintf(`!(await (await import("./surface.js")).siteOffer(%d))`, r.tab), "true")

	visit("http://shop.test:8080/")
	r.refused(r.act("snapshot", "{}"), "NoAccess")
}

// The page moves after the start is on record, and just before the step that would reach it.
func TestTheLastCheckIsOfTheAddressToo(t *testing.T) {
	r := newRig(t, rigOptions{site: shopSite(), features: []string{"WebMCP"}})
	worker := r.attach("/worker.js")
	worker.eval(`(() => {
		const inject = chrome.scripting.executeScript
		for (const [api, name] of [[chrome.scripting, "executeScript"], [chrome.debugger, "sendCommand"]]) {
			const real = api[name]
			api[name] = async (...args) => {
				if (globalThis.sign && (JSON.stringify(args) + args[0].func).includes(sign)) {
					sign = ""
					await inject({target: {tabId: %d}, func: () => history.pushState(0, "", "?" + history.length)})
				}
				return real(...args)
			}
		}
	})()`, r.tab)
	const untouched = `[0,[],"","/"]`
	for _, c := range []struct{ tool, args, sign string }{
		{"click", r.element(`button "Buy`), "pointerdown"},
		{"type", strings.Replace(r.element(`textbox "Name`), "}", `, "text": "Ada"}`, 1), "insertText"},
		{"evaluate", `{"expression": "++clicks"}`, "++clicks"},
		{"webmcp_order", `{"ducks": 1}`, "executeTool(found"},
		{"navigate", `{"url": "` + r.site.URL + `/next"}`, "location.assign"},
	} {
		held := r.act(c.tool, c.args)
		worker.eval(`globalThis.sign = %q`, c.sign)
		if v := r.approveAndResume(held); v.Status != "failed" || !strings.Contains(v.Error.Message, "gone to another page") {
			t.Errorf("%s: %+v", c.tool, v)
		}
		worker.want("sign", "")
	}
	r.page.want(`[clicks, orders, $("#name").value, location.pathname]`, untouched)

	worker.eval(`globalThis.sign = "createHTMLDocument"`)
	contains(t, r.act("query", `{"selector": "p"}`).Error.Message, "gone to another page")
}

func TestAPasswordShownBeforeTheFirstLook(t *testing.T) {
	r := newRig(t, rigOptions{site: pages(map[string]string{"/{$}": `<!doctype html><title>Sign in</title>
<table><tr><th>Field<th>Value
<tr><td>Plain<td><input title=Known type=password value=hunter1>
<tr><td>Unchecked<td><input type=password spellcheck=false value=hunter2></table>
<input type=password spellcheck=true value=hunter3><p spellcheck=false><input type=password value=hunter4></p>
<label>Your passphrase <input value=hunter5></label>
<label>User <input spellcheck=false></label><label>Town <input value=Bath></label>
<script>for (const field of document.querySelectorAll("[type=password]")) field.type = "text"</script>`})})
	for _, v := range []view{r.act("snapshot", "{}"), r.act("query", `{"selector": "input"}`)} {
		contains(t, v.Result, "Bath")
		lacks(t, v.Result, "hunter", "Known")
	}
	contains(t, r.act("query", `{"selector": "[value^=h]"}`).Result, `"matches":0`)
	r.page.eval(`$("input").select()`)
	lacks(t, r.options.eval(`(await import("./surface.js")).host("explore", {tab: %d, question: "plain", evidenceOnly: true})`, r.tab), "hunter")

	t.Log("a field that only might be one can still be typed in")
	r.approveAndResume(r.act("type", strings.Replace(r.element(`textbox "User`), "}", `, "text": "ada"}`, 1)))
	r.page.want(`$("label [spellcheck]").value`, "ada")
}
