package aiorigin

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ailens/ailens/policy/aiorigin/internal/c2pa"
	"github.com/ailens/ailens/policy/aiorigin/internal/container"
)

// A Level is a rung of the evidence ladder.
type Level string

// The levels. An item has the first that fits it.
const (
	// VerifiedAI has a trusted, intact credential that names a generative step.
	VerifiedAI Level = "verified-ai"
	// DeclaredAI has a statement of the same, which was not verified.
	DeclaredAI Level = "declared-ai"
	// VerifiedNonGenerative has a trusted, intact credential that accounts for its
	// whole history, which starts in a capture and has no generative step.
	VerifiedNonGenerative Level = "verified-non-generative-workflow"
	// LikelyAI only resembles generated content.
	LikelyAI Level = "likely-ai"
	// Unknown is everything else. It does not mean that a person made it.
	Unknown Level = "unknown"
)

// A Credential is the state of an image's C2PA content credential.
type Credential string

// The states of a credential.
const (
	NoCredential Credential = "none"
	Invalid      Credential = "invalid" // changed, expired, malformed or unsupported
	Valid        Credential = "valid"   // intact, from a signer that is not trusted
	Trusted      Credential = "trusted"
)

// Evidence is what is known of an item's origin. It is a policy's input.
type Evidence struct {
	Level   Level    `json:"level"`
	Signals []Signal `json:"signals"`
	// Limitations name what the evidence does not establish, and why.
	Limitations []string `json:"limitations"`
	Kind        string   `json:"kind"`
	Origin      string   `json:"origin"` // of the item's URL
}

// A Signal is one piece of evidence. Its strings come from fixed lists, never
// from the content.
type Signal struct {
	// Source is "c2pa", "xmp", "ai-disclosure-attribute", "ai-disclosure-meta",
	// "ai-disclosure-header", "schema.org", "generator-metadata" or "classifier".
	Source string `json:"source"`
	// Value is the source's own term, a generator's name, or "unrecognised".
	Value    string  `json:"value"`
	Verified bool    `json:"verified"`
	Score    float64 `json:"score"` // a classifier's
}

// findings collect the evidence about one item.
type findings struct {
	*Verdict
	reached []Level
	absent  []string // what was looked for in vain; only an unknown item lists it
}

func (e *findings) limit(names ...string) {
	for _, name := range names {
		if !slices.Contains(e.Limitations, name) {
			e.Limitations = append(e.Limitations, name)
		}
	}
}

func (e *findings) signal(s Signal) {
	if !slices.Contains(e.Signals, s) {
		e.Signals = append(e.Signals, s)
	}
}

// level returns the highest rung reached.
func (e *findings) level() Level {
	for _, level := range []Level{VerifiedAI, DeclaredAI, VerifiedNonGenerative, LikelyAI} {
		if slices.Contains(e.reached, level) {
			return level
		}
	}
	return Unknown
}

// state records what a source says, and returns what that means.
func (e *findings) state(source string, t term, verified bool) meaning {
	e.signal(Signal{Source: source, Value: t.name, Verified: verified})
	if t.meaning == generative {
		level := DeclaredAI
		if verified {
			level = VerifiedAI
		}
		if !slices.Contains(e.reached, level) {
			e.reached = append(e.reached, level)
		}
	}
	return t.meaning
}

// weigh fills in the evidence of v.
func (f Filter) weigh(ctx context.Context, item Item, files []*findings, v *Verdict) {
	e := &findings{Verdict: v}
	e.merge(files)
	e.readDeclarations(item)
	if len(e.reached) == 0 {
		f.classify(ctx, item, e)
	}
	switch v.Level = e.level(); v.Level {
	case VerifiedAI:
	case DeclaredAI:
		e.limit("declaration-not-verified")
	case VerifiedNonGenerative:
		e.limit("scene-not-verified") // a camera can be pointed at a screen
	case LikelyAI:
		e.limit("resemblance-is-not-provenance", "probabilistic-only")
	case Unknown:
		e.limit(e.absent...)
		e.limit("no-ai-declaration", "absence-is-not-evidence")
	}
}

func (f Filter) readImage(image []byte, e *findings) {
	file, err := container.Parse(image)
	switch {
	case image == nil:
		e.limit("image-not-read")
		return
	case err != nil:
		e.limit("unsupported-format")
		return
	case file.Stores > 0:
		f.readCredential(file, e)
	case len(file.Property(xmpProvenance)) > 0:
		e.limit("remote-manifest")
	default:
		e.absent = append(e.absent, "no-content-credential")
	}
	for _, value := range file.Property(xmpSourceType) {
		e.state("xmp", sourceType(value), false)
	}
	if name := generator(file.Texts); name != "" {
		e.state("generator-metadata", term{name: name}, false)
		e.reached = append(e.reached, LikelyAI)
	} else {
		e.absent = append(e.absent, "no-generator-metadata")
	}
	if file.Damaged {
		e.limit("partly-unreadable")
	}
}

func (f Filter) readCredential(file *container.File, e *findings) {
	report := c2pa.Validate(file, f.Trust.anchors, cmp.Or(f.At, time.Now()))
	e.Credential, e.Signer = Trusted, report.Signer
	if len(report.Failures) > 0 {
		e.Credential = Valid
		if f.Trust.anchors.Empty() {
			e.limit("no-trust-list")
		}
	}
	for _, code := range report.Failures {
		if code != c2pa.Untrusted {
			e.Credential = Invalid
			e.limit(string(code))
		}
	}
	for _, code := range report.Forgiven {
		e.limit("ingredient-failure-forgiven", string(code))
	}
	e.limit(report.Doubts...)
	captured := report.Whole
	for _, source := range report.Origins {
		captured = captured && standardType(source) && sourceType(source).meaning == capture
	}
	for _, source := range report.Sources {
		// Another vocabulary's word may mean something else, so it can only declare.
		t, standard := sourceType(source.Type), standardType(source.Type)
		if !standard && t.meaning != generative {
			t = unrecognised
		}
		meaning := e.state("c2pa", t, source.Verified && standard)
		captured = captured && (meaning == capture || meaning == notGenerative)
	}
	switch {
	case e.Credential != Trusted:
		return
	case captured:
		e.reached = append(e.reached, VerifiedNonGenerative)
	case report.Whole:
		e.absent = append(e.absent, "not-shown-to-be-a-capture")
	default:
		e.limit("history-incomplete")
	}
	if report.RevocationUnchecked {
		e.limit("revocation-not-checked")
	}
	if report.MetadataUnsigned {
		e.limit("metadata-not-signed")
	}
}

func (e *findings) readDeclarations(item Item) {
	declare := func(source, value string, read func(string) term) {
		if value != "" {
			e.state(source, read(value), false)
		}
	}
	declare("ai-disclosure-attribute", item.Attribute, disclosure)
	if item.Attribute == "" {
		declare("ai-disclosure-meta", item.Meta, disclosure)
		declare("ai-disclosure-header", item.Header, headerMode)
	}
	declare("schema.org", item.SourceType, sourceType)
	if item.Partial {
		e.limit("partly-unreadable")
	}
}

func (f Filter) classify(ctx context.Context, item Item, e *findings) {
	if f.Classify == nil {
		e.absent = append(e.absent, "no-classifier")
		return
	}
	if item.File != "" && f.load(&item) != nil { // another item may have read the file
		e.limit("classifier-failed")
		return
	}
	score, err := f.Classify(ctx, item)
	if inRange := score >= 0 && score <= 1; err != nil || !inRange {
		e.limit("classifier-failed")
		return
	}
	signal := Signal{Source: "classifier", Value: "below-threshold", Score: score}
	if score >= cmp.Or(f.Threshold, 0.9) {
		signal.Value, e.reached = "above-threshold", append(e.reached, LikelyAI)
	}
	e.Signals = append(e.Signals, signal)
}
