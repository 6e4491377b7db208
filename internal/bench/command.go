package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/trace"
)

// A command is one run of ailens beside a small program, timed as whole processes.
type command struct {
	name, peer string
	size       int
	// prepare writes input of some size into dir, and returns the arguments of ailens.
	// The last is the file, which the program is given too.
	prepare func(dir string, size int) ([]string, error)
	program func(in io.Reader, out io.Writer) error
}

var commands = []command{
	{"ailens check, 100,000 calls", "the usual stack", 100_000, prepareCalls, usualCheck},
	{"ailens trace verify, 1,000,000 events", "decoding with encoding/json", 1_000_000, prepareTrace, decodeTrace},
}

// An answer is what both sides must print alike on each line.
type answer struct {
	Class     string          `json:"class,omitempty"`
	Reasons   []any           `json:"reasons,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Events    int             `json:"events,omitempty"`
}

// buildCommand builds ailens into dir.
func buildCommand(dir string) (string, error) {
	program := filepath.Join(dir, "ailens.exe")
	if out, err := exec.Command("go", "-C", "../..", "build", "-o", program, "./cmd/ailens").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return program, nil
}

// standInIfAsked makes this process the small program of a command.
func standInIfAsked() {
	name, ok := os.LookupEnv("AILENS_BENCH_PEER")
	if !ok {
		return
	}
	if i := slices.IndexFunc(commands, func(c command) bool { return c.name == name }); i >= 0 {
		in, err := os.Open(os.Args[1])
		out := bufio.NewWriterSize(os.Stdout, 64<<10)
		if err := errors.Join(err, commands[i].program(in, out), out.Flush()); err != nil {
			panic(err)
		}
	}
	os.Exit(0)
}

// measure returns each side's median CPU time. The peer's leaves out the start-up of
// this program, which links more than the peer needs.
func (c command) measure(rounds int) (ours, theirs time.Duration, err error) {
	dir, err := os.MkdirTemp("", "ailens-bench-")
	if err != nil {
		return 0, 0, err
	}
	defer os.RemoveAll(dir)
	program, err1 := buildCommand(dir)
	args, err2 := c.prepare(dir, c.size)
	if err := errors.Join(err1, err2); err != nil {
		return 0, 0, err
	}
	var times [2][]time.Duration
	for range rounds {
		a, we, err1 := runCommand("AILENS_HOME="+filepath.Join(dir, "ailens"), program, args...)
		b, they, err2 := runCommand("AILENS_BENCH_PEER="+c.name, os.Args[0], args[len(args)-1])
		_, startUp, err3 := runCommand("AILENS_BENCH_PEER=", os.Args[0])
		if err := errors.Join(err1, err2, err3); err != nil {
			return 0, 0, err
		}
		if a == "" || a != b {
			return 0, 0, fmt.Errorf("we say %.200q, the peer says %.200q", a, b)
		}
		times[0], times[1] = append(times[0], we), append(times[1], they-startUp)
	}
	slices.Sort(times[0])
	slices.Sort(times[1])
	return times[0][rounds/2], times[1][rounds/2], nil
}

func runCommand(env, program string, args ...string) (answers string, cpu time.Duration, err error) {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env), os.Stderr
	out, err := cmd.Output()
	if err != nil && cmd.ProcessState.ExitCode() != 1 { // some calls are denied
		return "", 0, err
	}
	var all bytes.Buffer
	for line := range bytes.Lines(out) {
		var a answer
		if err := errors.Join(json.Unmarshal(line, &a), json.NewEncoder(&all).Encode(a)); err != nil {
			return "", 0, err
		}
	}
	return all.String(), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), nil
}

func prepareCalls(dir string, size int) ([]string, error) {
	toolsFile, policy, calls := filepath.Join(dir, "tools.json"), filepath.Join(dir, "policy.rego"), filepath.Join(dir, "calls.jsonl")
	return []string{"check", "--json", "--tools", toolsFile, "--policy", policy, calls}, errors.Join(
		os.WriteFile(toolsFile, toolList(), 0o600),
		os.WriteFile(policy, []byte(rules()), 0o600),
		os.WriteFile(calls, bytes.Join(shape{calls: size, words: 24}.generate(), []byte("\n")), 0o600),
	)
}

func usualCheck(in io.Reader, out io.Writer) error {
	usual, err := newUsualStack()
	lines, rows := bufio.NewScanner(in), json.NewEncoder(out)
	for err == nil && lines.Scan() {
		v, failed := usual.check(lines.Bytes())
		err = errors.Join(failed, rows.Encode(struct {
			answer
			Tool   string `json:"tool"`
			Digest string `json:"digest"`
		}{answer{Class: v.class, Reasons: v.reasons, Arguments: v.canonical}, v.tool, hex.EncodeToString(v.digest[:])}))
	}
	return errors.Join(err, lines.Err())
}

// prepareTrace writes the events of allowed calls, each chained anew after a real one.
func prepareTrace(dir string, size int) ([]string, error) {
	ctx := context.Background()
	store, err := sqlite.Open(ctx, filepath.Join(dir, "lens.db"))
	if err != nil {
		return nil, err
	}
	defer store.Close()
	l, err := newLens(store)
	if err != nil {
		return nil, err
	}
	var runs []lens.Run
	for _, call := range (shape{calls: 64, words: 24, allowed: true}).generate() {
		res, err1 := l.Act(ctx, call)
		events, err2 := l.Events(ctx, res.Request)
		if err := errors.Join(err1, err2); err != nil {
			return nil, err
		}
		runs = append(runs, events)
	}
	var text bytes.Buffer
	export := trace.NewWriter(&text)
	for i := 0; size > 0; i++ {
		run := trace.NewRun()
		for _, e := range runs[i%len(runs)] {
			again, err := run.Append(trace.Draft{Type: e.Type, Time: e.Time, Cause: e.Cause, Data: e.Data})
			if err := errors.Join(err, export.Write(again)); err != nil {
				return nil, err
			}
			size--
		}
	}
	file := filepath.Join(dir, "trace.jsonl")
	_, err = export.End()
	return []string{"trace", "verify", "--json", file}, errors.Join(err, os.WriteFile(file, text.Bytes(), 0o600))
}

func decodeTrace(in io.Reader, out io.Writer) error {
	lines, count := bufio.NewScanner(in), 0
	for ; lines.Scan(); count++ {
		if err := json.Unmarshal(lines.Bytes(), new(trace.Event)); err != nil {
			return err
		}
	}
	return errors.Join(lines.Err(), json.NewEncoder(out).Encode(answer{Events: count - 1})) // the closing line is none
}
