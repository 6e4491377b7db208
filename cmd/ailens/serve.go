package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/lens/console"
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
