package mcp

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// Remote returns a transport for [Proxy] to a streamable HTTP server, with headers
// for every request. It is the SDK's, plus what that does only for its own client:
// the version header, the stream of messages that the server starts, and arguments
// mirrored in headers.
func Remote(endpoint string, header http.Header) sdk.Transport {
	return transport(func(ctx context.Context) (sdk.Connection, error) {
		u, err := url.Parse(endpoint)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
			return nil, errors.New("the server's URL must start with http:// or https://")
		}
		r := &remote{header: header, incoming: make(chan received), listenID: ownID()}
		r.life, r.stop = context.WithCancel(ctx)
		r.Connection, err = (&sdk.StreamableClientTransport{
			Endpoint: endpoint, HTTPClient: &http.Client{Transport: r}, MaxEventSize: maxMessageBytes,
		}).Connect(ctx)
		if err == nil {
			go r.pump()
		}
		return r, err
	})
}

type remote struct {
	sdk.Connection
	header   http.Header
	incoming chan received
	life     context.Context
	stop     context.CancelFunc

	initializing atomic.Value           // the jsonrpc.ID of the initialize request
	version      atomic.Pointer[string] // agreed there; nil in the stateless protocol
	listenID     jsonrpc.ID
}

// rejectedByTransport is the code of an error that is the SDK's own, not a server's answer.
const rejectedByTransport = -32005

type received struct {
	msg jsonrpc.Message
	err error
}

type (
	schemaKey struct{} // the input schema of the tool that is being called
	headerKey struct{} // more headers for one request
	listenKey struct{} // marks the request that opens the server's own stream
)

func (r *remote) deliver(msg jsonrpc.Message, err error) {
	select {
	case r.incoming <- received{msg, err}:
	case <-r.life.Done():
	}
}

func (r *remote) pump() {
	for r.life.Err() == nil {
		msg, err := r.Connection.Read(r.life)
		if err != nil {
			r.deliver(nil, r.redact(err))
			return
		}
		response, _ := msg.(*jsonrpc.Response)
		if response != nil && response.ID == r.listenID { // the stream has ended
			time.AfterFunc(time.Second, r.listen)
			continue
		}
		if response != nil && response.ID == r.initializing.Load() {
			r.version.Store(new(objectOf(response.Result).text("protocolVersion")))
		}
		r.deliver(msg, nil)
	}
}

func (r *remote) Read(context.Context) (jsonrpc.Message, error) {
	select {
	case in := <-r.incoming:
		return in.msg, in.err
	case <-r.life.Done():
		return nil, io.EOF
	}
}

// Write does not wait for the answer to a request, which may take as long as the
// work does.
func (r *remote) Write(ctx context.Context, msg jsonrpc.Message) error {
	req, _ := msg.(*jsonrpc.Request)
	switch {
	case req != nil && req.IsCall():
		if req.Method == "initialize" {
			r.initializing.Store(req.ID)
		}
		go r.request(ctx, req)
		return nil
	case req != nil && req.Method == "notifications/cancelled" && r.version.Load() == nil:
		return nil // closing the request's stream says it
	}
	err := r.Connection.Write(ctx, msg)
	if req != nil && req.Method == "notifications/initialized" {
		r.listen()
	}
	return r.redact(err)
}

func (r *remote) request(ctx context.Context, req *jsonrpc.Request) {
	if schema, _ := ctx.Value(schemaKey{}).(json.RawMessage); strings.Contains(string(schema), "x-mcp-header") {
		header := http.Header{}
		mirror(header, schema, objectOf(req.Params)["arguments"])
		ctx = context.WithValue(ctx, headerKey{}, header)
	}
	err := r.Connection.Write(ctx, req)
	if err == nil || ctx.Err() != nil {
		return
	}
	if wire, ok := errors.AsType[*jsonrpc.Error](err); ok && wire.Code != rejectedByTransport {
		err = wire
	} else {
		err = r.redact(err)
	}
	r.deliver(&jsonrpc.Response{ID: req.ID, Error: err}, nil)
}

// listen opens the stream on which the server speaks unasked. The SDK reads and
// resumes it as the answer to a request, which RoundTrip turns into the GET.
func (r *remote) listen() {
	ctx, cancel := context.WithCancel(context.WithValue(r.life, listenKey{}, true))
	impatient := time.AfterFunc(grace, cancel) // the caller's next message is waiting
	if r.Connection.Write(ctx, &jsonrpc.Request{ID: r.listenID, Method: "ping"}) != nil {
		cancel() // the server has no such stream
	}
	impatient.Stop()
}

// RoundTrip implements [http.RoundTripper].
func (r *remote) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	mirrored, _ := req.Context().Value(headerKey{}).(http.Header)
	maps.Copy(req.Header, mirrored)
	maps.Copy(req.Header, r.header)
	if version := r.version.Load(); version != nil && *version != "" {
		req.Header.Set("Mcp-Protocol-Version", *version)
	}
	opening := req.Context().Value(listenKey{}) != nil && req.Method == http.MethodPost
	if opening {
		req.Method, req.Body, req.GetBody, req.ContentLength = http.MethodGet, nil, nil, 0
		req.Header.Del("Content-Type")
		req.Header.Set("Accept", "text/event-stream")
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if opening && err == nil && !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		return nil, errors.Join(errors.New("no stream"), resp.Body.Close())
	}
	expired := err == nil && resp.StatusCode == http.StatusNotFound && req.Header.Get("Mcp-Session-Id") != ""
	if err == nil && req.Method == http.MethodPost && resp.StatusCode/100 == 4 && !expired {
		err = asRefusal(resp)
	}
	return resp, err
}

// asRefusal gives a client error the body of a JSON-RPC one, without which the SDK
// would end the whole session over one request.
func asRefusal(resp *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	if msg, _ := jsonrpc.DecodeMessage(body); msg == nil {
		body = fmt.Appendf(nil, `{"jsonrpc":"2.0","id":0,"error":{"code":%d,"message":"the server refused the request with HTTP status %d"}}`,
			jsonrpc.CodeInvalidRequest, resp.StatusCode)
	}
	err = errors.Join(err, resp.Body.Close())
	resp.StatusCode, resp.Body = http.StatusBadRequest, io.NopCloser(bytes.NewReader(body))
	return err
}

func (r *remote) Close() error {
	defer r.stop()
	return r.Connection.Close()
}

// redact keeps the rest of a URL, which may hold a key, out of what the client is told.
func (r *remote) redact(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	if err == nil {
		return nil
	}
	return errors.New("the server did not answer: " + urlSecrets.ReplaceAllString(err.Error(), "$1$2"))
}

// urlSecrets matches a URL, with its scheme and its host as groups.
var urlSecrets = regexp.MustCompile(`(https?://)(?:[^\s"/@]*@)?([^\s"/?]*)[^\s"]*`)

// mirror adds the headers that a schema's x-mcp-header annotations ask for.
func mirror(header http.Header, schema, value json.RawMessage) {
	keywords := objectOf(schema)
	if name := keywords.text("x-mcp-header"); name != "" && len(value) > 0 && string(value) != "null" {
		text := string(value)
		_ = json.Unmarshal(value, &text) // a number or a boolean stays as it is written
		if text != strings.TrimSpace(text) || strings.HasPrefix(text, "=?base64?") ||
			strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
			text = fmt.Sprintf("=?base64?%s?=", base64.StdEncoding.EncodeToString([]byte(text)))
		}
		header.Set("Mcp-Param-"+name, text)
	}
	members := objectOf(value)
	for key, property := range objectOf(keywords["properties"]) {
		mirror(header, property, members[key])
	}
}
