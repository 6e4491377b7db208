package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/lens/browser"
)

// profileFlags name the browsers that a command is about.
type profileFlags struct {
	browsers []string
	dir      string
}

func (f *profileFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.browsers, "browser", nil, "`names` among chrome, chromium, edge and brave (default: as installed, or else those that you have used)")
	cmd.Flags().StringVar(&f.dir, "user-data-dir", "", "the `folder` that you start the browser with, if not its own")
}

func (f *profileFlags) profiles(installed []browser.Profile) (chosen []browser.Profile, _ error) {
	all, err := browser.Profiles()
	if err != nil && f.dir == "" {
		return nil, err
	}
	for _, name := range f.browsers {
		i := slices.IndexFunc(all, func(p browser.Profile) bool { return strings.EqualFold(p.Browser, name) })
		if i < 0 {
			return nil, fmt.Errorf("--browser takes chrome, chromium, edge or brave, not %q", name)
		}
		chosen = append(chosen, all[i])
	}
	switch {
	case f.dir != "" && len(chosen) > 1:
		return nil, errors.New("--user-data-dir is for one browser")
	case f.dir != "":
		p := append(chosen, all...)[0]
		if p.Dir, err = filepath.Abs(f.dir); chosen == nil {
			p.Browser = "custom"
		}
		return []browser.Profile{p}, err
	case chosen != nil:
		return chosen, nil
	case installed != nil:
		return installed, nil
	}
	return slices.DeleteFunc(all, func(p browser.Profile) bool { _, err := os.Stat(p.Dir); return err != nil }), nil
}

var errNoBrowser = errors.New("no profile of Chrome, Chromium, Edge or Brave was found: start one once, or use --browser or --user-data-dir")

func (a *app) openSetup(f *profileFlags) (browser.Setup, []browser.Profile, error) {
	if err := a.openHome(); err != nil {
		return browser.Setup{}, nil, err
	}
	dir, err1 := filepath.Abs(filepath.Join(string(a.home), "browser"))
	setup := browser.Setup{Dir: dir}
	installed, err2 := setup.Installed()
	profiles, err3 := f.profiles(installed.Profiles)
	return setup, profiles, errors.Join(err1, err2, err3)
}

// keepFlags gives each flag that is left out its value from the last install, so that
// an upgrade never puts a laxer policy, or another store, in the place of yours.
func (a *app) keepFlags(cmd *cobra.Command, setup browser.Setup) error {
	installed, err := setup.Installed()
	newModel := cmd.Flags().Changed("model")
	for _, word := range installed.Command {
		name, value, _ := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		flag := cmd.Flags().Lookup(name)
		if flag == nil || flag.Changed || name == "home" || name == "store" && a.address() != "" || newModel && strings.HasPrefix(name, "model") {
			continue
		}
		err = errors.Join(err, flag.Value.Set(value))
		if slices.Contains([]string{"store", "policy", "govern-policy", "corpus", "model"}, name) {
			a.out.text("Keeping --%s from the last install; --%[1]s= drops it.\n", name)
		}
	}
	return err
}

type profileRow struct {
	Browser   string `json:"browser"`
	Profile   string `json:"profile"`
	Extension string `json:"extension"`
}

func (a *app) installCommand() *cobra.Command {
	var where profileFlags
	var flags hostFlags
	cmd := &cobra.Command{
		Use: "install", Short: "Write the extension, and tell your browsers of its host",
		Example: "  ailens browser install\n  ailens browser install --model http://localhost:11434 --corpus ~/notes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			setup, profiles, err := a.openSetup(&where)
			if err != nil {
				return err
			} else if len(profiles) == 0 {
				return errNoBrowser
			}
			if err := a.keepFlags(cmd, setup); err != nil {
				return err
			}
			command, err := a.hostCommandLine(&flags)
			if err == nil {
				_, err = a.hostConfig(cmd.Context(), &flags) // here, where its error can be read
			}
			if err == nil {
				err = setup.Install(command, profiles...)
			}
			if err != nil {
				return err
			}
			for _, p := range profiles {
				a.out.row(profileRow{p.Browser, p.Dir, setup.Extension()}, "Registered the host with %s, in %s\n", p.Browser, p.Dir)
			}
			a.out.text("\nOpen chrome://extensions, turn on Developer mode, press Load unpacked and choose\n  %s\nIf it is loaded already, press Reload.\n", setup.Extension())
			return nil
		},
	}
	where.addTo(cmd)
	flags.addTo(cmd)
	return cmd
}

func (a *app) uninstallCommand() *cobra.Command {
	var where profileFlags
	cmd := &cobra.Command{
		Use: "uninstall", Short: "Undo install; the store and keys stay",
		Example: "  ailens browser uninstall",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			setup, profiles, err := a.openSetup(&where)
			if err != nil {
				return err
			}
			removed, deleted, err := setup.Uninstall(profiles...)
			for _, p := range removed {
				a.out.row(profileRow{p.Browser, p.Dir, setup.Extension()}, "Removed the host from %s, in %s\n", p.Browser, p.Dir)
			}
			if deleted {
				a.out.text("Deleted the extension's folder. Remove AI Lens in chrome://extensions too, which deletes your chats.\n")
			} else if err == nil && removed == nil {
				a.out.text("It is not installed there, so nothing was removed.\n")
			}
			return err
		},
	}
	where.addTo(cmd)
	return cmd
}

func (a *app) doctorCommand() *cobra.Command {
	var where profileFlags
	cmd := &cobra.Command{
		Use: "doctor", Short: "Say what is missing from your set-up",
		Example: "  ailens doctor",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			setup, profiles, err := a.openSetup(&where)
			if err != nil {
				return err
			}
			var code exitCode
			check := func(name string, err error, fix string, needed bool) {
				row := struct {
					Check   string `json:"check"`
					OK      bool   `json:"ok"`
					Problem string `json:"problem,omitempty"`
					Fix     string `json:"fix,omitempty"`
				}{Check: name, OK: err == nil}
				if err == nil {
					a.out.row(row, "ok       %s\n", name)
					return
				}
				word := "note"
				if row.Problem, row.Fix = err.Error(), fix; needed {
					word, code = "missing", exitRefused
				}
				a.out.row(row, "%-8s %s: %s\n         try: %s\n", word, name, err, fix)
			}
			const install = "ailens browser install"
			_, err = a.openAuthority(cmd.Context())
			check("store", err, "check --home and --store", true)
			check("approver's key", a.checkKey(), "ailens key --help", true)
			_, err = os.Stat(a.home.List(home.SignerList))
			if errors.Is(err, os.ErrNotExist) {
				err = errors.New("there is none, so no content credential is trusted")
			}
			check("C2PA trust list", err, "ailens trust update", false)
			check("extension", setup.CheckExtension(), install, true)
			check("host", setup.CheckHost(cmd.Context()), install, true)
			if len(profiles) == 0 {
				check("browser", errNoBrowser, install+" --browser chrome", true)
			}
			for _, p := range profiles {
				check(p.Browser, setup.CheckProfile(p), install, true)
			}
			return code.orNil()
		},
	}
	where.addTo(cmd)
	return cmd
}

func (a *app) checkKey() error {
	key, err := a.home.Key("")
	if err != nil {
		return err
	}
	trusted, err := a.home.Trust().Approvers()
	if err == nil && !slices.ContainsFunc(trusted, func(entry authority.Approver) bool { return entry.Key == key.Public().Key }) {
		err = errors.New("this home does not trust its own key")
	}
	return err
}
