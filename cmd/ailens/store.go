package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/authority"
)

func (a *app) storeCommand() *cobra.Command {
	return group("store", "Set a store up, or make it safe after a restore", &cobra.Command{
		Use:     "migrate",
		Short:   "Create the store's tables, so that hosts need no right to",
		Example: "  ailens store migrate --store postgres://admin@db.example.com/lens",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := a.openStore(cmd.Context())
			if err == nil {
				a.out.text("The store is ready.\n")
			}
			return err
		},
	}, &cobra.Command{
		Use:   "revoke-all",
		Short: "Revoke every open request, and with it every unused grant",
		Long: `A store that was restored from a backup, or a replica that was promoted, may show
as open a request that has run since. Run this before any host uses it.`,
		Example: "  ailens store revoke-all",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.revokeAll(cmd.Context()) },
	})
}

func (a *app) revokeAll(ctx context.Context) error {
	requests, err := a.openAuthority(ctx)
	if err != nil {
		return err
	}
	by, err := a.home.Owner()
	if err != nil {
		return err
	}
	n, err := requests.RevokeAll(ctx, by)
	a.out.row(struct {
		Revoked int `json:"revoked"`
	}{n}, "Open requests revoked: %d\n", n)
	return err
}

func (a *app) tracePruneCommand() *cobra.Command {
	var olderThan string
	cmd := &cobra.Command{
		Use:   "prune --older-than AGE",
		Short: "Delete finished runs in which nothing has happened for some time",
		Long: `Prune keeps every request that is open, running or outcome-unknown. Idempotency keys
go with their runs, so choose an age that is longer than any redelivery can take.`,
		Example: "  ailens trace export > archive.jsonl\n  ailens trace prune --older-than 90d",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			age, err := parseAge(olderThan)
			if err != nil || age < 0 {
				return fmt.Errorf("--older-than is %q, and must be an age such as 90d or 12h", olderThan)
			}
			requests, err := a.openAuthority(cmd.Context())
			if err != nil {
				return err
			}
			n, err := requests.Prune(cmd.Context(), age)
			a.out.row(struct {
				Pruned int `json:"pruned"`
			}{n}, "Runs pruned: %d\n", n)
			return err
		},
	}
	cmd.Flags().StringVar(&olderThan, "older-than", "", "an `age` such as 90d or 12h")
	return cmd
}

func parseAge(text string) (time.Duration, error) {
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseUint(number, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err
	}
	return time.ParseDuration(text)
}

func (a *app) resolveCommand() *cobra.Command {
	var outcome, note string
	cmd := &cobra.Command{Args: cobra.MaximumNArgs(1)}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch state := authority.State(outcome); {
		case len(args) == 0 && outcome == "":
			return a.listRequests(cmd.Context(), (*authority.Authority).Unresolved, "No job's outcome is unknown.\n")
		case len(args) == 0 || state != authority.Completed && state != authority.Failed:
			return errors.New("name a request, and say what became of it: --outcome completed or --outcome failed")
		}
		return a.resolve(cmd.Context(), strings.ToUpper(args[0]), authority.State(outcome), note)
	}
	cmd.Use, cmd.Short = "resolve [ID]", "List the jobs whose outcome is unknown, or record what became of one"
	cmd.Example = "  ailens resolve\n" + `  ailens resolve 01JG5Z3T9QK8M4W2XH7B6N0RCD --outcome completed --note "the bank shows it"`
	cmd.Flags().StringVar(&outcome, "outcome", "", "completed or failed")
	cmd.Flags().StringVar(&note, "note", "", "how you know; it stands as the job's result")
	return cmd
}

func (a *app) resolve(ctx context.Context, id string, outcome authority.State, note string) error {
	requests, err := a.openAuthority(ctx)
	if err != nil {
		return err
	}
	if err := (homeApprover{a, requests}).Resolve(ctx, id, outcome, note); err != nil {
		return err
	}
	req, err := requests.Get(ctx, id)
	if err == nil {
		a.out.row(rowOf(req), "Request %s is %s.\n", req.ID, req.State)
	}
	return err
}
