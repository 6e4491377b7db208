package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/console"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/trace"
)

func (a *app) serveCommand() *cobra.Command {
	var port uint16
	var readOnly bool
	var toolsFile, policyPath string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Answer requests and read the trace in a browser",
		Long: `Serve prints a link to the console, and serves it on the loopback until it is
interrupted. Whoever has the link can approve in your name.

Given the host's own tools and policy, it also lets you edit a request's arguments.`,
		Example: "  ailens serve\n  ailens serve --port 7077 --tools tools.json --policy policy.rego",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			requests, err := a.openAuthority(ctx)
			if err != nil {
				return err
			}
			cfg := console.Config{Store: a.store, Approvers: a.home.Trust()}
			if !readOnly {
				cfg.Approver = homeApprover{a, requests}
			}
			if toolsFile != "" {
				cfg.Editor, err = newStandIn(ctx, a.store, toolsFile, policyPath)
			} else if policyPath != "" {
				err = errors.New("--policy is for deciding edits, which also needs --tools")
			}
			if err != nil {
				return err
			}
			page, err := console.New(cfg)
			if err != nil {
				return err
			}
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", port))
			if err != nil {
				return err
			}
			defer listener.Close()
			link := page.Link("http://" + listener.Addr().String())
			a.out.row(struct {
				URL string `json:"url"`
			}{link}, "The console is at\n\n  %s\n\nKeep the link to yourself. Ctrl-C stops it.\n", link)
			if err := a.out.flush(); err != nil {
				return err
			}
			server := &http.Server{Handler: page, ReadHeaderTimeout: 10 * time.Second}
			defer context.AfterFunc(ctx, func() { _ = server.Close() })()
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.Uint16Var(&port, "port", 0, "the `port` to listen on (default: a free one)")
	flags.BoolVar(&readOnly, "read-only", false, "show requests and runs, and answer nothing")
	flags.StringVar(&toolsFile, "tools", "", "`file` of the host's tool definitions, to admit edits")
	flags.StringVar(&policyPath, "policy", "", "`path` of the host's policy, to decide edits")
	cmd.MarkFlagsMutuallyExclusive("read-only", "tools")
	return cmd
}

// A homeApprover answers as the approve, reject, revoke and resolve commands do.
type homeApprover struct {
	app      *app
	requests *authority.Authority
}

func (h homeApprover) answer(ctx context.Context, id string, answer func(console.Approver) error) error {
	req, err := h.requests.Get(ctx, id)
	if err != nil {
		return err
	}
	approver, err := h.app.issuer(req)
	if err != nil {
		return err
	}
	return answer(approver)
}

func (h homeApprover) Approve(ctx context.Context, id, digest string) error {
	return h.answer(ctx, id, func(as console.Approver) error { return as.Approve(ctx, id, digest) })
}

func (h homeApprover) Reject(ctx context.Context, id, reason string) error {
	return h.answer(ctx, id, func(as console.Approver) error { return as.Reject(ctx, id, reason) })
}

func (h homeApprover) Revoke(ctx context.Context, id string) error {
	return h.answer(ctx, id, func(as console.Approver) error { return as.Revoke(ctx, id) })
}

// Resolve signs nothing, and so needs no key.
func (h homeApprover) Resolve(ctx context.Context, id string, outcome authority.State, note string) error {
	by, err := h.app.home.Owner()
	if err != nil {
		return err
	}
	return h.requests.Resolve(ctx, id, by, outcome, note)
}

// A standIn edits requests for a host in another process. It does so only where it
// would judge as that host did: with the same definition of the tool, the same policy,
// and no files to look at. Anything else could withdraw a good request for an edit
// that the host then refuses.
type standIn struct {
	store    authority.Store
	requests *authority.Authority
	tools    []admission.Tool
	registry *admission.Registry
	rules    *policy.Policy
	digest   string // of the rules
}

func newStandIn(ctx context.Context, store authority.Store, toolsFile, policyPath string) (*standIn, error) {
	s := &standIn{store: store, requests: authority.New(store, nil), registry: admission.NewRegistry(nil)}
	var err error
	if s.tools, err = readTools(toolsFile); err != nil {
		return nil, err
	}
	if err := s.registry.Add(s.tools...); err != nil {
		warn(fmt.Errorf("%s: %w", toolsFile, err))
	}
	if s.rules, err = openPolicy(policyPath); err == nil && s.rules.Reads("paths") {
		err = errors.New("the policy reads input.paths, which only the host can resolve, so edits cannot be decided here")
	}
	s.digest = s.rules.Decide(ctx, policy.Input{}).Digest // every decision names it
	return s, err
}

func (s *standIn) CanEdit(ctx context.Context, req authority.Request) bool {
	if req.Paths != nil || req.Definition == "" || req.Definition != s.registry.Definition(req.Tool) {
		return false
	}
	same := false
	for e, err := range s.requests.Events(ctx, req.ID) {
		if err != nil {
			return false
		} else if e.Type == trace.PolicyDecided {
			same = trace.DataOf[trace.Decision](e).Policy == s.digest
		}
	}
	return same
}

func (s *standIn) Edit(ctx context.Context, id string, args json.RawMessage) (lens.Result, error) {
	req, err := s.requests.Get(ctx, id)
	if err != nil {
		return lens.Result{}, err
	}
	cfg := lens.Config{
		Store: s.store, Policy: s.rules, Target: req.Target,
		AuthorityLimits: authority.Limits{RequestTTL: req.Expires.Sub(req.Created), GrantTTL: req.GrantTTL},
	}
	if i := slices.IndexFunc(s.tools, func(tool admission.Tool) bool { return tool.Name == req.Tool }); i >= 0 {
		cfg.Tools = []lens.Tool{{Tool: s.tools[i]}}
	}
	l, err := lens.New(cfg)
	if err != nil {
		return lens.Result{}, err
	}
	return l.Edit(ctx, id, args)
}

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
