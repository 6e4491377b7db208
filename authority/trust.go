package authority

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ailens/ailens/internal/textfile"
)

// Trust says whose grants count. It is asked at every start that needs a grant,
// while all other writers wait, so it must answer quickly and not use the store.
type Trust interface {
	Approvers() (Approvers, error)
}

// An Approver is a public key and the person it stands for.
type Approver struct {
	Key    string   `json:"key"` // Ed25519, in unpadded URL-safe base64
	Name   string   `json:"name"`
	Groups []string `json:"groups,omitempty"`
	// Vouches lets the key sign for any person and group, as a chat bot's must.
	Vouches bool `json:"vouches,omitempty"`
	// Withdrawn, if set, says that this entry can start nothing. A trace in which its
	// grants were used before that time still verifies. To take a group from a key,
	// withdraw its entry and add another.
	Withdrawn time.Time `json:"withdrawn,omitzero"`
}

// Approvers is a fixed [Trust].
type Approvers []Approver

// Approvers returns the list itself.
func (list Approvers) Approvers() (Approvers, error) { return list, nil }

// A TrustFile is the path of a file that [ParseApprovers] reads. It is read each
// time, so removing a key takes effect at once. A missing file trusts no one.
type TrustFile string

// Approvers reads the file.
func (path TrustFile) Approvers() (Approvers, error) {
	text, err := os.ReadFile(string(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	list, err := ParseApprovers(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return list, nil
}

const approverTag = "ailens-approver-v1"

// String returns the approver as a line for [ParseApprovers].
func (a Approver) String() string {
	fields := []string{approverTag, a.Key, a.Name}
	if len(a.Groups) > 0 {
		fields = append(fields, "groups="+strings.Join(a.Groups, ","))
	}
	if a.Vouches {
		fields = append(fields, "vouches")
	}
	if !a.Withdrawn.IsZero() {
		fields = append(fields, "withdrawn="+a.Withdrawn.UTC().Format(time.RFC3339Nano))
	}
	return strings.Join(fields, " ")
}

// ParseApprovers reads one approver a line, passing over blank lines and
// comments, which start with #:
//
//	ailens-approver-v1 KEY NAME [groups=A,B] [vouches] [withdrawn=TIME]
//
// A key may be listed again, on other terms, below a line that is withdrawn.
func ParseApprovers(text []byte) (Approvers, error) {
	decoded, err := textfile.Decode(text)
	if err != nil {
		return nil, err
	}
	var list Approvers
	listed, inForce := map[string]bool{}, map[string]int{} // entries; keys, with their lines
	for i, line := range strings.Split(decoded, "\n") {
		fields := strings.Fields(line)
		if comment := slices.IndexFunc(fields, func(f string) bool { return f[0] == '#' }); comment >= 0 {
			fields = fields[:comment]
		}
		if len(fields) == 0 {
			continue
		}
		a, err := parseApprover(fields)
		switch {
		case err != nil:
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		case listed[a.String()]:
			continue
		case inForce[a.Key] > 0:
			return nil, fmt.Errorf(`line %d: the same key is on line %d, on other terms; remove one, or add "withdrawn=TIME" to the earlier`, i+1, inForce[a.Key])
		case a.Withdrawn.IsZero():
			inForce[a.Key] = i + 1
		}
		list, listed[a.String()] = append(list, a), true
	}
	return list, nil
}

// parseApprover never quotes the key, in case it was given a private one.
func parseApprover(fields []string) (Approver, error) {
	if len(fields) < 3 || !strings.EqualFold(fields[0], approverTag) {
		return Approver{}, fmt.Errorf("expected %q, a public key and a name", approverTag)
	}
	if key, err := keyEncoding.DecodeString(fields[1]); err != nil || len(key) != ed25519.PublicKeySize {
		return Approver{}, errors.New("the key is not 32 bytes in unpadded URL-safe base64")
	}
	a := Approver{Key: fields[1], Name: fields[2]}
	for _, option := range fields[3:] {
		name, value, _ := strings.Cut(option, "=")
		switch {
		case strings.EqualFold(name, "groups") && value != "":
			a.Groups = append(a.Groups, strings.FieldsFunc(value, func(r rune) bool { return r == ',' })...)
		case strings.EqualFold(option, "vouches"):
			a.Vouches = true
		case strings.EqualFold(name, "withdrawn"):
			if a.Withdrawn, _ = time.Parse(time.RFC3339, strings.ToUpper(value)); a.Withdrawn.IsZero() {
				return Approver{}, fmt.Errorf("%.40q is not a time such as 2027-01-31T12:00:00Z", value)
			}
		default:
			return Approver{}, fmt.Errorf(`%.40q is none of "groups=A,B", "vouches" and "withdrawn=TIME"; names and groups have no spaces`, option)
		}
	}
	return a, nil
}
