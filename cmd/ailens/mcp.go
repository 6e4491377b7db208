package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/internal/visible"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/mcp"
)

func (a *app) mcpCommand() *cobra.Command {
	var flags serverFlags
	var opts mcp.Options
	var name, policyPath, notify string
	cmd := &cobra.Command{
		Use:   "mcp [flags] -- COMMAND...",
		Short: "Gate the tool calls to an MCP server",
		Long: `Put this in front of a server's command in your MCP client's configuration. Tool
calls then go through your policy, and wait for "ailens approve" where it says so.
With no policy, every call waits. The policy is reloaded when it changes.`,
		Example: `  ailens mcp --policy ~/policy -- npx -y @modelcontextprotocol/server-filesystem ~/work
  ailens mcp --url https://mcp.example.com/mcp --header 'Authorization: Bearer ${TOKEN}'`,
		RunE: func(cmd *cobra.Command, command []string) error {
			ctx, stop := context.WithCancel(cmd.Context())
			defer stop()
			s, err := flags.server(command)
			if err != nil {
				return err
			}
			rules, err := openPolicy(policyPath)
			if err == nil {
				err = a.openStore(ctx)
			}
			if err != nil {
				return err
			}
			if rules != nil {
				go rules.Watch(ctx, reportReload)
			}
			cfg := lens.Config{Store: a.store, Policy: rules, Approvers: a.home.Trust(), Target: cmp.Or(name, s.target)}
			if opts.Folders = s.folders; s.folders != nil {
				opts.Protected = a.protected(policyPath)
			}
			if opts.Wait == 0 {
				opts.Wait = -1
			}
			if notify != "" {
				opts.Notify = func(res lens.Result) { a.notify(ctx, notify, res) }
			}
			return mcp.Proxy(ctx, mcp.Stdio(), s.transport, cfg, &opts)
		},
	}
	flags.addTo(cmd)
	policyFlag(cmd, &policyPath)
	cmd.Flags().StringVar(&name, "name", "", "the target that policy and approvals see (default: the command and its folder, or the URL)")
	cmd.Flags().DurationVar(&opts.Wait, "wait", 45*time.Second, "how long a call stays open for approval")
	cmd.Flags().DurationVar(&opts.Timeout, "timeout", 5*time.Minute, "how long the server may be silent with a request unanswered")
	cmd.Flags().StringVar(&notify, "notify", "", "a shell `command` to run when a request opens; see $AILENS_REQUEST, $AILENS_TOOL and $AILENS_MESSAGE")
	cmd.Flags().BoolVar(&opts.Observe, "observe", false, "let every call through and record its content, to write a policy from")
	return cmd
}

func reportReload(err error) {
	if err != nil {
		slog.Error("the policy changed but does not load, so the old one stays", "error", err)
	} else {
		slog.Info("the policy was reloaded")
	}
}

// notify runs the person's command. What it is told goes in its environment and
// never into its text, since the server chose the tool's name.
func (a *app) notify(ctx context.Context, command string, res lens.Result) {
	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	if runtime.GOOS == "windows" { // cmd.exe would paste a variable into the line
		cmd = exec.CommandContext(ctx, "powershell", "-NoProfile", "-Command", command)
	}
	tool := visible.Text(res.Effect.Tool)
	cmd.Env = append(os.Environ(),
		"AILENS_HOME="+string(a.home), "AILENS_STORE="+a.address(),
		"AILENS_REQUEST="+res.Request, "AILENS_TOOL="+tool, "AILENS_TARGET="+visible.Text(res.Effect.Target),
		fmt.Sprintf("AILENS_MESSAGE=A call to %s awaits you: ailens approve %s", tool, res.Request))
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr // standard output is the client's
	if err := cmd.Run(); err != nil && ctx.Err() == nil {
		slog.Error("the --notify command failed", "error", err)
	}
}
