// Command ailens checks tool calls against a policy, answers the requests that
// await a person, and exports and verifies their trace. Run it with no arguments
// for help.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/refusal"
	"github.com/ailens/ailens/internal/visible"
	"github.com/ailens/ailens/trace"
)

// An exitCode is the error of a command that has already said what went wrong.
type exitCode int

const (
	exitRefused exitCode = 1 // something was refused, or failed its check
	exitBroken  exitCode = 2 // the command could not run
)

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// orNil returns the code as a command's error.
func (c exitCode) orNil() error {
	if c == 0 {
		return nil
	}
	return c
}

// A failedCheck is an error that exits with 1, as a refusal does.
type failedCheck struct{ error }

func (f failedCheck) Unwrap() error { return f.error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal is not caught
	a := &app{out: newOutput(os.Stdout)}
	err := a.root().ExecuteContext(ctx)
	os.Exit(int(a.exit(errors.Join(err, a.close()))))
}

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
	flags := root.PersistentFlags()
	flags.StringVar(&a.homeDir, "home", "", "`folder` of the store and keys (default $AILENS_HOME, or ailens in your config folder)")
	flags.StringVar(&a.storeURL, "store", "", "path or postgres:// `URL` of another store (default $AILENS_STORE)")
	flags.BoolVar(&a.out.json, "json", false, "print one JSON object a line")
	root.AddCommand(
		a.demoCommand(),
		a.checkCommand(),
		a.pendingCommand(),
		a.approveCommand(),
		a.rejectCommand(),
		a.revokeCommand(),
		a.serveCommand(),
		a.resolveCommand(),
		a.storeCommand(),
		a.keyCommand(),
		a.understandCommand(),
		a.askCommand(),
		a.mcpCommand(),
		a.policyCommand(),
		a.exploreCommand(),
		a.governCommand(),
		a.trustCommand(),
		a.traceCommand(),
		a.browserCommand(),
		a.doctorCommand(),
	)
	return root
}

// group returns a command that only holds others.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short,
		Args: cobra.NoArgs, // or a misspelt subcommand would exit with 0
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

// exit reports a command's error and returns its exit status.
func (a *app) exit(err error) exitCode {
	code, reported := errors.AsType[exitCode](err)
	if err != nil && !reported {
		_, failed := errors.AsType[failedCheck](err)
		if code = exitBroken; failed || errors.Is(err, authority.ErrRefused) || errors.Is(err, trace.ErrInvalid) {
			code = exitRefused
			a.out.row(struct {
				Refusal string `json:"refusal,omitempty"`
				Error   string `json:"error"`
			}{refusal.Of(err), err.Error()}, "")
		}
		defer warn(err)
	}
	if err := a.out.flush(); err != nil {
		warn(err)
		return exitBroken
	}
	return code
}

func warn(err error) { fmt.Fprintln(os.Stderr, "ailens:", visible.Lines(err.Error())) }
