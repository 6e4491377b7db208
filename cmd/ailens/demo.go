package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/internal/demo"
	"github.com/ailens/ailens/internal/home"
)

func (a *app) demoCommand() *cobra.Command {
	var traceFile string
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Watch a call be held, approved and run once, with no set-up",
		Example: "  ailens demo --trace demo.jsonl\n  ailens trace verify demo.jsonl",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "ailens-demo-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			store, err := home.Home(dir).OpenStore(cmd.Context(), "")
			if err != nil {
				return err
			}
			defer store.Close()

			a.out.text("%-9s %-7s\n", "step", "effects")
			export, err := demo.Run(cmd.Context(), store, func(s demo.Step) {
				a.out.row(s, "%-9s %-7d  %s\n", s.Name, s.Effects, s.Detail)
			})
			if err != nil || traceFile == "" {
				return err
			}
			return os.WriteFile(traceFile, export, 0o600)
		},
	}
	cmd.Flags().StringVar(&traceFile, "trace", "", "keep the trace in this `file`")
	return cmd
}
