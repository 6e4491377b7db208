package browser_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	cdpruntime "github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/ailens/ailens/internal/chromium"
	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/lens/browser"
)

var built struct {
	sync.Once
	dir string
}

func TestMain(m *testing.M) {
	m.Run()
	if built.dir != "" {
		os.RemoveAll(built.dir)
	}
}

// program builds the command once for all the tests.
func program(t *testing.T) string {
	t.Helper()
	built.Do(func() {
		built.dir = must(os.MkdirTemp("", "ailens-host-"))
		check(t, os.WriteFile(filepath.Join(built.dir, "ailens"), must(os.ReadFile(testenv.Build(t, "cmd/ailens"))), 0o700))
	})
	return filepath.Join(built.dir, "ailens")
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a real browser with the extension, the real host, and a site on loopback.
type rig struct {
	t       *testing.T
	home    string
	setup   browser.Setup
	site    *httptest.Server
	tab     int
	page    frame
	options frame
}

type rigOptions struct {
	model    string   // "echo", "download", "stalled", or "" for none
	features []string // to turn on
	flags    []string
	install  []string
	site     http.Handler
}

func newRig(t *testing.T, opts rigOptions) *rig {
	t.Helper()
	testenv.Program(t, "chromium")
	if runtime.GOOS == "windows" {
		t.Skip("the rig edits the host's shell script")
	}
	r := &rig{t: t, home: filepath.Join(t.TempDir(), "it's home"), site: httptest.NewServer(opts.site)}
	t.Cleanup(r.site.Close)
	r.setup = browser.Setup{Dir: filepath.Join(r.home, "browser")}
	program(t)
	tab, profile := chromium.Start(t, append(opts.flags,
		"--optimization-guide-manifest-override="+writeModel(t, opts.model),
		"--enable-features="+strings.Join(append(opts.features, "OnDeviceModelForceCpuBackend"), ","))...)
	r.page = frame{t, tab}
	r.ailens(append([]string{"browser", "install", "--user-data-dir", profile}, opts.install...)...)

	// Nothing can press Chromium's own permission prompt, so this copy is granted the one site.
	r.edit(filepath.Join(r.setup.Extension(), "manifest.json"), `"permissions"`, `"host_permissions": ["`+r.site.URL+`/*"], "permissions"`)
	r.edit(r.setup.Launcher(), "exec ", `echo $$ >"$0.pid"; exec `)
	if id := r.command("Extensions.loadUnpacked", map[string]any{"path": r.setup.Extension()})["id"]; id != browser.ExtensionID {
		t.Fatalf("the extension's id is %v", id)
	}
	r.visit("/")
	r.command("Target.createTarget", map[string]any{"url": browser.ExtensionOrigin + "options.html", "newWindow": true})
	r.options = r.attach("options.html")
	r.options.until(`document.body?.dataset.link === "up"`)
	r.tab = must(strconv.Atoi(r.options.eval(`(await chrome.tabs.query({url: %q}))[0].id`, r.site.URL+"/*")))
	t.Cleanup(func() { // before its home is removed
		_ = chromedp.Cancel(tab)
		r.awaitHostExit()
	})
	return r
}

func (r *rig) edit(file, old, text string) {
	check(r.t, os.WriteFile(file, []byte(strings.Replace(string(must(os.ReadFile(file))), old, text, 1)), 0o700))
}

func (r *rig) ailens(args ...string) string {
	r.t.Helper()
	var complaint strings.Builder
	cmd := exec.Command(program(r.t), append(args, "--home", r.home)...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("ailens %q: %v\n%s%s", args, err, out, &complaint)
	}
	return string(out)
}

// host returns the process that this rig's browser last started.
func (r *rig) host() *os.Process {
	return must(os.FindProcess(must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile(r.setup.Launcher() + ".pid"))))))))
}

// awaitHostExit waits for the store to be closed, which removes its log.
func (r *rig) awaitHostExit() {
	for range 100 {
		if _, err := os.Stat(filepath.Join(r.home, "lens.db-wal")); err != nil {
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (r *rig) command(method string, params map[string]any) map[string]any {
	r.t.Helper()
	result, err := chromedp.CallBrowser(r.page.ctx, cdp.Command[map[string]any, map[string]any]{Method: method}, params)
	check(r.t, err)
	return result
}

func (r *rig) visit(path string) {
	r.t.Helper()
	check(r.t, chromedp.Do(r.page.ctx, chromedp.Navigate(r.site.URL+path)))
}

func eventually(t *testing.T, what func() string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for ", what())
		}
	}
}

func (r *rig) attach(address string) (f frame) {
	r.t.Helper()
	eventually(r.t, func() string { return address }, func() bool {
		for _, target := range must(chromedp.Targets(r.page.ctx)) {
			if strings.Contains(target.URL, address) {
				ctx, cancel := chromedp.NewContext(r.page.ctx, chromedp.WithTargetID(target.TargetID))
				_ = cancel // which would close it; it ends with the browser
				f = frame{r.t, ctx}
			}
		}
		return f.ctx != nil
	})
	return f
}

// panel opens the real side panel beside the page.
func (r *rig) panel() frame {
	r.t.Helper()
	window := r.options.eval(`(await chrome.tabs.get(%d)).windowId`, r.tab)
	r.options.eval(`chrome.sidePanel.open({windowId: %s})`, window)
	panel := r.attach("panel.html")
	panel.until(`document.body?.dataset.page`)
	return panel
}

// devtools returns the DevTools window and the extension's panel in it.
func (r *rig) devtools() (window, panel frame) {
	r.t.Helper()
	r.command("Target.openDevTools", map[string]any{"targetId": chromedp.FromContext(r.page.ctx).Target.TargetID})
	window = r.attach("devtools://")
	const view = `(await import("./ui/legacy/legacy.js")).InspectorView.InspectorView.instance()`
	id := strings.TrimSuffix(browser.ExtensionOrigin, "/") + "AILens"
	r.attach("devtools.html")
	window.until(view+`.hasPanel(%q)`, id)
	window.eval(view+`.showPanel(%q).then(() => {})`, id)
	panel = r.attach("observatory.html")
	panel.until(`document.querySelector("#api .badge") && !document.querySelector("[aria-busy]")`)
	return window, panel
}

// A view is what the host says of a call.
type view struct {
	Status, Result string
	Card           struct{ ID, Digest, State string }
	Error          struct{ Name, Message string }
}

// call calls the host as a surface does.
func (r *rig) call(method string, params map[string]any) (v view) {
	r.t.Helper()
	params["tab"] = r.tab
	text := r.options.eval(`(await import("./surface.js")).host(%q, %s).catch(({name, message}) => ({error: {name, message}}))`, method, must(json.Marshal(params)))
	_ = json.Unmarshal([]byte(text), &v)
	return v
}

func (r *rig) act(tool, args string) view {
	r.t.Helper()
	return r.call("act", map[string]any{"call": fmt.Sprintf(`{"name": %q, "arguments": %s}`, tool, args)})
}

func (r *rig) approve(held view) view {
	r.t.Helper()
	if held.Status != "awaiting-approval" {
		r.t.Fatalf("the call was not held: %+v", held)
	}
	return r.call("answer", map[string]any{"request": held.Card.ID, "digest": held.Card.Digest, "approve": true})
}

func (r *rig) resume(held view) view {
	r.t.Helper()
	return r.call("resume", map[string]any{"request": held.Card.ID})
}

// approveAndResume returns the call's end, also if an open panel gets to run it.
func (r *rig) approveAndResume(held view) (v view) {
	r.t.Helper()
	r.approve(held)
	eventually(r.t, func() string { return fmt.Sprint(v) }, func() bool {
		v = r.resume(held)
		return v.Status != "running" && v.Error.Name != "lease-held"
	})
	return v
}

// element returns the arguments that name an element of the snapshot.
func (r *rig) element(line string) string {
	r.t.Helper()
	snapshot := r.act("snapshot", "{}")
	var text string
	_ = json.Unmarshal([]byte(snapshot.Result), &text)
	match := regexp.MustCompile(`\[(\d+)\] ` + regexp.QuoteMeta(line)).FindStringSubmatch(text)
	if match == nil {
		r.t.Fatalf("there is no %s in %.2000v", line, fmt.Sprint(snapshot))
	}
	return `{"element": ` + match[1] + `}`
}

// A frame is a page, or one of the extension's surfaces.
type frame struct {
	t   *testing.T
	ctx context.Context
}

// try returns a string as it is, and any other value as JSON.
func (f frame) try(format string, args ...any) (string, error) {
	js := `(async () => { const $ = (s) => document.querySelector(s), v = await (` + fmt.Sprintf(format, args...) +
		`); return typeof v === "string" ? v : JSON.stringify(v) ?? "" })()`
	return chromedp.Run(f.ctx, chromedp.Evaluate[string](js, chromedp.EvalAwaitPromise, func(p *cdpruntime.EvaluateParams) { p.UserGesture = new(true) }))
}

func (f frame) eval(format string, args ...any) string {
	f.t.Helper()
	value, err := f.try(format, args...)
	if err != nil {
		f.t.Fatalf("%.300s: %v", fmt.Sprintf(format, args...), err)
	}
	return value
}

func (f frame) until(format string, args ...any) {
	f.t.Helper()
	what := func() string {
		return fmt.Sprintf("%s in:\n%.3000s", fmt.Sprintf(format, args...), f.eval("document.body.innerText"))
	}
	eventually(f.t, what, func() bool {
		value, _ := f.try("!!("+format+")", args...)
		return value == "true"
	})
}

// sees waits for some text to be shown under a selector.
func (f frame) sees(selector, text string) {
	f.t.Helper()
	f.until(`$(%q).innerText.includes(%q)`, selector, text)
}

// press waits for a button to be shown, and presses it.
func (f frame) press(label string) {
	f.t.Helper()
	f.until(`[...document.querySelectorAll("button, summary")].find((b) => b.textContent === %q && b.checkVisibility() && !b.click())`, label)
}

func (f frame) set(selector, value string) {
	f.t.Helper()
	f.until(`($(%[1]q).value = %[2]q, $(%[1]q).value === %[2]q && $(%[1]q).dispatchEvent(new Event("change")))`, selector, value)
}

func (f frame) want(js, value string) {
	f.t.Helper()
	if got := f.eval("%s", js); got != value {
		f.t.Fatalf("%s is %.2000s, want %.2000s", js, got, value)
	}
}

// shoot keeps a screenshot in the folder that AILENS_SCREENSHOTS names, if it names one.
func (f frame) shoot(name string) {
	if dir := os.Getenv("AILENS_SCREENSHOTS"); dir != "" {
		check(f.t, os.WriteFile(filepath.Join(dir, name+".png"), must(chromedp.Run(f.ctx, chromedp.CaptureScreenshot())), 0o600))
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%.3000s", part, text)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q is in:\n%.3000s", part, text)
		}
	}
}
