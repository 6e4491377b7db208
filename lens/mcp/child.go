package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// Command returns a transport that starts a server. Unlike the SDK's,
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
		untie, err := startTied(cmd)
		if err != nil {
			return nil, errors.Join(err, stdout.Close())
		}
		c := &child{newLineConn(stdout, stdin), cmd, stdout, make(chan struct{})}
		go func() {
			_ = cmd.Wait() // Read reports the status
			kill(cmd)      // whatever it left behind would keep its output open
			untie()
			close(c.exited)
		}()
		return c, nil
	})
}

type child struct {
	*lineConn
	cmd    *exec.Cmd
	stdout *os.File
	exited chan struct{}
}

func (c *child) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := c.lineConn.Read(ctx)
	if errors.Is(err, io.EOF) && c.exitsWithin(time.Second) {
		err = fmt.Errorf("the server exited (%v)", c.cmd.ProcessState)
	}
	return msg, err
}

func (c *child) exitsWithin(d time.Duration) bool {
	select {
	case <-c.exited:
		return true
	case <-time.After(d):
		return false
	}
}

// Close ends the server as the specification says: by closing its input, then by
// asking, then by force.
func (c *child) Close() error {
	_ = c.lineConn.Close() // it may have gone already
	for _, end := range []func(*exec.Cmd){terminate, kill} {
		if !c.exitsWithin(time.Second) {
			end(c.cmd)
		}
	}
	<-c.exited
	return c.stdout.Close()
}
