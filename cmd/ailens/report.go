package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens/console"
)

func (a *app) traceReportCommand() *cobra.Command {
	var keys string
	cmd := &cobra.Command{
		Use:   "report [FILE]",
		Short: "Write a trace as one HTML page that needs no server",
		Long: `Report verifies a trace file, or else the store's trace, and writes the console's view
of it to standard output. The page holds all that the trace does, captured content too.`,
		Example: "  ailens trace report > report.html\n  ailens trace report trace.jsonl --keys ~/.config/ailens > report.html",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if a.out.json {
				return errors.New("a report is HTML, so --json does not apply; see ailens trace inspect")
			} else if cmd.Flags().Changed("keys") && keys == "" {
				return errors.New("--keys is empty")
			}
			name, open := "the store", a.openExport
			if len(args) > 0 {
				name, open = args[0], func(ctx context.Context) (io.ReadCloser, error) { return openInput(ctx, args[0]) }
			}
			in, err := open(cmd.Context())
			if err != nil {
				return err
			}
			defer in.Close()
			var trusted authority.Approvers
			if keys != "" {
				trusted, err = readTrusted(keys)
			} else if len(args) == 0 {
				trusted, err = a.home.Trust().Approvers()
			}
			if err != nil {
				return err
			}
			if err := console.Report(a.out, in, trusted); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&keys, "keys", "", "`path` of a file of trusted keys, or of a home")
	return cmd
}

// openExport reads the whole of the store's trace.
func (a *app) openExport(ctx context.Context) (io.ReadCloser, error) {
	requests, err := a.openAuthority(ctx)
	if err != nil {
		return nil, err
	}
	r, w := io.Pipe()
	go func() {
		_, err := requests.Export(ctx, w, "")
		w.CloseWithError(err)
	}()
	return r, nil
}
