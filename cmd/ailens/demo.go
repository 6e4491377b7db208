package main

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/internal/demo"
	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/lens/model"
)

func (a *app) demoCommand() *cobra.Command {
	var traceFile string
	var flags modelFlags
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Watch all four modes at work, with no set-up",
		Example: "  ailens demo --trace demo.jsonl\n  ailens trace inspect demo.jsonl\n  ailens demo --model http://localhost:11434",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			worker, err := flags.worker()
			if worker == nil && err == nil {
				a.out.text("No model runs here: this replays a recorded trace of a scripted one. --model URL runs it live.\n\n")
				worker, err = demo.Recorded()
			}
			if err != nil {
				return err
			}
			a.out.text("%-10s %s\n", "step", "effects")
			export, err := runDemo(cmd.Context(), worker, func(s demo.Step) {
				a.out.row(s, "%-10s %d  %s\n", s.Name, s.Effects, s.Detail)
				_ = a.out.Flush() // an error stays, and is reported on exit
			})
			if errors.Is(err, demo.ErrFailed) {
				err = failedCheck{err}
			}
			if export != nil && traceFile != "" {
				err = cmp.Or(os.WriteFile(traceFile, export, 0o600), err)
			}
			return err
		},
	}
	flags.addTo(cmd)
	cmd.Flags().StringVar(&traceFile, "trace", "", "keep the trace in this `file`")
	return cmd
}

// runDemo plays the scenario in a temporary home.
func runDemo(ctx context.Context, worker model.Worker, report func(demo.Step)) (export []byte, err error) {
	dir, err := os.MkdirTemp("", "ailens-demo-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	store, err := home.Home(dir).OpenStore(ctx, "")
	if err != nil {
		return nil, err
	}
	defer store.Close()
	return demo.Scenario{Store: store, Model: worker, Report: report}.Run(ctx)
}
