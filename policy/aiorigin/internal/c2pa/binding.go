package c2pa

import (
	"bytes"
	"iter"
	"slices"
	"strings"

	"github.com/ailens/ailens/policy/aiorigin/internal/container"
)

// bind checks that the credential was made for these very pixels (15.12).
func (v *validator) bind(m *manifest, f *container.File) (failures codes) {
	updated := m.update
	for steps := 0; m.update; steps++ {
		if len(m.ingredients) != 1 || !m.ingredients[0].bound || steps == maxManifests {
			return codes{bindingMissing}
		}
		// The pixels rest on the parent, so no record of its failures excuses them.
		m = m.ingredients[0].manifest
		failures.add(m.failures.codes()...)
	}
	code := bindingMissing
	if len(m.bindings) > 0 {
		switch a := m.bindings[0]; kindOf(a.label) {
		case "c2pa.hash.data":
			code = v.checkDataHash(m, a, f, span{0, uint64(len(f.Data))}, updated)
		case "c2pa.hash.boxes":
			code = v.checkBoxHash(m, a, f)
		default:
			code = unsupportedBinding
		}
	} else if m.claimBox == nil {
		code = "" // why there is no claim is failure enough
	}
	if (code == dataMismatch || code == boxesMismatch) && !updated && v.partsMatch(m, f) {
		code = ""
	}
	failures.add(code)
	return failures
}

type span struct {
	Start  uint64 `cbor:"start"`
	Length uint64 `cbor:"length"`
}

// within reports whether s ends at or before size, without overflowing.
func (s span) within(size uint64) bool { return s.Start <= size && s.Length <= size-s.Start }

// checkDataHash checks a hash over one part of the file, which is usually all of it.
func (v *validator) checkDataHash(m *manifest, a *superbox, f *container.File, part span, updated bool) Code {
	binding, ok := decode[struct {
		Exclusions []span `cbor:"exclusions"`
		Alg        string `cbor:"alg"`
		Hash       []byte `cbor:"hash"`
	}](a.payload("cbor"))
	if !ok {
		return dataMalformed
	}
	alg, ok := m.hash(binding.Alg)
	if !ok {
		return algorithmUnknown
	}
	store := f.Boxes[slices.IndexFunc(f.Boxes, func(b container.Box) bool { return b.Name == container.StoreBox })]
	var hashed [][]byte
	var growth uint64 // it wraps around if the store has shrunk
	at := part.Start
	for _, skip := range binding.Exclusions {
		if skip.Start += growth; !skip.within(part.Length) && !updated {
			return dataMismatch
		}
		if skip.Start += part.Start; updated && skip.Start == uint64(store.Start) {
			size := uint64(store.End - store.Start)
			growth, skip.Length = size-skip.Length, size
		}
		switch {
		case skip.Start < at:
			return dataMalformed
		case !skip.within(part.Start+part.Length) || !v.mayExclude(f, int(skip.Start), int(skip.Start+skip.Length)):
			return dataMismatch
		}
		hashed, at = append(hashed, f.Data[at:skip.Start]), skip.Start+skip.Length
	}
	if !bytes.Equal(digest(alg, append(hashed, f.Data[at:part.Start+part.Length])...), binding.Hash) {
		return dataMismatch
	}
	return ""
}

// mayExclude reports whether a range that the hash leaves out is harmless: the
// store and padding, or the inside of a box that cannot change a pixel.
func (v *validator) mayExclude(f *container.File, start, end int) bool {
	i, _ := slices.BinarySearchFunc(f.Boxes, start, func(b container.Box, at int) int { return b.End - 1 - at })
	if start == end {
		return true
	}
	b := f.Boxes[i]
	if b.Name == container.StoreBox {
		return start == b.Start && end >= b.BodyEnd && (end <= b.End || allZero(f.Data[b.End:end]))
	}
	v.MetadataUnsigned = true
	return b.Descriptive && start >= b.Body && end <= b.End
}

// partsMatch checks a file of several parts, of which the last may have been
// dropped, such as a gain map or the film of a motion photo (15.12.4).
func (v *validator) partsMatch(m *manifest, f *container.File) bool {
	a := m.assertions["c2pa.hash.multi-asset"]
	if a == nil {
		return false
	}
	list, ok := decode[struct {
		Parts []struct {
			Location struct {
				Start  uint64 `cbor:"byteOffset"`
				Length uint64 `cbor:"length"`
			} `cbor:"location"`
			Hash     hashedURI `cbor:"hashAssertion"`
			Optional bool      `cbor:"optional"`
		} `cbor:"parts"`
	}](a.payload("cbor"))
	if !ok || len(list.Parts) > maxParts {
		return false
	}
	at, size := uint64(0), uint64(len(f.Data))
	for _, p := range list.Parts {
		if at == size && p.Optional {
			continue
		}
		part, hash := span(p.Location), m.assertion(p.Hash.URL)
		if part.Start != at || !part.within(size) || m.checkAssertion(p.Hash) != "" ||
			kindOf(hash.label) != "c2pa.hash.data.part" || v.checkDataHash(m, hash, f, part, false) != "" {
			return false
		}
		at += part.Length
	}
	return at == size
}

type boxHash struct {
	Names    []string `cbor:"names"`
	Alg      string   `cbor:"alg"`
	Hash     []byte   `cbor:"hash"`
	Excluded bool     `cbor:"excluded"`
}

// checkBoxHash checks hashes over named boxes, which must cover the file (15.12.3).
func (v *validator) checkBoxHash(m *manifest, a *superbox, f *container.File) Code {
	binding, ok := decode[struct {
		Boxes []boxHash `cbor:"boxes"`
		Alg   string    `cbor:"alg"`
	}](a.payload("cbor"))
	if !ok || len(binding.Boxes) == 0 || slices.ContainsFunc(binding.Boxes, func(h boxHash) bool { return len(h.Names) == 0 }) {
		return boxesMalformed
	}
	boxes := slices.Values(f.Boxes)
	if slices.ContainsFunc(binding.Boxes, namesRestart) {
		boxes = f.Restarts()
	}
	next, stop := iter.Pull(boxes)
	defer stop()
	at := 0
	if f.Boxes[0].Name == "PNGh" && binding.Boxes[0].Names[0] != "PNGh" { // listing it is optional
		signature, _ := next()
		at = signature.End
	}
	for _, entry := range binding.Boxes {
		start, descriptive := at, true
		for i, name := range entry.Names {
			b, ok := next()
			if !ok || b.Name != name || i == 0 && b.Start != at {
				return boxesMismatch
			}
			at, descriptive = b.End, descriptive && b.Descriptive
		}
		if entry.Alg == "" {
			entry.Alg = binding.Alg
		}
		switch alg, ok := m.hash(entry.Alg); {
		case slices.Equal(entry.Names, []string{container.StoreBox}):
		case entry.Excluded && descriptive:
			v.MetadataUnsigned = true
		case !ok:
			return algorithmUnknown
		case !bytes.Equal(digest(alg, f.Data[start:at]), entry.Hash):
			return boxesMismatch
		}
	}
	if at != len(f.Data) {
		return boxesUnknown
	}
	return ""
}

func namesRestart(h boxHash) bool {
	return slices.ContainsFunc(h.Names, func(name string) bool { return strings.HasPrefix(name, "RST") })
}
