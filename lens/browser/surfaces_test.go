package browser_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/lens/model/modeltest"
	"github.com/ailens/ailens/policy/aiorigin"
)

func TestGoldenOnTheEchoModel(t *testing.T) {
	r := newRig(t, rigOptions{site: shopSite(), model: "echo"})
	r.options.sees("#hosted", "echo model")
	r.options.press("Run the golden scenario")
	r.options.sees("#hosted", "The scenario succeeded.")
	r.options.shoot("options")
	file := filepath.Join(r.home, "browser-demo.jsonl")
	text := string(must(os.ReadFile(file)))
	contains(t, text, `"model":"echo model (`, `"provider":"browser Prompt API"`, "session.create.finished", "prompt.chunk", "grant.consumed")
	lacks(t, text, "LENS_GOLDEN_OK")
	r.ailens("trace", "summary", file)

	panel := r.panel()
	panel.sees("#model", "echo model")
	r.page.eval(`getSelection().selectAllChildren(claim)`)
	panel.press("Understand")
	panel.sees("#understand .ended .answer", "Every duck floats")
	panel.sees("#understand .answer", markup) // the title, said back by the model
	lacks(t, panel.eval(`$("#understand .answer").innerText`), "TopK")
	panel.want(`document.images.length`, "0")
	panel.shoot("panel-understand")

	panel.press("explore")
	panel.set("#explore input[type=search]", "how long do returns take")
	panel.press("Explore")
	panel.sees("#explore .ended blockquote.card", "thirty days")
	panel.shoot("panel-explore")
}

func (f frame) outcome(word string) {
	f.t.Helper()
	f.until(`$(".summary .badge").innerText === %q && !$("[aria-busy]")`, word)
}

func TestObservatory(t *testing.T) {
	r := newRig(t, rigOptions{site: shopSite(), model: "download"})
	window, o := r.devtools()
	o.sees("#api", "API exposed")
	o.sees("#api", "downloadable")
	o.press("Run")
	o.sees("#ending", "the prompt is empty")
	o.sees("#trace", "No events yet")

	o.press("Create a session")
	o.outcome("completed")
	o.sees("#trace", "model.download.progress")
	o.sees("#api", "echo model")
	o.want(`$("#progress").value`, "1")

	t.Log("a warm start")
	o.press("Clear")
	o.until(`$(".timeline ol").innerText.startsWith("trace.cleared") && $(".timeline ol").children.length === 1 && !$("[aria-busy]")`)
	o.set("#prompt", "hello "+markup)
	o.press("Run")
	o.outcome("completed")
	o.sees("#answer", "hello "+markup)
	o.want(`document.images.length`, "0")
	lacks(t, o.eval(`$(".summary").innerText`), "–")
	window.shoot("devtools")

	t.Log("export and replay")
	downloads, lines := t.TempDir(), ""
	r.command("Browser.setDownloadBehavior", map[string]any{"behavior": "allow", "downloadPath": downloads})
	o.press("Export")
	eventually(t, func() string { return "the download" }, func() bool {
		file, _ := os.ReadFile(filepath.Join(downloads, "ailens-trace.jsonl"))
		lines = string(file)
		return lines != ""
	})
	o.until(`!$("[aria-busy]")`)
	contains(t, lines, "trace.cleared", "prompt.finished")
	lacks(t, lines, "hello")
	summary := o.eval(`$(".summary").innerText`)
	choose := func(text string) {
		o.eval(`{files: new DataTransfer(), go() { this.files.items.add(new File([%q], "t.jsonl")); $("#file").files = this.files.files; $("#file").dispatchEvent(new Event("change")) }}.go()`, text)
	}
	choose(lines)
	o.sees("#replaying", "chain is unbroken")
	o.want(`$(".summary").innerText`, summary)
	o.until(`!$("[aria-busy]")`)
	choose(strings.Replace(lines, "completed", "failed", 1))
	o.until(`$("#ending [role=alert]") && !$("[aria-busy]")`)

	t.Log("stopped")
	// The echo model answers at once, so its real stream is held open after the first chunk.
	r.attach("/worker.js").eval(`(LanguageModel.prototype.promptStreaming = new Proxy(LanguageModel.prototype.promptStreaming, {
		apply: (f, self, args) => f.apply(self, args).pipeThrough(new TransformStream({flush: () => new Promise(() => {})})),
	}), 0)`)
	o.set("#prompt", "again")
	o.press("Run")
	o.sees("#answer", "again")
	o.press("Stop")
	o.sees("#ending", "Stopped.")
	o.outcome("aborted")
}

func TestObservatoryWithoutAModel(t *testing.T) {
	for name, c := range map[string]struct {
		opts         rigOptions
		state, error string
	}{
		"absent":      {rigOptions{flags: []string{"--disable-blink-features=AIPromptAPI,AIPromptAPIForWorkers"}}, "API absent", "the Prompt API is absent"},
		"unavailable": {rigOptions{}, "unavailable", "the Prompt API is unavailable"},
		"stalled":     {rigOptions{model: "stalled", install: []string{"--create-timeout=1s"}}, "downloadable", "made no progress"},
	} {
		t.Run(name, func(t *testing.T) {
			c.opts.site = shopSite()
			_, o := newRig(t, c.opts).devtools()
			o.sees("#api", c.state)
			o.set("#prompt", "hello")
			o.press("Run")
			o.sees("#ending", c.error)
			o.sees("#trace", "run.finished")
			lacks(t, o.eval(`$("#trace").innerText`), "prompt.started")
		})
	}
}

func (f frame) say(text string) {
	f.t.Helper()
	f.set(".composer textarea", text)
	f.press("Send")
}

// The echo model cannot write a plan, so a scripted one stands behind a server.
func TestAssistant(t *testing.T) {
	var buy atomic.Value // the server's goroutine reads it
	script := new(modeltest.Script)
	script.Answer = func(job model.Job) (string, error) {
		switch {
		case job.Schema == nil:
			return "Done " + markup, nil
		case strings.HasSuffix(job.Input, "buy one"):
			return `{"message": "I will press Buy.", "calls": [{"name": "click", "arguments": ` + buy.Load().(string) + `}], "then": "answer"}`, nil
		}
		return `{"message": "", "calls": [], "then": "answer"}`, nil
	}
	server := httptest.NewServer(script)
	defer server.Close()
	r := newRig(t, rigOptions{site: shopSite(), install: []string{"--model", server.URL, "--model-name", "scripted"}})
	buy.Store(r.element(`button "Buy`))
	panel := r.panel()
	panel.set("#model select", "scripted")
	panel.sees("#model .badge", "this-machine")

	panel.press("chat")
	panel.say("buy one")
	panel.sees(".approval", "awaiting approval")
	panel.shoot("panel-chat-approval")
	panel.press("Stop")
	panel.sees(".log", "Stopped.")
	lacks(t, r.ailens("pending", "--json"), "click")
	panel.say("buy one")
	panel.press("Approve once")
	panel.sees(".log", "Done "+markup)
	panel.until(`$(".turn:last-child .ended")`)
	panel.want(`document.images.length`, "0")
	r.page.want("clicks", "1")

	t.Log("a reload voids a call, and the model is told so")
	const ask = `(await import("./surface.js")).host("ask", {tab: %d, %s})`
	r.options.eval(`window.paused = await `+ask, r.tab, `text: "buy one"`)
	r.options.want("paused.card.state", "pending")
	r.visit("/")
	r.options.eval(ask, r.tab, "conversation: paused.conversation")
	last := func() string { return script.Jobs()[len(script.Jobs())-1].Input }
	contains(t, last(), "revoked")
	lacks(t, last(), "worker-unavailable")
	r.page.want("clicks", "0")

	panel.say("/help")
	panel.sees(".log", "/summarize")
	panel.press("Past chats")
	panel.sees(".past", "buy one")
	panel.shoot("panel-chat")

	t.Log("the chat and the tab are remembered")
	panel.eval(`(window.old = true, setTimeout(() => location.reload()))`)
	panel.until(`!window.old && document.body.dataset.mode === "chat" && $(".log").innerText.includes("Done")`)

	t.Log("DevTools asks about a request, or an element")
	window, o := r.devtools()
	r.page.eval(`fetch("/next?token=hunter5", {headers: {Authorization: "hunter6"}}).then((r) => r.text())`)
	o.until(`[...$("#about").options].some((option) => option.selected = option.text.endsWith("/next"))`)
	o.say("what is this")
	o.until(`$(".turn:last-child .ended")`)
	contains(t, o.eval(`$(".log").innerText`), "Done")
	contains(t, last(), "status 200", "authorization: [left out]")
	lacks(t, last(), "hunter")
	pick := func(selector string) {
		window.eval(`(async () => {
			const SDK = await import("./core/sdk/sdk.js")
			const dom = SDK.TargetManager.TargetManager.instance().primaryPageTarget().model(SDK.DOMModel.DOMModel)
			await dom.nodeForId(await dom.querySelector((await dom.requestDocument()).id, %q)).setAsInspectedNode()
		})()`, selector)
	}
	pick("#claim")
	o.set("#about", "the selected element")
	o.say("and this")
	o.until(`document.querySelectorAll(".turn .ended").length === 2`)
	contains(t, last(), "element: p#claim", "Every duck floats")
	pick("[autocomplete]")
	o.say("and that")
	o.until(`document.querySelectorAll(".turn .ended").length === 3`)
	contains(t, last(), "current-password")
	lacks(t, last(), "hunter")
	o.sees("#trace", "prompt.finished")
	window.shoot("devtools-chat")
}

func TestGovern(t *testing.T) {
	const generated = `<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">` +
		`<rdf:Description xmlns:e="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" ` +
		`e:DigitalSourceType="http://cv.iptc.org/newscodes/digitalsourcetype/trainedAlgorithmicMedia"/></rdf:RDF></x:xmpmeta>`
	paragraph := "<p>" + strings.Repeat("A duck is a water bird with a broad bill. ", 24) + "</p>"
	site := pages(map[string]string{
		"/{$}": `<!doctype html><title>News</title><script type="application/ld+json">
{"@type": "ImageObject", "contentUrl": "/plain.png?stated", "digitalSourceType": "https://schema.org/TrainedAlgorithmicMediaDigitalSource"}</script>
<p id=human style="color : red">Written by hand.</p>text<p id=made ai-disclosure="ai-generated" style="display:block">Made up.</p>text
<div id=outer ai-disclosure="ai-generated">Made <span id=quote ai-disclosure="none">but quoting</span></div>
<p id=helped ai-disclosure="ai-assisted">Helped.</p>
<img id=plain src="/plain.png"><img id=stated src="/plain.png?stated"><img id=tagged src="/tagged.png"><img id=likely src="/likely.png">` +
			strings.Repeat(`<img src="/plain.png?more"><img src="/missing.png">`, 20) + `<img id=last src="/tagged.png?last">`,
		"/large": "<!doctype html><title>Large</title><button onclick=\"this.textContent = 'Pressed'\">First</button>" +
			strings.Repeat(paragraph, 5<<20/len(paragraph)+1) + `<p id=made ai-disclosure="ai-generated">The last heron.</p>`,
	})
	site.HandleFunc("/declared/{how}", func(w http.ResponseWriter, req *http.Request) {
		if req.PathValue("how") != "cached" {
			w.Header().Set("Cache-Control", "no-store")
		}
		if req.Method == http.MethodHead && req.PathValue("how") != "uncached" {
			http.Error(w, "", http.StatusMethodNotAllowed)
			return
		}
		w.Header().Set("AI-Disclosure", "mode=ai-originated")
		fmt.Fprint(w, "<!doctype html><p id=made>All of it.")
	})
	for name, chunk := range map[string][2]string{
		"plain":  {"tEXt", "Comment\x00none"},
		"tagged": {"iTXt", "XML:com.adobe.xmp\x00\x00\x00\x00\x00" + generated},
		"likely": {"tEXt", "parameters\x00a duck\nSteps: 20, Sampler: Euler a, CFG scale: 7, Seed: 1"},
	} {
		site.HandleFunc("/"+name+".png", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(pngWith(chunk[0], chunk[1])) })
	}
	rules := filepath.Join(t.TempDir(), "govern.rego")
	standard, _ := aiorigin.Rego("standard")
	check(t, os.WriteFile(rules, []byte(standard+`
transform contains {"action": "label", "reason": "`+markup+`"} if input.signals[_].value == "ai-assisted"`), 0o600))
	r := newRig(t, rigOptions{site: site, install: []string{"--govern-policy", rules}})

	const dom = `JSON.stringify([document.documentElement.outerHTML, document.body.childNodes.length, document.adoptedStyleSheets.length])`
	const unseen = `[...document.querySelectorAll("[id]")].filter((e) => !e.checkVisibility({visibilityProperty: true})).map((e) => e.id).join()`
	original := r.page.eval(dom)
	panel := r.panel()
	panel.press("govern")
	panel.press("Govern this page")
	panel.sees("#govern .count", "7 changed")
	panel.sees("#govern", "could not be read: 20.")
	r.page.want(unseen, "made,outer,stated,tagged,last")
	contains(t, r.page.eval(`getComputedStyle(likely).filter`), "blur")
	contains(t, r.page.eval(`helped.previousSibling.shadowRoot.textContent`), markup)
	panel.shoot("panel-govern")
	r.page.shoot("page-governed")
	r.page.eval(`made.previousSibling.shadowRoot.querySelector("input").click()`)
	r.page.want(unseen, "outer,stated,tagged,last")

	r.page.eval(`document.body.insertAdjacentHTML("beforeend", '<section><img id=later src="/tagged.png?later"></section>')`)
	r.page.until(`!later.checkVisibility()`)
	panel.press("Undo")
	panel.sees("#govern", "Items restored: 8")
	r.page.want(unseen, "")
	r.page.eval(`later.parentNode.remove()`)
	r.page.want(dom, original)

	govern := func(path string) {
		r.visit(path)
		original = r.page.eval(dom)
		panel.until(`document.body.dataset.page.endsWith(%q)`, path)
		panel.press("Govern this page")
		r.page.until(`!made.checkVisibility()`)
		panel.press("Undo")
		r.page.until(`made.checkVisibility()`)
		r.page.want(dom, original)
	}
	govern("/declared/cached")
	govern("/declared/uncached")
	r.visit("/declared/once")
	panel.until(`document.body.dataset.page.endsWith("/once")`)
	panel.press("Govern this page")
	panel.sees("#govern", "what the page declares could not be read")

	t.Log("a page of 5 MB")
	govern("/large")
	panel.press("explore")
	panel.set("#explore input[type=search]", "heron")
	panel.press("Explore")
	panel.sees("#explore .ended blockquote.card", "The last heron.")
	r.approveAndResume(r.act("click", r.element(`button "First"`)))
	r.page.want(`$("button").textContent`, "Pressed")
}

// pngWith returns a grey square with one more chunk.
func pngWith(kind, data string) []byte {
	var file bytes.Buffer
	_ = png.Encode(&file, image.NewGray(image.Rect(0, 0, 64, 64)))
	chunk := append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), kind+data...)
	const afterHeader = 33
	return slices.Insert(file.Bytes(), afterHeader, binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk[4:]))...)
}
