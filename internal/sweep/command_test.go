package sweep_test

import (
	"bytes"
	"fmt"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/internal/testenv"
)

func program(t *testing.T) string { return testenv.Build(t, "cmd/ailens") }

var commandJobs = []job{
	{"check, by tools", toolCounts, func(w *world, n int) func() {
		return w.command(1, "check", "--tools", w.toolsFile(n), "--policy", w.policyFile(30), w.file("call.json", w.call(0, "")))
	}},
	{"check, by calls", [3]int{10, 10_000, 100_000}, func(w *world, n int) func() {
		var calls []byte
		for range n {
			calls = fmt.Appendf(calls, "%s\n", w.call(0, w.prose(200)))
		}
		return w.command(n, "check", "--tools", w.toolsFile(10), "--policy", w.policyFile(30), w.file("calls.jsonl", calls))
	}},
	{"policy check, by rules", ruleCounts, func(w *world, n int) func() {
		return w.command(0, "policy", "check", "--tools", w.toolsFile(n), w.policyFile(n))
	}},
	{"pending, by requests", queues, func(w *world, n int) func() {
		w.fill(w.lens(10), n, large)
		return w.command(n, "pending")
	}},
	{"trace list, by runs", queues, func(w *world, n int) func() {
		w.fill(w.lens(10), n, 0)
		return w.command(10, "trace", "list")
	}},
	{"trace export, by runs", queues, func(w *world, n int) func() {
		w.fill(w.lens(10), n, 0)
		return w.command(n, "trace", "export")
	}},
	{"trace verify, by runs", queues, func(w *world, n int) func() { return w.command(1, "trace", "verify", w.export(n)) }},
	{"trace summary, by runs", queues, func(w *world, n int) func() { return w.command(1, "trace", "summary", w.export(n)) }},
	{"trace inspect, by runs", queues, func(w *world, n int) func() { return w.command(n, "trace", "inspect", w.export(n)) }},
	{"trace report, by runs", queues, func(w *world, n int) func() { return w.command(1, "trace", "report", "--json=false", w.export(n)) }},
	{"understand, by KB", textSizes, func(w *world, n int) func() {
		return w.command(1, "understand", "summarize", w.file("text.txt", []byte(w.prose(n*1000))), "--model", w.modelServer())
	}},
	{"explore, by files", [3]int{10, 1000, 10_000}, func(w *world, n int) func() {
		for i := range n {
			w.file(fmt.Sprintf("corpus/%d/%d.md", i/100, i), []byte("# Notes\n\n"+w.prose(4000)))
		}
		return w.command(1, "explore", "--corpus", filepath.Join(w.dir, "corpus"), w.prose(40))
	}},
	{"explore a page, by KB", pageSizes, func(w *world, n int) func() {
		return w.command(1, "explore", "--corpus", filepath.Dir(w.file("corpus/page.html", w.page(n))), w.prose(40))
	}},
	{"govern a page, by KB", pageSizes, func(w *world, n int) func() {
		return w.command(n/5, "govern", w.file("page.html", w.page(n)))
	}},
	{"ask, by the server's tools", toolCounts, func(w *world, n int) func() {
		w.Setenv(serverVariable, w.toolsFile(n))
		return w.command(1, "ask", "Use tool_1", "--model", w.modelServer(), "--policy", w.policyFile(30), "--mcp", self)
	}},
}

// command returns a run of ailens that must print at least some rows.
func (w *world) command(rows int, args ...string) func() {
	return func() {
		if got := bytes.Count(w.run(args...), []byte("\n")); got < rows {
			w.Fatalf("ailens %s printed %d rows, want %d", args[0], got, rows)
		}
	}
}

func (w *world) run(args ...string) []byte {
	var complaint strings.Builder
	cmd := exec.CommandContext(w.ctx, w.program, append([]string{"--json", "--home", w.home()}, args...)...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		w.Fatalf("ailens %q: %v\n%.1000s%.1000s", args, err, out, &complaint)
	}
	return out
}

func (w *world) toolsFile(n int) string {
	return w.file("tools.json", must(admission.MCP.Marshal(definitions(n))))
}

func (w *world) policyFile(n int) string { return w.file("policy.rego", []byte(rules(n))) }

func (w *world) export(runs int) string {
	w.fill(w.lens(10), runs, 0)
	return w.file("trace.jsonl", w.run("trace", "export"))
}

func (w *world) modelServer() string {
	server := httptest.NewServer(w.scripted())
	w.Cleanup(server.Close)
	return server.URL + "/v1"
}
