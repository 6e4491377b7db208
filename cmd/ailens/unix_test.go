//go:build unix

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/lens/model/modeltest"
)

// fifo FILE makes a named pipe.
func fifo(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(syscall.Mkfifo(ts.MkAbs(args[0]), 0o600))
}

// A process is the command at work in a folder that is also its temporary one.
type process struct {
	*exec.Cmd
	t     *testing.T
	input io.Writer
	lines *bufio.Reader // standard output and error, which a server that it starts holds too
}

var givenFiles = map[string]string{"tools.json": `[{"name": "pay"}]`, "tea.md": "Tea is hot.", "page.html": "<p>Tea"}

func newProcess(t *testing.T, args ...string) *process {
	t.Parallel()
	p := &process{Cmd: exec.CommandContext(t.Context(), "ailens", args...), t: t}
	p.Dir = t.TempDir()
	p.Env = append(os.Environ(), "TMPDIR="+p.Dir, "AILENS_HOME="+t.TempDir(), "AILENS_STORE=")
	for name, text := range givenFiles {
		p.check(os.WriteFile(filepath.Join(p.Dir, name), []byte(text), 0o600))
	}
	return p
}

func (p *process) check(err error) {
	if p.t.Helper(); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) start() {
	r, w, err := os.Pipe()
	p.check(err)
	defer w.Close()
	p.t.Cleanup(func() { r.Close() })
	if p.lines, p.Stderr = bufio.NewReader(r), w; p.Stdout == nil {
		p.Stdout = w
	}
	p.input, err = p.StdinPipe()
	p.check(errors.Join(err, p.Start()))
}

func (p *process) await(text string) {
	for said := ""; !strings.Contains(said, text); {
		line, err := p.lines.ReadString('\n')
		if said += line; err != nil {
			p.t.Fatalf("it ended without saying %q:\n%s", text, said)
		}
	}
}

// ends checks how the process ends. Its output has an end only once its children
// have gone too.
func (p *process) ends(status int, saying string, leaving ...string) {
	said, err := io.ReadAll(p.lines)
	p.check(err)
	if _ = p.Wait(); p.ProcessState.ExitCode() != status || !strings.HasSuffix(string(said), saying) {
		p.t.Errorf("it ended with %v, saying %q", p.ProcessState, said)
	}
	p.check(fs.WalkDir(os.DirFS(p.Dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if name != "." && givenFiles[name] == "" && !slices.Contains(leaving, name) {
			p.t.Errorf("it left %s behind", name)
		}
		return err
	}))
}

// stalledModel serves a model that never answers, and tells when it has been asked.
func stalledModel(t *testing.T) (url string, asked chan bool) {
	asked, over := make(chan bool, 9), make(chan bool)
	script := modeltest.Says("")
	script.Answer = func(model.Job) (string, error) {
		asked <- true
		<-over
		return "", io.EOF
	}
	server := httptest.NewServer(script)
	t.Cleanup(func() { close(over); server.Close() })
	return server.URL, asked
}

func TestInterruptsLeaveNothingBehind(t *testing.T) {
	const interrupted = "ailens: interrupted\n"
	for _, c := range []struct {
		line, input string
		after       string // what it prints when it is under way; if nothing, it asks the model
		signal      syscall.Signal
		status      int
	}{
		{line: "demo --model MODEL", status: 2},
		{line: "demo --model MODEL", signal: syscall.SIGHUP, status: 2},
		{line: "check --tools tools.json --lines", input: `{"name": "pay"}`, after: "unknown", status: 2},
		{line: "mcp -- server launcher", after: "up"},
		{line: "mcp -- server launcher", after: "up", signal: syscall.SIGKILL, status: -1},
		{line: "policy init --save-tools saved.json -- server launcher", after: "up", status: 2},
		{line: "ask --model MODEL --mcp server --mcp SILENT --record r.jsonl", after: "up", status: 2},
		{line: "ask --model MODEL --mcp server", input: "hello", status: 2},
		{line: "understand summarize tea.md --model MODEL", status: 2},
		{line: "explore --corpus tea.md --model MODEL --record whole.jsonl tea", status: 2},
		{line: "serve", after: "Ctrl-C"},
	} {
		t.Run(c.line, func(t *testing.T) {
			url, asked := stalledModel(t)
			args := strings.Fields(c.line)
			for i, arg := range args {
				args[i] = strings.NewReplacer("MODEL", url, "SILENT", "server launcher").Replace(arg)
			}
			p := newProcess(t, args...)
			p.start()
			fmt.Fprintln(p.input, c.input)
			if p.await(c.after); c.after == "" {
				<-asked
			}
			if c.signal == 0 {
				c.signal = syscall.SIGINT
			}
			if signal.Ignored(c.signal) && c.signal == syscall.SIGHUP {
				c.signal = syscall.SIGTERM // the tests run under nohup
			}
			p.check(p.Process.Signal(c.signal))
			p.ends(c.status, map[int]string{2: interrupted}[c.status], "whole.jsonl")
			if strings.Contains(c.line, "whole.jsonl") {
				p.check(exec.Command("ailens", "trace", "verify", filepath.Join(p.Dir, "whole.jsonl")).Run())
			}
		})
	}
}

func TestAClosedPipeEndsACommandQuietly(t *testing.T) {
	for _, line := range []string{"demo", "check --tools tools.json --lines", "govern page.html", "serve", "explore --corpus tea.md tea"} {
		t.Run(line, func(t *testing.T) {
			p := newProcess(t, strings.Fields(line)...)
			r, w, err := os.Pipe()
			p.check(errors.Join(err, r.Close()))
			defer w.Close()
			p.Stdout = w
			p.start()
			fmt.Fprintln(p.input, `{"name": "pay"}`)
			if said, _ := p.lines.ReadString('\n'); said != "" {
				t.Errorf("it said %q", said)
			}
			p.ends(int(exitPipeClosed), "")
		})
	}
}
