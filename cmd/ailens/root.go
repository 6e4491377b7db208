package main

import (
	"context"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "ailens",
		Short: "Stand between an AI model and real effects",
		Long: `AI Lens admits a model's tool call against a schema, decides it with your Rego
policy, holds it for your approval, runs it at most once, and traces every step.

Exit status: 0 done; 1 something was refused or failed its check; 2 it could not run.`,
		Example:       "  ailens demo",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		root.Version = info.Main.Version
	}
	// A switch needs no value, so help shows none.
	const values = "[=true|false]"
	cobra.AddTemplateFunc("plain", strings.NewReplacer(values, strings.Repeat(" ", len(values))).Replace)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), "FlagUsages |", "FlagUsages | plain |"))

	flags := root.PersistentFlags()
	flags.StringVar(&a.homeDir, "home", "", "`folder` of the store and keys (default $AILENS_HOME, or ailens in your config folder)")
	flags.StringVar(&a.storeURL, "store", "", "path or postgres:// `URL` of another store (default $AILENS_STORE)")
	flags.BoolVar(&a.out.json, "json", false, "print one JSON object a line")

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Gate tool calls:", a.demoCommand(), a.mcpCommand(), a.checkCommand(), a.policyCommand())
	section("Answer and review them:",
		a.pendingCommand(), a.approveCommand(), a.rejectCommand(), a.revokeCommand(), a.resolveCommand(), a.serveCommand(), a.traceCommand())
	section("Work with content:", a.understandCommand(), a.exploreCommand(), a.governCommand(), a.askCommand())
	section("Set up:", a.keyCommand(), a.trustCommand(), a.storeCommand(), a.browserCommand(), a.doctorCommand(), completionCommand(root))
	return root
}

// group returns a command that only holds others. Its example is that of the first.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Example: commands[0].Example,
		Args: cobra.NoArgs, // or a misspelt subcommand would exit with 0
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

// offer has a shell complete a flag with its values.
func offer[Value ~string](cmd *cobra.Command, flag string, values []Value) {
	var names []string
	for _, value := range values {
		names = append(names, string(value))
	}
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)))
}

// completionCommand stands in for cobra's own, which exits with 0 for an unknown shell.
func completionCommand(root *cobra.Command) *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print the script that lets a shell complete commands, flags and request ids",
		Example: `  source <(ailens completion bash)   # or zsh; put it in your shell's start-up file
  ailens completion fish | source
  ailens completion powershell | Out-String | Invoke-Expression`,
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		RunE: func(cmd *cobra.Command, args []string) error {
			switch out := cmd.OutOrStdout(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			default:
				return root.GenPowerShellCompletionWithDesc(out)
			}
		},
	}
}

// execute runs the command line. An error in the line itself says how to write it.
func execute(ctx context.Context, root *cobra.Command) error {
	understood := false
	cobra.EnableTraverseRunHooks = true // or a subcommand's hook would take the place of this one
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		understood = cmd.ValidateRequiredFlags() == nil && cmd.ValidateFlagGroups() == nil
		return nil
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil || understood {
		return err
	}
	usage := ""
	if !cmd.HasSubCommands() {
		usage = "Usage: " + cmd.UseLine() + "\n"
	}
	return fmt.Errorf("%s\n%sFor more: %s --help", strings.TrimSpace(err.Error()), usage, cmd.CommandPath())
}
