package sweep_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// serverVariable names a tools file, and makes this program an MCP server with those
// tools. It does next to nothing, so that what is timed is the proxy.
const serverVariable = "AILENS_SWEEP_TOOLS"

var self = must(os.Executable())

func TestMain(m *testing.M) {
	if file := os.Getenv(serverVariable); file != "" {
		serve(must(os.ReadFile(file)))
		os.Exit(0)
	}
	m.Run()
}

func serve(tools []byte) {
	for in := json.NewDecoder(os.Stdin); ; {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct{ Arguments struct{ Note string } }
		}
		if in.Decode(&request) != nil {
			return
		}
		var kb int
		_, _ = fmt.Sscanf(request.Params.Arguments.Note, "answer with %d KB", &kb)
		answer := `"error":{"code":-32601,"message":"no such method"}`
		switch request.Method {
		case "initialize":
			answer = `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sweep","version":"1"}}`
		case "tools/list":
			answer = `"result":{"tools":` + string(tools) + `}`
		case "tools/call":
			answer = `"result":{"content":[{"type":"text","text":"done` + strings.Repeat(" ", kb*1000) + `"}]}`
		}
		if request.ID != nil {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,%s}`+"\n", request.ID, answer)
		}
	}
}

var proxyJobs = []job{
	{"start and make one call, by tools", toolCounts, func(w *world, n int) func() {
		tools := w.toolsFile(n)
		return func() {
			c := w.connect(tools)
			c.call(w.call(0, ""))
			c.close()
		}
	}},
	{"list tools, by tools", toolCounts, func(w *world, n int) func() {
		c := w.connect(w.toolsFile(n))
		return func() {
			c.send("tools/list", []byte("{}"))
			c.receive(fmt.Sprintf(`"tool_%d"`, n-1))
		}
	}},
	{"one allowed call, by tools", toolCounts, func(w *world, n int) func() {
		c := w.connect(w.toolsFile(n))
		return func() { c.call(w.call(0, "")) }
	}},
	{"one allowed call, by KB of arguments", [3]int{3, 300, 3000}, func(w *world, n int) func() {
		c, call := w.connect(w.toolsFile(10)), w.call(0, w.prose(n*1000))
		return func() { c.call(call) }
	}},
	{"one allowed call, by KB of result", [3]int{3, 300, 3000}, func(w *world, n int) func() {
		c := w.connect(w.toolsFile(10))
		return func() { c.call(w.call(0, fmt.Sprintf("answer with %d KB", n))) }
	}},
	{"release a queue of waiting calls, by calls", [3]int{10, 100, 1000}, func(w *world, n int) func() {
		c := w.connect(w.toolsFile(10))
		return func() {
			for range n {
				c.send("tools/call", w.call(large, ""))
			}
			w.approveAll(n)
			for range n {
				c.receive(`"done`)
			}
		}
	}},
}

// A client is the least that speaks to "ailens mcp".
type client struct {
	*world
	cmd  *exec.Cmd
	in   io.WriteCloser
	out  *bufio.Reader
	sent int
}

func (w *world) connect(toolsFile string) *client {
	cmd := exec.Command(w.program, "mcp", "--home", w.home(), "--policy", w.policyFile(30), "--wait", "5m", "--", self)
	cmd.Env = append(os.Environ(), serverVariable+"="+toolsFile)
	c := &client{world: w, cmd: cmd, in: must(cmd.StdinPipe()), out: bufio.NewReader(must(cmd.StdoutPipe()))}
	w.check(cmd.Start())
	w.Cleanup(c.close)
	c.send("initialize", []byte(`{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"sweep","version":"1"}}`))
	c.receive("serverInfo")
	must(fmt.Fprintln(c.in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`))
	return c
}

func (c *client) close() {
	_ = c.in.Close()
	_ = c.cmd.Wait()
}

func (c *client) send(method string, params []byte) {
	c.sent++
	must(fmt.Fprintf(c.in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", c.sent, method, params))
}

func (c *client) receive(part string) {
	if line := must(c.out.ReadBytes('\n')); !bytes.Contains(line, []byte(part)) {
		c.Fatalf("%s is not in %.300s", part, line)
	}
}

func (c *client) call(params []byte) {
	c.send("tools/call", params)
	c.receive(`"done`)
}
