package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/internal/refusal"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
)

type checker struct {
	out      *output
	lens     *lens.Lens
	rules    *policy.Policy
	explain  bool
	maxBytes int
	lines    bool
	code     exitCode
}

func (a *app) checkCommand() *cobra.Command {
	c := checker{out: a.out}
	var toolsFile, policyPath, target string
	var caller lens.Caller
	var folders []string
	cmd := &cobra.Command{
		Use:   "check --tools FILE [FILE...]",
		Short: "Admit and decide model output, without running or storing anything",
		Long: `Check reads one model output from each file, or from standard input, and prints
a row for each tool call in it. It exits with 1 if any is not admitted or is denied.

With --folder, or a policy that reads input.paths, paths are resolved and guarded just as
"ailens mcp" does for a local server. A call that names the home, the store or the policy
is denied in any case.`,
		Example: `  echo '{"name": "refund", "arguments": {"cents": 300}}' | ailens check --tools tools.json --policy policy.rego
  ailens check --tools tools.json --json calls.jsonl`,
		RunE: func(cmd *cobra.Command, files []string) error {
			debug.SetGCPercent(400) // little is kept, so the default would collect all the time
			rules, err := openPolicy(policyPath)
			if err != nil {
				return err
			}
			cfg := lens.Config{Policy: rules, Target: target, AdmissionLimits: admission.Limits{MaxBytes: c.maxBytes}}
			c.rules, cfg.Screen = rules, a.screen(policyPath, folders, folders != nil || rules.Reads("paths"))
			l, err := lens.New(cfg)
			if err == nil {
				err = addTools(l, toolsFile)
			}
			if err != nil {
				return err
			}
			if c.lens = l.With(caller); len(files) == 0 {
				files = []string{"-"}
			}
			for _, name := range files {
				if len(files) > 1 {
					c.out.text("== %s\n", name)
				}
				if err := c.file(cmd.Context(), name); cmd.Context().Err() != nil {
					return err
				} else if err != nil {
					c.code = exitBroken
					c.out.row(checkRow{Error: err.Error()}, "")
					warn(err)
				}
			}
			return c.code.orNil()
		},
	}
	flags := cmd.Flags()
	toolsFlag(cmd, &toolsFile)
	policyFlag(cmd, &policyPath)
	flags.StringArrayVar(&folders, "folder", nil, "the calls are for a local server with this `folder` in its command; may be repeated")
	flags.StringVar(&caller.URL, "url", "", "the page on which the calls are made")
	flags.StringVar(&caller.Actor, "actor", "", "the `id` of the one for whom the calls are made")
	flags.StringVar(&target, "name", "", "the target that policy sees")
	flags.BoolVar(&c.explain, "explain", false, "show the rules that matched, with file and line")
	flags.BoolVar(&c.lines, "lines", false, "read one output a line, as for a .jsonl file")
	flags.IntVar(&c.maxBytes, "max-bytes", 4<<20, "the largest output to admit")
	cobra.CheckErr(cmd.MarkFlagRequired("tools"))
	return cmd
}

// screen is the proxy's guard on paths. It all applies if the calls are known to be
// for a local server. Another host's "path" or "source" may be no file, so otherwise
// a call is only denied where it names a protected one.
func (a *app) screen(policyPath string, folders []string, local bool) func(string, any) lens.Screening {
	_ = a.findHome() // if there is none, there is none to guard
	protected := a.protected(policyPath)
	screen := lens.ScreenPaths(append(folders, "."), protected)
	if local {
		return screen
	}
	var names []string
	for _, path := range protected {
		path, _ = filepath.Abs(path)
		names = append(names, filepath.Base(path))
	}
	return func(tool string, args any) (found lens.Screening) {
		if mentions(args, names) {
			found.Deny = screen(tool, args).Deny
		}
		return found
	}
}

// mentions reports whether any string in a JSON value contains one of the names.
func mentions(value any, names []string) bool {
	switch v := value.(type) {
	case string:
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(v, name) })
	case []any:
		return slices.ContainsFunc(v, func(item any) bool { return mentions(item, names) })
	case map[string]any:
		for _, member := range v {
			if mentions(member, names) {
				return true
			}
		}
	}
	return false
}

// readTools returns the tools in a file, and warns of any that are unreadable.
func readTools(file string) ([]admission.Tool, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	tools, err := admission.ParseTools(data)
	if err != nil && len(tools) == 0 {
		return nil, fmt.Errorf("%s: %w", file, err)
	} else if err != nil {
		warn(fmt.Errorf("%s: %w", file, err))
	}
	return tools, nil
}

func addTools(l *lens.Lens, file string) error {
	definitions, err := readTools(file)
	tools := make([]lens.Tool, len(definitions))
	for i, definition := range definitions {
		tools[i].Tool = definition
	}
	if bad := l.Add(tools...); bad != nil {
		warn(fmt.Errorf("%s: %w", file, bad))
	}
	return err
}

func (c *checker) file(ctx context.Context, name string) error {
	f, err := openInput(ctx, name)
	if err != nil {
		return err
	}
	defer f.Close()
	if !c.lines && !hasExtension(name, ".jsonl", ".ndjson") {
		output, err := io.ReadAll(io.LimitReader(f, int64(c.maxBytes)+1))
		if err != nil {
			return err
		}
		first, rest, _ := bytes.Cut(bytes.TrimSpace(canon.TrimBOM(output)), []byte("\n"))
		if len(rest) > 0 && json.Valid(first) {
			warn(fmt.Errorf("%s seems to hold one output a line; for that, add --lines", name))
		}
		return c.check(ctx, output, 0)
	}
	in := bufio.NewReaderSize(f, 64<<10)
	var line []byte
	empty := true
	for number := 1; err == nil; number++ {
		if in.Buffered() == 0 { // whoever writes the next line may be waiting for this answer
			_ = c.out.Flush() // an error stays, and is reported on exit
		}
		line, err = readLine(in, line[:0], c.maxBytes+1)
		if len(bytes.TrimSpace(canon.TrimBOM(line))) > 0 && (err == nil || errors.Is(err, io.EOF)) {
			empty = false
			if err := c.check(ctx, line, number); err != nil {
				return err
			}
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return err
	case empty: // or a failed export would pass
		return fmt.Errorf("%s holds no model output", name)
	}
	return nil
}

// readLine appends a line to dst, and passes over what is beyond limit bytes.
func readLine(in *bufio.Reader, dst []byte, limit int) ([]byte, error) {
	for {
		part, more, err := in.ReadLine()
		if dst = append(dst, part[:min(len(part), max(0, limit-len(dst)))]...); !more {
			return dst, err
		}
	}
}

type checkRow struct {
	Line     int    `json:"line,omitzero"`
	ID       string `json:"id,omitzero"`
	Tool     string `json:"tool,omitzero"`
	Admitted bool   `json:"admitted"`

	Stage   admission.Stage `json:"stage,omitzero"`
	Pointer *string         `json:"pointer,omitzero"`
	Error   string          `json:"error,omitzero"`

	Digest    string          `json:"digest,omitzero"`
	Arguments json.RawMessage `json:"arguments,omitzero"`
	Defaults  json.RawMessage `json:"defaults,omitzero"`
	Class     string          `json:"class,omitzero"`
	Action    string          `json:"action,omitzero"`
	Reasons   []string        `json:"reasons,omitzero"`
	Budgets   []policy.Budget `json:"budgets,omitzero"`
	Refusal   string          `json:"refusal,omitzero"`
	Rules     []policy.Note   `json:"rules,omitzero"`
}

func (c *checker) check(ctx context.Context, output []byte, line int) error {
	verdicts, err := c.lens.Check(ctx, output)
	for _, v := range verdicts {
		row := checkRow{Line: line, ID: v.Call.ID, Tool: v.Call.Name}
		if line > 0 {
			c.out.text("line %d: ", line)
		}
		if r := v.Call.Refusal; r != nil {
			c.code = max(c.code, exitRefused)
			row.Stage, row.Pointer, row.Error = r.Stage, &r.Pointer, r.Message
			c.out.row(row, "not admitted at stage %s: %s\n", r.Stage, r.Message)
			continue
		}
		d := v.Decision
		row.Admitted, row.Digest, row.Arguments, row.Defaults = true, v.Digest, v.Effect.Args, v.Defaults
		row.Class, row.Action, row.Reasons = d.Class.String(), d.Action, list(d.Reasons)
		if denied := d.Err(); denied != nil {
			c.code, row.Refusal = max(c.code, exitRefused), refusal.Of(denied)
			if errors.Is(denied, policy.ErrFailed) {
				row.Reasons = []string{denied.Error()}
			}
		}
		if row.Budgets = d.Budgets; c.explain {
			row.Rules = c.matched(ctx, v)
		}
		c.out.row(row, "%s: %s %s\n", row.Class, row.Tool, row.Arguments)
		if d.Class == policy.Unknown {
			c.out.text("  no rule matches, so it would wait for approval\n")
		}
		for _, path := range v.Effect.Paths {
			c.out.text("  leads to %s\n", path)
		}
		if row.Defaults != nil {
			c.out.text("  with the defaults %s\n", row.Defaults)
		}
		for _, reason := range row.Reasons {
			c.out.text("  %s\n", reason)
		}
		for _, budget := range row.Budgets {
			c.out.text("  %s\n", budget.String())
		}
		for _, rule := range row.Rules {
			c.out.text("  %s:%d: %s matched\n", rule.File, rule.Line, rule.Rule)
		}
	}
	return err
}

// matched passes over errors, which the decision has reported if they matter.
func (c *checker) matched(ctx context.Context, v lens.Verdict) []policy.Note {
	notes, _ := c.rules.Explain(ctx, v.Input)
	if v.Rewritten != nil {
		more, _ := c.rules.Explain(ctx, *v.Rewritten)
		notes = append(notes, slices.DeleteFunc(more, func(note policy.Note) bool { return slices.Contains(notes, note) })...)
	}
	return list(notes)
}
