package lens_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/specimen"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy/aiorigin"
	"github.com/ailens/ailens/trace"
)

var content = []aiorigin.Item{
	{ID: "secret-1", Src: "secret-2.png", Image: specimen.PNG(8).WithText("parameters", "secret Steps: 1, Sampler: x, Seed: 1")},
	{Kind: aiorigin.KindElement, Text: "secret-3", Attribute: "secret-4", URL: "file:///secret-5.html"},
	{Load: func() ([]byte, error) { return nil, errors.New("secret-6 is gone") }},
}

func governing(config *lens.Config) { config.Filter.Policy = aiorigin.Standard() }

func TestGovernRecordsOneRunWithoutContent(t *testing.T) {
	w := newWorld(t, "")
	l := w.variant(governing).With(lens.Caller{URL: "https://news.example/secret-7"})
	governed := must(l.Govern(w.ctx, content...))
	var got []string
	for e, err := range w.authority().Events(w.ctx, governed.Run.ID()) {
		w.is(err, nil)
		if e.Type != trace.GovernEvidence || len(got) == 1 {
			got = append(got, e.Type+" "+string(e.Data))
		}
	}
	policy := `"policy":"` + governed.Verdicts[0].Decision.Digest + `",`
	w.equal(got, []string{
		`govern.started {"items":3}`,
		`govern.evidence {"credential":"none","item":0,"kind":"image","level":"likely-ai",` +
			`"limitations":["resemblance-is-not-provenance","probabilistic-only"],"origin":"https://news.example",` +
			`"signals":[{"source":"generator-metadata","value":"stable-diffusion-webui"}]}`,
		`policy.decided {"action":"blur","class":"transform",` + policy +
			`"reasons":["it resembles AI-made content, which proves nothing"],"version":"standard-1"}`,
		`govern.presented {"action":"blur","item":0}`,
		`policy.decided {"class":"unknown",` + policy + `"version":"standard-1"}`,
		`govern.presented {"action":"show","fallback":true,"item":1}`,
		`policy.decided {"class":"deny"}`,
		`govern.presented {"action":"hide","failed":true,"item":2}`,
		`run.finished {"outcome":"completed"}`,
	})
	w.equal(strings.Contains(w.export(), "secret"), false)

	l.Capture("https://news.example", time.Minute)
	must(l.Govern(w.ctx, content[0], content[2]))
	for _, kept := range []string{"secret-1", "secret-2", "secret-6", "secret-7"} {
		w.equal(strings.Contains(w.export(), kept), true)
	}
}

// Capture is given for one origin, and a run may hold items of several.
func TestGovernCapturesOnlyTheCallersOrigin(t *testing.T) {
	w := newWorld(t, "")
	l := w.variant(governing).With(lens.Caller{URL: "https://news.example"})
	l.Capture("https://news.example", time.Minute)
	must(l.Govern(w.ctx, aiorigin.Item{Text: "ours"}, aiorigin.Item{Text: "theirs", URL: "https://bank.example"}))
	w.equal([]bool{strings.Contains(w.export(), "ours"), strings.Contains(w.export(), "theirs")}, []bool{true, false})
}

func TestGovernWithoutAStore(t *testing.T) {
	var config lens.Config
	governing(&config)
	governed, err := must(lens.New(config)).Govern(t.Context(), content...)
	if err != nil || len(governed.Run) != 11 || governed.Presentations()[0].Action != aiorigin.Blur {
		t.Errorf("got %+v, %v", governed, err)
	}
}

func TestGovernGivesNoVerdictThatItCouldNotRecord(t *testing.T) {
	w := newWorld(t, "")
	full := errors.New("the disk is full")
	governed, err := w.withFaults(func(authority.Writes) (authority.Writes, error) { return authority.Writes{}, full }).Govern(w.ctx, content...)
	w.is(err, full)
	w.equal(len(governed.Verdicts), 0)

	ended, cancel := context.WithCancel(w.ctx)
	cancel()
	_, err = w.Govern(ended, content...)
	w.is(err, context.Canceled)
}
