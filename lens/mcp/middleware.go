package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/lens"
)

// Middleware gates the tools of a server:
//
//	server.AddReceivingMiddleware(mcp.Middleware(cfg, nil))
//
// A handler gets the approved bytes, and its request from [lens.Job]. The actor is
// the user of the bearer token, if there is one. The target defaults to the path
// of the program. Middleware panics if cfg has no store.
func Middleware(cfg lens.Config, opts *Options) sdk.Middleware {
	if cfg.Target == "" {
		cfg.Target, _ = os.Executable()
	}
	g, err := newGate(cfg, opts)
	if err != nil {
		panic(err)
	}
	m := &middleware{gate: g}
	return func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, req sdk.Request) (sdk.Result, error) {
			if method == "tools/call" {
				return m.callTool(ctx, next, req.(*sdk.CallToolRequest))
			}
			result, err := next(ctx, method, req)
			if page, ok := result.(*sdk.ListToolsResult); ok && err == nil && page.NextCursor == "" {
				added := new(sdk.Tool)
				err = json.Unmarshal([]byte(continueDefinition), added)
				page.Tools = append(slices.Clip(page.Tools), added)
			}
			return result, err
		}
	}
}

type middleware struct {
	*gate
	listed []*sdk.Tool // guarded by tools.listing
}

func (m *middleware) callTool(ctx context.Context, next sdk.MethodHandler, req *sdk.CallToolRequest) (sdk.Result, error) {
	bare := *req.Params
	bare.Arguments = nil
	encoded, err := json.Marshal(bare)
	if err != nil {
		return nil, err
	}
	c := call{params: objectOf(encoded), actor: defaultActor}
	c.params["arguments"] = req.Params.Arguments
	if req.Extra != nil && req.Extra.TokenInfo != nil {
		c.actor = cmp.Or(req.Extra.TokenInfo.UserID, defaultActor)
	}
	if token := req.Params.GetProgressToken(); token != nil {
		c.progress = func(value float64, message string) {
			_ = req.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: value, Message: message})
		}
	}
	c.list = func(ctx context.Context, _ bool) ([]admission.Tool, error) { return m.list(ctx, next, req) }

	// The handler's own result goes out as it is, unless the gate has another.
	var own sdk.Result
	var ownText json.RawMessage
	c.send = func(ctx context.Context, p params, _ func(reply)) (reply, error) {
		approved := &sdk.CallToolRequest{Session: req.Session, Extra: req.Extra, Params: new(sdk.CallToolParamsRaw)}
		err := json.Unmarshal(p.encode(), approved.Params)
		if err == nil {
			own, err = next(ctx, "tools/call", approved)
		}
		if err != nil {
			wire, _ := errors.AsType[*jsonrpc.Error](err)
			return reply{err: cmp.Or(wire, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()})}, nil
		}
		ownText, err = json.Marshal(own)
		return reply{result: ownText}, err
	}
	switch r := m.handle(ctx, c); {
	case r.err != nil:
		return nil, r.err
	case slices.Equal(r.result, ownText):
		return own, nil
	default:
		result := new(sdk.CallToolResult)
		return result, json.Unmarshal(r.result, result)
	}
}

// list asks the server before every call, which in one process costs little: a
// tool that has not been replaced is the same pointer.
func (m *middleware) list(ctx context.Context, next sdk.MethodHandler, req *sdk.CallToolRequest) ([]admission.Tool, error) {
	tools := []*sdk.Tool{}
	for cursor, more := "", true; more; more = cursor != "" {
		result, err := next(ctx, "tools/list", &sdk.ListToolsRequest{
			Session: req.Session, Extra: req.Extra, Params: &sdk.ListToolsParams{Meta: req.Params.Meta, Cursor: cursor},
		})
		if err != nil {
			return nil, err
		}
		page := result.(*sdk.ListToolsResult)
		tools, cursor = append(tools, page.Tools...), page.NextCursor
	}
	if m.listed != nil && slices.Equal(tools, m.listed) {
		return nil, nil
	}
	m.listed = tools
	return listTools(m.Logger, func(string) (json.RawMessage, error) { return json.Marshal(tools) })
}
