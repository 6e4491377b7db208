package home

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
)

// Key returns the approver's key, making one if there is none: for the given
// name, or else the account's. In a home that has no trusted keys yet, the key
// becomes the first.
func (h Home) Key(name string) (issuer.Key, error) {
	path := h.path("approver.key")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = write(path, issuer.NewKey(cmp.Or(strings.TrimSpace(name), accountName())).Secret(), false); err == nil {
			text, err = os.ReadFile(path) // another process may have got there first
		}
	}
	if err != nil {
		return issuer.Key{}, err
	}
	key, err := issuer.ParseKey(text)
	if err != nil {
		return issuer.Key{}, fmt.Errorf("%s: %w", path, err)
	}
	if h.Fresh() {
		err = write(string(h.Trust()), []byte(key.Public().String()+"\n"), false)
	}
	return key, err
}

// Owner returns the name on the approver's key, or else the account's. It makes no
// key, since an acting host's home must not hold one.
func (h Home) Owner() (string, error) {
	if _, err := os.Stat(h.path("approver.key")); errors.Is(err, fs.ErrNotExist) {
		return accountName(), nil
	}
	key, err := h.Key("")
	if err != nil {
		return "", err
	}
	return key.Public().Name, nil
}

func accountName() string {
	if account, err := user.Current(); err == nil && account.Username != "" {
		return account.Username
	}
	return "approver"
}

// Fresh reports whether nobody has said yet whom the home trusts.
func (h Home) Fresh() bool {
	_, err := os.Stat(string(h.Trust()))
	return errors.Is(err, fs.ErrNotExist)
}

// AddTrust trusts approvers, in place of any earlier entries for their keys.
func (h Home) AddTrust(approvers authority.Approvers) error {
	_, err := h.editTrust(approvers, func(old authority.Approver) bool {
		return slices.ContainsFunc(approvers, func(a authority.Approver) bool { return a.Key == old.Key })
	})
	return err
}

// WithdrawTrust marks the keys with a name or value as withdrawn, and returns them.
func (h Home) WithdrawTrust(nameOrKey string) (authority.Approvers, error) {
	keys, err := h.Trust().Approvers()
	if err != nil {
		return nil, err
	}
	keys = slices.DeleteFunc(keys, func(a authority.Approver) bool { return a.Name != nameOrKey && a.Key != nameOrKey })
	for i := range keys {
		keys[i].Withdrawn = cmp.Or(keys[i].Withdrawn, time.Now().UTC())
	}
	return keys, h.AddTrust(keys)
}

// RemoveTrust forgets the keys with a name or value, and returns them.
func (h Home) RemoveTrust(nameOrKey string) (authority.Approvers, error) {
	return h.editTrust(nil, func(a authority.Approver) bool { return a.Name == nameOrKey || a.Key == nameOrKey })
}

// editTrust keeps the file's other lines, comments included, as they are.
func (h Home) editTrust(add authority.Approvers, remove func(authority.Approver) bool) (removed authority.Approvers, err error) {
	text, err := os.ReadFile(string(h.Trust()))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var kept strings.Builder
	for line := range strings.Lines(string(text)) {
		if entry, _ := authority.ParseApprovers([]byte(line)); len(entry) == 1 && remove(entry[0]) {
			removed = append(removed, entry[0])
		} else {
			fmt.Fprintln(&kept, strings.TrimRight(line, "\r\n"))
		}
	}
	for _, a := range add {
		fmt.Fprintln(&kept, a)
	}
	if len(add)+len(removed) == 0 {
		return nil, nil
	}
	return removed, write(string(h.Trust()), []byte(kept.String()), true)
}
