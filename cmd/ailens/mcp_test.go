package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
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

// server [MODE] is a scripted MCP server with one tool. A "silent" one says "up" on
// standard error and then ignores its input, and a "launcher" has such a child.
func scriptedServer() {
	switch strings.Join(os.Args[1:], " ") {
	case "launcher":
		child := exec.Command("server", "silent")
		child.Stderr = os.Stderr
		log.Fatal(child.Run())
	case "silent":
		fmt.Fprintln(os.Stderr, "up")
		time.Sleep(time.Hour)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var req struct {
			ID     json.RawMessage
			Method string
		}
		if json.Unmarshal(lines.Bytes(), &req) != nil || req.ID == nil {
			continue
		}
		fmt.Printf(`{"jsonrpc":"2.0","id":%s,%s}`+"\n", req.ID, cmp.Or(map[string]string{
			"server/discover": `"error":{"code":-32601,"message":"no"}`,
			"initialize":      `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s"}}`,
			"tools/list":      `"result":{"tools":[{"name":"pay","inputSchema":{"type":"object"}}]}`,
		}[req.Method], `"result":{"content":[]}`))
	}
}
