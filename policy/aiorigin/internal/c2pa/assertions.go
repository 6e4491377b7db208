package c2pa

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// checkAssertions checks that the claim and the assertion store agree (15.10.3).
func (v *validator) checkAssertions(m *manifest) {
	declared := map[*superbox]bool{}
	for _, ref := range m.references() {
		at, a := m.locate(ref.URL), m.assertion(ref.URL)
		repeated := declared[a]
		declared[a] = true
		if !v.redacted[at] {
			m.failIn(at.path, m.checkAssertion(ref))
			continue
		}
		m.gaps = true
		switch kind := kindOf(path.Base(at.path)); {
		case kind == "c2pa.actions":
			m.failIn(at.path, actionRedacted)
		case isBinding(kind):
			m.failIn(at.path, bindingRedacted)
		case a != nil && !repeated && !a.blank():
			m.failIn(at.path, notRedacted)
		}
	}
	for _, a := range m.assertions {
		if !declared[a] {
			m.failIn(assertionStore+a.label, assertionUndeclared)
		}
	}
}

func (m *manifest) checkAssertion(ref hashedURI) Code {
	a := m.assertion(ref.URL)
	switch alg, ok := m.hash(ref.Alg); {
	case m.locate(ref.URL).manifest != m.label:
		return assertionOutside
	case a == nil:
		return assertionMissing
	case !ok:
		return algorithmUnknown
	case !a.hashesTo(alg, ref.Hash):
		return assertionMismatch
	}
	return ""
}

// checkShape checks that m has the assertions that its type calls for (15.10.1).
func (m *manifest) checkShape() {
	parents := 0
	for _, in := range m.ingredients {
		if in.Relationship == parentOf {
			parents++
		}
		if !slices.Contains([]string{parentOf, componentOf, inputTo}, in.Relationship) || in.Active != nil && in.Results == nil {
			m.fail(ingredientMalformed)
		}
	}
	switch {
	case m.update && (parents != 1 || len(m.ingredients) != 1):
		m.fail(updateParents)
	case m.update && m.changesContent():
		m.fail(updateInvalid)
	case parents > 1:
		m.fail(multipleParents)
	case !m.update && len(m.bindings) == 0:
		m.fail(bindingMissing)
	case len(m.bindings) > 1:
		m.fail(multipleBindings)
	}
	if !m.legacy() { // these rules came with the second version of the claim
		m.checkActions()
	}
}

func (m *manifest) changesContent() bool {
	for label := range m.assertions {
		if strings.HasPrefix(label, "c2pa.hash.") || strings.HasPrefix(label, "c2pa.thumbnail.claim") {
			return true
		}
	}
	return slices.ContainsFunc(m.actions, action.edits)
}

func (a action) edits() bool {
	return !slices.Contains([]string{opened, "c2pa.edited.metadata", "c2pa.published", "c2pa.redacted"}, a.Action)
}

// explainsEdits reports whether m says how its pixels came from its parent's: it
// claims to list every action, or else lists edits and gives each a source.
func (m *manifest) explainsEdits() bool {
	if m.update || m.allActions || !slices.ContainsFunc(m.ingredients, func(in *ingredient) bool { return in.Relationship == parentOf }) {
		return true
	}
	unexplained := func(a action) bool { return a.edits() && a.Action != placed && a.SourceType == "" }
	return slices.ContainsFunc(m.actions, action.edits) && !slices.ContainsFunc(m.actions, unexplained)
}

func (m *manifest) checkActions() {
	if len(m.actions) == 0 && !m.update {
		m.fail(actionMalformed)
	}
	for i, a := range m.actions {
		if begins := a.Action == created || a.Action == opened; begins && i > 0 || !begins && i == 0 && !m.update {
			m.fail(actionMalformed)
		}
		if (a.Action == opened || a.Action == placed) && !m.uses(a) {
			m.fail(actionIngredient)
		}
	}
}

// uses reports whether an action that opens or places names fitting ingredients.
func (m *manifest) uses(a action) bool {
	refs, want := a.Parameters.Ingredients, componentOf
	if a.Parameters.Ingredient != nil {
		refs = []hashedURI{*a.Parameters.Ingredient}
	}
	if a.Action == opened {
		want = parentOf
	}
	for _, ref := range refs {
		if m.relationships[m.assertion(ref.URL)] != want {
			return false
		}
	}
	return len(refs) > 0
}

// checkReference checks that an ingredient's manifest is the one that the
// signer of m saw (15.11.3.3).
func (m *manifest) checkReference(in *ingredient) Code {
	target, ref := in.manifest, cmp.Or(in.Active, in.Legacy)
	if target == nil {
		return ingredientMissing
	}
	if signature := in.Signature; signature != nil { // its hash outlives a redaction
		if alg, ok := m.hash(signature.Alg); ok && target.signatureBox.hashesTo(alg, signature.Hash) {
			return ""
		}
	}
	switch alg, ok := m.hash(ref.Alg); {
	case !ok:
		return algorithmUnknown
	case target.claimBox != nil && target.claimSums.match(target.claimBox.payload("cbor"), alg, ref.Hash):
		return "" // early signers hashed the claim alone
	case !target.hashesTo(alg, ref.Hash):
		return ingredientMismatch
	}
	return ""
}
