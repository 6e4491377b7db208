package browser_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	cdpruntime "github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

func TestPasswordsStayOut(t *testing.T) {
	r := newRig(t, rigOptions{site: pages(map[string]string{"/{$}": `<!doctype html><title>Sign in</title>
<table><tr><th>Field<th>Value
<tr><td>Shown<td><input autocomplete=current-password value=hunter1>
<tr><td>Masked<td><input type=password value=hunter2></table>
<input readonly autocomplete=new-password value=hunter3><input disabled type=password value=hunter4>
<input id=eye type=password value=hunter5><input name=password value=hunter6>
<input style="-webkit-text-security: disc" value=hunter7>
<input id=source autocomplete=current-password value=hunter8><button aria-labelledby=source>Go</button>
<input id=unseen hidden autocomplete=current-password value=hunter9><button aria-labelledby=unseen>Go on</button>
<input type=tel autocomplete="billing cc-number" value=hunter10><input autocomplete=one-time-code value=hunter11>
<label>User <input value=ada></label><label><input type=checkbox id=show-password>Show it</label>`})})
	for _, change := range []string{"0", `eye.type = "text"`} {
		r.page.eval("%s", change)
		for _, v := range []view{r.act("snapshot", "{}"), r.act("query", `{"selector": "input"}`)} {
			contains(t, v.Result, "ada", "checkbox")
			lacks(t, v.Result, "hunter", "•")
		}
	}
}

func TestASnapshotInPages(t *testing.T) {
	var html strings.Builder
	html.WriteString(`<!doctype html><title>Rows</title><button aria-labelledby=far>Go</button><table><tr><th>Name<th>Secret`)
	const rows = 400
	for i := range rows { // so that pages end at every place in a row
		fmt.Fprintf(&html, `<tr><td>row %d<td><b>%s</b> <input autocomplete=current-password value=hunter%[1]d>`, i, strings.Repeat("<a href=/>x</a>", i%3))
	}
	html.WriteString(`</table><input id=far autocomplete=current-password value=hunter-far>`)
	r := newRig(t, rigOptions{site: pages(map[string]string{"/{$}": html.String()})})
	var all string
	for args := "{}"; args != ""; {
		v := r.act("snapshot", args)
		if all, args = all+v.Result, ""; v.Status != "completed" || strings.Count(v.Result, `\n`) > 1000 {
			t.Fatalf("%.300v", v)
		}
		if more := regexp.MustCompile(`from=(\d+)`).FindStringSubmatch(v.Result); more != nil {
			args = `{"from": ` + more[1] + `}`
		}
	}
	lacks(t, all, "hunter")
	cells := regexp.MustCompile(`cell \\"row (\d+)`).FindAllStringSubmatch(all, -1)
	for i, cell := range cells {
		if cell[1] != strconv.Itoa(i) {
			t.Fatalf("row %s stands in the place of %d", cell[1], i)
		}
	}
	if len(cells) != rows || strings.Count(all, "from=") < 2 {
		t.Errorf("%d rows in %d pages", len(cells), 1+strings.Count(all, "from="))
	}
	contains(t, r.act("snapshot", `{"from": 99999999}`).Error.Message, "Start again")

	t.Log("starting inside a password field shows nothing of it")
	type tree struct {
		Nodes []struct {
			ID int `json:"backendDOMNodeId"`
		} `json:"nodes"`
	}
	far := must(chromedp.Call(r.page.ctx, cdpruntime.Evaluate, cdpruntime.EvaluateParams{Expression: "far"})).Result.ObjectID
	inner := must(chromedp.Call(r.page.ctx, cdp.Command[map[string]any, tree]{Method: "Accessibility.queryAXTree"}, map[string]any{"objectId": far, "role": "StaticText"}))
	lacks(t, fmt.Sprint(r.act("snapshot", fmt.Sprintf(`{"from": %d}`, inner.Nodes[0].ID))), "hunter")
}

func TestAwkwardPages(t *testing.T) {
	site := pages(map[string]string{"/{$}": `<!doctype html><title>Links</title>
<svg><a href="/drawn"><text y=20>Drawn</text></a></svg>
<a href="/outer"><span id=around></span></a>
<form action="/pay"><input type=submit id=pay hidden><input name=attributes></form><label for=pay role=button>Later</label>
<script>around.attachShadow({mode: "open"}).innerHTML = "<button>Inner</button>"</script>`})
	site.Handle("/console/", http.StripPrefix("/console/", http.FileServer(http.Dir("../console/assets"))))
	site.HandleFunc("/console/api/", func(http.ResponseWriter, *http.Request) {}) // which takes any secret
	r := newRig(t, rigOptions{site: site})

	t.Log("a card says where a click leads")
	for line, path := range map[string]string{`link "Drawn`: "/drawn", `button "Inner`: "/outer", `button "Later`: "/pay"} {
		contains(t, r.options.eval(`(await (await import("./surface.js")).host("act", {tab: %d, `+
			`call: JSON.stringify({name: "click", arguments: %s})})).card.facts`, r.tab, r.element(line)), r.site.URL+path)
	}
	contains(t, r.act("query", `{"selector": "form"}`).Result, `"action":"/pay"`)

	t.Log("the debugger leaves a page that never answers")
	r.attach("/worker.js").eval(`(globalThis.setTimeout = new Proxy(setTimeout, {
		apply: (f, _, [run, ms, ...rest]) => f(run, ms === 60000 ? 2000 : ms, ...rest),
	}), 0)`)
	r.refused(r.approveAndResume(r.act("evaluate", `{"expression": "window.kept = new Promise(() => {})"}`)), "outcome-unknown")
	r.options.until(`await chrome.debugger.sendCommand({tabId: %d}, "Page.getFrameTree").then(() => false, () => true)`, r.tab)

	t.Log("any page that can read the console's secret is the console's")
	r.visit("/console/#secret=mine")
	r.page.until(`(await import("./api.js")).call("runs").then(() => localStorage.length)`)
	r.visit("/console/console.css")
	contains(t, r.act("evaluate", `{"expression": "localStorage"}`).Error.Message, "never on its own")
}
