package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
)

// Connect makes the tools of a server into tools for a Lens, as they are now. They
// work until disconnect is called. Give them a Target that names the server.
//
// Of the options it uses Logger, and Timeout, which bounds connecting and each call.
func Connect(ctx context.Context, server sdk.Transport, opts *Options) (tools []lens.Tool, disconnect func() error, err error) {
	o := opts.orDefaults()
	silent := fmt.Errorf("the server has not answered in %v", o.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, o.Timeout, silent)
	defer cancel()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "ailens", Version: "1"}, nil).Connect(ctx, tolerant(server), nil)
	if err != nil {
		return nil, nil, fmt.Errorf("connecting to the server: %w", cmp.Or(context.Cause(ctx), err))
	}
	definitions, err := listTools(o.Logger, func(cursor string) (json.RawMessage, error) {
		page, err := session.ListTools(ctx, &sdk.ListToolsParams{Cursor: cursor})
		if err != nil {
			return nil, fmt.Errorf("listing the server's tools: %w", cmp.Or(context.Cause(ctx), err))
		}
		return json.Marshal(page)
	})
	if err != nil {
		return nil, nil, errors.Join(err, session.Close())
	}
	for _, definition := range definitions {
		tools = append(tools, lens.Tool{Tool: definition, Run: func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
			ctx, cancel := context.WithTimeoutCause(ctx, o.Timeout, silent)
			defer cancel()
			result, err := session.CallTool(ctx, &sdk.CallToolParams{Name: definition.Name, Arguments: args})
			if err != nil {
				err = cmp.Or(context.Cause(ctx), err)
			}
			return outputOf(result, err)
		}})
	}
	return tools, session.Close, nil
}

// outputOf returns a result as text for a model.
func outputOf(result *sdk.CallToolResult, err error) (json.RawMessage, error) {
	if wire, ok := errors.AsType[*jsonrpc.Error](err); ok && wire.Code != rejectedByTransport {
		return nil, wire
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", authority.ErrOutcomeUnknown, err)
	}
	var parts []string
	for _, content := range result.Content {
		if text, ok := content.(*sdk.TextContent); ok {
			parts = append(parts, text.Text)
		} else {
			parts = append(parts, "[content that is not text]")
		}
	}
	switch {
	case result.IsError:
		return nil, errors.New(strings.Join(parts, "\n"))
	case parts == nil:
		return json.Marshal(result.StructuredContent)
	}
	return quote(strings.Join(parts, "\n")), nil
}

// tolerant hides stray lines from the SDK's client, which would hang up on one.
func tolerant(server sdk.Transport) sdk.Transport {
	return transport(func(ctx context.Context) (sdk.Connection, error) {
		conn, err := server.Connect(context.WithoutCancel(ctx)) // it lasts until it is closed
		return tolerantConn{conn}, err
	})
}

type tolerantConn struct{ sdk.Connection }

func (c tolerantConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		msg, err := c.Connection.Read(ctx)
		if _, stray := errors.AsType[strayLine](err); !stray {
			return msg, err
		}
	}
}

// Write gives up on a server that has stopped reading.
func (c tolerantConn) Write(ctx context.Context, msg jsonrpc.Message) error {
	written := make(chan error, 1)
	go func() { written <- c.Connection.Write(ctx, msg) }()
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
