package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/trace"
)

func (a *app) traceCommand() *cobra.Command {
	cmd := group("trace", "List, export and verify what happened",
		a.traceListCommand(),
		a.traceExportCommand(),
		a.traceVerifyCommand(),
		a.traceSummaryCommand(),
		a.traceInspectCommand(),
		a.traceReportCommand(),
		a.tracePruneCommand(),
	)
	cmd.Example = "  ailens trace export > trace.jsonl\n  ailens trace verify trace.jsonl"
	return cmd
}

func (a *app) traceListCommand() *cobra.Command {
	var limit int
	var before string
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List runs, newest first",
		Example: "  ailens trace list --limit 10",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if limit < 1 {
				return fmt.Errorf("--limit is %d, and must be at least 1", limit)
			}
			store, err := a.openAuthority(cmd.Context())
			if err != nil {
				return err
			}
			ids, err := store.Runs(cmd.Context(), strings.ToUpper(before), limit+1)
			for _, id := range ids[:min(limit, len(ids))] {
				row := struct {
					ID string `json:"id"`
					trace.Summary
				}{ID: id}
				for e, err := range store.Events(cmd.Context(), id) {
					if err != nil {
						return err
					}
					row.Add(e)
				}
				a.out.row(row, "%s  %s  %-18s %s\n", id, row.Started.Local().Format(time.RFC3339), string(row.Outcome), cmp.Or(row.Tool, "-"))
			}
			if len(ids) > limit {
				defer fmt.Fprintf(os.Stderr, "There are more: ailens trace list --before %s\n", ids[limit-1])
			}
			return cmp.Or(err, a.out.flush())
		},
	}
	cmd.Flags().IntVar(&limit, "limit", 100, "how many runs to list")
	cmd.Flags().StringVar(&before, "before", "", "list only runs older than this `id`")
	return cmd
}

func (a *app) traceExportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export [ID]",
		Short: "Write one run, or all, as JSON Lines",
		Long: `Export writes the events to standard output, and the export's head to standard
error. Keep the head elsewhere: with it, verify shows that the file was not rewritten.`,
		Example: "  ailens trace export > trace.jsonl",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			store, err := a.openAuthority(cmd.Context())
			if err != nil {
				return err
			}
			head, err := store.Export(cmd.Context(), a.out, strings.ToUpper(strings.Join(args, "")))
			if err = cmp.Or(err, a.out.flush()); err == nil {
				fmt.Fprintln(os.Stderr, "head", head)
			}
			return err
		},
	}
}

func (a *app) traceVerifyCommand() *cobra.Command {
	opts := trace.VerifyOptions{CheckGrant: authority.CheckSignature}
	var keys string
	cmd := &cobra.Command{
		Use:     "verify FILE",
		Short:   "Check that an export is whole, and that nothing in it ran without the right to",
		Example: "  ailens trace verify trace.jsonl --head 5d1e… --keys ~/.config/ailens",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// An unset variable in a script must not turn the check off.
			for name, value := range map[string]string{"head": opts.Head, "keys": keys} {
				if cmd.Flags().Changed(name) && value == "" {
					return fmt.Errorf("--%s is empty", name)
				}
			}
			if keys != "" {
				trusted, err := readTrusted(keys)
				if err != nil {
					return err
				}
				opts.CheckGrant = trusted.Check
			}
			return readInput(cmd.Context(), args[0], func(r io.Reader) error {
				report, err := trace.Verify(r, opts)
				if err == nil {
					a.printReport(report, opts.Head != "", keys != "" && report.Granted > 0)
				}
				return err
			})
		},
	}
	cmd.Flags().StringVar(&opts.Head, "head", "", "the `hash` that export printed")
	cmd.Flags().StringVar(&keys, "keys", "", "`path` of a file of trusted keys, or of a home")
	return cmd
}

func readTrusted(path string) (authority.Approvers, error) {
	file := authority.TrustFile(path)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		file = home.Home(path).Trust()
	}
	if _, err := os.Stat(string(file)); err != nil {
		return nil, err
	}
	return file.Approvers()
}

func (a *app) printReport(report trace.Report, byHead, byKeys bool) {
	row := struct {
		trace.Report
		Anchors []string `json:"anchors"`
	}{report, []string{}}
	var verdict laidOut
	if byHead {
		row.Anchors = append(row.Anchors, "head")
		verdict += "Anchored by the saved head: this is the file that was exported.\n"
	}
	if byKeys {
		row.Anchors = append(row.Anchors, "keys")
		verdict += sprintf("Anchored by trusted keys: each of the %d approvals used is genuine.\n", report.Granted)
	}
	a.out.row(row, "Consistent: %d events in %d runs, %d unfinished. Head %s.\n%s", report.Events, report.Runs, report.Unfinished, report.Head,
		cmp.Or(verdict, "Not anchored: whoever can write this file could have made it up. See --head and --keys.\n"))
}
