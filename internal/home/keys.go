package home

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/internal/textfile"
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

// AddTrust trusts approvers on new terms. An earlier entry for the same key that
// allowed more stays, withdrawn, so that what it approved still verifies.
func (h Home) AddTrust(approvers authority.Approvers) error {
	lines, err := h.readTrust()
	if err != nil {
		return err
	}
	for _, a := range approvers {
		lines = slices.DeleteFunc(lines, func(l *trustLine) bool { return l.Key == a.Key && supersedes(a, l.Approver) })
		for _, l := range lines {
			if l.Key == a.Key {
				l.withdraw()
			}
		}
		lines = append(lines, &trustLine{Approver: a, text: a.String()})
	}
	return h.writeTrust(lines)
}

// supersedes reports whether a passes every grant that old does.
func supersedes(a, old authority.Approver) bool {
	lost := slices.ContainsFunc(old.Groups, func(group string) bool { return !slices.Contains(a.Groups, group) })
	return a.Withdrawn.IsZero() && (a.Vouches || !old.Vouches && a.Name == old.Name && !lost)
}

// WithdrawTrust withdraws the keys with a name or value, and returns their entries.
func (h Home) WithdrawTrust(nameOrKey string) (authority.Approvers, error) {
	return h.editTrust(nameOrKey, (*trustLine).withdraw)
}

// RemoveTrust forgets the keys with a name or value, and returns their entries.
func (h Home) RemoveTrust(nameOrKey string) (authority.Approvers, error) {
	return h.editTrust(nameOrKey, func(l *trustLine) { l.removed = true })
}

// editTrust edits every entry of the keys that have, or have had, a name or value.
func (h Home) editTrust(nameOrKey string, edit func(*trustLine)) (edited authority.Approvers, err error) {
	lines, err := h.readTrust()
	named := map[string]bool{}
	for _, l := range lines {
		if l.Key != "" && (l.Name == nameOrKey || l.Key == nameOrKey) {
			named[l.Key] = true
		}
	}
	for _, l := range lines {
		if named[l.Key] {
			edit(l)
			edited = append(edited, l.Approver)
		}
	}
	if edited == nil {
		return nil, err
	}
	return edited, h.writeTrust(lines)
}

// A trustLine is a line of the trusted keys as its author wrote it, and its entry if it has one.
type trustLine struct {
	authority.Approver
	text    string
	removed bool
}

func (l *trustLine) withdraw() {
	if l.Withdrawn.IsZero() {
		l.Withdrawn = time.Now().UTC()
		l.text = l.String() + comment.FindString(l.text)
	}
}

var comment = regexp.MustCompile(`\s+#.*`)

func (h Home) readTrust() (lines []*trustLine, err error) {
	data, err := os.ReadFile(string(h.Trust()))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if _, err := authority.ParseApprovers(data); err != nil { // an edit might miss a key's line
		return nil, fmt.Errorf("%s: %w", h.Trust(), err)
	}
	text, _ := textfile.Decode(data)
	for line := range strings.Lines(text) {
		l := &trustLine{text: strings.TrimSuffix(line, "\n")}
		if entry, _ := authority.ParseApprovers([]byte(line)); len(entry) == 1 {
			l.Approver = entry[0]
		}
		lines = append(lines, l)
	}
	return lines, nil
}

func (h Home) writeTrust(lines []*trustLine) error {
	var text []byte
	for _, l := range lines {
		if !l.removed {
			text = fmt.Appendln(text, l.text)
		}
	}
	return write(string(h.Trust()), text, true)
}
