package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ailens/ailens/admission"
)

// ListTools connects to a server for long enough to read its tools.
func ListTools(ctx context.Context, server sdk.Transport) ([]admission.Tool, error) {
	session, err := sdk.NewClient(&sdk.Implementation{Name: "ailens", Version: "1"}, nil).Connect(ctx, tolerant(server), nil)
	if err != nil {
		return nil, fmt.Errorf("connecting to the server: %w", err)
	}
	defer session.Close()
	return listTools(func(cursor string) (json.RawMessage, error) {
		page, err := session.ListTools(ctx, &sdk.ListToolsParams{Cursor: cursor})
		if err != nil {
			return nil, err
		}
		return json.Marshal(page)
	}, func(error) {})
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
