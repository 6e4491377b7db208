package aiorigin_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/ailens/ailens/internal/chromium"
	"github.com/ailens/ailens/policy/aiorigin"
)

// look lists what a reader sees, then ticks each visible note in turn and looks again.
const look = `
const visible = (e) => e.checkVisibility({visibilityProperty: true});
const seen = () => [...document.querySelectorAll("[title]")].filter(visible)
	.map((e) => e.getAttribute("title") + (getComputedStyle(e).filter == "none" ? "" : "~")).join("");
const steps = [seen()];
for (const box of document.querySelectorAll("ailens-note input")) {
	if (visible(box)) { box.click(); steps.push(seen()); }
}
steps.join(" ")`

func TestInABrowser(t *testing.T) {
	tab, _ := chromium.Start(t)
	const ai = " ai-disclosure=ai-generated "
	for text, want := range map[string]string{
		`<!doctype html><p title=a` + ai + `style="display:flex">.</p>
		<a href=elsewhere><img title=b src="data:image/png;base64,` + base64.StdEncoding.EncodeToString(lookalike) + `"></a>
		<table><tr` + ai + `><td title=c>.<tr><td title=d>.</table>
		<svg><text title=e` + ai + `>.</text></svg>
		<div` + ai + `><p title=f>.<p title=g ai-disclosure=none>.</div>`: "b~dg ab~dg abdg abcdg abcdeg abcdefg",

		`<meta name=ai-disclosure content=ai-generated><p title=a>.<p title=b ai-disclosure=none>.`: "b ab",

		`<meta name=ai-disclosure content=ai-generated><style>#in{visibility:visible!important}</style>
		<p title=a id=in>.<div ai-disclosure=none><p title=b>.<div` + ai + `><p title=c style=visibility:visible>.<p title=d ai-disclosure=none>.`: "bd abd abcd",

		`<p title=a` + ai + `style="display:block ! Important">.<p title=b` + ai + `>.</p><input type=checkbox id=ailens-2 data-reveals=2 checked>`: " a ab",

		`<meta http-equiv=content-security-policy content="style-src 'none'"><p title=a` + ai + `>.<p title=b>.`: "b ab",
	} {
		page, dir := parsePage(t, text), t.TempDir()
		govern(t, page, aiorigin.Standard())
		file := filepath.Join(dir, "page.html")
		if err := os.WriteFile(file, page.HTML(), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := chromedp.Do(tab, chromedp.Navigate("file:///"+strings.TrimPrefix(filepath.ToSlash(file), "/"))); err != nil {
			t.Fatal(err)
		}
		if saw, err := chromedp.Run(tab, chromedp.Evaluate[string](look)); saw != want {
			t.Errorf("the reader saw %q, want %q: %v", saw, want, err)
		}
	}
}
