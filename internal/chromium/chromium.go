// Package chromium starts a headless Chromium for tests. It has a profile of its
// own and can resolve no name but the loopback's.
package chromium

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ailens/ailens/internal/testenv"
)

// patience bounds a browser's life, so that a wait that never ends fails its own test.
const patience = 3 * time.Minute

var always = []string{
	"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server", "--disable-dev-shm-usage",
	"--disable-background-networking", "--disable-component-update", "--disable-sync", "--window-size=1280,800",
	"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
}

// Start returns the chromedp context of a new browser's first tab, and the folder of
// its profile. Flags are written as on a command line. The browser ends with the test.
func Start(t testing.TB, flags ...string) (tab context.Context, profile string) {
	t.Helper()
	program := testenv.Program(t, "chromium")
	// Not t.TempDir, which fails the test if a dying child process writes once more.
	profile, err := os.MkdirTemp("", "ailens-chromium-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(profile) })

	// chromedp's default options would turn extensions off.
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(program), chromedp.UserDataDir(profile)}
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	for _, flag := range append(always, flags...) {
		if name, value, ok := strings.Cut(strings.TrimPrefix(flag, "--"), "="); ok {
			options = append(options, chromedp.Flag(name, value))
		} else {
			options = append(options, chromedp.Flag(name, true))
		}
	}
	ctx, giveUp := context.WithTimeout(context.Background(), patience)
	ctx, kill := chromedp.NewExecAllocator(ctx, options...)
	tab, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); kill(); giveUp() })
	if err := chromedp.Do(tab); err != nil {
		t.Fatalf("starting Chromium: %v", err)
	}
	return tab, profile
}
