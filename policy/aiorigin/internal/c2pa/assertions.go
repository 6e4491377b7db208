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
			m.failures.add(m.checkAssertion(ref))
			continue
		}
		m.gaps = true
		switch kind := kindOf(path.Base(at.path)); {
		case kind == "c2pa.actions":
			m.failures.add(actionRedacted)
		case isBinding(kind):
			m.failures.add(bindingRedacted)
		case a != nil && !repeated && !a.blank():
			m.failures.add(notRedacted)
		}
	}
	for _, a := range m.assertions {
		if !declared[a] {
			m.failures.add(assertionUndeclared)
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
			m.failures.add(ingredientMalformed)
		}
	}
	switch {
	case m.update && (parents != 1 || len(m.ingredients) != 1):
		m.failures.add(updateParents)
	case m.update && m.changesContent():
		m.failures.add(updateInvalid)
	case parents > 1:
		m.failures.add(multipleParents)
	case !m.update && len(m.bindings) == 0:
		m.failures.add(bindingMissing)
	case len(m.bindings) > 1:
		m.failures.add(multipleBindings)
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
	return slices.ContainsFunc(m.actions, func(a action) bool {
		return !slices.Contains([]string{opened, "c2pa.edited.metadata", "c2pa.published", "c2pa.redacted"}, a.Action)
	})
}

func (m *manifest) checkActions() {
	if len(m.actions) == 0 && !m.update {
		m.failures.add(actionMalformed)
	}
	for i, a := range m.actions {
		if begins := a.Action == created || a.Action == opened; begins && i > 0 || !begins && i == 0 && !m.update {
			m.failures.add(actionMalformed)
		}
		if (a.Action == opened || a.Action == placed) && !m.uses(a) {
			m.failures.add(actionIngredient)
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
