//go:build linux && !race

package soak_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/authority/storetest"
	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
)

// capped runs a program that may have 1 GiB of memory.
func capped(t *testing.T, args ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), testenv.Program(t, "sh"), append([]string{"-c", `ulimit -d 1048576 && exec "$@"`, "sh"}, args...)...)
}

func peak(cmd *exec.Cmd) int64 { return cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10 }

// Each input is ten times past a limit, and must be refused in that limit's name.
func TestTenTimesPastEachLimit(t *testing.T) {
	if os.Getenv("AILENS_CAPPED") == "" {
		cmd := capped(t, os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "AILENS_CAPPED=1")
		out, err := cmd.CombinedOutput()
		if t.Logf("peak %d MiB\n%s", peak(cmd), out); err != nil {
			t.Error(err)
		}
		return
	}
	file := must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "lens.db")))
	defer file.Close()
	var skew atomic.Int64
	ctx, store := t.Context(), storetest.Skew(file, &skew)
	approver := issuer.New(store, issuer.NewKey("ada"))
	tool := func(name, schema string) lens.Tool {
		return lens.Tool{Name: name, InputSchema: []byte(schema)}
	}
	l := must(lens.New(lens.Config{
		Store: store,
		Policy: must(policy.Compile(`package lens.act
			deny if { input.tool == "slow"; some a in input.args.n; some b in input.args.n; some c in input.args.n; a + b + c < 0 }`)),
		Tools: []lens.Tool{tool("t", `{}`), tool("slow", `{}`), tool("match", `{"properties":{"s":{"pattern":"^(?=(a+)+$)"}}}`)},
	}))
	must(0, l.Add(l.PromptTool()))
	refuses := func(limit, says string, try func() error) {
		start := time.Now()
		err := try()
		if t.Logf("%-16s %8.1f ms", limit, time.Since(start).Seconds()*1000); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %.300v, want %q", limit, err, says)
		}
	}
	act := func(output string) func() error {
		return func() error { return l.ActAll(ctx, []byte(output))[0].Err }
	}
	call := func(name, args string) string { return fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, args) }

	refuses("proposal", "4194304 bytes", act(call("t", `{"s":"`+strings.Repeat("x", 40<<20)+`"}`)))
	refuses("depth", "64 levels", act(call("t", strings.Repeat(`{"a":`, 640)+"1"+strings.Repeat("}", 640))))
	refuses("calls", "128", act("["+strings.Repeat(call("t", "{}")+",", 1279)+call("t", "{}")+"]"))
	refuses("number", "range", act(call("t", `{"n":1e3080}`)))
	refuses("prompt", "want 2,000", act(call(l.PromptTool().Name, `{"text":"`+strings.Repeat("é", 20_000)+`"}`)))
	refuses("pattern", "limit of 1s", act(call("match", `{"s":"`+strings.Repeat("a", 64)+`!"}`)))
	refuses("decision", "limit of 1s", act(call("slow", `{"n":[`+strings.Repeat("1,", 9999)+`1]}`)))
	refuses("definition", "1048576", func() error { return l.Add(tool("big", `{"description":"`+strings.Repeat("x", 10<<20)+`"}`)) })
	tools := make([]lens.Tool, 100_000)
	for i := range tools {
		tools[i] = tool(fmt.Sprint("t", i), `{}`)
	}
	refuses("tools", "10000", func() error { return l.Add(tools...) })

	host := authority.New(store, &authority.Options{Approvers: approver.Public()})
	request := func(actor string, n int) (authority.Request, error) {
		return host.Request(ctx, authority.Proposal{Effect: authority.Effect{Tool: fmt.Sprint("t", n), Actor: actor}})
	}
	approved := func(n int, ttl time.Duration) authority.Request {
		req := must(request("", n))
		return must(req, approver.WithTTL(ttl).Approve(ctx, req.ID, req.Digest))
	}
	leased, granted, waiting := approved(1, time.Hour), approved(2, 0), must(request("", 3))
	lease := must(host.Lease(ctx, leased.ID, "worker"))
	skew.Store(int64(300 * time.Second))
	refuses("lease", "lease-lost", func() error { _, err := lease.Start(ctx, leased.Effect); return err })
	skew.Store(int64(50 * time.Minute))
	refuses("grant", "expired", func() error { _, err := host.Start(ctx, granted.ID, granted.Effect); return err })
	skew.Store(int64(240 * time.Hour))
	refuses("request", "expired", func() error { return approver.Approve(ctx, waiting.ID, waiting.Digest) })

	errs := make(chan error)
	refuses("open requests", "limit of 1000", func() (refusal error) {
		for caller := range 100 {
			go func() {
				for i := range 100 {
					_, err := request("eager", caller*100+i)
					errs <- err
				}
			}()
		}
		refused := 0
		for range 10_000 {
			if err := <-errs; errors.Is(err, authority.ErrTooManyRequests) {
				refused, refusal = refused+1, err
			}
		}
		if refused != 9000 {
			t.Errorf("%d of 10,000 requests were refused", refused)
		}
		return refusal
	})
}

func TestFilesTenTimesPastTheirLimits(t *testing.T) {
	program, dir := testenv.Build(t, "cmd/ailens"), t.TempDir()
	for _, c := range []struct {
		name, start string
		size        int64
		command     []string
	}{
		{"big.txt", "words", 160 << 20, []string{"explore", "words", "--corpus"}},
		{"big.png", "\x89PNG\r\n\x1a\n", 1280 << 20, []string{"govern"}},
	} {
		path := filepath.Join(dir, c.name)
		must(0, errors.Join(os.WriteFile(path, []byte(c.start), 0o600), os.Truncate(path, c.size))) // sparse
		cmd, start := capped(t, append(append([]string{program, "--json", "--home", dir}, c.command...), path)...), time.Now()
		out, _ := cmd.CombinedOutput()
		if t.Logf("%s: %v, peak %d MiB", c.name, time.Since(start), peak(cmd)); !strings.Contains(string(out), fmt.Sprint(c.size/10)) {
			t.Errorf("%s: the limit is not named in %.500s", c.name, out)
		}
	}
}
