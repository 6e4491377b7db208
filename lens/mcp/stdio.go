package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ailens/ailens/internal/canon"
)

// maxMessageBytes is far above the limit on a call, so that one which is too
// large gets a refusal and not a broken connection.
const maxMessageBytes = 256 << 20

var errRubbish = errors.New("the server printed something that is not MCP")

type transport func(context.Context) (sdk.Connection, error)

func (connect transport) Connect(ctx context.Context) (sdk.Connection, error) { return connect(ctx) }

// Stdio returns the transport to the client that started this process.
func Stdio() sdk.Transport {
	return &sdk.IOTransport{Reader: os.Stdin, Writer: os.Stdout, MaxLineLength: maxMessageBytes}
}

// Command returns a transport for [Proxy] that starts a server. Unlike the SDK's,
// it outlives a stray line on the server's standard output, says how the server
// exited, and ends the server's own children with it.
func Command(cmd *exec.Cmd) sdk.Transport {
	return transport(func(context.Context) (sdk.Connection, error) {
		stdin, err := cmd.StdinPipe()
		if err != nil {
			return nil, err
		}
		// Not StdoutPipe, which Wait would close under the server's last words.
		stdout, theirs, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		defer theirs.Close()
		cmd.Stdout, cmd.WaitDelay = theirs, time.Second
		tieToParent(cmd)
		if err := cmd.Start(); err != nil {
			return nil, errors.Join(err, stdout.Close())
		}
		c := &child{cmd: cmd, stdin: stdin, stdout: stdout, lines: bufio.NewScanner(stdout), exited: make(chan struct{})}
		c.lines.Buffer(make([]byte, 64<<10), maxMessageBytes)
		go func() {
			_ = cmd.Wait() // Read reports the status
			kill(cmd)      // whatever it left behind would keep its output open
			close(c.exited)
		}()
		return c, nil
	})
}

type child struct {
	cmd    *exec.Cmd
	exited chan struct{}

	stdout *os.File
	lines  *bufio.Scanner
	batch  []json.RawMessage

	writing sync.Mutex
	stdin   io.WriteCloser
}

func (c *child) Read(context.Context) (jsonrpc.Message, error) {
	for len(c.batch) == 0 {
		if !c.lines.Scan() {
			return nil, c.lastWords()
		}
		line := bytes.Clone(bytes.TrimSpace(canon.TrimBOM(c.lines.Bytes())))
		if len(line) > 0 && (line[0] != '[' || json.Unmarshal(line, &c.batch) != nil) {
			c.batch = []json.RawMessage{line}
		}
	}
	line := c.batch[0]
	c.batch = c.batch[1:]
	msg, err := jsonrpc.DecodeMessage(line)
	if err != nil {
		slog.Warn(errRubbish.Error(), "line", fmt.Sprintf("%.200s", line))
		return nil, errRubbish
	}
	return msg, nil
}

func (c *child) lastWords() error {
	if errors.Is(c.lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("the server sent a message over the limit of %d bytes", maxMessageBytes)
	}
	if !c.exitsWithin(time.Second) {
		return io.EOF
	}
	return fmt.Errorf("the server exited (%v)", c.cmd.ProcessState)
}

func (c *child) exitsWithin(d time.Duration) bool {
	select {
	case <-c.exited:
		return true
	case <-time.After(d):
		return false
	}
}

func (c *child) Write(_ context.Context, msg jsonrpc.Message) error {
	line, err := jsonrpc.EncodeMessage(msg)
	if err != nil {
		return err
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err = c.stdin.Write(append(line, '\n'))
	return err
}

// Close ends the server as the specification says: by closing its input, then by
// asking, then by force.
func (c *child) Close() error {
	_ = c.stdin.Close() // it may have gone already
	for _, end := range []func(*exec.Cmd){terminate, kill} {
		if !c.exitsWithin(time.Second) {
			end(c.cmd)
		}
	}
	<-c.exited
	return c.stdout.Close()
}

func (*child) SessionID() string { return "" }
