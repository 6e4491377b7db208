package c2pa

import (
	"cmp"
	"slices"
)

// A fault is a failure and where it is. Its path is empty unless it lies in one assertion.
type fault struct {
	code Code
	place
}

// faults is a set. Past maxFaults, a new one loses its place, so nothing forgives it.
type faults []fault

func (set *faults) add(f fault) {
	if f.code == "" || slices.Contains(*set, f) {
		return
	}
	if len(*set) >= maxFaults && f.place != (place{}) {
		set.add(fault{code: f.code})
		return
	}
	*set = append(*set, f)
}

func (set faults) codes() (all codes) {
	for _, f := range set {
		all.add(f.code)
	}
	return all
}

// fail records a failure of the manifest as a whole.
func (m *manifest) fail(code Code) { m.failures.add(fault{code, place{manifest: m.label}}) }

// failIn records a failure of the assertion at a path.
func (m *manifest) failIn(path string, code Code) { m.failures.add(fault{code, place{m.label, path}}) }

type results struct {
	Failure []status `cbor:"failure"`
}

type status struct {
	Code Code   `cbor:"code"`
	URL  string `cbor:"url"`
}

// recorded reports whether the signer who used the ingredient met this failure in
// this place. A record that names no manifest is of the ingredient's own.
func (in *ingredient) recorded(f fault) bool {
	matches := func(s status) bool {
		if s.Code != f.code || f.manifest == "" {
			return false
		}
		at := locate(in.label, s.URL)
		return cmp.Or(at.manifest, in.label) == f.manifest && (f.path == "" || f.path == at.path)
	}
	found := slices.ContainsFunc(in.Status, matches)
	if in.Results != nil {
		found = found || slices.ContainsFunc(in.Results.Active.Failure, matches)
		for _, delta := range in.Results.Deltas {
			found = found || slices.ContainsFunc(delta.Results.Failure, matches)
		}
	}
	return found
}
