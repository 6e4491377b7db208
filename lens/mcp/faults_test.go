package mcp_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens/mcp"
)

func TestMain(m *testing.M) {
	if os.Getenv("AILENS_FAULTY_SERVER") != "" {
		faultyServer()
	}
	m.Run()
}

// faultyServer greets on its standard output, has tools that misbehave, and does
// not end when its input does.
func faultyServer() {
	fmt.Println("Starting up!")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var req struct {
			ID     json.RawMessage
			Method string
			Params struct{ Name string } // read without regard to case
		}
		_ = json.Unmarshal(lines.Bytes(), &req)
		answer := func(member string) { fmt.Printf(`{"jsonrpc":"2.0","id":%s,%s}`+"\r\n", req.ID, member) }
		switch strings.ToLower(req.Method) + req.Params.Name {
		case "initialize":
			answer(`"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"faulty"}}`)
		case "tools/list":
			answer(`"result":{"tools":[` + strings.ReplaceAll(`{"name":"exit",@},{"name":"hang",@},{"name":"garble",@},{"name":"chat",@},{"name":"late",@}`,
				"@", `"inputSchema":{"type":"object"}`) + `,{"name":"bad","inputSchema":{"$ref":"#/no"}}]}`)
		case "tools/callexit":
			os.Exit(3)
		case "tools/callgarble":
			fmt.Println(`{"jsonrpc":"2.0","id":`)
		case "tools/callchat":
			fmt.Println(`{"level":"debug"}`)
			answer(`"result":{"content":[{"type":"text","text":"fine"}]}`)
		case "tools/calllate":
			time.AfterFunc(4*time.Second, func() { answer(`"result":{"content":[{"type":"text","text":"at last"}]}`) })
		case "server/discover":
			answer(`"error":{"code":-32601,"message":"no such method"}`)
		}
	}
	time.Sleep(time.Hour)
}

func faulty() *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "AILENS_FAULTY_SERVER=1")
	return cmd
}

func TestAFaultyServerLeavesAnUnknownOutcome(t *testing.T) {
	for tool, says := range map[string]string{"exit": `exited \(exit status 3\)`, "hang": "silent for 2s", "garble": "not MCP"} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			r, cmd := newRig(t, "proxy", stateless), faulty()
			if tool == "hang" {
				r.options.Timeout = 2 * time.Second
			}
			transport, done := r.proxy(mcp.Command(cmd))
			c := r.client(transport)
			c.says("chat", `{"mode":"allow"}`, "^fine$")
			c.says("bad", `{"mode":"allow"}`, "no tool named")
			c.carryOn(r.approve(c.hold(tool, `{}`)), "^error: .*outcome-unknown.*"+says)
			c.Close()
			if err := <-done; (err != nil) != (tool == "exit") || cmd.ProcessState == nil {
				t.Errorf("the proxy ended with %v, and the server with %v", err, cmd.ProcessState)
			}
			if !strings.Contains(r.export(), `"outcome":"outcome-unknown"`) {
				t.Error("the trace does not say so")
			}
		})
	}
}

// The server would exit on any of these, if it got them.
func TestNoSpellingOfACallPassesUngated(t *testing.T) {
	r := newRig(t, "proxy", stateless)
	transport, _ := r.proxy(mcp.Command(faulty()))
	conn := must(transport.Connect(r.ctx))
	defer conn.Close()
	send := func(id any, method, params string) {
		must(0, conn.Write(r.ctx, &jsonrpc.Request{ID: must(jsonrpc.MakeID(id)), Method: method, Params: []byte(params)}))
	}
	send(nil, "tools/call", `{"name":"exit"}`)
	for params, says := range map[string]string{
		`{"name":"exit"}`: "pending",
		`{"name":"exit","name":"chat","nAme":"exit","name\u0000":1,"arguments":{"mode":"allow"}}`: "fine",
	} {
		send("1", "Tools/Call", params)
		if got := must(conn.Read(r.ctx)).(*jsonrpc.Response); !strings.Contains(string(got.Result), says) {
			t.Errorf("%s: got %s", params, got.Result)
		}
	}
}

func TestConnect(t *testing.T) {
	t.Parallel()
	tools, disconnect, err := mcp.Connect(t.Context(), mcp.Command(faulty()), nil)
	if len(tools) != 6 {
		t.Fatalf("got %d tools: %v", len(tools), err)
	}
	defer func() { _ = disconnect() }()
	if output, err := tools[3].Run(t.Context(), []byte(`{}`)); string(output) != `"fine"` {
		t.Errorf("got %s, %v", output, err)
	}
	if _, err := tools[0].Run(t.Context(), []byte(`{}`)); !strings.HasPrefix(fmt.Sprint(err), "outcome-unknown") {
		t.Errorf("after the server exited: %v", err)
	}
}

func TestConnectGivesUpOnASilentServer(t *testing.T) {
	for _, silentAt := range []string{"server/discover", "tools/list", "tools/call"} {
		synctest.Test(t, func(t *testing.T) {
			server, over := sdk.NewServer(&sdk.Implementation{Name: "silent"}, nil), make(chan bool)
			defer close(over)
			server.AddTool(&sdk.Tool{Name: "any", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
			server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
				return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
					if method == silentAt {
						<-over
						return nil, io.EOF
					}
					return next(ctx, method, req)
				}
			})
			ours, theirs := sdk.NewInMemoryTransports()
			must(server.Connect(t.Context(), theirs, nil))
			tools, disconnect, err := mcp.Connect(t.Context(), ours, nil)
			if err == nil {
				_, err = tools[0].Run(t.Context(), []byte(`{}`))
				must(0, disconnect())
			}
			if !strings.Contains(fmt.Sprint(err), "has not answered in 5m") || errors.Is(err, authority.ErrOutcomeUnknown) != (silentAt == "tools/call") {
				t.Errorf("silent at %s: %v", silentAt, err)
			}
		})
	}
}

func TestConnectGivesUpOnAServerThatDoesNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, _ := sdk.NewInMemoryTransports()
		if _, _, err := mcp.Connect(t.Context(), ours, nil); !strings.Contains(fmt.Sprint(err), "has not answered") {
			t.Error(err)
		}
	})
}

func TestRemoteErrorsKeepSecrets(t *testing.T) {
	r := newRig(t, "proxy", stateless)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	defer elsewhere.Close()
	web := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer web.Close()
	transport, _ := r.proxy(mcp.Remote(web.URL+"/?key=secret", http.Header{"X-Key": {"secret"}}))
	_, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(r.ctx, transport, nil)
	if err == nil || !strings.Contains(err.Error(), "redirect") || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestALateAnswerResolvesTheOutcome(t *testing.T) {
	t.Parallel()
	r := newRig(t, "proxy", stateless)
	r.options.Timeout = 3 * time.Second
	transport, _ := r.proxy(mcp.Command(faulty()))
	c := r.client(transport)
	held := r.approve(c.hold("late", `{}`))
	c.carryOn(held, "outcome-unknown")
	for must(r.inbox.Get(r.ctx, held.Request)).State != "completed" {
		time.Sleep(10 * time.Millisecond)
	}
	c.carryOn(held, "^at last$")
}

func TestOneRefusedRequestDoesNotEndARemoteSession(t *testing.T) {
	r := newRig(t, "http", "2025-06-18")
	c := r.connect()
	c.says("write", `{"mode":"allow","pad":"`+strings.Repeat("x", 2000)+`"}`, "^protocol error .*HTTP status 413")
	c.says("write", `{"mode":"allow"}`, "^effect 1$")
}
