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
	"syscall"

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

	exitPipeClosed exitCode = 141 // what a shell reports of any program whose reader has gone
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
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, stop) // a second signal is not caught
	// A closed pipe ends the command as Ctrl-C does, so that it too can clean up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	a := &app{out: newOutput(watchedWriter{os.Stdout, stop})}
	err := execute(ctx, a.root())
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	os.Exit(int(a.exit(errors.Join(err, a.close()))))
}

// exit reports a command's error and returns its exit status.
func (a *app) exit(err error) exitCode {
	if errors.Is(a.out.flush(), syscall.EPIPE) {
		return exitPipeClosed
	}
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
