package authority

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/trace"
)

// keyEncoding is how keys and signatures are written.
var keyEncoding = base64.RawURLEncoding.Strict()

// SignedBytes returns what a grant's signature covers: all of it but the signature.
func SignedBytes(g trace.Grant) []byte {
	var parts [][]byte
	expires := g.Expires.UTC().Format(time.RFC3339Nano)
	for _, field := range append([]string{g.ID, g.Request, g.Digest, g.Opened, expires, g.Key, g.Subject}, g.Groups...) {
		parts = append(parts, []byte(field))
	}
	return []byte(canon.Sum("ailens grant v1", parts...))
}

// CheckSignature checks that a grant was signed by the key that it names. It
// does not ask whether that key is trusted; [Approvers.Check] does both.
func CheckSignature(g trace.Grant) error {
	key, _ := keyEncoding.DecodeString(g.Key)
	signature, _ := keyEncoding.DecodeString(g.Signature)
	if len(key) != ed25519.PublicKeySize || !ed25519.Verify(key, SignedBytes(g), signature) {
		return fmt.Errorf("%w: the grant's signature is wrong", ErrUntrustedApprover)
	}
	return nil
}

// Check checks that a grant was signed by one of the approvers, and claims to be
// from no one, and no group, that its key may not speak for. A withdrawn entry
// counts only for a grant that a trace shows to have been used before then.
func (list Approvers) Check(g trace.Grant) error {
	if len(list) == 0 {
		return fmt.Errorf("%w: no approver's key is trusted here, so that of %.80q is not", ErrUntrustedApprover, g.Subject)
	}
	err := fmt.Errorf("%w: the key of %.80q is not among the trusted ones", ErrUntrustedApprover, g.Subject)
	for _, a := range list {
		if a.Key != g.Key {
			continue
		}
		if err = a.covers(g); err == nil {
			return CheckSignature(g)
		}
	}
	return err
}

func (a Approver) covers(g trace.Grant) error {
	switch {
	case !a.Withdrawn.IsZero() && (g.Used.IsZero() || !g.Used.Before(a.Withdrawn)):
		return fmt.Errorf("%w: the key of %q was withdrawn at %s", ErrUntrustedApprover, a.Name, a.Withdrawn.Format(time.RFC3339))
	case a.Vouches:
		return nil
	case g.Subject != a.Name:
		return fmt.Errorf("%w: the key of %q may not speak for %.80q", ErrUntrustedApprover, a.Name, g.Subject)
	case slices.ContainsFunc(g.Groups, func(group string) bool { return !slices.Contains(a.Groups, group) }):
		return fmt.Errorf("%w: %q is not trusted as a member of all of %.80q", ErrUntrustedApprover, a.Name, g.Groups)
	}
	return nil
}
