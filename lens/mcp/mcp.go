// Package mcp puts the gate in front of an MCP server: as [Middleware] in a Go
// server, or as a [Proxy] before any other.
//
// Only tool calls are gated. A refusal reaches the model as a tool error with
// its reasons. A call that needs approval stays open for a while and is then
// reported as pending; the model continues it by repeating it, or through one
// added tool. Nothing that the model is told helps it to approve.
//
// A host that is itself the client uses [Connect], and gates the server's tools
// with its own Lens. [Command], [Remote] and [Stdio] are the transports.
package mcp

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/ailens/ailens/lens"
)

// Options configure a gate. The server's own tools are its tools, so Tools in the
// [lens.Config] is not used, and its grants last until the request's deadline
// unless that says otherwise.
type Options struct {
	// Wait is how long a call stays open for approval. Zero means 45 seconds,
	// within most clients' time-outs, and a negative value not at all.
	Wait time.Duration
	// Timeout is how long the server may be silent with a request
	// unanswered. Zero means five minutes.
	Timeout time.Duration
	// Notify is called, on a goroutine of its own, when a request opens.
	Notify func(lens.Result)

	// Folders are those against which a local server may read a relative path.
	// With any, the path arguments of a call are resolved, as input.paths,
	// in addition to whatever the Config's own Screen finds.
	Folders []string
	// Protected are files and folders that no call to a local server may lead to.
	Protected []string

	// Observe lets every call through, the protected paths aside, and records
	// each with its content. It is for writing a policy, and gates nothing.
	Observe bool

	// Logger gets what the person should know. Nil means [slog.Default].
	Logger *slog.Logger
}

func (o *Options) orDefaults() Options {
	opts := *cmp.Or(o, new(Options))
	opts.Wait = cmp.Or(opts.Wait, 45*time.Second)
	opts.Timeout = cmp.Or(opts.Timeout, 5*time.Minute)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	return opts
}

// ContinueTool is the name of the one tool that the gate adds.
const ContinueTool = "ailens_continue"

const continueDefinition = `{"name":"` + ContinueTool + `",` +
	`"description":"Continue a tool call that was waiting for a person's approval, with the arguments it was made with. This does not approve it.",` +
	`"inputSchema":{"type":"object","properties":{"request":{"type":"string","description":"The request id that the waiting call returned"}},"required":["request"]}}`

// defaultActor stands for a client that has not authenticated.
const defaultActor = "mcp-client"
