// Package c2pa validates content credentials, by the steps of chapter 15 of the
// C2PA specification, version 2.2.
//
// It makes no network request and trusts only the anchors that it is given.
// What it cannot check is a failure, so nothing unsupported is ever trusted.
package c2pa

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ailens/ailens/policy/aiorigin/internal/container"
)

// Limits on one manifest store. They bound the number of signatures checked.
const (
	maxManifests   = 256
	maxChildren    = 4096     // boxes in one box; assertions in one claim
	maxChain       = 8        // certificates with one signature
	maxProofs      = 4        // time stamps, or revocation answers, tried for one signature
	maxFaults      = 32       // failures in one lineage that a signer's record can forgive
	maxParts       = 64       // of a multi-asset file
	maxTokenBytes  = 64 << 10 // a time stamp
	maxAnswerBytes = 16 << 10 // a revocation answer
	maxRSABits     = 8192
	maxCBORBytes   = 4 << 20 // one claim, signature or assertion that is decoded
)

// A Code is a status code of the specification. Each of these is a failure.
type Code string

// Untrusted is the one failure that leaves a credential intact.
const Untrusted Code = "signingCredential.untrusted"

const (
	actionMalformed     Code = "assertion.action.malformed"
	actionIngredient    Code = "assertion.action.ingredientMismatch"
	actionRedacted      Code = "assertion.action.redacted"
	algorithmUnknown    Code = "algorithm.unsupported"
	assertionCBOR       Code = "assertion.cbor.invalid"
	assertionMismatch   Code = "assertion.hashedURI.mismatch"
	assertionMissing    Code = "assertion.missing"
	assertionOutside    Code = "assertion.outsideManifest"
	assertionUndeclared Code = "assertion.undeclared"
	bindingMissing      Code = "claim.hardBindings.missing"
	bindingRedacted     Code = "assertion.dataHash.redacted"
	boxesMalformed      Code = "assertion.boxesHash.malformed"
	boxesMismatch       Code = "assertion.boxesHash.mismatch"
	boxesUnknown        Code = "assertion.boxesHash.unknownBox"
	certificateInvalid  Code = "signingCredential.invalid"
	certificateRevoked  Code = "signingCredential.ocsp.revoked"
	claimCBOR           Code = "claim.cbor.invalid"
	claimMalformed      Code = "claim.malformed"
	claimMissing        Code = "claim.missing"
	claimMultiple       Code = "claim.multiple"
	dataMalformed       Code = "assertion.dataHash.malformed"
	dataMismatch        Code = "assertion.dataHash.mismatch"
	ingredientMalformed Code = "assertion.ingredient.malformed"
	ingredientMismatch  Code = "ingredient.manifest.mismatch"
	ingredientMissing   Code = "ingredient.manifest.missing"
	multipleBindings    Code = "assertion.multipleHardBindings"
	multipleParents     Code = "manifest.multipleParents"
	notRedacted         Code = "assertion.notRedacted"
	outsideValidity     Code = "claimSignature.outsideValidity"
	selfRedacted        Code = "assertion.selfRedacted"
	signatureMismatch   Code = "claimSignature.mismatch"
	signatureMissing    Code = "claimSignature.missing"
	updateInvalid       Code = "manifest.update.invalid"
	updateParents       Code = "manifest.update.wrongParents"

	// The specification has only "general.error" for these.
	storeMalformed      Code = "manifest-store-malformed"
	storeTooLarge       Code = "manifest-store-over-limit"
	unsupportedBinding  Code = "unsupported-hard-binding"
	unsupportedVersion  Code = "unsupported-assertion-version"
	unsupportedManifest Code = "unsupported-compressed-manifest"
)

// codes is a set of failures.
type codes []Code

func (set *codes) add(more ...Code) {
	for _, code := range more {
		if code != "" && !slices.Contains(*set, code) {
			*set = append(*set, code)
		}
	}
}

// A Report is the outcome of validating an image's manifest store.
type Report struct {
	// Failures is empty only for a trusted credential. It leaves out those of an
	// ingredient that were recorded when the ingredient was used, which are Forgiven.
	Failures, Forgiven []Code
	// Doubts say why each signer that is not trusted is not.
	Doubts []string
	// Signer names the organisation behind a trusted credential.
	Signer string
	// Sources are the digital source types that the manifests state.
	Sources []Source
	// Whole is set if every step back to a creation is signed, trusted and present.
	// Origins then holds the source type of each creation, or "" if it states none.
	Whole   bool
	Origins []string

	RevocationUnchecked bool // some signer brought no proof that it was not revoked
	MetadataUnsigned    bool // the signer left some of the file's metadata open to change
}

// A Source is one statement of how content was made.
type Source struct {
	Type string
	// Verified is set if the credential is trusted, and so is every manifest from
	// the active one down to that which makes the statement.
	Verified bool
}

// A validator holds the state of one validation.
type validator struct {
	Report
	trust     Trust
	now       time.Time
	manifests map[string]*manifest
	forgiven  codes
	redacted  map[place]bool
	stamps    map[string][][]byte // by manifest, those that later manifests added
}

// Validate checks the manifest store of f, which must have one.
func Validate(f *container.File, trust Trust, now time.Time) Report {
	all, code := readStore(f.Store)
	if f.Stores > 1 {
		code = storeMalformed
	}
	if code != "" {
		return Report{Failures: []Code{code}}
	}
	v := &validator{
		trust: trust, now: now,
		manifests: map[string]*manifest{}, redacted: map[place]bool{}, stamps: map[string][][]byte{},
	}
	for _, m := range all {
		v.manifests[m.label] = m
	}
	active := all[len(all)-1]
	v.gather(active)
	for _, m := range all {
		if m.gathered && m.claimBox != nil {
			m.fail(v.checkSignature(m, m == active))
			v.noteRedactions(m)
		}
	}
	failures := v.check(active).codes()
	failures.add(v.bind(active, f)...)
	slices.Sort(failures)
	v.Forgiven = v.forgiven
	if v.Failures = failures; len(failures) == 0 {
		v.Signer = active.signer
		if v.Whole = v.vouch(active); !v.Whole {
			v.Origins = nil
		}
	}
	for _, m := range all {
		for _, source := range m.sources {
			v.Sources = append(v.Sources, Source{source, m.vouched})
		}
	}
	return v.Report
}

// gather collects what manifests say about those before them. Only manifests in
// the active one's lineage count, since anyone can add another to the store.
func (v *validator) gather(m *manifest) {
	if m == nil || m.gathered {
		return
	}
	m.gathered = true
	for label, stamp := range m.stamps {
		v.stamps[label] = append(v.stamps[label], stamp)
	}
	lineage := map[string]bool{}
	for _, in := range m.ingredients {
		ref := cmp.Or(in.Active, in.Legacy)
		if ref == nil {
			continue
		}
		in.label = m.locate(ref.URL).manifest
		in.manifest = v.manifests[in.label]
		// In a cycle, the later manifest has no lineage yet, and so stays out of this one.
		if v.gather(in.manifest); in.manifest != nil && in.manifest.lineage != nil && !lineage[in.label] {
			lineage[in.label] = true
			maps.Copy(lineage, in.manifest.lineage)
		}
	}
	m.lineage = lineage
}

// noteRedactions honours those that m's signer made, in what m was made from.
func (v *validator) noteRedactions(m *manifest) {
	for _, uri := range m.claim.Redacted {
		if at := m.locate(uri); at.manifest == m.label {
			m.fail(selfRedacted)
		} else if m.signed && m.lineage[at.manifest] {
			v.redacted[at] = true
		}
	}
}

// check validates a manifest and its ingredients, and returns the failures that
// no manifest among them has owned up to.
func (v *validator) check(m *manifest) faults {
	if m.checked {
		return m.unrecorded
	}
	m.checked, m.unrecorded = true, faults{{code: ingredientMismatch}} // the answer to a cycle
	if m.claimBox != nil {
		v.checkAssertions(m)
		m.checkShape()
	}
	found := slices.Clone(m.failures)
	for _, in := range m.ingredients {
		if cmp.Or(in.Active, in.Legacy) == nil {
			continue
		}
		var inherited faults
		inherited.add(fault{m.checkReference(in), place{manifest: in.label}})
		if in.bound = len(inherited) == 0; in.manifest != nil {
			inherited = append(inherited, v.check(in.manifest)...)
		}
		for _, f := range inherited {
			if in.recorded(f) {
				v.forgiven.add(f.code)
			} else {
				found.add(f)
			}
		}
	}
	m.unrecorded = found
	return found
}

// vouch marks the manifests that an unbroken line of trust reaches, and reports
// whether they account for all of m's history.
func (v *validator) vouch(m *manifest) (whole bool) {
	if m.vouched || len(m.failures) > 0 {
		return m.whole
	}
	m.vouched = true
	whole = !m.gaps && m.explainsEdits()
	begins := false
	for _, in := range m.ingredients {
		whole = in.bound && v.vouch(in.manifest) && whole
		begins = begins || in.Relationship == parentOf
	}
	for _, a := range m.actions {
		switch a.Action {
		case created:
			begins, v.Origins = true, append(v.Origins, a.SourceType)
		case opened, placed:
			whole = whole && m.uses(a)
		case "c2pa.unknown":
			whole = false
		}
	}
	m.whole = whole && begins && (m.update || len(m.actions) > 0)
	return m.whole
}
