// Mcp is an MCP server on standard input and output, gated in one line. Reading a
// note is allowed; saving one waits for "ailens approve".
//
// The folder policies has policies for other people's servers, to use with
// "ailens mcp".
package main

import (
	"cmp"
	"context"
	"log"
	"os"
	"path/filepath"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/mcp"
	"github.com/ailens/ailens/policy"
)

type note struct {
	Title string `json:"title"`
	Text  string `json:"text,omitempty"`
}

func notesServer() *sdk.Server {
	var notes sync.Map
	server := sdk.NewServer(&sdk.Implementation{Name: "notes", Version: "1"}, nil)
	sdk.AddTool(server, &sdk.Tool{Name: "save_note", Description: "Save a note"},
		func(_ context.Context, _ *sdk.CallToolRequest, n note) (*sdk.CallToolResult, note, error) {
			notes.Store(n.Title, n.Text)
			return nil, n, nil
		})
	sdk.AddTool(server, &sdk.Tool{Name: "read_note", Description: "Read a note"},
		func(_ context.Context, _ *sdk.CallToolRequest, n note) (*sdk.CallToolResult, note, error) {
			text, _ := notes.Load(n.Title)
			n.Text, _ = text.(string)
			return nil, n, nil
		})
	return server
}

func main() {
	config, _ := os.UserConfigDir()
	home := cmp.Or(os.Getenv("AILENS_HOME"), filepath.Join(config, "ailens"))
	if err := run(context.Background(), home, new(sdk.StdioTransport)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, home string, transport sdk.Transport) error {
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	store, err := sqlite.Open(ctx, filepath.Join(home, "lens.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	rules, err := policy.Compile(`package lens.act
		allow contains "reading is harmless" if input.tool == "read_note"`)
	if err != nil {
		return err
	}
	approvers := authority.TrustFile(filepath.Join(home, "trusted"))

	server := notesServer()
	server.AddReceivingMiddleware(mcp.Middleware(lens.Config{Store: store, Policy: rules, Approvers: approvers, Target: "notes"}, nil))
	return server.Run(ctx, transport)
}
