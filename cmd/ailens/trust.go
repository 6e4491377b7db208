package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/policy/aiorigin"
)

const (
	officialLists = "https://raw.githubusercontent.com/c2pa-org/conformance-public/main/trust-list"
	maxListBytes  = 4 << 20
)

func (a *app) trustCommand() *cobra.Command {
	var from string
	update := &cobra.Command{
		Use:   "update",
		Short: "Download C2PA's trust lists into the home",
		Long: `Update fetches the lists of signers and of time stamp authorities that govern uses.
Unless both arrive whole, the home keeps those that it had.`,
		Example: "  ailens trust update",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.updateLists(cmd.Context(), from) },
	}
	update.Flags().StringVar(&from, "from", officialLists, "`URL` of the folder that holds the lists")
	return group("trust", "Manage whose content credentials are trusted", update)
}

func (a *app) updateLists(ctx context.Context, from string) error {
	if err := a.openHome(); err != nil {
		return err
	}
	names := []string{home.SignerList, home.TimeStamperList}
	lists := make([][]byte, len(names))
	for i, name := range names {
		var err error
		if lists[i], err = download(ctx, strings.TrimSuffix(from, "/")+"/"+name); err == nil {
			err = new(aiorigin.Trust).AddSigners(lists[i])
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	for i, name := range names {
		if err := a.home.SaveList(name, lists[i]); err != nil {
			return err
		}
		row := struct {
			File         string `json:"file"`
			Certificates int    `json:"certificates"`
		}{a.home.List(name), bytes.Count(lists[i], []byte("-----BEGIN CERTIFICATE-----"))}
		a.out.row(row, "%s: certificates: %d\n", row.File, row.Certificates)
	}
	return nil
}

// secureOnly refuses each request, redirected ones too, whose answer could be
// changed on the way.
type secureOnly struct{}

func (secureOnly) RoundTrip(req *http.Request) (*http.Response, error) {
	if !secure(req.URL) {
		return nil, errors.New("a trust list must come over https, or over http from this machine")
	}
	return http.DefaultTransport.RoundTrip(req)
}

func secure(u *url.URL) bool {
	return u.Scheme == "https" || u.Scheme == "http" && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}

func download(ctx context.Context, address string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	res, err := (&http.Client{Transport: secureOnly{}, Timeout: time.Minute}).Do(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", req.URL.Redacted(), res.Status)
	}
	list, err := io.ReadAll(io.LimitReader(res.Body, maxListBytes+1))
	if len(list) > maxListBytes {
		return nil, fmt.Errorf("it is over the limit of %d bytes", maxListBytes)
	}
	return list, err
}

// addLists passes each named file to add. With none, it takes the home's list, if any.
func (a *app) addLists(add func([]byte) error, files []string, own string) error {
	if _, err := os.Stat(a.home.List(own)); len(files) == 0 && !errors.Is(err, fs.ErrNotExist) {
		files = []string{a.home.List(own)}
	}
	for _, file := range files {
		list, err := readUpTo(file, maxListBytes)
		if err != nil {
			return err
		}
		if err := add(list); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}
