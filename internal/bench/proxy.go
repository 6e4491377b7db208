package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/internal/home"
)

// serveIfAsked makes this program an MCP server that does next to nothing, so
// that what is measured is the proxy.
func serveIfAsked() {
	if os.Getenv("AILENS_BENCH_SERVER") == "" {
		return
	}
	for in := bufio.NewReaderSize(os.Stdin, 2<<20); ; {
		line, err := in.ReadSlice('\n')
		if err != nil {
			os.Exit(0)
		}
		head, result := line[:min(len(line), 100)], []byte(`{"content":[]}`)
		if bytes.Contains(head, []byte("tools/list")) {
			result = toolList()
		}
		envelope, _, _ := bytes.Cut(head, []byte(`,"method"`))
		fmt.Printf("%s,\"result\":%s}\n", envelope, result)
	}
}

// A session is a bare client. Its server ends when this program does.
type session struct {
	in  io.Writer
	out *bufio.Reader
}

// startSession starts the server, behind "ailens mcp" if a home is given.
func startSession(dir string) (*session, error) {
	cmd := exec.Command(os.Args[0])
	if dir != "" {
		policy := filepath.Join(dir, "policy.rego")
		program, err := buildCommand(dir)
		if err := errors.Join(err, os.WriteFile(policy, []byte(rules()), 0o600)); err != nil {
			return nil, err
		}
		cmd = exec.Command(program, "mcp", "--home", filepath.Join(dir, "home"), "--policy", policy, "--", os.Args[0])
	}
	cmd.Env = append(os.Environ(), "AILENS_BENCH_SERVER=1")
	in, err1 := cmd.StdinPipe()
	out, err2 := cmd.StdoutPipe()
	return &session{in, bufio.NewReader(out)}, errors.Join(err1, err2, cmd.Start())
}

func (s *session) call(id int, params []byte) (string, error) {
	if _, err := fmt.Fprintf(s.in, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":%s}`+"\n", id, params); err != nil {
		return "", err
	}
	return s.out.ReadString('\n')
}

// proxyComparisons show what the proxy adds to an allowed call: two more hops, the
// check, resolving a path, and two syncs.
func proxyComparisons() (list []comparison) {
	for _, s := range []shape{{name: "300 B", calls: 4096, words: 24, allowed: true}, {name: "1 MB", calls: 8, words: 180_000, allowed: true}} {
		list = append(list, comparison{name: "MCP proxy, " + s.name, peer: "no gate at all", setup: func(dir string) (side, side, error) {
			calls := s.generate()
			proxied, err1 := startSession(dir)
			direct, err2 := startSession("")
			via := func(s *session) side { return func(i int) (string, error) { return s.call(i, calls[i%len(calls)]) } }
			return via(proxied), via(direct), errors.Join(err1, err2)
		}})
	}
	return list
}

const approvalMeasure = "MCP proxy, approval to result"

// timeApprovals measures from another process's approval to the client's result.
func timeApprovals() error {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "ailens-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	h, err1 := home.Open(filepath.Join(dir, "home"))
	key, err2 := h.Key("")
	store, err3 := h.OpenStore(ctx, "")
	proxied, err4 := startSession(dir)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	defer store.Close()
	var times []time.Duration
	for i, inbox := 0, authority.New(store, nil); i < 100; i++ {
		answered := make(chan error)
		go func() {
			_, err := proxied.call(i, fmt.Appendf(nil, `{"name":"tool_0","arguments":{"path":"/srv/a","cents":%d,"note":""}}`, 9001+i))
			answered <- err
		}()
		for len(times) == i {
			time.Sleep(10*time.Millisecond + rand.N(40*time.Millisecond))
			for req, err := range inbox.Pending(ctx) {
				start := time.Now()
				if err := errors.Join(err, issuer.New(store, key).Approve(ctx, req.ID, req.Digest), <-answered); err != nil {
					return err
				}
				times = append(times, time.Since(start).Round(100*time.Microsecond))
			}
		}
	}
	slices.Sort(times)
	fmt.Printf("%-36s median %v, slowest of %d %v\n", approvalMeasure, times[len(times)/2], len(times), times[len(times)-1])
	return nil
}
