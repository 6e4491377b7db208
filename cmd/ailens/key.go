package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/authority"
)

func (a *app) keyCommand() *cobra.Command {
	cmd := group("key", "Show your public key, and choose whose approvals count",
		a.keyShowCommand(), a.keyListCommand(), a.keyTrustCommand(), a.keyUntrustCommand())
	cmd.Example = "  ailens key show > ada.pub\n  ailens key trust ada.pub"
	cmd.PersistentPreRunE = func(*cobra.Command, []string) error { return a.openHome() }
	return cmd
}

func (a *app) printApprovers(approvers authority.Approvers) {
	for _, approver := range approvers {
		a.out.row(approver, "%s\n", approver.String())
	}
}

func (a *app) keyShowCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:     "show",
		Short:   "Print your public key, making a key pair if you have none",
		Example: "  ailens key show --name ada > ada.pub",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			key, err := a.home.Key(name)
			if err != nil {
				return err
			}
			if have := key.Public().Name; name != "" && have != strings.Join(strings.Fields(name), "-") {
				return fmt.Errorf("this home already has a key, named %s", have)
			}
			a.printApprovers(authority.Approvers{key.Public()})
			return nil
		},
	}
	cmd.Flags().StringVar(&name, "name", "", "who a new key is for (default: your account's name)")
	return cmd
}

func (a *app) keyListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "Print the trusted keys",
		Example: "  ailens key list > trusted\n  ailens trace verify trace.jsonl --keys trusted",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if a.home.Fresh() {
				if _, err := a.home.Key(""); err != nil {
					return err
				}
			}
			trusted, err := a.home.Trust().Approvers()
			a.printApprovers(trusted)
			return err
		},
	}
}

func (a *app) keyTrustCommand() *cobra.Command {
	var groups []string
	var vouches bool
	cmd := &cobra.Command{
		Use:   "trust FILE",
		Short: "Trust the public keys in a file, or on standard input for -",
		Long: `Trust puts the given groups in the place of any that a key had. What it approved
on its earlier terms still verifies.`,
		Example: "  ailens key trust ada.pub --groups finance,ops",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var approvers authority.Approvers
			err := readInput(cmd.Context(), args[0], func(r io.Reader) error {
				text, err := io.ReadAll(r)
				if err == nil {
					approvers, err = authority.ParseApprovers(text)
				}
				if err == nil && len(approvers) == 0 {
					err = errors.New("it holds no key")
				}
				return err
			})
			if err != nil {
				return err
			}
			// What a key may do is for the one who trusts it to say, not its owner's file.
			for i, claimed := range approvers {
				if claimed.Groups != nil && groups == nil || claimed.Vouches && !vouches {
					warn(fmt.Errorf("%s claims groups, or to vouch, for %s; only --groups and --vouches give that", args[0], claimed.Name))
				}
				approvers[i].Groups, approvers[i].Vouches = strings.Fields(strings.Join(groups, " ")), vouches
			}
			if err = a.home.AddTrust(approvers); err == nil {
				a.printApprovers(approvers)
			}
			return err
		},
	}
	cmd.Flags().StringSliceVar(&groups, "groups", nil, "the groups that these people are in")
	cmd.Flags().BoolVar(&vouches, "vouches", false, "let these keys sign for any person and group, as a chat bot's must")
	return cmd
}

func (a *app) keyUntrustCommand() *cobra.Command {
	var forget bool
	cmd := &cobra.Command{
		Use:     "untrust NAME|KEY",
		Short:   "Withdraw a key: its unused grants no longer count, and old traces still verify",
		Example: "  ailens key untrust ada",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			untrust := a.home.WithdrawTrust
			if forget {
				untrust = a.home.RemoveTrust
			}
			removed, err := untrust(args[0])
			if err != nil {
				return err
			}
			if a.printApprovers(removed); len(removed) == 0 {
				return fmt.Errorf("no trusted key has the name or value %q", args[0])
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&forget, "forget", false, "remove a stolen key altogether, so that no trace verifies by it")
	return cmd
}
