package c2pa

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/crypto/ocsp"
)

// Trust holds the trust anchors. The zero value trusts no one.
type Trust struct{ signers, stampers anchors }

type anchors struct{ pool *x509.CertPool }

// AddSigners adds the certificates of a PEM file as anchors for claims.
func (t *Trust) AddSigners(list []byte) error { return t.signers.add(list) }

// AddStampers adds the certificates of a PEM file as anchors for time stamps.
func (t *Trust) AddStampers(list []byte) error { return t.stampers.add(list) }

// Empty reports whether no signer can be trusted.
func (t *Trust) Empty() bool { return t.signers.pool == nil }

// add changes nothing if it fails, and never changes a pool that may be in use.
func (a *anchors) add(list []byte) error {
	pool := x509.NewCertPool()
	if a.pool != nil {
		pool = a.pool.Clone()
	}
	// pem.Decode would pass over a damaged or indented certificate without a word.
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	pieces := bytes.Split(list, []byte(begin))
	if len(pieces) == 1 {
		return errors.New("it holds no PEM certificate")
	}
	line := 1
	for i, piece := range pieces[1:] {
		line += bytes.Count(pieces[i], []byte("\n"))
		body, _, whole := bytes.Cut(piece, []byte(end))
		der, err := base64.StdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(body), nil))
		if !whole || err != nil {
			return fmt.Errorf("line %d: the certificate is cut short, or is not base64", line)
		}
		cert, err := parseCertificate(der)
		if err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		pool.AddCert(cert)
	}
	a.pool = pool
	return nil
}

// path returns a chain from leaf to an anchor that held at a time, or nil.
func (a anchors) path(leaf *x509.Certificate, others []*x509.Certificate, at time.Time) []*x509.Certificate {
	if a.pool == nil { // Verify would turn to the system's roots
		return nil
	}
	intermediates := x509.NewCertPool()
	for i, cert := range others {
		// With one certificate to a name, the search cannot be made to branch.
		sameName := func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, cert.RawSubject) }
		if strong(cert) && !slices.ContainsFunc(others[:i], sameName) {
			intermediates.AddCert(cert)
		}
	}
	// Key usages are checked on the leaf alone: C2PA ignores those of authorities.
	paths, err := leaf.Verify(x509.VerifyOptions{
		Roots: a.pool, Intermediates: intermediates, CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	if err != nil {
		return nil
	}
	return paths[0]
}

var oidRSAPSS = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 10}

// parseCertificate also reads RSA keys that are marked for PSS, which crypto/x509 leaves out.
func parseCertificate(der []byte) (*x509.Certificate, error) {
	cert, err := x509.ParseCertificate(der)
	if err != nil || cert.PublicKey != nil {
		return cert, err
	}
	info, ok := unmarshal[struct {
		Algorithm pkix.AlgorithmIdentifier
		Key       asn1.BitString
	}](cert.RawSubjectPublicKeyInfo)
	if ok && info.Algorithm.Algorithm.Equal(oidRSAPSS) {
		if key, err := x509.ParsePKCS1PublicKey(info.Key.RightAlign()); err == nil {
			cert.PublicKey, cert.PublicKeyAlgorithm = key, x509.RSA
		}
	}
	return cert, nil
}

func parseCertificates(list [][]byte) (certs []*x509.Certificate, ok bool) {
	if len(list) > maxChain {
		return nil, false
	}
	for _, der := range list {
		cert, err := parseCertificate(der)
		if err != nil {
			return nil, false
		}
		certs = append(certs, cert)
	}
	return certs, len(certs) > 0
}

func validAt(cert *x509.Certificate, at time.Time) bool {
	return !at.Before(cert.NotBefore) && !at.After(cert.NotAfter)
}

// strong reports whether a certificate's key is one that C2PA allows (14.5.1.1).
func strong(cert *x509.Certificate) bool {
	switch key := cert.PublicKey.(type) {
	case *rsa.PublicKey:
		return key.N.BitLen() >= 2048 && key.N.BitLen() <= maxRSABits
	case *ecdsa.PublicKey:
		return key.Params().BitSize >= 256
	case ed25519.PublicKey:
		return true
	}
	return false
}

func endEntity(cert *x509.Certificate) bool {
	return strong(cert) && cert.Version == 3 && !cert.IsCA && cert.KeyUsage&x509.KeyUsageCertSign == 0
}

// onlyFor reports whether a certificate has one purpose and no other.
func onlyFor(cert *x509.Certificate, purpose x509.ExtKeyUsage) bool {
	return endEntity(cert) && slices.Equal(cert.ExtKeyUsage, []x509.ExtKeyUsage{purpose}) && len(cert.UnknownExtKeyUsage) == 0
}

// claimPurposes are C2PA's own, document signing, and Microsoft's for C2PA.
// Early signers used that of e-mail, which crypto/x509 knows by name.
var claimPurposes = []string{"1.3.6.1.4.1.62558.2.1", "1.3.6.1.5.5.7.3.36", "1.3.6.1.4.1.311.76.59.1.9"}

// signsClaims reports whether a certificate fits the profile of a claim's signer (14.5.1).
func signsClaims(cert *x509.Certificate) bool {
	has := func(purpose x509.ExtKeyUsage) bool { return slices.Contains(cert.ExtKeyUsage, purpose) }
	forClaims := has(x509.ExtKeyUsageEmailProtection) ||
		slices.ContainsFunc(cert.UnknownExtKeyUsage, func(id asn1.ObjectIdentifier) bool { return slices.Contains(claimPurposes, id.String()) })
	return endEntity(cert) && forClaims && cert.KeyUsage&x509.KeyUsageDigitalSignature != 0 && len(cert.AuthorityKeyId) > 0 &&
		!has(x509.ExtKeyUsageAny) && !has(x509.ExtKeyUsageTimeStamping) && !has(x509.ExtKeyUsageOCSPSigning)
}

// revocation reads the OCSP answers that came with a signature (15.9.1). Known
// is set if one shows that the signer was in good standing when it signed.
func revocation(path []*x509.Certificate, answers [][]byte, at time.Time) (revoked, known bool) {
	for _, der := range answers[:min(len(answers), maxProofs)] {
		if len(der) > maxAnswerBytes { // its key is used before its size can be seen
			continue
		}
		for i, issuer := range path[1:] {
			answer, err := ocsp.ParseResponseForCert(der, path[i], nil)
			if err != nil || !authorised(answer, issuer) {
				continue
			}
			until := answer.NextUpdate
			if until.IsZero() {
				until = answer.ProducedAt.Add(24 * time.Hour)
			}
			if answer.Status == ocsp.Revoked && answer.RevocationReason != ocsp.RemoveFromCRL {
				return true, true
			}
			known = known || i == 0 && answer.Status != ocsp.Unknown && at.Before(until)
		}
	}
	return false, known
}

// authorised reports whether an answer comes from the issuer or its responder.
// Parsing has checked the signature against any certificate in the answer.
func authorised(answer *ocsp.Response, issuer *x509.Certificate) bool {
	responder := answer.Certificate
	if responder == nil {
		return answer.CheckSignatureFrom(issuer) == nil
	}
	return responder.Equal(issuer) ||
		onlyFor(responder, x509.ExtKeyUsageOCSPSigning) && validAt(responder, answer.ProducedAt) && responder.CheckSignatureFrom(issuer) == nil
}
