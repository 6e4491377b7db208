package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/internal/demo"
	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/lens/browser"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/policy/aiorigin"
)

func (a *app) browserCommand() *cobra.Command {
	return group("browser", "Set up the Chromium extension", a.installCommand(), a.uninstallCommand(), a.hostCommand())
}

// hostFlags are given to install, which hands them on to the host.
type hostFlags struct {
	policy, governPolicy, corpus string
	createTimeout                time.Duration
	model                        modelFlags
}

func (f *hostFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.policy, "policy", "", "`path` of your own policy for page tools, which becomes the default")
	flags.StringVar(&f.governPolicy, "govern-policy", "", "`path` of your own policy for Govern, likewise")
	flags.StringVar(&f.corpus, "corpus", "", "`path` of a file or folder that Explore can search")
	flags.DurationVar(&f.createTimeout, "create-timeout", time.Minute, "how long the browser's model may make no progress in starting")
	f.model.addTo(cmd)
}

func (a *app) hostCommand() *cobra.Command {
	var flags hostFlags
	cmd := &cobra.Command{
		Use: "host ORIGIN", Short: "Serve the extension; the browser runs this", Hidden: true,
		Example: "  ailens browser host " + browser.ExtensionOrigin,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] != browser.ExtensionOrigin {
				return fmt.Errorf("the host serves only %s", browser.ExtensionOrigin)
			}
			signal.Ignore(syscall.SIGPIPE) // a closed port must leave time to record outcomes
			cfg, err := a.hostConfig(cmd.Context(), &flags)
			if err != nil {
				return err
			}
			return browser.Serve(cmd.Context(), os.Stdin, os.Stdout, cfg)
		},
	}
	flags.addTo(cmd)
	return cmd
}

func (a *app) hostConfig(ctx context.Context, f *hostFlags) (cfg browser.Config, err error) {
	requests, err := a.openAuthority(ctx)
	if err != nil {
		return cfg, err
	}
	cfg = browser.Config{
		Store: a.store, Approvers: a.home.Trust(), Approver: homeApprover{a, requests},
		SelfTest: a.playDemo, CreateTimeout: f.createTimeout,
	}
	var errs []error
	addPolicy := func(name string, p *policy.Policy, err error) {
		cfg.Policies, errs = append(cfg.Policies, browser.Choice[*policy.Policy]{Name: name, Value: p}), append(errs, err)
	}
	if f.policy != "" {
		p, err := policy.Open(f.policy)
		addPolicy("your own", p, err)
	}
	for _, rego := range browser.Rego() {
		p, err := policy.Compile(rego.Value)
		addPolicy(rego.Name, p, err)
	}

	var trust aiorigin.Trust
	errs = append(errs, a.addLists(trust.AddSigners, nil, home.SignerList), a.addLists(trust.AddTimeStampers, nil, home.TimeStamperList))
	addFilter := func(name string, p *aiorigin.Policy) {
		cfg.Filters = append(cfg.Filters, browser.Choice[aiorigin.Filter]{Name: name, Value: aiorigin.Filter{Policy: p, Trust: trust}})
	}
	if f.governPolicy != "" {
		p, err := aiorigin.Application().Open(f.governPolicy)
		addFilter("your own", p)
		errs = append(errs, err)
	}
	addFilter("standard", aiorigin.Standard())
	addFilter("strict", aiorigin.Strict())

	server, err := f.model.worker()
	if errs = append(errs, err); err == nil && server != nil {
		cfg.Models = []browser.Choice[model.Worker]{{Name: cmp.Or(f.model.opts.Model, "server"), Value: server}}
	}
	if f.corpus != "" {
		cfg.Corpus, _, err = (&corpus{paths: []string{f.corpus}}).open(ctx, nil)
		errs = append(errs, err)
	}
	return cfg, errors.Join(errs...)
}

// playDemo runs the golden scenario on the browser's model, and keeps its trace.
func (a *app) playDemo(ctx context.Context, w model.Worker, report func(string)) error {
	export, err := runDemo(ctx, w, func(s demo.Step) { report(fmt.Sprintf("%-10s %d  %s", s.Name, s.Effects, s.Detail)) })
	if export == nil {
		return err
	}
	file := filepath.Join(string(a.home), "browser-demo.jsonl")
	if err := os.WriteFile(file, export, 0o600); err != nil {
		return err
	}
	report("The trace is in " + file)
	return err
}

var holdsPassword = regexp.MustCompile(`(?i)://([^/@]*:[^/]*@|.*[?&]\w*password=)`)

// hostCommandLine returns how a browser is to start the host. It has another working
// folder and environment, so every path is made absolute.
func (a *app) hostCommandLine(f *hostFlags) ([]string, error) {
	program, err := os.Executable()
	words := []string{program, "browser", "host"}
	for _, flag := range [][2]string{
		{"home", string(a.home)}, {"store", a.address()}, {"policy", f.policy}, {"govern-policy", f.governPolicy},
		{"corpus", f.corpus}, {"model", f.model.address},
	} {
		value := flag[1]
		if holdsPassword.MatchString(value) {
			return nil, fmt.Errorf("--%s holds a password, which any user could read in the host's arguments; PostgreSQL's goes in ~/.pgpass", flag[0])
		}
		if scheme, rest, _ := strings.Cut(value, ":"); flag[0] == "store" && err == nil && (scheme == "sqlite" || scheme == "file") {
			value, err = url.PathUnescape(strings.TrimPrefix(rest, "//"))
		}
		if value != "" && err == nil && !strings.Contains(value, "://") {
			value, err = filepath.Abs(value)
		}
		if value != "" {
			words = append(words, "--"+flag[0]+"="+value)
		}
	}
	if opts := f.model.opts; f.model.address != "" {
		words = append(words, "--model-name="+opts.Model, "--model-boundary="+string(opts.Boundary),
			fmt.Sprint("--model-context=", opts.ContextChars), fmt.Sprint("--model-timeout=", opts.Timeout))
	}
	return append(words, fmt.Sprint("--create-timeout=", f.createTimeout)), err
}
