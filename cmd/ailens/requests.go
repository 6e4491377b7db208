package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/internal/visible"
	"github.com/ailens/ailens/trace"
)

func (a *app) pendingCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "pending",
		Short:   "List the requests that await a person",
		Example: "  ailens pending --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.listRequests(cmd.Context(), (*authority.Authority).Pending, "Nothing awaits approval.\n")
		},
	}
}

func (a *app) listRequests(ctx context.Context, list func(*authority.Authority, context.Context) iter.Seq2[authority.Request, error], ifNone laidOut) error {
	requests, err := a.openAuthority(ctx)
	if err != nil {
		return err
	}
	for req, err := range list(requests, ctx) {
		if err != nil {
			return err
		}
		ifNone = ""
		a.out.row(rowOf(req), "%s\n", describe(req))
	}
	a.out.text("%s", ifNone)
	return nil
}

func (a *app) approveCommand() *cobra.Command {
	var digest string
	var ttl time.Duration
	var groups []string
	cmd := a.answerCommand(func(ctx context.Context, approver *issuer.Issuer, req authority.Request) error {
		if groups != nil {
			approver = approver.In(groups...)
		}
		if a.out.text("%s\nAn approval must be used within %v.\n", describe(req), cmp.Or(ttl, req.GrantTTL)); digest == "" {
			if err := a.confirm(ctx, req); err != nil {
				return err
			}
			digest = req.Digest
		}
		return approver.WithTTL(ttl).Approve(ctx, req.ID, strings.ToLower(digest))
	})
	cmd.Use, cmd.Short = "approve ID", "Show a request's exact effect, and approve it"
	cmd.Example = "  ailens approve 01JG5Z3T9QK8M4W2XH7B6N0RCD\n  ailens approve 01JG5Z3T9QK8M4W2XH7B6N0RCD --digest 9f2c… --ttl 1m"
	cmd.Flags().StringVar(&digest, "digest", "", "the `digest` of the effect that you have seen; approves without asking")
	cmd.Flags().DurationVar(&ttl, "ttl", 0, "how long the grant lasts (default: as the host asked, usually 5m)")
	cmd.Flags().StringSliceVar(&groups, "groups", nil, "approve as a member of these groups, for which the host must trust your key")
	return cmd
}

// confirm asks the person at the terminal.
func (a *app) confirm(ctx context.Context, req authority.Request) error {
	switch {
	case !req.State.Open():
		return nil // approving says why it cannot be
	case !a.out.interactive():
		return errors.New("without a terminal, name the effect that you have seen with --digest")
	}
	a.out.text("Approve exactly this, to run once? [y/N] ")
	in, err := openInput(ctx, "-")
	if err = errors.Join(err, a.out.flush()); err != nil {
		return err
	}
	defer in.Close()
	answer, _ := bufio.NewReader(in).ReadString('\n')
	if !isYes(answer) {
		a.out.text("Not approved. The request is still %s.\n", req.State)
		return cmp.Or[error](ctx.Err(), exitRefused)
	}
	return nil
}

func isYes(answer string) bool {
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

func (a *app) rejectCommand() *cobra.Command {
	var reason string
	cmd := a.answerCommand(func(ctx context.Context, approver *issuer.Issuer, req authority.Request) error {
		return approver.Reject(ctx, req.ID, reason)
	})
	cmd.Use, cmd.Short = "reject ID", "Refuse a request"
	cmd.Example = `  ailens reject 01JG5Z3T9QK8M4W2XH7B6N0RCD --reason "refund the shipping only"`
	cmd.Flags().StringVar(&reason, "reason", "", "what to tell the model")
	return cmd
}

func (a *app) revokeCommand() *cobra.Command {
	cmd := a.answerCommand(func(ctx context.Context, approver *issuer.Issuer, req authority.Request) error {
		return approver.Revoke(ctx, req.ID)
	})
	cmd.Use, cmd.Short = "revoke ID", "Take back an approval that has not been used"
	cmd.Example = "  ailens revoke 01JG5Z3T9QK8M4W2XH7B6N0RCD"
	cmd.ValidArgsFunction = cobra.NoFileCompletions // it is not for the pending ones
	return cmd
}

// answerCommand returns a command that answers one request with the home's key,
// and prints how the request then stands.
func (a *app) answerCommand(answer func(context.Context, *issuer.Issuer, authority.Request) error) *cobra.Command {
	return &cobra.Command{
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeRequest,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			requests, err := a.openAuthority(ctx)
			if err != nil {
				return err
			}
			req, err := requests.Get(ctx, strings.ToUpper(args[0]))
			if err != nil {
				return err
			}
			approver, err := a.issuer(req)
			if err == nil {
				err = answer(ctx, approver, req)
			}
			if err == nil {
				req, err = requests.Get(ctx, req.ID)
			}
			if err != nil {
				return err
			}
			a.out.row(rowOf(req), "Request %s is %s.\n", req.ID, req.State)
			if req.State == authority.Pending {
				a.out.text("It still needs more approvers, or members of its groups (see --groups).\n")
			}
			return nil
		},
	}
}

// completeRequest offers the ids of the pending requests. It creates no home.
func (a *app) completeRequest(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 5*time.Second)
	defer cancel()
	if len(args) == 0 && a.findHome() == nil && isFolder(string(a.home)) && a.openStore(ctx) == nil {
		for req, err := range authority.New(a.store, nil).Pending(ctx) {
			if err == nil {
				ids = append(ids, cobra.CompletionWithDesc(req.ID, visible.Text(req.Tool)))
			}
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

type requestRow struct {
	ID        string            `json:"id"`
	State     authority.State   `json:"state"`
	Tool      string            `json:"tool"`
	Arguments json.RawMessage   `json:"arguments"`
	Defaults  json.RawMessage   `json:"defaults,omitzero"`
	Paths     []string          `json:"paths,omitzero"`
	Digest    string            `json:"digest"`
	Reasons   []string          `json:"reasons"`
	Expires   time.Time         `json:"expires"`
	Actor     string            `json:"actor,omitzero"`
	Origin    string            `json:"origin,omitzero"`
	URL       string            `json:"url,omitzero"`
	Target    string            `json:"target,omitzero"`
	Labels    map[string]string `json:"labels,omitempty"`
	Quorums   []trace.Quorum    `json:"quorums,omitzero"`
	Repeats   string            `json:"repeats,omitzero"`
}

func rowOf(r authority.Request) requestRow {
	return requestRow{
		r.ID, r.State, r.Tool, r.Args, r.Defaults, r.Paths, r.Digest, list(r.Reasons), r.Expires,
		r.Actor, r.Origin, r.URL, r.Target, r.Labels, r.Quorums, r.Repeats,
	}
}

// describe lays out the whole of a request. Nothing is shortened: what the
// approver cannot see, they have not approved.
func describe(r authority.Request) laidOut {
	const indent = "             "
	var page strings.Builder
	fmt.Fprint(&page, sprintf("Request %s\n", r.ID))
	field := func(name, value string) {
		if value != "" {
			fmt.Fprint(&page, sprintf("  %-10s %s\n", name, value))
		}
	}
	object := func(name string, value json.RawMessage) {
		if value != nil {
			fmt.Fprintf(&page, "  %-10s %s\n", name, visible.JSON(value, indent))
		}
	}
	field("tool", r.Tool)
	object("arguments", r.Args)
	object("defaults", r.Defaults)
	for _, path := range r.Paths {
		field("leads to", path)
	}
	field("target", r.Target)
	field("page", cmp.Or(r.URL, r.Origin))
	field("actor", r.Actor)
	object("attributes", r.Attributes)
	for _, key := range slices.Sorted(maps.Keys(r.Labels)) {
		field("label", key+"="+r.Labels[key])
	}
	for _, reason := range r.Reasons {
		field("why", reason)
	}
	if r.Reasons == nil && r.State.Started() && r.Grants == nil {
		field("why", "a policy allowed it")
	} else if r.Reasons == nil {
		field("why", "no rule of a policy allows it")
	}
	for _, q := range r.Quorums {
		field("needs", strings.TrimSuffix(fmt.Sprintf("%d approving, of %s", q.Approvers, strings.Join(q.Groups, " or ")), ", of "))
	}
	for i, g := range r.Grants {
		if !slices.ContainsFunc(r.Grants[:i], func(earlier trace.Grant) bool { return earlier.Subject == g.Subject }) {
			field("approved", strings.TrimSuffix("by "+g.Subject+", of "+strings.Join(g.Groups, " and "), ", of "))
		}
	}
	if r.Repeats != "" {
		field("repeats", "this exact effect already ran, as request "+r.Repeats)
	}
	if r.State.Started() {
		field("job", r.Job+" on worker "+r.Worker)
	}
	field("edits", r.Edits)
	field("expires", r.Expires.Local().Format(time.RFC3339))
	field("digest", r.Digest)
	return laidOut(page.String())
}
