package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ailens/ailens/internal/testenv"
)

// node runs a script that drives the command with the TypeScript SDK's client.
func node(t *testing.T, script string, args ...string) {
	t.Parallel()
	modules := testenv.NodeModules(t)
	script, _ = filepath.Abs(filepath.Join("testdata", "node", script))
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "node", append([]string{script}, args...)...)
	cmd.Dir, cmd.WaitDelay = t.TempDir(), 10*time.Second
	cmd.Env = append(os.Environ(), "AILENS_NODE_MODULES="+modules, "AILENS_HOME="+filepath.Join(cmd.Dir, "home"))
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "done\n") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestProxyBeforeTheFilesystemServer(t *testing.T) {
	policy, _ := filepath.Abs("../../examples/mcp/policies/filesystem")
	node(t, "filesystem.mjs", policy)
}

func TestProxyBeforeTheEverythingServer(t *testing.T) { node(t, "everything.mjs") }

// The server is a launcher's child that ignores its input. It holds the proxy's
// standard error, so reading that to its end shows that it has gone.
func TestTheServerEndsWithAKilledProxy(t *testing.T) {
	cmd := exec.Command("ailens", "mcp", "--home", t.TempDir(), "--", testenv.Program(t, "sh"), "-c", "sleep 1; echo up >&2; sleep 3600; :")
	_, err1 := cmd.StdinPipe()
	stderr, err2 := cmd.StderrPipe()
	if runtime.GOOS == "windows" {
		t.Skip("needs process groups")
	} else if err := errors.Join(err1, err2, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	_, err1 = stderr.Read(make([]byte, 3))
	err2 = cmd.Process.Kill()
	if _, err := io.ReadAll(stderr); errors.Join(err, err1, err2) != nil || cmd.Wait() == nil {
		t.Error("the proxy was not killed", err, err1, err2)
	}
}
