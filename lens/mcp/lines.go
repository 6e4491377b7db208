package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ailens/ailens/internal/canon"
)

// maxMessageBytes is far above the limit on a call, so that one which is too
// large gets a refusal and not a broken connection.
const maxMessageBytes = 256 << 20

// Stdio returns the transport to the client that started this process.
func Stdio() sdk.Transport {
	return transport(func(context.Context) (sdk.Connection, error) { return newLineConn(os.Stdin, os.Stdout), nil })
}

type transport func(context.Context) (sdk.Connection, error)

func (connect transport) Connect(ctx context.Context) (sdk.Connection, error) { return connect(ctx) }

// A lineConn is JSON-RPC, a message a line. Unlike the SDK's connection it outlives a
// line that is not one, and does not encode again what only passes through.
type lineConn struct {
	lines *bufio.Scanner
	queue []jsontext.Value // the rest of the line last read

	writing sync.Mutex
	out     io.WriteCloser

	mu      sync.Mutex
	batches map[jsonrpc.ID]*batch
}

// A batch, in protocol version 2025-03-26, is answered as one.
type batch struct {
	open    int
	answers [][]byte
}

func newLineConn(in io.Reader, out io.WriteCloser) *lineConn {
	c := &lineConn{lines: bufio.NewScanner(in), out: out, batches: map[jsonrpc.ID]*batch{}}
	c.lines.Buffer(make([]byte, 1<<20), maxMessageBytes)
	return c
}

// A strayLine is the error of a Read that found something else than a message. The
// connection can still be read.
type strayLine []byte

func (line strayLine) Error() string {
	return fmt.Sprintf("a line that is not MCP: %.120q", []byte(line))
}

var idMember = regexp.MustCompile(`^\{[^{[]*"id"\s*:\s*(\d+|"[^"\\]*")|"id"\s*:\s*(\d+|"[^"\\]*")[^]}]*\}$`)

// id returns the id of the message that the line seems meant to be, if any.
func (line strayLine) id() (id jsonrpc.ID) {
	var raw any
	ends := slices.Concat(line[:min(len(line), 200)], line[max(0, len(line)-200):])
	if match := idMember.FindSubmatch(ends); match != nil && json.Unmarshal(slices.Concat(match[1], match[2]), &raw) == nil {
		id, _ = jsonrpc.MakeID(raw)
	}
	return id
}

func (c *lineConn) Read(context.Context) (jsonrpc.Message, error) {
	for len(c.queue) == 0 {
		if !c.lines.Scan() {
			if errors.Is(c.lines.Err(), bufio.ErrTooLong) {
				return nil, fmt.Errorf("a message is over the limit of %d bytes", maxMessageBytes)
			}
			return nil, cmp.Or(c.lines.Err(), io.EOF)
		}
		switch line := bytes.TrimSpace(canon.TrimBOM(c.lines.Bytes())); {
		case len(line) == 0:
		case line[0] == '[' && jsonv2.Unmarshal(line, &c.queue, lenient) == nil:
			c.expect(c.queue)
		default:
			c.queue = []jsontext.Value{line}
		}
	}
	text := c.queue[0]
	c.queue = c.queue[1:]
	msg, err := decode(text)
	if notice, ok := msg.(*jsonrpc.Request); ok && notice.Method == "notifications/cancelled" {
		err = c.answer(cancelledID(notice), nil)
	}
	return msg, err
}

func decode(text []byte) (jsonrpc.Message, error) {
	var wire struct {
		Version string         `json:"jsonrpc"`
		ID      any            `json:"id"`
		Method  string         `json:"method"`
		Params  jsontext.Value `json:"params"`
		Result  jsontext.Value `json:"result"`
		Error   *jsonrpc.Error `json:"error"`
	}
	err := jsonv2.Unmarshal(text, &wire, lenient)
	id, badID := jsonrpc.MakeID(wire.ID)
	switch {
	case err != nil || badID != nil || wire.Version != "2.0" || wire.Method == "" && !id.IsValid():
		return nil, strayLine(bytes.Clone(text))
	case wire.Method != "":
		return &jsonrpc.Request{ID: id, Method: wire.Method, Params: wire.Params}, nil
	}
	response := &jsonrpc.Response{ID: id, Result: wire.Result}
	if wire.Error != nil {
		response.Result, response.Error = nil, wire.Error
	}
	return response, nil
}

func (c *lineConn) expect(members []jsontext.Value) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := new(batch)
	for _, member := range members {
		msg, _ := decode(member)
		if req, ok := msg.(*jsonrpc.Request); ok && req.IsCall() && c.batches[req.ID] == nil {
			c.batches[req.ID] = b
			b.open++
		}
	}
}

func (c *lineConn) Write(_ context.Context, msg jsonrpc.Message) error {
	// The SDK writes the envelope, and the body is put in as it is.
	var id jsonrpc.ID
	var key string
	var body json.RawMessage
	switch m := msg.(type) {
	case *jsonrpc.Request:
		key, body, msg = `,"params":`, m.Params, &jsonrpc.Request{ID: m.ID, Method: m.Method}
	case *jsonrpc.Response:
		id, key, body, msg = m.ID, `,"result":`, m.Result, &jsonrpc.Response{ID: m.ID, Error: m.Error}
	}
	line, err := jsonrpc.EncodeMessage(msg)
	if err != nil {
		return err
	}
	if bytes.IndexByte(body, '\n') >= 0 || bytes.IndexByte(body, '\r') >= 0 { // between tokens; a string has none
		body = bytes.ReplaceAll(bytes.ReplaceAll(body, []byte("\n"), nil), []byte("\r"), nil)
	}
	if len(body) > 0 {
		line = slices.Concat(line[:len(line)-1], []byte(key), body, []byte("}\n"))
		line = line[:len(line)-1] // with room left for the line feed
	}
	return c.answer(id, line)
}

// answer writes a line, if there is one to write yet.
func (c *lineConn) answer(id jsonrpc.ID, line []byte) error {
	if line = c.gather(id, line); line == nil {
		return nil
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.out.Write(append(line, '\n'))
	return err
}

// gather keeps an answer until the rest of its batch has been answered or cancelled.
func (c *lineConn) gather(id jsonrpc.ID, line []byte) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.batches[id]
	if b == nil {
		return line
	}
	delete(c.batches, id)
	if b.open--; line != nil {
		b.answers = append(b.answers, line)
	}
	if b.open > 0 || b.answers == nil {
		return nil
	}
	return slices.Concat([]byte("["), bytes.Join(b.answers, []byte(",")), []byte("]"))
}

func (c *lineConn) Close() error    { return c.out.Close() }
func (*lineConn) SessionID() string { return "" }
