package specimen

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"time"

	"golang.org/x/crypto/ocsp"
)

const year = 365 * 24 * time.Hour

// An Authority issues certificates, time stamps and revocation answers. Like
// those on C2PA's own list, it has a P-384 key.
type Authority struct{ identity }

type identity struct {
	cert *x509.Certificate
	key  crypto.Signer
}

// NewAuthority returns an authority that nothing trusts yet.
func NewAuthority() *Authority {
	key := must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))
	root := template("Specimen Root")
	root.IsCA, root.BasicConstraintsValid, root.KeyUsage = true, true, x509.KeyUsageCertSign
	return &Authority{identity{root, key}.issue(root, key)}
}

// PEM returns the trust list that holds this authority.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.cert.Raw})
}

func template(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject: pkix.Name{Organization: []string{name}}, KeyUsage: x509.KeyUsageDigitalSignature,
		NotBefore: time.Now().Add(-10 * year), NotAfter: time.Now().Add(10 * year),
	}
}

func (issuer identity) issue(cert *x509.Certificate, key crypto.Signer) identity {
	if key == nil {
		key = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	}
	der := must(x509.CreateCertificate(rand.Reader, cert, issuer.cert, key.Public(), issuer.key))
	return identity{must(x509.ParseCertificate(der)), key}
}

func (a *Authority) helper(name string, purpose x509.ExtKeyUsage) identity {
	cert := template(name)
	cert.ExtKeyUsage = []x509.ExtKeyUsage{purpose}
	return a.issue(cert, nil)
}

func (a *Authority) answer(cert *x509.Certificate, status int) []byte {
	responder := a.helper("Specimen Responder", x509.ExtKeyUsageOCSPSigning)
	return must(ocsp.CreateResponse(a.cert, responder.cert, ocsp.Response{
		Status: status, SerialNumber: cert.SerialNumber, Certificate: responder.cert,
		ThisUpdate: time.Now(), NextUpdate: time.Now().Add(year), RevokedAt: cert.NotBefore,
	}, responder.key))
}

// der encodes a constructed value whose members are values or raw encodings.
func der(class, tag int, members ...any) asn1.RawValue {
	value := asn1.RawValue{Class: class, Tag: tag, IsCompound: true}
	for _, member := range members {
		value.Bytes = append(value.Bytes, must(asn1.Marshal(member))...)
	}
	return value
}

func sequence(members ...any) asn1.RawValue {
	return der(asn1.ClassUniversal, asn1.TagSequence, members...)
}
func set(members ...any) asn1.RawValue    { return der(asn1.ClassUniversal, asn1.TagSet, members...) }
func tagged(members ...any) asn1.RawValue { return der(asn1.ClassContextSpecific, 0, members...) }

// stamp returns an RFC 3161 token which says that subject existed at a time.
func (a *Authority) stamp(subject []byte, at time.Time) asn1.RawValue {
	type oid = asn1.ObjectIdentifier
	var (
		sha        = sequence(oid{2, 16, 840, 1, 101, 3, 4, 2, 1})
		ecdsaSHA   = sequence(oid{1, 2, 840, 10045, 4, 3, 2})
		signedData = oid{1, 2, 840, 113549, 1, 7, 2}
		tstInfo    = oid{1, 2, 840, 113549, 1, 9, 16, 1, 4}
	)
	clock := a.helper("Specimen Clock", x509.ExtKeyUsageTimeStamping)
	when := asn1.RawValue{FullBytes: must(asn1.MarshalWithParams(at.UTC(), "generalized"))}
	info := must(asn1.Marshal(sequence(1, oid{1, 2, 3}, sequence(sha, sum(subject)), 1, when)))
	digest := sequence(oid{1, 2, 840, 113549, 1, 9, 4}, set(sum(info)))
	signature := must(clock.key.Sign(rand.Reader, sum(must(asn1.Marshal(set(digest)))), crypto.SHA256))
	id := sequence(asn1.RawValue{FullBytes: clock.cert.RawIssuer}, clock.cert.SerialNumber)
	return sequence(signedData, tagged(sequence(
		3, set(sha), sequence(tstInfo, tagged(info)), tagged(asn1.RawValue{FullBytes: clock.cert.Raw}),
		set(sequence(1, id, sha, tagged(digest), ecdsaSHA, signature)),
	)))
}

func sum(parts ...[]byte) []byte {
	h := sha256.New()
	for _, part := range parts {
		h.Write(part)
	}
	return h.Sum(nil)
}
