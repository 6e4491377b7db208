package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/internal/authoring"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/trace"
)

func (a *app) policyCommand() *cobra.Command {
	cmd := group("policy", "Start, check, test, compare and build policies",
		a.policyInitCommand(), a.policyCheckCommand(), a.policyTestCommand(), a.policyDiffCommand(), a.policyBuildCommand())
	cmd.Example = "  ailens policy init --tools tools.json > policy.rego\n  ailens policy check policy.rego --tools tools.json"
	return cmd
}

func (a *app) policyInitCommand() *cobra.Command {
	var flags serverFlags
	var toolsFile, saveTools string
	cmd := &cobra.Command{
		Use:   "init [--tools FILE | --url URL | -- COMMAND...]",
		Short: "Print a commented starter policy for a list of tools or a live server",
		Example: "  ailens policy init --tools tools.json > policy.rego\n" +
			"  ailens policy init --save-tools tools.json -- npx -y @modelcontextprotocol/server-filesystem . > policy.rego",
		RunE: func(cmd *cobra.Command, command []string) error {
			var tools []admission.Tool
			if (toolsFile == "") == (flags.url == "" && len(command) == 0) {
				return errors.New("name the tools in one way: --tools FILE, a server's --url, or its command after --")
			}
			s, err := flags.server(command)
			if toolsFile != "" {
				tools, err = readTools(toolsFile)
			} else if err == nil {
				tools, err = s.definitions(cmd.Context())
			}
			if err != nil {
				return err
			}
			if saveTools != "" {
				list, err := admission.MCP.Marshal(tools)
				if err == nil {
					err = os.WriteFile(saveTools, append(list, '\n'), 0o644)
				}
				if err != nil {
					return err
				}
			}
			starter := authoring.Starter(tools)
			a.out.row(map[string]string{"policy": starter}, "%s", laidOut(starter))
			return nil
		},
	}
	flags.addTo(cmd)
	toolsFlag(cmd, &toolsFile)
	cmd.Flags().StringVar(&saveTools, "save-tools", "", "also write the definitions to this `file`, for check")
	return cmd
}

// onPolicy returns a command about one policy, named by its argument or by --policy.
// One that does not load has failed its check; one that is not there could not be checked.
func onPolicy(run func(context.Context, authoring.Policies) error) *cobra.Command {
	var path string
	var govern bool
	cmd := &cobra.Command{
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path = cmp.Or(append(args, path, ".")...)
			if _, err := os.Stat(path); err != nil {
				return err
			}
			p, err := authoring.Open(path, govern)
			if err != nil {
				return failedCheck{err}
			}
			return run(cmd.Context(), p)
		},
	}
	cmd.Flags().StringVar(&path, "policy", "", "`path` of a Rego file, folder or bundle, in place of the argument")
	cmd.Flags().BoolVar(&govern, "govern", false, "take the lens.govern rules of a folder that also has lens.act")
	return cmd
}

// printNotes fails if any note is of a problem.
func (a *app) printNotes(notes []policy.Note) (code exitCode) {
	for _, note := range notes {
		a.out.row(note, "%s:%d: %s: %s\n", note.File, note.Line, note.Rule, cmp.Or(note.Problem, "ok"))
		if note.Problem != "" {
			code = exitRefused
		}
	}
	return code
}

func (a *app) policyCheckCommand() *cobra.Command {
	var toolsFile string
	cmd := onPolicy(func(_ context.Context, p authoring.Policies) error {
		if p.Govern != nil {
			a.out.text("The Govern policy loads.\n")
		}
		switch {
		case p.Act == nil && toolsFile != "":
			return errors.New("--tools is for a policy in package lens.act")
		case p.Act == nil:
			return nil
		case toolsFile == "":
			a.out.text("The policy loads. Give --tools to compare it with the tools.\n")
			return nil
		}
		tools, err := readTools(toolsFile)
		if err != nil {
			return err
		}
		schemas := map[string]json.RawMessage{}
		for _, tool := range tools {
			schemas[tool.Name] = tool.InputSchema
		}
		notes, err := policy.Lint(p.Act, schemas)
		if err == nil && len(notes) == 0 {
			a.out.text("The policy loads, and fits the %d tools.\n", len(tools))
		}
		return cmp.Or(err, a.printNotes(notes).orNil())
	})
	cmd.Use, cmd.Short = "check [PATH] [--tools FILE]", "Find misspelt tools and arguments, and rules that input can silence"
	cmd.Example = "  ailens policy check policy.rego --tools tools.json\n  ailens policy check govern.rego"
	toolsFlag(cmd, &toolsFile)
	return cmd
}

func (a *app) policyTestCommand() *cobra.Command {
	cmd := onPolicy(func(ctx context.Context, p authoring.Policies) error {
		notes, err := p.First().Test(ctx)
		if err == nil && len(notes) == 0 {
			err = errors.New("no test_ rule was found; *_test.rego files are read when the policy is a folder")
		}
		if err != nil {
			return failedCheck{err}
		}
		return a.printNotes(notes).orNil()
	})
	cmd.Use, cmd.Short, cmd.Example = "test [PATH]", "Run a policy's test_ rules", "  ailens policy test policy/"
	return cmd
}

func (a *app) policyBuildCommand() *cobra.Command {
	var file string
	cmd := onPolicy(func(_ context.Context, p authoring.Policies) error {
		var bundle bytes.Buffer
		err := p.First().WriteBundle(&bundle)
		if err == nil {
			err = os.WriteFile(file, bundle.Bytes(), 0o644)
		}
		if err == nil {
			a.out.row(map[string]string{"bundle": file}, "Wrote %s.\n", file)
			if p.Act != nil && p.Govern != nil {
				warn(errors.New("the lens.govern rules are not in it; build those with --govern"))
			}
		}
		return err
	})
	cmd.Use, cmd.Short = "build [PATH]", "Write a standard OPA bundle"
	cmd.Example = "  ailens policy build policy/ -o bundle.tar.gz\n" +
		"  opa eval --strict-builtin-errors -b bundle.tar.gz -i input.json data.lens.act.decision"
	cmd.Flags().StringVarP(&file, "output", "o", "bundle.tar.gz", "the `file` to write")
	return cmd
}

func (a *app) policyDiffCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "diff OLD NEW FILE",
		Short: "Replay the calls in a trace, and list each decision that would change",
		Long: `Only calls that were recorded with their content can be replayed, such as those of
"ailens mcp --observe". The others are counted.`,
		Example: "  ailens trace export > calls.jsonl\n  ailens policy diff policy/ draft/ calls.jsonl",
		Args:    cobra.ExactArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			before, err1 := policy.Open(args[0])
			after, err2 := policy.Open(args[1])
			if err := errors.Join(err1, err2); err != nil {
				return err
			}
			return readInput(cmd.Context(), args[2], func(r io.Reader) error {
				tally, err := authoring.Diff(cmd.Context(), before, after, trace.Read(r), func(c authoring.Change) {
					a.out.row(c, "%s  %s %s\n  was %s\n  now %s\n", c.Run, c.Tool, c.Arguments, c.Old.String(), c.New.String())
				})
				if err == nil {
					a.out.row(tally, "%d calls replayed, %d would change; %d not replayable, having no content.\n", tally.Replayed, tally.Changed, tally.NotReplayable)
				}
				return err
			})
		},
	}
}
