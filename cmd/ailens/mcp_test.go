package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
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
