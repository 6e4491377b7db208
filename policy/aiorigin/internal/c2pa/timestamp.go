package c2pa

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"math/big"
	"slices"
	"time"
)

// A time stamp token (RFC 3161) is CMS signed data (RFC 5652). It is read here
// with encoding/asn1 because the CMS libraries lack RSA-PSS, with which some
// authorities sign, and read BER to any depth.

type token struct {
	Type   asn1.ObjectIdentifier
	Signed struct {
		Version int
		Digests asn1.RawValue
		Content struct {
			Type asn1.ObjectIdentifier
			Info []byte `asn1:"explicit,tag:0"`
		}
		Certificates []asn1.RawValue `asn1:"set,tag:0"`
		CRLs         []asn1.RawValue `asn1:"optional,set,tag:1"`
		Signers      []signerInfo    `asn1:"set"`
	} `asn1:"explicit,tag:0"`
}

type signerInfo struct {
	Version    int
	ID         asn1.RawValue
	Digest     pkix.AlgorithmIdentifier
	Attributes asn1.RawValue `asn1:"tag:0"`
	Algorithm  pkix.AlgorithmIdentifier
	Signature  []byte
}

type tstInfo struct {
	Version int
	Policy  asn1.ObjectIdentifier
	Imprint struct {
		Algorithm pkix.AlgorithmIdentifier
		Hash      []byte
	}
	Serial *big.Int
	Time   time.Time `asn1:"generalized"`
}

var (
	oidTSTInfo       = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 16, 1, 4}
	oidMessageDigest = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 4}
)

// A suite is a hash and the signature algorithms that use it.
type suite struct {
	hash              crypto.Hash
	pkcs1, pss, ecdsa x509.SignatureAlgorithm
}

var suites = map[string]suite{
	"2.16.840.1.101.3.4.2.1": {crypto.SHA256, x509.SHA256WithRSA, x509.SHA256WithRSAPSS, x509.ECDSAWithSHA256},
	"2.16.840.1.101.3.4.2.2": {crypto.SHA384, x509.SHA384WithRSA, x509.SHA384WithRSAPSS, x509.ECDSAWithSHA384},
	"2.16.840.1.101.3.4.2.3": {crypto.SHA512, x509.SHA512WithRSA, x509.SHA512WithRSAPSS, x509.ECDSAWithSHA512},
}

func hashMatches(alg pkix.AlgorithmIdentifier, data, want []byte) bool {
	s, ok := suites[alg.Algorithm.String()]
	return ok && bytes.Equal(digest(s.hash, data), want)
}

func unmarshal[T any](der []byte) (value T, ok bool) {
	_, err := asn1.Unmarshal(der, &value)
	return value, err == nil
}

// tokenOf returns the token in an authority's response, or nil if it refused.
func tokenOf(response []byte) []byte {
	const granted, grantedWithMods = 0, 1
	r, ok := unmarshal[struct {
		Status struct{ Code int }
		Token  asn1.RawValue
	}](response)
	if !ok || r.Status.Code != granted && r.Status.Code != grantedWithMods {
		return nil
	}
	return r.Token.FullBytes
}

// A stamp is an intact time stamp, whose authority may or may not be trusted.
type stamp struct {
	time   time.Time
	signer *x509.Certificate
	others []*x509.Certificate
}

// readStamp checks that a token is signed, and is for subject (15.8.2).
func readStamp(der, subject []byte) (stamp, bool) {
	if len(der) > maxTokenBytes {
		return stamp{}, false
	}
	t, ok := unmarshal[token](der)
	content := t.Signed.Content
	if !ok || !content.Type.Equal(oidTSTInfo) || len(t.Signed.Signers) != 1 {
		return stamp{}, false
	}
	info, ok := unmarshal[tstInfo](content.Info)
	if !ok || !hashMatches(info.Imprint.Algorithm, subject, info.Imprint.Hash) {
		return stamp{}, false
	}
	var list [][]byte
	for _, choice := range t.Signed.Certificates {
		if choice.Class == asn1.ClassUniversal { // the others are attribute certificates
			list = append(list, choice.FullBytes)
		}
	}
	certs, _ := parseCertificates(list)
	// The key that verifies identifies the signer, so the ID need not be read.
	i := slices.IndexFunc(certs, func(cert *x509.Certificate) bool {
		return onlyFor(cert, x509.ExtKeyUsageTimeStamping) && validAt(cert, info.Time) && t.Signed.Signers[0].signed(content.Info, cert)
	})
	if i < 0 {
		return stamp{}, false
	}
	return stamp{info.Time, certs[i], certs}, true
}

// signed reports whether the holder of cert signed content.
func (s signerInfo) signed(content []byte, cert *x509.Certificate) bool {
	// The attributes are signed as a SET, though they are stored under another tag.
	const setTag = 0x31
	covered := append([]byte{setTag}, s.Attributes.FullBytes[1:]...)
	type attribute struct {
		Type   asn1.ObjectIdentifier
		Values []asn1.RawValue `asn1:"set"`
	}
	var attributes []attribute
	_, err := asn1.UnmarshalWithParams(covered, &attributes, "set")
	if err != nil || !slices.ContainsFunc(attributes, func(a attribute) bool {
		return a.Type.Equal(oidMessageDigest) && len(a.Values) == 1 && hashMatches(s.Digest, content, a.Values[0].Bytes)
	}) {
		return false
	}
	suite := suites[s.Digest.Algorithm.String()]
	alg := suite.pkcs1
	switch {
	case cert.PublicKeyAlgorithm == x509.Ed25519:
		alg = x509.PureEd25519
	case cert.PublicKeyAlgorithm == x509.ECDSA:
		alg = suite.ecdsa
	case s.Algorithm.Algorithm.Equal(oidRSAPSS):
		alg = suite.pss
	}
	return cert.CheckSignature(alg, covered, s.Signature) == nil
}
