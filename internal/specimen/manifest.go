package specimen

import (
	"cmp"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/veraison/go-cose"
	"golang.org/x/crypto/ocsp"
)

// IPTC is the prefix of IPTC's digital source types.
const IPTC = "http://cv.iptc.org/newscodes/digitalsourcetype/"

// A Map is a CBOR map.
type Map = map[string]any

// A Manifest describes a credential to sign. Its zero value is a sound one.
type Manifest struct {
	// Source is the IPTC term of the creation or, if there is a Parent, of an edit.
	Source string
	// Parent is what was opened. One that is empty had no credential.
	Parent *Signed
	// Recorded are the failures that the signer met in Parent: each a code and, after a space, any URL.
	Recorded []string
	Redacts  []string // the labels of Parent's assertions to remove
	// ParentStampedAt has Stamper vouch that Parent was signed by then.
	ParentStampedAt time.Time

	Legacy  bool // a version 1 claim
	Update  bool // an update manifest
	BoxHash bool // for an image with no metadata
	// Assertions changes the assertions, by label, before they are signed.
	Assertions func(map[string]Map)
	Claim      func(Map) // changes the claim likewise

	Key         crypto.Signer           // nil means P-256
	Certificate func(*x509.Certificate) // changes the signer's certificate before it is issued
	Stamper     *Authority              // nil means no time stamp
	StampedAt   time.Time               // zero means now
	Responder   *Authority              // who answers for the certificate's standing, if anyone
	Revoked     bool
}

// Signed is an image with a credential.
type Signed struct {
	Image     Image
	Store     []byte
	manifests []built
}

type built struct {
	kind, label string
	assertions  map[string][]byte
	rest        [2][]byte // the claim and its signature
	signature   []byte    // the signature alone
}

// Sign returns img, which has no credential, with one from a signer under a.
func (a *Authority) Sign(img Image, m Manifest) *Signed {
	cert := template("Specimen Camera")
	cert.UnknownExtKeyUsage = []asn1.ObjectIdentifier{{1, 3, 6, 1, 4, 1, 62558, 2, 1}}
	if m.Certificate != nil {
		m.Certificate(cert)
	}
	signer, label := a.issue(cert, m.Key), "urn:c2pa:"+rand.Text()
	var earlier []built
	if m.Parent != nil {
		earlier = slices.Clone(m.Parent.manifests)
	}
	for _, name := range m.Redacts {
		parent := &earlier[len(earlier)-1]
		parent.assertions = maps.Clone(parent.assertions)
		delete(parent.assertions, name)
	}
	// The binding holds the store's own size, so build until the two agree.
	for size := 0; ; {
		s := &Signed{manifests: append(slices.Clip(earlier), m.build(label, m.binding(img, size), signer))}
		var boxes [][]byte
		for _, b := range s.manifests {
			boxes = append(boxes, b.box())
		}
		s.Store = superbox("c2pa", "c2pa", boxes...)
		if framed := img.frameStore(s.Store); len(framed) != size {
			size = len(framed)
			continue
		}
		s.Image = img.WithStore(s.Store)
		return s
	}
}

func (m Manifest) binding(img Image, size int) map[string]Map {
	at := img.slot()
	file := img.insert(make([]byte, size))
	before, after := file[:at], file[at+size:]
	switch {
	case m.Update:
		return map[string]Map{}
	case !m.BoxHash:
		return map[string]Map{"c2pa.hash.data": {"exclusions": []Map{{"start": at, "length": size}}, "hash": sum(before, after)}}
	}
	first, last := []string{"WEBP", "VP8L"}, []string(nil)
	if img.isJPEG() {
		first, last = []string{"SOI"}, []string{"DQT", "SOF0", "DHT", "SOS", "EOI"}
	} else if img.isPNG() {
		first, last = []string{"PNGh", "IHDR"}, []string{"IDAT", "IEND"}
	}
	boxes := []Map{{"names": first, "hash": sum(before)}, {"names": []string{"C2PA"}, "hash": []byte{0}}}
	if last != nil {
		boxes = append(boxes, Map{"names": last, "hash": sum(after)})
	}
	return map[string]Map{"c2pa.hash.boxes": {"boxes": boxes}}
}

func (m Manifest) build(label string, assertions map[string]Map, signer identity) built {
	actions := []Map{{"action": "c2pa.created"}}
	if m.Parent != nil {
		const name = "c2pa.ingredient.v3"
		assertions[name] = m.ingredient()
		ref := Reference(name, assertions[name])
		actions = []Map{{"action": "c2pa.opened", "parameters": Map{"ingredients": []Map{ref}}}}
		if m.Source != "" {
			actions = append(actions, Map{"action": "c2pa.edited"})
		}
	}
	if m.Source != "" {
		actions[len(actions)-1]["digitalSourceType"] = IPTC + m.Source
	}
	assertions["c2pa.actions.v2"] = Map{"actions": actions}
	if !m.ParentStampedAt.IsZero() {
		parent := m.Parent.active()
		assertions["c2pa.time-stamp"] = Map{parent.label: must(asn1.Marshal(m.Stamper.stamp(parent.signature, m.ParentStampedAt)))}
	}
	if m.Assertions != nil {
		m.Assertions(assertions)
	}

	b := built{kind: "c2ma", label: label, assertions: map[string][]byte{}}
	if m.Update {
		b.kind = "c2um"
	}
	var refs []Map
	for _, name := range slices.Sorted(maps.Keys(assertions)) {
		b.assertions[name] = cborBox("cbor", name, encode(assertions[name]))
		refs = append(refs, reference("c2pa.assertions/"+name, b.assertions[name]))
	}
	var redacted []string
	for _, name := range m.Redacts {
		redacted = append(redacted, m.Parent.URL(name))
	}
	claimLabel, list := "c2pa.claim.v2", "created_assertions"
	if m.Legacy {
		claimLabel, list = "c2pa.claim", "assertions"
	}
	fields := Map{
		"instanceID": label, "claim_generator_info": Map{"name": "Specimen"},
		"alg": "sha256", "signature": "self#jumbf=c2pa.signature", list: refs, "redacted_assertions": redacted,
	}
	if m.Claim != nil {
		m.Claim(fields)
	}
	claim := encode(fields)
	message := m.sign(claim, signer)
	b.rest = [2][]byte{cborBox("c2cl", claimLabel, claim), cborBox("c2cs", "c2pa.signature", must(message.MarshalCBOR()))}
	b.signature = message.Signature
	return b
}

func (s *Signed) active() built { return s.manifests[len(s.manifests)-1] }

// URL returns the address of an assertion of the active manifest.
func (s *Signed) URL(assertion string) string {
	return "self#jumbf=/c2pa/" + s.active().label + "/c2pa.assertions/" + assertion
}

func (m Manifest) ingredient() Map {
	in := Map{"relationship": "parentOf"}
	if len(m.Parent.manifests) > 0 {
		parent, failures := m.Parent.active(), []Map{}
		for _, failure := range m.Recorded {
			code, url, _ := strings.Cut(failure, " ")
			failures = append(failures, Map{"code": code, "url": url})
		}
		in["activeManifest"] = reference("/c2pa/"+parent.label, parent.box())
		in["claimSignature"] = reference("/c2pa/"+parent.label+"/c2pa.signature", parent.rest[1])
		in["validationResults"] = Map{"activeManifest": Map{"failure": failures}}
	}
	return in
}

func (m Manifest) sign(claim []byte, signer identity) *cose.Sign1Message {
	alg := cose.AlgorithmES256
	switch signer.key.(type) {
	case *rsa.PrivateKey:
		alg = cose.AlgorithmPS256
	case ed25519.PrivateKey:
		alg = cose.AlgorithmEdDSA
	}
	message := cose.NewSign1Message()
	message.Payload = claim
	message.Headers.Protected[cose.HeaderLabelX5Chain] = signer.cert.Raw
	check(message.Sign(rand.Reader, nil, must(cose.NewSigner(alg, signer.key))))
	message.Payload = nil
	if m.Stamper != nil {
		header, subject := "sigTst2", encode(message.Signature)
		if m.Legacy {
			header, subject = "sigTst", claim
		}
		protected := cbor.RawMessage(must(message.Headers.MarshalProtected()))
		token := m.Stamper.stamp(encode([]any{"CounterSignature", protected, []byte{}, subject}), cmp.Or(m.StampedAt, time.Now()))
		if m.Legacy {
			token = sequence(sequence(0), token)
		}
		message.Headers.Unprotected[header] = Map{"tstTokens": []Map{{"val": must(asn1.Marshal(token))}}}
	}
	if m.Responder != nil {
		status := ocsp.Good
		if m.Revoked {
			status = ocsp.Revoked
		}
		message.Headers.Unprotected["rVals"] = Map{"ocspVals": [][]byte{m.Responder.answer(signer.cert, status)}}
	}
	return message
}

func (b built) box() []byte {
	var assertions [][]byte
	for _, name := range slices.Sorted(maps.Keys(b.assertions)) {
		assertions = append(assertions, b.assertions[name])
	}
	return superbox(b.kind, b.label, superbox("c2as", "c2pa.assertions", assertions...), b.rest[0], b.rest[1])
}

func encode(value any) []byte { return must(must(cbor.CoreDetEncOptions().EncMode()).Marshal(value)) }

func reference(path string, box []byte) Map {
	return Map{"url": "self#jumbf=" + path, "hash": sum(box[8:])}
}

// Reference returns the hashed URI of an assertion.
func Reference(label string, assertion Map) Map {
	return reference("c2pa.assertions/"+label, cborBox("cbor", label, encode(assertion)))
}

func box(kind string, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(8+len(body))), []byte(kind), body)
}

func superbox(kind, label string, content ...[]byte) []byte {
	const restOfUUID, labelled = "\x00\x11\x00\x10\x80\x00\x00\xaa\x00\x38\x9b\x71", "\x03"
	return box("jumb", box("jumd", []byte(kind+restOfUUID+labelled+label+"\x00")), slices.Concat(content...))
}

func cborBox(kind, label string, payload []byte) []byte {
	return superbox(kind, label, box("cbor", payload))
}
