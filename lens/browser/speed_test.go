package browser_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/chromedp"

	"github.com/ailens/ailens/internal/chromium"
	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/lens/browser"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/lens/model/modeltest"
)

// article is a page with an element to every 70 bytes or so. Every 10 KB it has an image,
// a field, and a paragraph that is declared to be AI's.
func article(size int) string {
	var page strings.Builder
	page.WriteString(`<!doctype html><title>Birds</title><button>First</button>`)
	for i := 0; page.Len() < size; i++ {
		fmt.Fprintf(&page, `<section><h2>Bird %d</h2><p>%s<a href="/bird/%[1]d">See its range</a>, or <em>its song</em>.</p><p>%[2]s</p>`+
			`<ul><li>Wings of %[1]d mm<li>Nests in reeds</ul><table><tr><th>Eggs<td>%[1]d</table></section>`,
			i, strings.Repeat(fmt.Sprintf("The duck of pond %d is a water bird with a broad bill. ", i), 7))
		if i%10 == 0 {
			fmt.Fprintf(&page, `<img src="/photo.png?%d" alt=Duck width=64 height=64><label>Note <input></label><p ai-disclosure=ai-generated>Made up.</p>`, i)
		}
	}
	return page.String() + "<p>The last heron.</p>"
}

// A bench is the real side panel and host, beside a page. Its model is a script that answers at once.
type bench struct {
	page, panel frame
}

func newBench(b *testing.B, program, html string) bench {
	pages, photo := pages(map[string]string{"/{$}": html}), pngWith("tEXt", "Comment\x00"+strings.Repeat("x", 30<<10))
	pages.HandleFunc("/photo.png", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(photo) })
	site, script := httptest.NewServer(pages), httptest.NewServer(&modeltest.Script{Answer: func(job model.Job) (string, error) {
		if job.Schema != nil {
			return `{"message": "It is about birds.", "calls": [], "then": "answer"}`, nil
		}
		return "It is about birds.", nil
	}})
	b.Cleanup(site.Close)
	b.Cleanup(script.Close)
	home := must(os.MkdirTemp("", "ailens-bench-"))
	b.Cleanup(func() { _ = os.RemoveAll(home) })
	tab, profile := chromium.Start(b)
	must(exec.Command(program, "browser", "install", "--home", home, "--user-data-dir", profile, "--model", script.URL, "--model-name", "scripted").Output())
	folder := browser.Setup{Dir: filepath.Join(home, "browser")}.Extension()
	manifest := filepath.Join(folder, "manifest.json")
	granted := strings.Replace(string(must(os.ReadFile(manifest))), `"permissions"`, `"host_permissions": ["`+site.URL+`/*"], "permissions"`, 1)
	must(0, os.WriteFile(manifest, []byte(granted), 0o600))
	command := func(method string, params map[string]any) {
		must(chromedp.CallBrowser(tab, cdp.Command[map[string]any, map[string]any]{Method: method}, params))
	}
	attach := func(address, ready string) (f frame) {
		for f.ctx == nil {
			for _, target := range must(chromedp.Targets(tab)) {
				if strings.HasSuffix(target.URL, address) {
					var cancel context.CancelFunc
					f.ctx, cancel = chromedp.NewContext(tab, chromedp.WithTargetID(target.TargetID))
					b.Cleanup(cancel)
				}
			}
		}
		for is := ""; is != "true" && tab.Err() == nil; {
			is, _ = f.try("!!(%s)", ready)
		}
		return f
	}
	command("Extensions.loadUnpacked", map[string]any{"path": folder})
	must(0, chromedp.Do(tab, chromedp.Navigate(site.URL)))
	command("Target.createTarget", map[string]any{"url": browser.ExtensionOrigin + "options.html", "newWindow": true})
	options := attach("options.html", `document.body.dataset.link === "up"`)
	must(options.try(`chrome.storage.local.set({settings: {model: "scripted"}})`))
	must(options.try(`chrome.sidePanel.open({windowId: %s})`, must(options.try(`(await chrome.tabs.query({url: %q}))[0].windowId`, site.URL+"/*"))))
	return bench{frame{ctx: tab}, attach("panel.html", "document.body.dataset.page")}
}

// do runs a script in a frame, and returns as soon as the frame shows what is wanted.
func (f frame) do(script, wanted string) {
	must(f.try(`new Promise(async (resolve) => {
		const press = (label) => [...document.querySelectorAll("button")].find((b) => b.textContent === label).click()
		%s
		const look = () => (%s) && (watch.disconnect(), document.body.offsetHeight, resolve())
		const watch = new MutationObserver(look)
		watch.observe(document, {subtree: true, childList: true, attributes: true})
		look()
	})`, script, wanted))
}

func (p bench) act(tool, args, result string) {
	p.panel.do(fmt.Sprintf(`press("act"); $("#act select").value = %q; $("#act textarea").value = %q; press("Propose")`, tool, args), `$(".call").matches(".ended")`)
	if got := must(p.panel.try(`$(".call").textContent`)); !strings.Contains(got, result) {
		panic(got)
	}
}

// BenchmarkPanel times the side panel from a press of its button to the result.
func BenchmarkPanel(b *testing.B) {
	program := testenv.Build(b, "cmd/ailens")
	for _, kb := range []int{50, 500, 5000} {
		b.Run(fmt.Sprint(kb, "KB"), func(b *testing.B) {
			p := newBench(b, program, article(kb*1000))
			measure := func(name string, before, step func()) { p.measure(b, name, before, step) }
			// The browser builds the tree anew once the debugger has left, as it does between a person's questions.
			detached := func() {
				must(p.panel.try(`chrome.tabs.query({active: true, currentWindow: true}).then(async ([{id}]) => {
					while (await chrome.debugger.sendCommand({tabId: id}, "Page.getFrameTree").catch(() => {})) await new Promise((r) => setTimeout(r, 100))
				})`))
			}
			measure("understand", nil, func() {
				p.panel.do(`press("understand"); press("Understand")`, `$("#understand .ended .answer")?.textContent`)
			})
			measure("explore", nil, func() {
				p.panel.do(`press("explore"); $("#explore input").value = "heron"; press("Explore")`, `$("#explore .ended blockquote.card")`)
			})
			measure("query", nil, func() { p.act("query", `{"selector": "h2"}`, "Bird 0") })
			measure("govern", func() { p.panel.do(`press("govern"); press("Undo")`, `$("#govern .good")`) }, func() {
				p.panel.do(`press("Govern this page")`, `$("#govern .count")`)
			})
			measure("govern-addition", nil, func() {
				p.page.do(`const p = document.createElement("p"); p.setAttribute("ai-disclosure", "ai-generated"); document.body.append(p)`, "!p.checkVisibility()")
			})
			p.panel.do(`press("Undo")`, `$("#govern .good")`)
			measure("snapshot", detached, func() { p.act("snapshot", "{}", `button "First"`) })
			measure("snapshot-next", nil, func() {
				p.act("snapshot", must(p.panel.try(`{from: +$(".call").textContent.match(/from=(\d+)/)?.[1] || 0}`)), "Bird")
			})
		})
	}
}

// BenchmarkChat times a question, with 50 chats of the same length in storage.
func BenchmarkChat(b *testing.B) {
	p := newBench(b, testenv.Build(b, "cmd/ailens"), article(50_000))
	for _, exchanges := range []int{1, 10, 100} {
		must(p.panel.try(`chrome.storage.local.set(Object.fromEntries(Array.from({length: 50}, (_, i) => ["chat:" + i, {
			v: 1, title: "%[1]d " + i, updated: i, conversation: {v: 1, id: String(i), origin: new URL(document.body.dataset.page).origin,
				history: Array(%[1]d).fill({question: "What of this one?", answer: "It is a duck. ".repeat(70)})},
		}])))`, exchanges))
		p.panel.do(`press("chat"); press("Past chats")`, fmt.Sprintf(`$(".past")?.textContent.startsWith("%d 49")`, exchanges))
		p.panel.do(fmt.Sprintf(`press("%d 49")`, exchanges), `$(".log .answer")`)
		p.measure(b, fmt.Sprint(exchanges), nil, func() {
			p.panel.do(`$(".composer textarea").value = "And this?"; press("Send")`, `$(".turn:last-child .ended .inspector")`)
		})
	}
}

func (p bench) measure(b *testing.B, name string, before, step func()) {
	b.Run(name, func(b *testing.B) {
		var cpu float64
		for b.Loop() {
			if b.StopTimer(); before != nil {
				before()
			}
			cpu -= p.cpu()
			b.StartTimer()
			step()
			b.StopTimer()
			cpu += p.cpu()
			b.StartTimer()
		}
		b.ReportMetric(1000*cpu/float64(b.N), "browser-cpu-ms")
	})
}

// cpu returns the seconds that Chromium's processes have used, which other work on the machine disturbs less than the time.
func (p bench) cpu() (seconds float64) {
	type usage struct {
		Processes []struct {
			Seconds float64 `json:"cpuTime"`
		} `json:"processInfo"`
	}
	for _, process := range must(chromedp.CallBrowser(p.page.ctx, cdp.Command[struct{}, usage]{Method: "SystemInfo.getProcessInfo"}, struct{}{})).Processes {
		seconds += process.Seconds
	}
	return seconds
}
