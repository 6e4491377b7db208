package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
)

// Connect makes the tools of a server into tools for a Lens, as they are now. They
// work until disconnect is called. Give them a Target that names the server.
func Connect(ctx context.Context, server sdk.Transport) (tools []lens.Tool, disconnect func() error, err error) {
	session, err := sdk.NewClient(&sdk.Implementation{Name: "ailens", Version: "1"}, nil).Connect(ctx, tolerant(server), nil)
	if err != nil {
		return nil, nil, fmt.Errorf("connecting to the server: %w", err)
	}
	definitions, err := listTools(func(cursor string) (json.RawMessage, error) {
		page, err := session.ListTools(ctx, &sdk.ListToolsParams{Cursor: cursor})
		if err != nil {
			return nil, err
		}
		return json.Marshal(page)
	}, func(error) {})
	if err != nil {
		return nil, nil, errors.Join(err, session.Close())
	}
	for _, definition := range definitions {
		tools = append(tools, lens.Tool{Tool: definition, Run: func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
			return outputOf(session.CallTool(ctx, &sdk.CallToolParams{Name: definition.Name, Arguments: args}))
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
		conn, err := server.Connect(ctx)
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

// listTools reads every page of a server's list. It leaves out the definitions
// that it cannot read, and what a server claims about their scope.
func listTools(page func(cursor string) (json.RawMessage, error), unreadable func(error)) ([]admission.Tool, error) {
	const maxPages = 10_000
	all := []admission.Tool{}
	for cursor, pages := "", 0; pages < maxPages; pages++ {
		result, err := page(cursor)
		if err != nil {
			return nil, err
		}
		tools, err := admission.ParseTools(result)
		if err != nil {
			unreadable(err)
		}
		for _, tool := range tools {
			tool.Origins, tool.Routes = nil, nil
			all = append(all, tool)
		}
		if cursor = objectOf(result).text("nextCursor"); cursor == "" {
			return all, nil
		}
	}
	return nil, fmt.Errorf("the list goes on past the limit of %d pages", maxPages)
}
