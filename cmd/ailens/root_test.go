package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func newRoot() *cobra.Command { return (&app{out: newOutput(io.Discard)}).root() }

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		if !sub.Hidden {
			eachCommand(sub, visit)
		}
	}
}

// invocation matches "ailens ..." where a shell would run it, up to the end of that command.
var invocation = regexp.MustCompile(`(?m)(?:^\s*|\| |<\()ailens ([^|>)#\n]*)`)

// parse checks that each use of the command in a text would be understood, and
// returns which commands those are.
func parse(t *testing.T, text string) (commands []string) {
	t.Helper()
	for _, match := range invocation.FindAllStringSubmatch(text, -1) {
		root := newRoot()
		eachCommand(root, func(cmd *cobra.Command) {
			cmd.RunE = func(*cobra.Command, []string) error {
				commands = append(commands, cmd.CommandPath())
				return nil
			}
		})
		if root.SetArgs(splitCommand(match[1])); execute(t.Context(), root) != nil {
			t.Errorf("%q is not understood", match[0])
		}
	}
	return commands
}

func TestEveryCommandHasHelpWithAnExampleThatParses(t *testing.T) {
	manual, err := os.ReadFile("../../docs/command.md")
	if err != nil {
		t.Fatal(err)
	}
	count := 0
	eachCommand(newRoot(), func(cmd *cobra.Command) {
		count++
		shown := strings.Join(parse(t, cmd.Example), "\n")
		if cmd.Short == "" || !strings.Contains(shown, cmd.CommandPath()) {
			t.Errorf("%s lacks a summary, or an example of itself", cmd.CommandPath())
		}
		if cmd.HasParent() && !regexp.MustCompile("`([a-z]+ )?"+cmd.Name()+"[ `]").Match(manual) {
			t.Errorf("docs/command.md lacks %s", cmd.CommandPath())
		}
	})
	if count < 40 {
		t.Errorf("found only %d commands", count)
	}
}

func TestCommandLinesInTheDocsParse(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	count := 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(text, -1) {
			count += len(parse(t, strings.ReplaceAll(string(block[1]), "\\\n", "")))
		}
	}
	if err != nil || count < 20 {
		t.Errorf("found %d command lines: %v", count, err)
	}
}
