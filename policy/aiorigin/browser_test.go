package aiorigin_test

import (
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/policy/aiorigin"
)

// look lists what a reader sees, then ticks each visible note in turn and looks again.
const look = `<script>
const visible = (e) => e.checkVisibility({visibilityProperty: true});
const seen = () => [...document.querySelectorAll("[title]")].filter(visible)
	.map((e) => e.getAttribute("title") + (getComputedStyle(e).filter == "none" ? "" : "~")).join("");
const steps = [seen()];
for (const box of document.querySelectorAll("ailens-note input")) {
	if (visible(box)) { box.click(); steps.push(seen()); }
}
document.title = steps.join(" ");
</script>`

func TestInABrowser(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		testenv.Missing(t, "needs chromium on the PATH")
	}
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
		if err := os.WriteFile(file, append(page.HTML(), look...), 0o600); err != nil {
			t.Fatal(err)
		}
		args := []string{
			"--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update",
			"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=" + dir, "--dump-dom", file,
		}
		if os.Geteuid() == 0 {
			args = append(args, "--no-sandbox")
		}
		dom, err := exec.CommandContext(t.Context(), chromium, args...).Output()
		if title := regexp.MustCompile(`<title>(.*)</title>`).FindSubmatch(dom); title == nil || string(title[1]) != want {
			t.Errorf("the reader saw %q, want %q: %v", title, want, err)
		}
	}
}
