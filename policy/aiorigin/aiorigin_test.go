package aiorigin_test

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/internal/specimen"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/policy/aiorigin"
)

type (
	item = aiorigin.Item
	plan = specimen.Manifest
)

const (
	generated = "trainedAlgorithmicMedia"
	property  = "Iptc4xmpExt:DigitalSourceType"
	settings  = "a duck\nSteps: 15, Sampler: Euler, Seed: 1"
)

var (
	known, stranger = specimen.NewAuthority(), specimen.NewAuthority()
	photo           = specimen.JPEG(8)
	lookalike       = specimen.PNG(8).WithText("parameters", settings)
)

func filter(t testing.TB, p *aiorigin.Policy) aiorigin.Filter {
	t.Helper()
	f := aiorigin.Filter{Policy: p}
	if err := errors.Join(f.Trust.AddSigners(known.PEM()), f.Trust.AddTimeStampers(known.PEM())); err != nil {
		t.Fatal(err)
	}
	return f
}

func compile(t *testing.T, rules string) *aiorigin.Policy {
	t.Helper()
	p, err := aiorigin.Application().Compile("package lens.govern\n" + rules)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func declaring(source string) string {
	return `<rdf:Description ext:DigitalSourceType="` + specimen.IPTC + source + `"/>`
}

func TestLadder(t *testing.T) {
	signed := func(p plan) item { return item{Image: known.Sign(photo, p).Image} }
	capture := known.Sign(photo, plan{Source: "digitalCapture"})
	retouched := known.Sign(photo, plan{Parent: capture, Source: "compositeWithTrainedAlgorithmicMedia"})
	with := func(label string, assertion specimen.Map) item {
		return signed(plan{Source: "digitalCapture", Assertions: func(all map[string]specimen.Map) { all[label] = assertion }})
	}
	createdAs := func(source string) item {
		return with("c2pa.actions.v2", specimen.Map{"actions": []specimen.Map{{"action": "c2pa.created", "digitalSourceType": source}}})
	}
	var utf16 strings.Builder
	for _, r := range settings {
		utf16.WriteString("\x00" + string(r))
	}
	type row struct {
		item       item
		credential aiorigin.Credential
		limitation string
	}
	const none, trusted = aiorigin.NoCredential, aiorigin.Trusted
	for level, rows := range map[aiorigin.Level]map[string]row{
		aiorigin.VerifiedAI: {
			"generated":           {signed(plan{Source: generated}), trusted, "revocation-not-checked"},
			"in an ingredient":    {signed(plan{Parent: retouched, Source: "humanEdits"}), trusted, ""},
			"whatever pages say":  {item{Image: retouched.Image, Attribute: "none"}, trusted, ""},
			"in signed metadata":  {with("c2pa.metadata", specimen.Map{property: specimen.IPTC + generated}), trusted, ""},
			"an unsigned element": {with("c2pa.ingredient.v3", specimen.Map{"relationship": "componentOf", "digitalSourceType": specimen.IPTC + generated}), trusted, "history-incomplete"},
			"in a list":           {with("c2pa.metadata", specimen.Map{property: []string{specimen.IPTC + generated}}), trusted, ""},
			"by reference":        {with("c2pa.metadata", specimen.Map{property: specimen.Map{"@id": specimen.IPTC + generated}}), trusted, ""},
			"in a template": {with("c2pa.actions.v2", specimen.Map{
				"actions":   []specimen.Map{{"action": "c2pa.created"}},
				"templates": []specimen.Map{{"action": "*", "digitalSourceType": "http://c2pa.org/digitalsourcetype/trainedAlgorithmicData"}},
			}), trusted, ""},
		},
		aiorigin.DeclaredAI: {
			"by a stranger":       {item{Image: stranger.Sign(photo, plan{Source: generated}).Image}, aiorigin.Valid, "untrusted-signer"},
			"on other pixels":     {item{Image: specimen.JPEG(9).WithStore(retouched.Store)}, aiorigin.Invalid, "assertion.dataHash.mismatch"},
			"a stranger's part":   {signed(plan{Parent: stranger.Sign(photo, plan{Source: generated}), Recorded: []string{"signingCredential.untrusted"}}), trusted, "history-incomplete"},
			"in a vendor's words": {createdAs("https://vendor.example/" + generated), trusted, ""},
			"XMP":                 {item{Image: specimen.WebP(8).WithXMP(declaring(generated))}, none, "declaration-not-verified"},
			"XMP over a capture":  {item{Image: known.Sign(photo.WithXMP(declaring(generated)), plan{Source: "digitalCapture"}).Image}, trusted, ""},
			"attribute":           {item{Kind: aiorigin.KindElement, Attribute: " AI-Generated ", Meta: "none"}, none, ""},
			"meta":                {item{Kind: aiorigin.KindPage, Meta: "ai-autonomous"}, none, ""},
			"header":              {item{Kind: aiorigin.KindPage, Meta: "mixed", Header: `model="x"; Mode = machine-generated`}, none, ""},
			"schema.org":          {item{SourceType: "https://schema.org/TrainedAlgorithmicMediaDigitalSource"}, none, "image-not-read"},
			"over a resemblance":  {item{Image: lookalike, Attribute: "ai-generated"}, none, ""},
		},
		aiorigin.VerifiedNonGenerative: {
			"a capture":          {item{Image: capture.Image}, trusted, "scene-not-verified"},
			"cropped":            {signed(plan{Parent: capture, Source: "humanEdits"}), trusted, ""},
			"with a stray space": {createdAs(" " + specimen.IPTC + "digitalCapture"), trusted, ""},
			"over a resemblance": {item{Image: known.Sign(lookalike, plan{Source: "print"}).Image}, trusted, ""},
		},
		aiorigin.LikelyAI: {
			"PNG text":       {item{Image: lookalike}, none, "resemblance-is-not-provenance"},
			"EXIF in UTF-16": {item{Image: photo.WithText("", utf16.String())}, none, "probabilistic-only"},
			"denied":         {item{Image: lookalike, Attribute: "none"}, none, ""},
		},
		aiorigin.Unknown: {
			"plain":                  {item{Image: photo}, none, "no-content-credential"},
			"a caption about AI":     {item{Image: photo.WithText("", "Steps: how NovelAI's "+generated+" works")}, none, "no-generator-metadata"},
			"a stranger's capture":   {item{Image: stranger.Sign(photo, plan{Source: "digitalCapture"}).Image}, aiorigin.Valid, "untrusted-signer"},
			"a capture, in XMP":      {item{Image: photo.WithXMP(declaring("digitalCapture"))}, none, "absence-is-not-evidence"},
			"drawn by a program":     {signed(plan{Source: "algorithmicMedia"}), trusted, "not-shown-to-be-a-capture"},
			"created somehow":        {signed(plan{}), trusted, "not-shown-to-be-a-capture"},
			"an ambiguous edit":      {signed(plan{Parent: capture, Source: "composite"}), trusted, ""},
			"an edit of a new kind":  {signed(plan{Parent: capture, Source: "dreamt"}), trusted, ""},
			"an unsigned component":  {with("c2pa.ingredient.v3", specimen.Map{"relationship": "componentOf"}), trusted, "history-incomplete"},
			"an assertion elsewhere": {with("c2pa.cloud-data", specimen.Map{}), trusted, "history-incomplete"},
			"a vendor's print":       {createdAs("https://vendor.example/ai/print"), trusted, "not-shown-to-be-a-capture"},
			"unreadable metadata":    {with("c2pa.metadata", specimen.Map{property: 7}), trusted, "history-incomplete"},
			"a forgiven parent":      {signed(plan{Parent: stranger.Sign(photo, plan{}), Recorded: []string{"signingCredential.untrusted"}}), trusted, "signingCredential.untrusted"},
			"remote":                 {item{Image: photo.WithXMP(`<dcterms:provenance>https://example.com/m</dcterms:provenance>`)}, none, "remote-manifest"},
			"cut short":              {item{Image: photo[:100]}, none, "partly-unreadable"},
			"a GIF":                  {item{Image: []byte("GIF89a")}, none, "unsupported-format"},
			"assisted":               {item{Kind: aiorigin.KindElement, Attribute: "ai-assisted", Meta: "ai-generated", Header: "mode=ai-originated"}, none, "no-ai-declaration"},
			"modified":               {item{Kind: aiorigin.KindPage, Header: "mode=ai-modified"}, none, "no-classifier"},
		},
	} {
		want := map[aiorigin.Level][2]string{
			aiorigin.VerifiedAI: {"transform hide", "transform hide"}, aiorigin.DeclaredAI: {"transform hide", "transform hide"},
			aiorigin.VerifiedNonGenerative: {"allow show", "allow show"}, aiorigin.LikelyAI: {"transform blur", "allow show"},
			aiorigin.Unknown: {"unknown show", "unknown show"},
		}[level]
		for name, c := range rows {
			for i, p := range []*aiorigin.Policy{aiorigin.Standard(), aiorigin.Strict()} {
				v := filter(t, p).Judge(t.Context(), c.item)[0]
				if v.Level != level || v.Credential != c.credential || c.limitation != "" && !slices.Contains(v.Limitations, c.limitation) {
					t.Errorf("%s: got %s, %s, %q; want %s, %s, %q", name, v.Level, v.Credential, v.Limitations, level, c.credential, c.limitation)
				}
				if got := v.Decision.Class.String() + " " + v.Presentation.Action; got != want[i] {
					t.Errorf("%s under %s: %s, want %s", name, v.Decision.Version, got, want[i])
				}
			}
		}
	}
}

func TestTheZeroFilterTrustsNoOneAndShowsAll(t *testing.T) {
	v := aiorigin.Filter{}.Judge(t.Context(), item{Image: known.Sign(photo, plan{Source: generated}).Image, Attribute: "my secret", URL: "https://Example.com/a"})[0]
	want := aiorigin.Evidence{
		Level: aiorigin.DeclaredAI, Kind: "image", Origin: "https://example.com",
		Signals:     []aiorigin.Signal{{Source: "c2pa", Value: generated}, {Source: "ai-disclosure-attribute", Value: "unrecognised"}},
		Limitations: []string{"no-trust-list", "declaration-not-verified"},
	}
	if diff := cmp.Diff(want, v.Evidence); diff != "" || v.Presentation.Action != aiorigin.Show {
		t.Errorf("action %s\n%s", v.Presentation.Action, diff)
	}
}

func TestAt(t *testing.T) {
	image := known.Sign(photo, plan{Certificate: func(c *x509.Certificate) { c.NotAfter = time.Now().Add(time.Hour) }}).Image
	f := filter(t, nil)
	now := f.Judge(t.Context(), item{Image: image})[0]
	f.At = time.Now().Add(2 * time.Hour)
	if later := f.Judge(t.Context(), item{Image: image})[0]; now.Credential != aiorigin.Trusted || later.Credential != aiorigin.Invalid {
		t.Errorf("now %s, later %s", now.Credential, later.Credential)
	}
}

func TestAListedSignerIsNotCalledUntrusted(t *testing.T) {
	expired := func(c *x509.Certificate) { c.NotAfter = time.Now().AddDate(0, -1, 0) }
	stamped := plan{Legacy: true, Certificate: expired, Stamper: stranger, StampedAt: time.Now().AddDate(-1, 0, 0)}
	var signersOnly aiorigin.Filter
	if err := signersOnly.Trust.AddSigners(known.PEM()); err != nil {
		t.Fatal(err)
	}
	for want, c := range map[string]struct {
		filter aiorigin.Filter
		plan   plan
	}{
		"no-time-stamp-list":   {signersOnly, stamped},
		"untrusted-time-stamp": {filter(t, nil), stamped},
		"signer-expired":       {filter(t, nil), plan{Parent: known.Sign(photo, plan{Certificate: expired})}},
	} {
		v := c.filter.Judge(t.Context(), item{Image: known.Sign(photo, c.plan).Image})[0]
		if v.Credential != aiorigin.Valid || !slices.Contains(v.Limitations, want) || slices.Contains(v.Limitations, "untrusted-signer") {
			t.Errorf("%s, %q; want %s", v.Credential, v.Limitations, want)
		}
	}
}

func TestClassifier(t *testing.T) {
	for _, c := range []struct {
		score float64
		err   error
		item  item
		want  string
	}{
		{0.9, nil, item{Image: photo}, "likely-ai"}, {0.89, nil, item{Image: photo}, "unknown"},
		{1, errors.New("down"), item{Image: photo}, "unknown failed"}, {math.NaN(), nil, item{}, "unknown failed"}, {97, nil, item{}, "unknown failed"},
		{1, nil, item{Image: known.Sign(photo, plan{Source: "digitalCapture"}).Image}, "verified-non-generative-workflow"},
	} {
		f := filter(t, aiorigin.Standard())
		f.Classify = func(context.Context, item) (float64, error) { return c.score, c.err }
		v := f.Judge(t.Context(), c.item)[0]
		got := string(v.Level)
		if slices.Contains(v.Limitations, "classifier-failed") {
			got += " failed"
		}
		if got != c.want || v.Err != nil {
			t.Errorf("score %v, %v: %s, %v; want %s", c.score, c.err, got, v.Err, c.want)
		}
	}
}

func TestOwnPolicies(t *testing.T) {
	text, _ := aiorigin.Rego("standard")
	perSite := compile(t, strings.Replace(text, "package lens.govern", "", 1)+`
transform contains {"action": "label", "reason": "AI helped"} if input.signals[_].value == "ai-assisted"
deny contains "not from here" if input.origin == "https://slop.example"
require_approval if input.origin == "https://ask.example"`)
	var got []string
	for _, v := range filter(t, perSite).Judge(t.Context(),
		item{Attribute: "ai-assisted"}, item{Attribute: "ai-assisted", Image: lookalike},
		item{URL: "https://slop.example/a"}, item{URL: "https://ask.example"}) {
		got = append(got, v.Presentation.Note)
	}
	want := []string{
		"Note: AI helped.", "Blurred: AI helped; it resembles AI-made content, which proves nothing.",
		"Hidden: not from here.", "Hidden: your policy asks for it.",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if _, err := aiorigin.Application().Compile("package lens.govern\nallow if input.levle == 1"); err == nil {
		t.Error("a policy with a misspelt field loaded")
	}
}

func TestFailureHides(t *testing.T) {
	f := filter(t, compile(t, `transform contains {"action": "burn"} if input.kind == "page"`))
	f.MaxImageBytes = len(photo)
	verdicts := f.Judge(t.Context(),
		item{Kind: aiorigin.KindPage}, item{Image: make([]byte, len(photo)+1)}, item{Kind: "smell"},
		item{Load: func() ([]byte, error) { return nil, errors.New("no such file") }}, item{Image: photo})
	for i, want := range []string{"policy-error", "over the limit", "unknown kind", "no such file"} {
		if v := verdicts[i]; v.Err == nil || !strings.Contains(v.Err.Error(), want) || v.Presentation.Action != aiorigin.Hide || v.Decision.Class != policy.Deny {
			t.Errorf("item %d: %v, %+v; want it hidden for %q", i, v.Err, v.Presentation, want)
		}
	}
	if v := verdicts[4]; v.Err != nil || v.Presentation.Action != aiorigin.Show {
		t.Errorf("the batch did not go on: %+v", v)
	}
}

// No item loads until one is being loaded on every core.
func TestJudgeUsesEveryCore(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	var arrived sync.WaitGroup
	arrived.Add(4)
	waiting := item{Load: func() ([]byte, error) { arrived.Done(); arrived.Wait(); return lookalike, nil }}
	for _, v := range filter(t, nil).Judge(t.Context(), waiting, waiting, waiting, waiting) {
		if v.Level != aiorigin.LikelyAI {
			t.Errorf("level %s", v.Level)
		}
	}
}

func TestAFileIsReadOnce(t *testing.T) {
	var loads atomic.Int32
	file := item{File: "a", Load: func() ([]byte, error) { loads.Add(1); return lookalike, nil }}
	for _, v := range filter(t, nil).Judge(t.Context(), file, file, item{Image: photo, Alternates: []item{file}}) {
		if v.Level != aiorigin.LikelyAI || loads.Load() != 1 {
			t.Errorf("%s after %d loads", v.Level, loads.Load())
		}
	}
}

// A browser sends items and applies presentations in these forms.
func TestJSON(t *testing.T) {
	var sent item
	if err := json.Unmarshal([]byte(`{"id":"n7","image":"R0lGODlh","attribute":"ai-generated"}`), &sent); err != nil {
		t.Fatal(err)
	}
	v := filter(t, aiorigin.Standard()).Judge(t.Context(), sent)[0]
	got, _ := json.Marshal(v.Presentation)
	want := `{"v":1,"item":"n7","action":"hide","css":"display:none!important",` +
		`"note":"Hidden: it is declared to be made with generative AI, which is not verified.","policy":"` + v.Decision.Digest + `"}`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
