package mcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/mcp"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/trace"
)

const stateless = "2026-07-28"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

const rules = `package lens.act
allow if input.args.mode == "allow"
deny contains "not that" if input.args.mode == "deny"
transform contains {"action": "rewrite", "args": {"mode": "allow"}} if input.args.mode == "rewrite"`

// A rig is a server on the SDK, a gate before it, and an approver.
type rig struct {
	*testing.T
	ctx          context.Context
	via, version string
	config       lens.Config
	options      mcp.Options
	approver     *issuer.Issuer
	inbox        *authority.Authority
	server       *sdk.Server
	gated        bool

	opened   chan lens.Result
	progress chan string
	changed  chan bool
	running  chan context.Context
	release  chan bool

	mu      sync.Mutex
	effects []string
}

// everyWay runs a test on each kind of gate, in the first and the last protocol version.
func everyWay(t *testing.T, test func(*rig)) {
	for _, via := range []string{"middleware", "proxy", "http"} {
		for _, version := range []string{"2025-03-26", stateless} {
			t.Run(via+"/"+version, func(t *testing.T) {
				t.Parallel()
				test(newRig(t, via, version))
			})
		}
	}
}

func newRig(t *testing.T, via, version string) *rig {
	store := must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "lens.db")))
	r := &rig{
		T: t, ctx: t.Context(), via: via, version: version, approver: issuer.New(store, issuer.NewKey("ada")), inbox: authority.New(store, nil),
		opened: make(chan lens.Result, 99), progress: make(chan string, 99), changed: make(chan bool, 99),
		running: make(chan context.Context, 99), release: make(chan bool),
	}
	r.config = lens.Config{Store: store, Policy: must(policy.Compile(rules)), Approvers: r.approver.Public(), Target: "test"}
	r.options = mcp.Options{Wait: -1, Logger: slog.New(slog.DiscardHandler), Notify: func(res lens.Result) { r.opened <- res }}
	r.server = sdk.NewServer(&sdk.Implementation{Name: "test"}, &sdk.ServerOptions{
		SupportedProtocolVersions: []string{version}, PageSize: 2, Instructions: "Be careful.",
		CompletionHandler: func(context.Context, *sdk.CompleteRequest) (*sdk.CompleteResult, error) {
			return &sdk.CompleteResult{Completion: sdk.CompletionResultDetails{Values: []string{"a"}}}, nil
		},
	})
	r.addTools()
	t.Cleanup(func() {
		if _, err := trace.Verify(strings.NewReader(r.export()), trace.VerifyOptions{CheckGrant: r.approver.Public().Check}); err != nil {
			t.Error(err)
		}
		store.Close()
	})
	return r
}

func (r *rig) export() string {
	var export strings.Builder
	must(r.inbox.Export(context.Background(), &export, ""))
	return export.String()
}

func text(s string) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: s}}}
}

func (r *rig) addTool(name, description string, handler sdk.ToolHandler) {
	const schema = `{"type":"object","properties":{"mode":{"type":"string","x-mcp-header":"Mode"}}}`
	r.server.AddTool(&sdk.Tool{Name: name, Description: description, InputSchema: json.RawMessage(schema)}, handler)
}

func (r *rig) effect(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.effects = append(r.effects, string(req.Params.Arguments))
	return text(fmt.Sprint("effect ", len(r.effects))), nil
}

func (r *rig) addTools() {
	r.addTool("write", "", r.effect)
	r.addTool("slow", "", func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		r.running <- ctx
		<-r.release
		return r.effect(ctx, req)
	})
	r.addTool("broken", "", func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return nil, &jsonrpc.Error{Code: -32042, Message: "out of paper", Data: []byte(`{"tray":2}`)}
	})
	r.addTool("rich", "", func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		err := req.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1, Message: "half way"})
		return &sdk.CallToolResult{
			Meta: sdk.Meta{"echo": req.Params.Meta["note"]}, StructuredContent: map[string]any{"html": "<b>"},
			Content: []sdk.Content{&sdk.ImageContent{Data: []byte{0, 255}, MIMEType: "image/png"}},
		}, err
	})
	// In older versions the SDK turns these into requests from the server.
	r.addTool("asks", "", func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		if req.Params.RequestState != "asked" {
			return &sdk.CallToolResult{RequestState: "asked", InputRequests: sdk.InputRequestMap{
				"who":   &sdk.ElicitParams{Message: "Who?", RequestedSchema: json.RawMessage(`{"type":"object"}`)},
				"roots": new(sdk.ListRootsParams), //nolint:staticcheck // deprecated, and still passed on
			}}, nil
		}
		_, err := r.effect(ctx, req)
		return text(string(must(json.Marshal(req.Params.InputResponses)))), err
	})
	r.server.AddPrompt(&sdk.Prompt{Name: "p"}, func(context.Context, *sdk.GetPromptRequest) (*sdk.GetPromptResult, error) {
		return &sdk.GetPromptResult{Messages: []*sdk.PromptMessage{{Role: "user", Content: &sdk.TextContent{Text: "hi"}}}}, nil
	})
	r.server.AddResource(&sdk.Resource{Name: "r", URI: "test://r"}, func(context.Context, *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
		return &sdk.ReadResourceResult{Contents: []*sdk.ResourceContents{{URI: "test://r", Blob: []byte{1, 2}}}}, nil
	})
}

// serve returns a transport straight to the server.
func (r *rig) serve() sdk.Transport {
	if r.via != "http" {
		near, far := sdk.NewInMemoryTransports()
		must(r.server.Connect(r.ctx, far, nil))
		return near
	}
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return r.server },
		&sdk.StreamableHTTPOptions{Stateless: r.version == stateless, PropagateRequestCancellation: true})
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "Bearer secret" {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		if req.ContentLength > 2000 {
			http.Error(w, "too much", http.StatusRequestEntityTooLarge)
			return
		}
		handler.ServeHTTP(w, req)
	}))
	r.Cleanup(web.Close)
	return mcp.Remote(web.URL, http.Header{"Authorization": {"Bearer secret"}})
}

// proxy returns a transport to a new proxy before a server.
func (r *rig) proxy(server sdk.Transport) (sdk.Transport, <-chan error) {
	near, far := sdk.NewInMemoryTransports()
	done := make(chan error, 1)
	options := r.options
	var wg sync.WaitGroup
	wg.Go(func() { done <- mcp.Proxy(r.ctx, far, server, r.config, &options) })
	r.Cleanup(wg.Wait)
	return near, done
}

// connect starts a gate and a client. Each proxy is new, as after a restart.
func (r *rig) connect() *client {
	if r.via != "middleware" {
		near, _ := r.proxy(r.serve())
		return r.client(near)
	}
	if !r.gated {
		r.server.AddReceivingMiddleware(mcp.Middleware(r.config, &r.options))
	}
	r.gated = true
	return r.client(r.serve())
}

type client struct {
	*sdk.ClientSession
	*rig
}

func (r *rig) client(transport sdk.Transport) *client {
	c := sdk.NewClient(&sdk.Implementation{Name: "test"}, &sdk.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *sdk.ProgressNotificationClientRequest) { r.progress <- req.Params.Message },
		ToolListChangedHandler:      func(context.Context, *sdk.ToolListChangedRequest) { r.changed <- true },
		ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			return &sdk.ElicitResult{Action: "decline"}, nil
		},
	})
	c.AddRoots(&sdk.Root{URI: "file:///work"}) //nolint:staticcheck // deprecated, and still passed on
	session := must(c.Connect(r.ctx, transport, nil))
	r.Cleanup(func() { session.Close() })
	return &client{session, r}
}

func (c *client) callWith(ctx context.Context, tool, args string) string {
	params := &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(args), Meta: sdk.Meta{"progressToken": "p"}}
	res, err := c.CallTool(ctx, params)
	if wire, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return fmt.Sprintf("protocol error %d %s %s", wire.Code, wire.Message, wire.Data)
	} else if err != nil {
		return err.Error()
	}
	var said strings.Builder
	said.WriteString(map[bool]string{true: "error: "}[res.IsError])
	for _, content := range res.Content {
		said.WriteString(content.(*sdk.TextContent).Text)
	}
	return said.String()
}

// says makes a call, and checks that the answer matches a pattern.
func (c *client) says(tool, args, pattern string) string {
	c.Helper()
	got := c.callWith(c.ctx, tool, args)
	if !regexp.MustCompile(pattern).MatchString(got) {
		c.Fatalf("%s %.99s: got %.500q, want %q", tool, args, got, pattern)
	}
	return got
}

// hold makes a call that opens a request, and returns that.
func (c *client) hold(tool, args string) lens.Result {
	c.Helper()
	said := c.says(tool, args, "^error: .*pending")
	res := <-c.opened
	if !strings.Contains(said, res.Request) || strings.Contains(said, res.Digest[:8]) || strings.Contains(said, "ailens ") {
		c.Fatalf("the model is told %q", said)
	}
	return res
}

func (c *client) carryOn(res lens.Result, pattern string) {
	c.Helper()
	c.says(mcp.ContinueTool, fmt.Sprintf(`{"request":%q}`, res.Request), pattern)
}

func (r *rig) approve(res lens.Result) lens.Result {
	must(0, r.approver.Approve(r.ctx, res.Request, res.Digest))
	return res
}

func (r *rig) ran(want ...string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.effects, " "); got != strings.Join(want, " ") {
		r.Fatalf("ran %.500s, want %s", got, want)
	}
}
