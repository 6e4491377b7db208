package c2pa

import (
	"cmp"
	"crypto/x509"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/veraison/go-cose"
)

// A sign1 is a COSE_Sign1 structure.
type sign1 struct {
	_           struct{} `cbor:",toarray"`
	Protected   []byte
	Unprotected headers
	Payload     []byte // always detached: it is the claim
	Signature   []byte
}

type headers struct {
	Alg         cose.Algorithm  `cbor:"1,keyasint"`
	Critical    cbor.RawMessage `cbor:"2,keyasint"`
	Chain       cbor.RawMessage `cbor:"33,keyasint"`
	LegacyChain cbor.RawMessage `cbor:"x5chain"`
	ClaimStamp  stampHeader     `cbor:"sigTst"`
	Stamp       stampHeader     `cbor:"sigTst2"`
	Revocation  struct {
		OCSP [][]byte `cbor:"ocspVals"`
	} `cbor:"rVals"`
}

type stampHeader struct {
	Tokens []struct {
		Value []byte `cbor:"val"`
	} `cbor:"tstTokens"`
}

// token returns the header's token. The specification ignores a header with several.
func (h stampHeader) token() []byte {
	if len(h.Tokens) != 1 {
		return nil
	}
	return h.Tokens[0].Value
}

// covered returns the bytes that a signature, or a countersignature, is made over.
func (s *sign1) covered(context string, payload []byte) []byte {
	encoded, _ := cbor.Marshal([]any{context, s.Protected, []byte{}, payload}) // these types always encode
	return encoded
}

// checkSignature checks who signed a claim, and when (15.7 to 15.9).
func (v *validator) checkSignature(m *manifest, active bool) Code {
	if m.signatureBox == nil || m.locate(m.claim.Signature) != (place{m.label, m.signatureBox.label}) {
		return signatureMissing
	}
	s, ok := decode[sign1](m.signatureBox.payload("cbor"))
	protected, alsoOK := decode[headers](s.Protected)
	if !ok || !alsoOK || len(s.Payload) > 0 {
		return signatureMismatch
	}
	chain, ok := readChain(protected, s.Unprotected)
	if !ok || !signsClaims(chain[0]) {
		return certificateInvalid
	}
	verifier, err := cose.NewVerifier(protected.Alg, chain[0].PublicKey)
	if err != nil || protected.Critical != nil {
		return algorithmUnknown
	}
	if verifier.Verify(s.covered("Signature1", m.claimBox.payload("cbor")), s.Signature) != nil {
		return signatureMismatch
	}
	m.signed = true

	at, claimed := v.signingTime(m, &s)
	path := v.trust.signers.path(chain[0], chain[1:], at)
	if path == nil {
		v.Doubts = append(v.Doubts, v.doubt(chain, claimed))
		// Version 1 claims predate the lists of time stamp authorities, and an
		// ingredient was judged when it was used. Both are intact, but not trusted.
		if validAt(chain[0], at) || !active || m.legacy() && validAt(chain[0], claimed) {
			return Untrusted
		}
		return outsideValidity
	}
	switch revoked, known := revocation(path, slices.Concat(protected.Revocation.OCSP, s.Unprotected.Revocation.OCSP), at); {
	case revoked:
		return certificateRevoked
	case !known:
		v.RevocationUnchecked = true
	}
	m.signer = cmp.Or(append(slices.Clone(chain[0].Subject.Organization), chain[0].Subject.CommonName)...)
	return ""
}

// doubt names the reason why a chain leads to no anchor.
func (v *validator) doubt(chain []*x509.Certificate, claimed time.Time) string {
	heldAt := func(at time.Time) bool { return !at.IsZero() && v.trust.signers.path(chain[0], chain[1:], at) != nil }
	switch stamped := heldAt(claimed); {
	case v.trust.Empty():
		return "no-trust-list"
	case stamped && v.trust.stampers.pool == nil:
		return "no-time-stamp-list"
	case stamped:
		return "untrusted-time-stamp"
	case heldAt(chain[0].NotBefore) || heldAt(chain[0].NotAfter):
		return "signer-expired"
	}
	return "untrusted-signer"
}

// readChain returns the signer's certificate and those that came with it.
func readChain(protected, unprotected headers) (chain []*x509.Certificate, ok bool) {
	a, b := protected.Chain, unprotected.Chain
	if a == nil && b == nil {
		a, b = protected.LegacyChain, unprotected.LegacyChain
	}
	if a != nil && b != nil {
		return nil, false // two credentials
	}
	header := slices.Concat(a, b)
	list, ok := decode[[][]byte](header)
	if !ok {
		only, _ := decode[[]byte](header)
		list = [][]byte{only}
	}
	return parseCertificates(list)
}

// signingTime returns the time at which to judge the signer's certificate: that
// of a trusted time stamp, or else the present. Claimed is the time of an intact
// stamp from any authority, or zero.
func (v *validator) signingTime(m *manifest, s *sign1) (at, claimed time.Time) {
	type proof struct{ token, subject []byte }
	var proofs []proof
	if token := s.Unprotected.Stamp.token(); token != nil {
		signature, _ := cbor.Marshal(s.Signature)
		proofs = append(proofs, proof{token, s.covered("CounterSignature", signature)})
	}
	if response := s.Unprotected.ClaimStamp.token(); response != nil {
		proofs = append(proofs, proof{tokenOf(response), s.covered("CounterSignature", m.claimBox.payload("cbor"))})
	}
	for _, token := range v.stamps[m.label] {
		// Some signers stamp the whole structure, and not only its signature.
		proofs = append(proofs, proof{token, s.Signature}, proof{token, m.signatureBox.payload("cbor")})
	}
	for _, p := range proofs[:min(len(proofs), maxProofs)] {
		stamp, ok := readStamp(p.token, p.subject)
		if !ok {
			continue
		}
		if claimed = stamp.time; v.trust.stampers.path(stamp.signer, stamp.others, stamp.time) != nil {
			return stamp.time, claimed
		}
	}
	return v.now, claimed
}
