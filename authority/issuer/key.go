package issuer

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/textfile"
	"github.com/ailens/ailens/trace"
)

// A Key is a private key and the name of its owner. Printing or encoding one
// never shows the secret; only [Key.Secret] does. The zero value signs nothing.
type Key struct {
	name    string
	private func() ed25519.PrivateKey // out of the reach of fmt and reflection
}

const secretTag = "ailens-secret-v1"

var encoding = base64.RawURLEncoding.Strict()

// NewKey makes a key for a person. Spaces in the name become hyphens.
func NewKey(name string) Key {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return keyFrom(seed, strings.Join(strings.Fields(name), "-"))
}

func keyFrom(seed []byte, name string) Key {
	private := ed25519.NewKeyFromSeed(seed)
	return Key{name, func() ed25519.PrivateKey { return private }}
}

// ParseKey reads what [Key.Secret] wrote.
func ParseKey(text []byte) (Key, error) {
	decoded, err := textfile.Decode(text)
	if err != nil {
		return Key{}, err
	}
	fields := strings.Fields(decoded)
	if len(fields) != 3 || !strings.EqualFold(fields[0], secretTag) {
		return Key{}, fmt.Errorf("not a private key: expected %q, the key and a name", secretTag)
	}
	seed, err := encoding.DecodeString(fields[1])
	if err != nil || len(seed) != ed25519.SeedSize {
		return Key{}, errors.New("the private key is not 32 bytes in unpadded URL-safe base64")
	}
	return keyFrom(seed, fields[2]), nil
}

// Secret returns the key as a line of text, to be kept where only its owner can
// read it.
func (k Key) Secret() []byte {
	if k.private == nil {
		return nil
	}
	return fmt.Appendf(nil, "%s %s %s\n", secretTag, encoding.EncodeToString(k.private().Seed()), k.name)
}

// Public returns the half of the key that others may have.
func (k Key) Public() authority.Approver {
	if k.private == nil {
		return authority.Approver{}
	}
	return authority.Approver{Key: encoding.EncodeToString(k.private()[ed25519.SeedSize:]), Name: k.name}
}

func (k Key) sign(g trace.Grant) trace.Grant {
	g.Key = k.Public().Key
	g.Signature = encoding.EncodeToString(ed25519.Sign(k.private(), authority.SignedBytes(g)))
	return g
}
