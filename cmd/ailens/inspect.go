package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/visible"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/trace"
)

func (a *app) traceSummaryCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "summary FILE",
		Short: "Print the measurements in a trace",
		Long: `Summary reads an export, or the bare array of {type, at, data} events that simple
browser panels save. The timings are those of the latest session and the latest
prompt. What was not measured is a dash, and is never estimated.`,
		Example: "  ailens trace export | ailens trace summary -",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var row struct {
				trace.Summary
				Verified bool `json:"verified"`
			}
			var err error
			if row.Verified, err = readEvents(cmd.Context(), args[0], row.Add); err != nil {
				return err
			}
			ms := func(value *float64) string {
				if value == nil {
					return "-"
				}
				return fmt.Sprintf("%g ms", *value)
			}
			a.out.row(row, "events            %d\nsession creation  %s\nfirst chunk       %s\ntotal prompt      %s\nlatest outcome    %s\n",
				row.Events, ms(row.SessionCreateMs), ms(row.FirstChunkMs), ms(row.TotalPromptMs), cmp.Or(string(row.Outcome), "-"))
			if !row.Verified {
				a.out.text("unverified: a bare array of events has no chain to check\n")
			}
			return nil
		},
	}
}

func (a *app) traceInspectCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "inspect FILE",
		Short:   "Show what happened in each run of a trace, and why",
		Example: "  ailens trace export 01JG5Z3T9QK8M4W2XH7B6N0RCD | ailens trace inspect -",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var order []string
			runs := map[string][]trace.Event{}
			verified, err := readEvents(cmd.Context(), args[0], func(e trace.Event) {
				if runs[e.Run] == nil {
					order = append(order, e.Run)
				}
				runs[e.Run] = append(runs[e.Run], e)
			})
			if err != nil {
				return err
			} else if !verified {
				warn(errors.New("unverified: a bare array of events has no chain to check"))
			}
			for _, id := range order {
				if in := lens.Inspect(runs[id]); a.out.json {
					a.out.row(in, "")
				} else {
					a.out.text("%s\n", describeRun(in))
				}
			}
			return nil
		},
	}
}

func readEvents(ctx context.Context, name string, each func(trace.Event)) (verified bool, err error) {
	err = readInput(ctx, name, func(r io.Reader) error {
		verified, err = trace.ReadAny(r, authority.CheckSignature, each)
		return err
	})
	return verified, err
}

func describeRun(in lens.Inspection) laidOut {
	var page strings.Builder
	fmt.Fprint(&page, sprintf("Run %s: %s\n", in.Run, string(in.Mode)))
	steps := in.Sections.Trace.Steps
	in.Sections.Trace = nil
	var sections map[string]map[string]json.RawMessage
	text, _ := json.Marshal(in.Sections) // they were read from JSON
	_ = json.Unmarshal(text, &sections)
	for name := range strings.FieldsSeq("intent evidence policy decision authority execution runtime result") {
		if sections[name] != nil {
			fmt.Fprintf(&page, "  %s\n", name)
		}
		for _, key := range slices.Sorted(maps.Keys(sections[name])) {
			value := string(sections[name][key])
			if _ = json.Unmarshal(sections[name][key], &value); value == "null" {
				value = "-"
			}
			fmt.Fprintf(&page, "    %-16s %s\n", key, visible.Text(value))
		}
	}
	fmt.Fprintln(&page, "  trace")
	for _, step := range steps {
		fmt.Fprint(&page, sprintf("    %3d %+10.1f ms  %s", step.Seq, step.OffsetMs, step.Type))
		if step.Count > 1 {
			fmt.Fprintf(&page, " × %d", step.Count)
		}
		fmt.Fprintln(&page)
	}
	return laidOut(page.String())
}
