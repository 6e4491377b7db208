package c2pa

import (
	"bytes"
	"cmp"
	"crypto"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/fxamacker/cbor/v2"
)

const (
	parentOf    = "parentOf"
	componentOf = "componentOf"
	inputTo     = "inputTo"

	created = "c2pa.created"
	opened  = "c2pa.opened"
	placed  = "c2pa.placed"

	assertionStore = "c2pa.assertions/"
)

// A manifest is one signer's account of one step in an image's life.
type manifest struct {
	*superbox
	update       bool // it changed no content, so it has no binding of its own
	claimBox     *superbox
	signatureBox *superbox
	claim        claim
	claimSums    sums
	assertions   map[string]*superbox

	// What the assertions say. They are read whether or not they are intact,
	// since a broken credential still makes a statement.
	bindings      []*superbox
	actions       []action
	ingredients   []*ingredient
	relationships map[*superbox]string // of the ingredients
	sources       []string
	stamps        map[string][]byte
	allActions    bool // the signer says that none is left out
	gaps          bool // something in it is withheld, elsewhere or not the signer's own

	lineage                           map[string]bool // the labels of all that it was made from
	failures, unrecorded              faults
	signed                            bool // its signature verifies, whoever made it
	signer                            string
	gathered, checked, vouched, whole bool
}

type claim struct {
	InstanceID *string         `cbor:"instanceID"`
	Generator  cbor.RawMessage `cbor:"claim_generator_info"`
	Signature  string          `cbor:"signature"`
	Alg        string          `cbor:"alg"`
	Assertions []hashedURI     `cbor:"assertions"` // version 1
	Created    []hashedURI     `cbor:"created_assertions"`
	Gathered   []hashedURI     `cbor:"gathered_assertions"`
	Redacted   []string        `cbor:"redacted_assertions"`
}

type hashedURI struct {
	URL  string `cbor:"url"`
	Alg  string `cbor:"alg"`
	Hash []byte `cbor:"hash"`
}

type action struct {
	Action     string   `cbor:"action"`
	SourceType string   `cbor:"digitalSourceType"`
	Related    []action `cbor:"related"`
	Parameters struct {
		Ingredient  *hashedURI  `cbor:"ingredient"`
		Ingredients []hashedURI `cbor:"ingredients"`
	} `cbor:"parameters"`
}

type ingredient struct {
	Relationship string     `cbor:"relationship"`
	SourceType   string     `cbor:"digitalSourceType"`
	Active       *hashedURI `cbor:"activeManifest"`
	Signature    *hashedURI `cbor:"claimSignature"`
	Results      *struct {
		Active results `cbor:"activeManifest"`
		Deltas []struct {
			Results results `cbor:"validationDeltas"`
		} `cbor:"ingredientDeltas"`
	} `cbor:"validationResults"`
	// Before version 3:
	Legacy *hashedURI `cbor:"c2pa_manifest"`
	Status []status   `cbor:"validationStatus"`

	label    string // of its manifest
	manifest *manifest
	bound    bool // manifest is the very one that the signer saw
}

// readStore returns the manifests of a store. The last is the active one.
func readStore(data []byte) (all []*manifest, code Code) {
	boxes, code := readBoxes(data)
	stores, inner := superboxes(boxes)
	if code = cmp.Or(code, inner); code != "" || len(stores) != 1 || stores[0].kind != "c2pa" {
		return nil, cmp.Or(code, storeMalformed)
	}
	children, code := superboxes(stores[0].content)
	if code != "" || len(children) > maxManifests {
		return nil, cmp.Or(code, storeTooLarge)
	}
	for _, s := range children {
		if !slices.Contains([]string{"c2ma", "c2md", "c2um", "c2cm"}, s.kind) {
			continue
		}
		if slices.ContainsFunc(all, func(m *manifest) bool { return m.label == s.label }) {
			return nil, storeMalformed
		}
		m := &manifest{superbox: s, update: s.kind == "c2um"}
		m.fail(m.read())
		all = append(all, m)
	}
	if len(all) == 0 {
		return nil, claimMissing
	}
	return all, ""
}

// read fills m from its boxes. It sets claimBox only if there is a claim to check.
func (m *manifest) read() Code {
	if m.kind == "c2cm" {
		return unsupportedManifest
	}
	parts, code := superboxes(m.content)
	var claims, assertions []*superbox
	for _, part := range parts {
		switch part.label {
		case "c2pa.claim", "c2pa.claim.v2":
			claims = append(claims, part)
		case "c2pa.signature":
			m.signatureBox = part
		case "c2pa.assertions":
			more, inner := superboxes(part.content)
			assertions, code = append(assertions, more...), cmp.Or(code, inner)
		}
	}
	switch {
	case code != "":
		return code
	case len(claims) == 0:
		return claimMissing
	case len(claims) > 1:
		return claimMultiple
	}
	var ok bool
	if m.claim, ok = decode[claim](claims[0].payload("cbor")); !ok {
		return claimCBOR
	}
	m.claimBox, m.assertions, m.relationships = claims[0], map[string]*superbox{}, map[*superbox]string{}
	for _, a := range assertions {
		if m.assertions[a.label] != nil {
			m.fail(assertionUndeclared)
		}
		m.assertions[a.label] = a
	}
	own, refs := len(m.claim.Assertions)+len(m.claim.Created), m.references()
	if own == 0 || m.legacy() && len(refs) != len(m.claim.Assertions) || !m.legacy() && len(m.claim.Assertions) > 0 {
		m.fail(claimMalformed)
	}
	if generator, _ := decode[struct {
		Name string `cbor:"name"`
	}](m.claim.Generator); !m.legacy() && (m.claim.InstanceID == nil || generator.Name == "") {
		m.fail(claimMalformed)
	}
	seen := map[*superbox]bool{nil: true}
	for i, ref := range refs {
		if a := m.assertion(ref.URL); !seen[a] {
			if seen[a] = true; !a.blank() {
				m.failIn(assertionStore+a.label, cmp.Or(m.readAssertion(a, i < own), checkVersion(a.label)))
			}
		}
	}
	return ""
}

func (m *manifest) legacy() bool { return m.claimBox.label == "c2pa.claim" }

func (m *manifest) references() []hashedURI {
	return slices.Concat(m.claim.Assertions, m.claim.Created, m.claim.Gathered)
}

// kindOf returns an assertion's label without its instance number and version.
func kindOf(label string) string {
	label, _, _ = strings.Cut(label, "__")
	if stem, ok := strings.CutSuffix(strings.TrimRight(label, "0123456789"), ".v"); ok {
		return stem
	}
	return label
}

// latest holds the last known version of the assertions on which a verdict rests.
var latest = map[string]int{"c2pa.actions": 2, "c2pa.ingredient": 3, "c2pa.hash.data": 1, "c2pa.hash.boxes": 1}

func checkVersion(label string) Code {
	label, _, _ = strings.Cut(label, "__")
	kind := kindOf(label)
	if last, matters := latest[kind]; matters && label != kind {
		if version, _ := strconv.Atoi(strings.TrimPrefix(label, kind+".v")); version < 1 || version > last {
			return unsupportedVersion
		}
	}
	return ""
}

func isBinding(kind string) bool {
	return kind == "c2pa.hash.data" || kind == "c2pa.hash.boxes" || kind == "c2pa.hash.bmff" || kind == "c2pa.hash.collection.data"
}

func (m *manifest) readAssertion(a *superbox, own bool) Code {
	ok := true
	switch kind := kindOf(a.label); {
	case isBinding(kind):
		m.bindings = append(m.bindings, a)
	case kind == "c2pa.actions":
		m.gaps = m.gaps || !own
		return m.readActions(a)
	case kind == "c2pa.ingredient":
		var in ingredient
		in, ok = decode[ingredient](a.payload("cbor"))
		m.ingredients, m.relationships[a] = append(m.ingredients, &in), in.Relationship
		m.addSource(in.SourceType)
	case kind == "c2pa.time-stamp":
		m.stamps, ok = decode[map[string][]byte](a.payload("cbor"))
	case kind == "c2pa.cloud-data" || kind == "c2pa.external-reference":
		m.gaps = true
	case strings.HasSuffix(kind, "metadata") || strings.HasPrefix(kind, "stds.iptc"):
		m.readMetadata(a)
	}
	if !ok {
		return assertionCBOR
	}
	return ""
}

func (m *manifest) readActions(a *superbox) Code {
	list, ok := decode[struct {
		Actions   []action `cbor:"actions"`
		Templates []action `cbor:"templates"`
		All       *bool    `cbor:"allActionsIncluded"`
	}](a.payload("cbor"))
	if !ok || list.Actions == nil {
		return actionMalformed
	}
	m.gaps = m.gaps || list.All != nil && !*list.All
	m.allActions = m.allActions || list.All != nil && *list.All
	defaults := map[string]string{}
	for _, template := range list.Templates {
		defaults[template.Action] = template.SourceType
	}
	var add func([]action)
	add = func(actions []action) {
		for _, a := range actions {
			a.SourceType = cmp.Or(a.SourceType, defaults[a.Action], defaults["*"])
			m.actions = append(m.actions, a)
			m.addSource(a.SourceType)
			add(a.Related)
		}
	}
	add(list.Actions)
	return ""
}

// readMetadata reads IPTC's property from an assertion of general metadata.
func (m *manifest) readMetadata(a *superbox) {
	type metadata struct {
		SourceType any `cbor:"Iptc4xmpExt:DigitalSourceType" json:"Iptc4xmpExt:DigitalSourceType"`
	}
	if !bytes.Contains(a.body, []byte("DigitalSourceType")) {
		return
	}
	fields, ok := decode[metadata](a.payload("cbor"))
	if text := a.payload("json"); !ok && len(text) <= maxCBORBytes {
		_ = json.Unmarshal(text, &fields) // what stays nil is a gap
	}
	m.addLinkedSource(fields.SourceType)
}

// addLinkedSource reads a JSON-LD value: a string, a list or a reference.
func (m *manifest) addLinkedSource(value any) {
	switch value := value.(type) {
	case string:
		m.addSource(value)
	case []any:
		for _, member := range value {
			m.addLinkedSource(member)
		}
	case map[string]any:
		m.addLinkedSource(value["@id"])
	default:
		m.gaps = true
	}
}

func (m *manifest) addSource(source string) {
	if source != "" {
		m.sources = append(m.sources, source)
	}
}

// A place is where a JUMBF URI points. It is zero for one outside the store.
type place struct{ manifest, path string }

func (m *manifest) locate(uri string) place { return locate(m.label, uri) }

// locate reads a URI that, if it is relative, starts in the manifest labelled from.
func locate(from, uri string) place {
	path, ok := strings.CutPrefix(uri, "self#jumbf=")
	if !ok {
		return place{}
	}
	// Early signers left out the slash of an absolute path.
	if rest, absolute := strings.CutPrefix(strings.TrimPrefix(path, "/"), "c2pa/"); absolute {
		label, path, _ := strings.Cut(rest, "/")
		return place{label, path}
	}
	return place{from, path}
}

// assertion returns the assertion of m that a URI names, or nil.
func (m *manifest) assertion(uri string) *superbox {
	at := m.locate(uri)
	if label, ok := strings.CutPrefix(at.path, assertionStore); ok && at.manifest == m.label {
		return m.assertions[label]
	}
	return nil
}

// hash returns the algorithm that a part of m names, or else that of its claim.
func (m *manifest) hash(name string) (alg crypto.Hash, ok bool) {
	alg, ok = hashes[cmp.Or(name, m.claim.Alg)]
	return alg, ok
}
