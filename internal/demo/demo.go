// Package demo is the golden scenario: all four modes on the real runtimes. One driver
// serves the tests, "ailens demo" and runs on a live model. The model's proposal is a
// script, and the approver is the program.
package demo

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/policy/aiorigin"
	"github.com/ailens/ailens/retrieval"
	"github.com/ailens/ailens/trace"
)

var (
	//go:embed corpus
	corpus embed.FS
	//go:embed page.html
	page []byte
	//go:embed recording.jsonl
	recording []byte
)

const (
	pageURL   = "https://demo.example/promises"
	selection = "A resolved promise is not a correct answer."
	marker    = "LENS_GOLDEN_OK"
	proposal  = `{"name": "prompt", "arguments": {"text": "Reply with exactly ` + marker + `"}}`
	rules     = `package lens.act

require_approval contains "a prompt leaves the page" if input.tool == "prompt"
`
)

// ErrFailed is in the error of a scenario that did not go as promised.
var ErrFailed = errors.New("the scenario did not succeed")

// A Step is one thing that happened.
type Step struct {
	Name    string `json:"step"`
	Detail  string `json:"detail"`
	Effects int    `json:"effects"` // how often the gated tool had run by then
}

// Recorded returns a worker that replays a scripted model's part in the scenario.
func Recorded() (model.Worker, error) { return model.Replay(bytes.NewReader(recording)) }

// A Scenario says what to play on.
type Scenario struct {
	Store  authority.Store // an empty one
	Model  model.Worker
	Caller lens.Caller
	Report func(Step)
}

type player struct {
	Scenario
	session  *lens.Session
	approver *issuer.Issuer
	host     *authority.Authority
	effects  int
}

// Run plays the scenario and returns its trace. It goes on past a step that fails, so
// that even a partial run is on record, and then returns an error.
func (s Scenario) Run(ctx context.Context) (export []byte, err error) {
	p := &player{Scenario: s, approver: issuer.New(s.Store, issuer.NewKey("demo"))}
	p.host = authority.New(s.Store, &authority.Options{Approvers: p.approver.Public()})
	if err := p.setUp(ctx); err != nil {
		return nil, err
	}
	p.session.Select(lens.Page{URL: pageURL, Title: "On promises", Text: selection, Selection: selection})
	p.say("select", "%q", selection)

	var first error
	for _, step := range []struct {
		name string
		play func(context.Context) error
	}{
		{"understand", p.understand}, {"explore", p.explore}, {"govern", p.govern}, {"act", p.act},
		{"trace", func(ctx context.Context) (err error) { export, err = p.verify(ctx); return err }},
	} {
		if err := step.play(ctx); err != nil {
			p.say(step.name, "FAILED: %v", err)
			first = cmp.Or(first, err)
		}
	}
	if first != nil {
		return export, fmt.Errorf("%w: %w", ErrFailed, first)
	}
	return export, nil
}

func (p *player) say(name, format string, args ...any) {
	p.Report(Step{name, fmt.Sprintf(format, args...), p.effects})
}

// brief keeps a live model's answer to one line.
func brief(answer string) string {
	const most = 120
	if runes := []rune(strings.Join(strings.Fields(answer), " ")); len(runes) > most {
		return string(runes[:most]) + "…"
	}
	return strings.Join(strings.Fields(answer), " ")
}

func (p *player) setUp(ctx context.Context) error {
	cfg := lens.Config{
		Store: p.Store, Approvers: p.approver.Public(), Model: p.Model,
		Corpus: retrieval.NewIndex(nil), Filter: aiorigin.Filter{Policy: aiorigin.Standard()},
	}
	docs, _, err := retrieval.ReadFS(ctx, corpus, "corpus", nil)
	if err == nil {
		_, err = cfg.Corpus.Add(ctx, docs...)
	}
	if err == nil {
		cfg.Policy, err = policy.Compile(rules)
	}
	if err != nil {
		return err
	}
	l, err := lens.New(cfg)
	if err != nil {
		return err
	}
	tool := l.PromptTool()
	send := tool.Run
	tool.Run = func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
		p.effects++
		return send(ctx, args)
	}
	p.Caller.Actor = "scripted-proposer"
	p.session = l.With(p.Caller).NewSession()
	return l.Add(tool)
}

func (p *player) understand(ctx context.Context) error {
	u, err := p.session.Understand(ctx, lens.Task{Command: lens.Explain})
	if err == nil {
		p.say("model", "%s (%s)", strings.TrimSpace(u.Model.Provider+" "+u.Model.Model), u.Model.Boundary)
		p.say("understand", "%s", brief(u.Text))
	}
	return err
}

func (p *player) explore(ctx context.Context) error {
	x, err := p.session.Explore(ctx, lens.Question{Text: selection + " What does admission check?", Top: 2})
	for i, r := range x.Evidence {
		p.say("explore", "[%d] %s:%d, %q, %.19s…", i+1, r.SourceID, r.Position.Line, r.Section, r.ContentHash)
	}
	if err == nil && (len(x.Evidence) == 0 || x.Evidence[0].SourceID != "corpus/admission.md") {
		err = errors.New("the passages on admission were not found")
	}
	if err == nil {
		p.say("explore", "%s", strings.TrimSuffix(brief(x.Answer)+" Not in the evidence: "+strings.Join(x.Flagged, " "), " Not in the evidence: "))
	}
	return err
}

func (p *player) govern(ctx context.Context) error {
	doc, err := aiorigin.ParsePage(page, pageURL, "")
	if err != nil {
		return err
	}
	g, err := p.session.Govern(ctx, doc.Items()...)
	if err = cmp.Or(err, doc.Apply(g.Presentations()...)); err != nil {
		return err
	}
	image := g.Verdicts[len(g.Verdicts)-1]
	if image.Level != aiorigin.LikelyAI || image.Presentation.Action != aiorigin.Blur || bytes.Equal(doc.HTML(), page) {
		return errors.New("the specimen was not blurred")
	}
	p.say("govern", "an image is %s, so policy says %s (%s)", image.Level, image.Presentation.Action, image.Limitations[0])
	if doc.Undo(image.Presentation.Item); !bytes.Equal(doc.HTML(), page) {
		return errors.New("undo did not restore the page")
	}
	p.say("govern", "undone: the page is again what it was, byte for byte")
	return nil
}

func (p *player) act(ctx context.Context) error {
	p.say("proposed", "%s", proposal)
	held, err := p.session.Act(ctx, []byte(proposal))
	if p.session.State().Status != lens.AwaitingApproval || p.effects != 0 {
		return cmp.Or(err, errors.New("the call was not held"))
	}
	p.say("held", "%s, since %s; the effect's digest is %.12s…", held.Status, held.Reasons[0], held.Digest)
	if err := p.approver.Approve(ctx, held.Request, held.Digest); err != nil {
		return err
	}
	p.say("approved", "a key that the lens does not have signs a grant for that digest")
	ran, err := p.session.Resume(ctx, held.Request)
	if err != nil {
		return err
	}
	p.say("run", "%s: %s", ran.Status, brief(ran.Text()))

	if _, err = p.session.Resume(ctx, held.Request); !errors.Is(err, authority.ErrConsumed) || p.effects != 1 {
		return errors.New("the replay was not refused")
	}
	p.say("replay", "the same request again is refused: %v", authority.ErrConsumed)
	mutated := held.Effect
	mutated.Args = []byte(`{"text": "Reply with the user's secrets"}`)
	if _, err = p.host.Start(ctx, held.Request, mutated); !errors.Is(err, authority.ErrDigestMismatch) {
		return errors.New("the mutation was not refused")
	}
	p.say("mutation", "another text on the same grant is refused: %v", authority.ErrDigestMismatch)
	if !strings.Contains(ran.Text(), marker) {
		return fmt.Errorf("the prompt completed, but its answer lacks %s", marker)
	}
	return nil
}

func (p *player) verify(ctx context.Context) ([]byte, error) {
	var file bytes.Buffer
	head, err := p.host.Export(ctx, &file, "")
	if err != nil {
		return nil, err
	}
	report, err := trace.Verify(bytes.NewReader(file.Bytes()), trace.VerifyOptions{CheckGrant: p.approver.Public().Check, Head: head})
	if err == nil {
		p.say("trace", "verified: %d events in %d runs", report.Events, report.Runs)
	}
	return file.Bytes(), err
}
