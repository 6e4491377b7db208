package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/mcp"
)

// serverTimeout leaves time for a launcher such as npx to download the server.
const serverTimeout = 2 * time.Minute

// serverFlags name an MCP server: by URL, or as the command after "--".
type serverFlags struct {
	url     string
	headers []string
}

func (f *serverFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.url, "url", "", "a streamable HTTP server, in place of a command")
	cmd.Flags().StringArrayVar(&f.headers, "header", nil, "a header for --url, as 'Name: value'; ${VAR} is taken from the environment")
}

// A server is how to reach one, and what tells it from the others.
type server struct {
	transport sdk.Transport
	target    string
	folders   []string // nil for a remote one
}

func (f *serverFlags) server(command []string) (server, error) {
	switch {
	case (f.url == "") == (len(command) == 0):
		return server{}, errors.New("name one server: its command after --, or --url")
	case f.url != "":
		return f.remote()
	case f.headers != nil:
		return server{}, errors.New("--header goes with --url")
	}
	dir, err := os.Getwd()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stderr = os.Stderr
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "AILENS_MODEL_KEY" || name == "AILENS_STORE" // which may hold a password
	})
	s := server{transport: mcp.Command(cmd), folders: []string{dir}}
	for _, arg := range command {
		folder := arg
		if _, value, isOption := strings.Cut(arg, "="); isOption && strings.HasPrefix(arg, "-") {
			folder = value
		}
		if isFolder(folder) || strings.HasPrefix(folder, "~") {
			s.folders = append(s.folders, folder)
		}
		if arg == "" || strings.ContainsAny(arg, " \t\"") {
			arg = strconv.Quote(arg)
		}
		s.target += arg + " "
	}
	s.target += "(in " + dir + ")"
	return s, err
}

func (f *serverFlags) remote() (server, error) {
	u, err := url.Parse(f.url)
	if err != nil {
		return server{}, errors.New("--url is not a URL")
	}
	header := http.Header{}
	for _, line := range f.headers {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return server{}, errors.New("a --header has no colon: write 'Name: value'")
		}
		value = os.Expand(value, func(variable string) string {
			if os.Getenv(variable) == "" {
				err = fmt.Errorf("the header %s needs the environment variable %s", name, variable)
			}
			return os.Getenv(variable)
		})
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	if u.RawQuery != "" { // it tells servers apart, but may be a key
		u.RawQuery = canon.Sum("ailens query v1", []byte(u.RawQuery))[:16]
	}
	return server{transport: mcp.Remote(f.url, header), target: u.Redacted()}, err
}

// connect returns the server's tools, and tells the person if that takes a while.
func (s server) connect(ctx context.Context, timeout time.Duration) (_ []lens.Tool, disconnect func() error, _ error) {
	defer time.AfterFunc(5*time.Second, func() {
		fmt.Fprint(os.Stderr, sprintf("Waiting up to %v for %s to answer.\n", timeout, s.target))
	}).Stop()
	return mcp.Connect(ctx, s.transport, &mcp.Options{Timeout: timeout})
}

// definitions connects for long enough to read the server's tools.
func (s server) definitions(ctx context.Context) (definitions []admission.Tool, _ error) {
	tools, disconnect, err := s.connect(ctx, serverTimeout)
	if err != nil {
		return nil, err
	}
	_ = disconnect() // the answer is in hand
	for _, tool := range tools {
		definitions = append(definitions, tool.Tool)
	}
	return definitions, nil
}
