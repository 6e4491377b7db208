package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/lens"
)

// grace is how long an answer may still come: after its approved call was
// cancelled, after the server printed something else, or after the client left.
const grace = 3 * time.Second

var errClientGone = errors.New("the client has gone")

// Proxy relays between one client and one server, and gates the tool calls. It
// works on JSON-RPC messages, so all else passes unchanged in every protocol
// version. It returns when ctx ends or either side does, having closed both; the
// error is nil unless one of them failed. Name the server in cfg.Target.
func Proxy(ctx context.Context, client, server sdk.Transport, cfg lens.Config, opts *Options) error {
	if cfg.Target == "" {
		return errors.New("mcp: a proxy needs Config.Target, or two servers could share an approval")
	}
	g, err := newGate(cfg, opts)
	if err != nil {
		return err
	}
	p := &proxy{gate: g}
	p.stale.Store(true)
	life := context.WithoutCancel(ctx) // the connections outlast ctx, to see calls to their end
	if p.client, err = client.Connect(life); err != nil {
		return err
	}
	defer p.client.Close()
	if p.server, err = dial(life, server, g.Options, p.fromServer); err != nil {
		return fmt.Errorf("starting the server: %w", err)
	}
	go func() { g.leave(p.readClient(life)) }()
	select {
	case <-ctx.Done():
	case <-g.leaving.Done():
	case <-p.server.down.Done():
	}
	g.leave(errClientGone)
	failure := context.Cause(p.server.down)
	if cause := context.Cause(p.leaving); failure == nil && !errors.Is(cause, errClientGone) {
		failure = cause
	}

	// Requests under way get a moment to finish, and then an error.
	deadline := time.AfterFunc(grace, p.server.close)
	defer deadline.Stop()
	p.answering.Lock()
	g.jobs.Wait()
	p.server.close()
	return failure
}

type proxy struct {
	*gate
	client sdk.Connection
	server *upstream

	answering sync.RWMutex // read-held for each request that is owed an answer
	cancels   sync.Map     // a client's request id to its context.CancelCauseFunc
	rootAsks  sync.Map     // the ids of the server's roots/list requests
	stale     atomic.Bool  // the server's tools may have changed
}

func (p *proxy) toClient(msg jsonrpc.Message) {
	if err := p.client.Write(context.Background(), msg); err != nil {
		p.leave(errClientGone)
	}
}

func (p *proxy) readClient(ctx context.Context) error {
	for {
		msg, err := p.client.Read(ctx)
		if line, stray := errors.AsType[strayLine](err); stray {
			p.Logger.Warn("the client sent " + line.Error())
			p.toClient(&jsonrpc.Response{ID: line.id(), Error: &jsonrpc.Error{
				Code: jsonrpc.CodeParseError, Message: "the message is not JSON-RPC, or is nested too deeply",
			}})
			continue
		} else if errors.Is(err, io.EOF) {
			return errClientGone
		} else if err != nil {
			return fmt.Errorf("reading from the client: %w", err)
		}
		switch req, _ := msg.(*jsonrpc.Request); {
		case req == nil:
			p.noteRoots(msg.(*jsonrpc.Response))
			p.server.post(ctx, msg)
		case req.IsCall():
			p.serve(ctx, req)
		case req.Method == "notifications/cancelled" && p.cancel(req):
		case !strings.EqualFold(req.Method, "tools/call"): // which some servers would run even without an id
			p.server.post(ctx, msg)
		}
	}
}

// cancelled is the cause of a request's end that carries the client's notice, for
// the server to get if the request got that far.
type cancelled struct{ notice *jsonrpc.Request }

func (cancelled) Error() string { return "the client cancelled the call" }

func (p *proxy) cancel(notice *jsonrpc.Request) bool {
	cancel, ok := p.cancels.Load(cancelledID(notice))
	if ok {
		cancel.(context.CancelCauseFunc)(cancelled{notice})
	}
	return ok
}

// serve answers a request on a goroutine of its own. One that is not gated is on
// its way to the server first, so that those keep their order.
func (p *proxy) serve(ctx context.Context, req *jsonrpc.Request) {
	ctx, cancel := context.WithCancelCause(ctx)
	if _, taken := p.cancels.LoadOrStore(req.ID, cancel); taken {
		cancel(nil)
		p.Logger.Warn("the client reused the id of a request that is under way", "method", req.Method)
		return
	}
	p.answering.RLock()
	answer := func() reply { return p.callTool(ctx, req) }
	if !strings.EqualFold(req.Method, "tools/call") {
		sent := p.server.start(ctx, req)
		answer = func() reply { return p.relay(ctx, sent) }
	}
	if req.Method == "subscriptions/listen" { // it has no end of its own
		context.AfterFunc(p.leaving, func() { cancel(cancelled{}) })
	}
	go func() {
		defer p.answering.RUnlock()
		defer cancel(nil)
		r := answer()
		p.cancels.Delete(req.ID)
		if response := (&jsonrpc.Response{ID: req.ID, Result: r.result}); ctx.Err() == nil {
			if r.err != nil {
				response.Error = r.err
			}
			p.toClient(response)
		}
	}()
}

func (p *proxy) relay(ctx context.Context, sent *exchange) reply {
	r, err := sent.wait(ctx, nil)
	if err != nil {
		return reply{err: &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}}
	}
	if sent.request.Method == "tools/list" && r.err == nil {
		p.stale.Store(true) // the model is about to see this list, so the gate must too
		if page := objectOf(r.result); page.text("nextCursor") == "" && !bytes.Contains(r.result, []byte(`"name":"`+ContinueTool+`"`)) {
			page.appendTo("tools", json.RawMessage(continueDefinition))
			r.result = page.encode()
		}
	}
	return r
}

func (p *proxy) callTool(ctx context.Context, req *jsonrpc.Request) reply {
	c := call{params: objectOf(req.Params), actor: defaultActor}
	meta := objectOf(c.params["_meta"])
	if token := meta["progressToken"]; token != nil {
		c.progress = func(value float64, message string) {
			progress := params{"progressToken": token, "progress": fmt.Appendf(nil, "%f", value), "message": quote(message)}
			p.toClient(&jsonrpc.Request{Method: "notifications/progress", Params: progress.encode()})
		}
	}
	c.list = func(ctx context.Context, fresh bool) ([]admission.Tool, error) { return p.list(ctx, meta, fresh) }
	c.send = func(ctx context.Context, approved params, late func(reply)) (reply, error) {
		// The server's request ends with the wait for it, not with the client's.
		sending := context.WithValue(context.WithoutCancel(ctx), schemaKey{}, p.tools.get(approved.name()).InputSchema)
		sent := p.server.start(sending, &jsonrpc.Request{ID: req.ID, Method: "tools/call", Params: approved.encode()})
		return sent.wait(ctx, late)
	}
	return p.handle(ctx, c)
}

// list asks for the tools in the name of the client whose request had meta.
func (p *proxy) list(ctx context.Context, meta params, fresh bool) ([]admission.Tool, error) {
	if !p.stale.Swap(false) && !fresh {
		return nil, nil
	}
	ask, protocol := params{}, params{}
	for _, key := range []string{sdk.MetaKeyProtocolVersion, sdk.MetaKeyClientCapabilities, sdk.MetaKeyClientInfo} {
		if meta[key] != nil {
			protocol[key] = meta[key]
			ask["_meta"] = protocol.encode()
		}
	}
	tools, err := listTools(p.Logger, func(cursor string) (json.RawMessage, error) {
		if cursor != "" {
			ask["cursor"] = quote(cursor)
		}
		r, err := p.server.start(ctx, &jsonrpc.Request{ID: ownID(), Method: "tools/list", Params: ask.encode()}).wait(ctx, nil)
		if r.err != nil {
			err = r.err
		}
		return r.result, err
	})
	if err != nil {
		p.stale.Store(true)
	}
	return tools, err
}

// fromServer passes on the server's own requests and notifications.
func (p *proxy) fromServer(req *jsonrpc.Request) {
	switch req.Method {
	case "notifications/tools/list_changed":
		p.stale.Store(true)
	case "roots/list":
		p.rootAsks.Store(req.ID, true)
	}
	p.toClient(req)
}

// noteRoots adds the client's roots to the folders that a relative path may be in.
func (p *proxy) noteRoots(response *jsonrpc.Response) {
	var answer struct{ Roots []struct{ URI string } }
	if _, asked := p.rootAsks.LoadAndDelete(response.ID); asked && p.screen != nil && json.Unmarshal(response.Result, &answer) == nil {
		for _, root := range answer.Roots {
			p.screen.AddBases(root.URI)
		}
	}
}
