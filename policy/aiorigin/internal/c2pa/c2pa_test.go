package c2pa

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ailens/ailens/internal/specimen"
	"github.com/ailens/ailens/policy/aiorigin/internal/container"
)

type (
	plan       = specimen.Manifest
	object     = specimen.Map
	assertions = map[string]specimen.Map
)

var (
	known, stranger = specimen.NewAuthority(), specimen.NewAuthority()
	photo           = specimen.JPEG(8)
	formats         = map[string]specimen.Image{"JPEG": photo, "PNG": specimen.PNG(8), "WebP": specimen.WebP(8)}
	lastYear        = time.Now().AddDate(-1, 0, 0)
)

func expired(cert *x509.Certificate) { cert.NotAfter = time.Now().AddDate(0, -1, 0) }

func validate(t testing.TB, image []byte) Report {
	t.Helper()
	var trust Trust
	if trust.AddSigners(known.PEM()) != nil || trust.AddStampers(known.PEM()) != nil {
		t.Fatal("the test authority was refused")
	}
	f, err := container.Parse(image)
	if err != nil || f.Stores == 0 {
		return Report{Failures: []Code{claimMissing}}
	}
	return Validate(f, trust, time.Now())
}

func expect(t *testing.T, name string, image []byte, want ...Code) Report {
	t.Helper()
	report := validate(t, image)
	if diff := cmp.Diff(want, report.Failures, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s: failures (-want +got):\n%s", name, diff)
	}
	return report
}

func replace(t *testing.T, image []byte, old, with string) []byte {
	t.Helper()
	if !bytes.Contains(image, []byte(old)) {
		t.Fatalf("the image has no %q", old)
	}
	return bytes.Replace(image, []byte(old), []byte(with), 1)
}

func TestSigners(t *testing.T) {
	_, edKey, _ := ed25519.GenerateKey(rand.Reader)
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	purposes := func(list ...x509.ExtKeyUsage) plan {
		return plan{Certificate: func(c *x509.Certificate) { c.ExtKeyUsage, c.UnknownExtKeyUsage = list, nil }}
	}
	for name, c := range map[string]struct {
		plan plan
		want Code
	}{
		"ES256":                           {plan{}, ""},
		"EdDSA":                           {plan{Key: edKey}, ""},
		"PS256":                           {plan{Key: rsaKey}, ""},
		"for e-mail":                      {purposes(x509.ExtKeyUsageEmailProtection), ""},
		"for no purpose":                  {purposes(), certificateInvalid},
		"for a web server":                {purposes(x509.ExtKeyUsageServerAuth), certificateInvalid},
		"for any purpose":                 {purposes(x509.ExtKeyUsageEmailProtection, x509.ExtKeyUsageAny), certificateInvalid},
		"also for time stamps":            {purposes(x509.ExtKeyUsageEmailProtection, x509.ExtKeyUsageTimeStamping), certificateInvalid},
		"not for signing":                 {plan{Certificate: func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageKeyAgreement }}, certificateInvalid},
		"an authority":                    {plan{Certificate: func(c *x509.Certificate) { c.IsCA, c.BasicConstraintsValid = true, true }}, certificateInvalid},
		"expired":                         {plan{Certificate: expired}, outsideValidity},
		"expired, stamped in time":        {plan{Certificate: expired, Stamper: known, StampedAt: lastYear}, ""},
		"expired, stamped too late":       {plan{Certificate: expired, Stamper: known}, outsideValidity},
		"expired, stamped by a stranger":  {plan{Certificate: expired, Stamper: stranger, StampedAt: lastYear}, outsideValidity},
		"version 1, stamped in time":      {plan{Legacy: true, Certificate: expired, Stamper: known, StampedAt: lastYear}, ""},
		"version 1, a stranger's stamp":   {plan{Legacy: true, Certificate: expired, Stamper: stranger, StampedAt: lastYear}, Untrusted},
		"version 1, expired":              {plan{Legacy: true, Certificate: expired}, outsideValidity},
		"revoked":                         {plan{Responder: known, Revoked: true}, certificateRevoked},
		"revoked, if a stranger is right": {plan{Responder: stranger, Revoked: true}, ""},
	} {
		var want codes
		want.add(c.want)
		expect(t, name, known.Sign(photo, c.plan).Image, want...)
	}
	if r := expect(t, "a stranger", stranger.Sign(photo, plan{}).Image, Untrusted); r.Signer != "" {
		t.Errorf("an untrusted signer is named: %s", r.Signer)
	}
	for responder, unchecked := range map[*specimen.Authority]bool{nil: true, stranger: true, known: false} {
		if r := validate(t, known.Sign(photo, plan{Responder: responder}).Image); r.RevocationUnchecked != unchecked || r.Signer != "Specimen Camera" {
			t.Errorf("want RevocationUnchecked %v: %+v", unchecked, r)
		}
	}
}

func TestAStampHoldsForOneSignatureAndOneTime(t *testing.T) {
	late := plan{Certificate: expired, Stamper: known, StampedAt: time.Now()}
	const layout = "20060102150405Z"
	backdated := replace(t, known.Sign(photo, late).Image, late.StampedAt.UTC().Format(layout), lastYear.UTC().Format(layout))
	expect(t, "backdated", backdated, outsideValidity)

	all, _ := readStore(known.Sign(photo, late).Store)
	s, _ := decode[sign1](all[0].signatureBox.payload("cbor"))
	if _, claimed := new(validator).signingTime(all[0], &s); claimed.IsZero() {
		t.Fatal("the stamp was not read")
	}
	s.Signature[0]++
	if _, claimed := new(validator).signingTime(all[0], &s); !claimed.IsZero() {
		t.Error("the stamp holds for another signature")
	}
}

func TestAssertions(t *testing.T) {
	original := known.Sign(photo, plan{})
	actions := func(names ...string) func(assertions) {
		return func(all assertions) {
			list := []object{}
			for _, name := range names {
				list = append(list, object{"action": name})
			}
			all["c2pa.actions.v2"] = object{"actions": list}
		}
	}
	rename := func(from, to string) func(assertions) {
		return func(all assertions) { all[to] = all[from]; delete(all, from) }
	}
	for want, plans := range map[Code][]plan{
		bindingMissing:      {{Assertions: func(all assertions) { delete(all, "c2pa.hash.data") }}},
		multipleBindings:    {{Assertions: func(all assertions) { all["c2pa.hash.data__1"] = all["c2pa.hash.data"] }}},
		unsupportedBinding:  {{Assertions: func(all assertions) { all["c2pa.hash.bmff.v3"] = object{}; delete(all, "c2pa.hash.data") }}},
		algorithmUnknown:    {{Assertions: func(all assertions) { all["c2pa.hash.data"]["alg"] = "md5" }}},
		dataMalformed:       {{Assertions: func(all assertions) { all["c2pa.hash.data"]["exclusions"] = []object{{"start": -1}} }}},
		actionMalformed:     {{Assertions: actions()}, {Assertions: actions("c2pa.cropped")}, {Assertions: actions(created, created)}},
		actionIngredient:    {{Assertions: actions(opened)}, {Assertions: actions(created, placed)}},
		ingredientMalformed: {{Assertions: func(all assertions) { all["c2pa.ingredient.v3"] = object{"relationship": "friendOf"} }}},
		multipleParents:     {{Parent: original, Assertions: func(all assertions) { all["c2pa.ingredient.v3__1"] = object{"relationship": parentOf} }}},
		claimMalformed:      {{Claim: func(c object) { delete(c, "instanceID") }}, {Claim: func(c object) { delete(c, "claim_generator_info") }}},
		unsupportedVersion:  {{Assertions: rename("c2pa.hash.data", "c2pa.hash.data.v7")}, {Assertions: rename("c2pa.actions.v2", "c2pa.actions.v9")}},
		updateInvalid:       {{Parent: original, Update: true, Source: "humanEdits"}},
	} {
		for _, p := range plans {
			expect(t, string(want), known.Sign(photo, p).Image, want)
		}
	}
	expect(t, "compressed", replace(t, original.Image, "jumdc2ma", "jumdc2cm"), unsupportedManifest)
	expect(t, "two stores", original.Image.WithStore(original.Store), storeMalformed)
	extra := known.Sign(photo, plan{Assertions: func(all assertions) { all["org.example.a"] = object{} }})
	expect(t, "swapped", replace(t, extra.Image, "org.example.a", "org.example.b"), assertionMissing, assertionUndeclared)
}

func TestIngredients(t *testing.T) {
	note := func(all assertions) { all["org.example.note"] = object{"text": "secret"} }
	captured := known.Sign(photo, plan{Source: "digitalCapture", Assertions: note})
	foreign := stranger.Sign(photo, plan{Source: "digitalCapture"})
	lapsed := known.Sign(photo, plan{Source: "print", Certificate: expired})
	unsourced := func(all assertions) {
		list := all["c2pa.actions.v2"]
		list["actions"] = append(list["actions"].([]object), object{"action": "c2pa.edited"})
	}
	edit := func(p plan) specimen.Image { return known.Sign(photo, p).Image }
	for name, c := range map[string]struct {
		image           []byte
		want            []Code
		whole, verified bool
	}{
		"an edit":                {edit(plan{Parent: captured, Source: "humanEdits"}), nil, true, true},
		"new pixels and no edit": {edit(plan{Parent: captured}), nil, false, true},
		"an edit with no source": {edit(plan{Parent: captured, Source: "humanEdits", Assertions: unsourced}), nil, false, true},
		"one in a complete list": {edit(plan{Parent: captured, Assertions: func(all assertions) {
			unsourced(all)
			all["c2pa.actions.v2"]["allActionsIncluded"] = true
		}}), nil, true, true},
		"an update":                   {edit(plan{Parent: captured, Update: true}), nil, true, true},
		"two updates":                 {edit(plan{Parent: known.Sign(photo, plan{Parent: captured, Update: true}), Update: true}), nil, true, true},
		"a redaction":                 {edit(plan{Parent: captured, Source: "humanEdits", Redacts: []string{"org.example.note"}}), nil, false, true},
		"a parent with no credential": {edit(plan{Parent: &specimen.Signed{}, Source: "humanEdits"}), nil, false, true},
		"a changed parent":            {replace(t, edit(plan{Parent: captured}), "secret", "public"), []Code{assertionMismatch}, false, false},
		"an untrusted parent":         {edit(plan{Parent: foreign}), []Code{Untrusted}, false, false},
		"one known to be untrusted":   {edit(plan{Parent: foreign, Recorded: []string{string(Untrusted)}}), nil, false, false},
		"an update of such a one":     {edit(plan{Parent: foreign, Recorded: []string{string(Untrusted)}, Update: true}), []Code{Untrusted}, false, false},
		"an expired parent":           {edit(plan{Parent: lapsed}), []Code{Untrusted}, false, false},
		"one that an update stamped":  {edit(plan{Parent: lapsed, Update: true, Stamper: known, ParentStampedAt: lastYear}), nil, true, true},
		"a stranger's edit":           {stranger.Sign(photo, plan{Parent: captured}).Image, []Code{Untrusted}, false, false},
		"an update of other pixels":   {known.Sign(specimen.JPEG(9), plan{Parent: captured, Update: true}).Image, []Code{dataMismatch}, false, false},
		"another parent": {edit(plan{Parent: captured, Assertions: func(all assertions) {
			all["c2pa.ingredient.v3"]["activeManifest"].(object)["hash"] = []byte{1}
			delete(all["c2pa.ingredient.v3"], "claimSignature")
		}}), []Code{ingredientMismatch}, false, false},
		"some actions left out": {edit(plan{Parent: captured, Source: "humanEdits", Assertions: func(all assertions) {
			all["c2pa.actions.v2"]["allActionsIncluded"] = false
		}}), nil, false, true},
	} {
		if r := expect(t, name, c.image, c.want...); r.Whole != c.whole || r.Sources[0].Verified != c.verified {
			t.Errorf("%s: %+v", name, r)
		}
	}
	if r := validate(t, edit(plan{Parent: captured, Redacts: []string{"c2pa.actions.v2"}})); !slices.Contains(r.Failures, actionRedacted) {
		t.Errorf("redacted actions: %v", r.Failures)
	}
}

func TestWhoMayRedact(t *testing.T) {
	const label = "org.example.note"
	note := func(all assertions) { all[label] = object{"text": "secret"} }
	wipe := func(image []byte) []byte {
		return replace(t, image, "\xa1\x64text\x66secret", string(make([]byte, 13)))
	}
	first := known.Sign(photo, plan{Assertions: note})
	redacting := func(url string) func(object) {
		return func(claim object) { claim["redacted_assertions"], claim["dc:title"] = []string{url}, "as signed" }
	}
	forged := []string{string(signatureMismatch)}

	second := known.Sign(photo, plan{Parent: first, Claim: redacting(first.URL(label))})
	third := wipe(known.Sign(photo, plan{Parent: second, Recorded: forged}).Image)
	expect(t, "a signer, in its ingredient", third)
	expect(t, "a forger", replace(t, third, "as signed", "as forged"), assertionMismatch)

	// No hash covers the active manifest's label, so it can take one that an ingredient signed.
	second = known.Sign(photo, plan{Claim: redacting(first.URL(label))})
	active := known.Sign(photo, plan{Parent: second, Assertions: note})
	labelOf := func(s *specimen.Signed) string { return strings.Split(s.URL(""), "/")[2] }
	expect(t, "an ingredient, in the active manifest", wipe(replace(t, active.Image, labelOf(active), labelOf(first))), assertionMismatch)
}

func TestARecordForgivesOnePlace(t *testing.T) {
	first := known.Sign(photo, plan{Source: "trainedAlgorithmicMedia"})
	second := known.Sign(photo, plan{Parent: first})
	changed := func(url string) []byte {
		third := known.Sign(photo, plan{Parent: second, Recorded: []string{string(assertionMismatch) + " " + url}})
		return replace(t, third.Image, "trainedAlgorithmicMedia", "trainedAlgorithmicMedix")
	}
	for _, url := range []string{"", second.URL("c2pa.actions.v2"), first.URL("c2pa.hash.data")} {
		expect(t, "recorded at "+url, changed(url), assertionMismatch)
	}
	if r := expect(t, "recorded there", changed(first.URL("c2pa.actions.v2"))); !slices.Equal(r.Forgiven, []Code{assertionMismatch}) {
		t.Errorf("forgiven: %v", r.Forgiven)
	}
}

func TestExclusions(t *testing.T) {
	img := photo.WithText("", "a caption")
	excluding := func(start, length int) []byte {
		return known.Sign(img, plan{Assertions: func(all assertions) {
			binding := all["c2pa.hash.data"]
			store := binding["exclusions"].([]object)[0]
			hash := sha256.Sum256(slices.Concat(img[:start], img[start+length:]))
			binding["exclusions"], binding["hash"] = []object{store, {"start": store["length"].(int) + start, "length": length}}, hash[:]
		}}).Image
	}
	caption := bytes.Index(img, []byte("a caption"))
	if r := expect(t, "metadata", replace(t, excluding(caption, 9), "a caption", "a changed")); !r.MetadataUnsigned {
		t.Error("unsigned metadata is not reported")
	}
	expect(t, "a segment's header", excluding(2, 6), dataMismatch)
	expect(t, "past a segment's end", excluding(caption, 10), dataMismatch)
	expect(t, "pixels", excluding(len(img)-12, 10), dataMismatch)
}

func TestBoxHashes(t *testing.T) {
	const soi, comment, scan, restart, eoi = "\xff\xd8", "\xff\xfe\x00\x03c", "\xff\xda\x00\x02a", "\xff\xd0b", "\xff\xd9"
	box := func(name, content string) object {
		hash := sha256.Sum256([]byte(content))
		return object{"names": strings.Fields(name), "hash": hash[:], "excluded": content == ""}
	}
	for name, c := range map[string]struct {
		boxes []object
		want  []Code
	}{
		"restarts apart":     {[]object{box("COM", comment), box("SOS", scan), box("RST0 EOI", restart+eoi)}, nil},
		"restarts in a scan": {[]object{box("COM", comment), box("SOS", scan+restart), box("EOI", eoi)}, nil},
		"a comment excluded": {[]object{box("COM", ""), box("SOS EOI", scan+restart+eoi)}, nil},
		"pixels excluded":    {[]object{box("COM", comment), box("SOS", ""), box("EOI", eoi)}, []Code{boxesMismatch}},
		"pixels not listed":  {[]object{box("COM", comment)}, []Code{boxesUnknown}},
		"a box with no name": {[]object{box("", comment)}, []Code{boxesMalformed}},
	} {
		expect(t, name, known.Sign(specimen.Image(soi+comment+scan+restart+eoi), plan{BoxHash: true, Assertions: func(all assertions) {
			all["c2pa.hash.boxes"]["boxes"] = append([]object{box("SOI", soi), box("C2PA", "-")}, c.boxes...)
		}}).Image, c.want...)
	}
}

func TestAnOptionalPartMayBeDropped(t *testing.T) {
	const film = "a motion photo's film"
	signed := func(optional bool) []byte {
		return known.Sign(slices.Concat(photo, []byte(film)), plan{Assertions: func(all assertions) {
			store := all["c2pa.hash.data"]["exclusions"].([]object)
			size := len(photo) + store[0]["length"].(int)
			still, moving := sha256.Sum256(photo), sha256.Sum256([]byte(film))
			const first, second = "c2pa.hash.data.part", "c2pa.hash.data.part__1"
			all[first], all[second] = object{"exclusions": store, "hash": still[:]}, object{"hash": moving[:]}
			all["c2pa.hash.multi-asset"] = object{"parts": []object{
				{"location": object{"byteOffset": 0, "length": size}, "hashAssertion": specimen.Reference(first, all[first])},
				{"location": object{"byteOffset": size, "length": len(film)}, "hashAssertion": specimen.Reference(second, all[second]), "optional": optional},
			}}
		}}).Image
	}
	expect(t, "whole", signed(true))
	expect(t, "dropped", replace(t, signed(true), film, ""))
	expect(t, "dropped though needed", replace(t, signed(false), film, ""), dataMismatch)
	expect(t, "changed", replace(t, signed(true), "film", "flim"), dataMismatch)
	expect(t, "added to", append(signed(true), 0), dataMismatch)
}

// Some bytes may change: framing and box types that no hash covers. None of
// them is in the picture, an assertion, the claim or the signature.
func TestEveryChangeIsNoticed(t *testing.T) {
	for format, img := range formats {
		for _, boxHash := range []bool{false, true} {
			signed := known.Sign(img, plan{Source: "digitalCapture", BoxHash: boxHash})
			expect(t, format, signed.Image)
			store := bytes.Index(signed.Image, signed.Store)
			all, _ := readStore(signed.Store)
			covered := [][]byte{all[0].claimBox.payload("cbor"), all[0].signatureBox.payload("cbor")[1:]}
			for _, a := range all[0].assertions {
				covered = append(covered, a.body)
			}
			mustNotice := func(at int) bool {
				return at < store-12 || at >= store+len(signed.Store)+4 || slices.ContainsFunc(covered, func(part []byte) bool {
					start := bytes.Index(signed.Image, part)
					return start <= at && at < start+len(part)
				})
			}
			for at := range signed.Image {
				if !mustNotice(at) || at >= store && at < store+len(signed.Store) && format != "JPEG" {
					continue // the store is read alike in every format
				}
				if testing.Short() && at%10 != 0 {
					continue
				}
				damaged := slices.Clone(signed.Image)
				if damaged[at] ^= 0x10; len(validate(t, damaged).Failures) == 0 {
					t.Errorf("%s, box hash %v: a change at byte %d went unnoticed", format, boxHash, at)
				}
			}
			for name, changed := range map[string][]byte{
				"moved":    specimen.JPEG(9).WithStore(signed.Store),
				"added to": append(slices.Clone(signed.Image), 0),
				"labelled": signed.Image.WithText("k", "v"),
			} {
				if len(validate(t, changed).Failures) == 0 {
					t.Errorf("%s, box hash %v: %s, and still trusted", format, boxHash, name)
				}
			}
		}
	}
}

func TestTrustLists(t *testing.T) {
	list := "Subject\tCN=Specimen\n" + string(stranger.PEM()) + "\n" + string(known.PEM())
	f, _ := container.Parse(known.Sign(photo, plan{}).Image)
	for name, text := range map[string]string{
		"clean": list, "CRLF": strings.ReplaceAll(list, "\n", "\r\n"), "BOM": "\ufeff" + string(known.PEM()),
		"CR": strings.ReplaceAll(list, "\n", "\r"), "indented": strings.ReplaceAll(list, "\n", " \n  "), "no last line feed": strings.TrimSpace(list),
	} {
		var trust Trust
		if err := trust.AddSigners([]byte(text)); err != nil || len(Validate(f, trust, time.Now()).Failures) > 0 {
			t.Errorf("%s: not trusted: %v", name, err)
		}
	}
	for text, want := range map[string]string{
		"<html>": "no PEM certificate", strings.Replace(list, "MII", "M!I", 1): "line 2:", list[:len(list)-40]: "cut short",
	} {
		var trust Trust
		if err := trust.AddSigners([]byte(text)); err == nil || !strings.Contains(err.Error(), want) || !trust.Empty() {
			t.Errorf("got %v, want an error with %q and no anchors", err, want)
		}
	}
}

func FuzzStore(f *testing.F) {
	first := known.Sign(photo, plan{Source: "digitalCapture", Assertions: func(all assertions) { all["c2pa.metadata"] = object{} }})
	for _, p := range []plan{
		{Stamper: known, Responder: known}, {Legacy: true, Stamper: known, BoxHash: true},
		{Parent: first, Update: true, Redacts: []string{"c2pa.metadata"}}, {Parent: first, Source: "humanEdits"},
	} {
		f.Add(known.Sign(photo, p).Store)
	}
	f.Fuzz(func(t *testing.T, store []byte) {
		if len(store) < 8 {
			return
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		validate(t, photo.WithStore(store))
		if len(validate(t, specimen.JPEG(9).WithStore(store)).Failures) == 0 {
			t.Error("trusted on pixels that no one signed")
		}
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 16<<20+1024*uint64(len(store)) {
			t.Errorf("allocated %d bytes for a store of %d", after.TotalAlloc-before.TotalAlloc, len(store))
		}
	})
}
