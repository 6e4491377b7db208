package lens

import (
	"bytes"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/internal/refusal"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/trace"
)

// This file turns what the runtimes said into events. Whatever a model wrote, or
// could have steered, goes in an event's Content and never in its Data.

// proposal hands a verdict on to authority, with the steps that led to it.
func (l *Lens) proposal(v Verdict, who facts, size int) authority.Proposal {
	p := authority.Proposal{
		Effect: v.Effect,
		Details: authority.Details{
			Reasons: v.Decision.Reasons, Defaults: v.Defaults,
			URL: who.url, CallID: v.Call.ID, Context: who.context.text, Labels: who.labels,
		},
		Decision:     recorded(v.Decision),
		Refusal:      v.Decision.Err(),
		CaptureUntil: l.captureUntil(),
		Events: []trace.Draft{received(v.Call, who, size), {
			Type:    trace.AdmissionPassed,
			Data:    trace.Admission{Tool: v.Effect.Tool, Definition: v.Effect.Definition, Passed: stageNames(v.Call)},
			Content: v.Input,
		}},
	}
	for _, q := range v.Decision.Quorums {
		p.Quorums = append(p.Quorums, trace.Quorum(q))
	}
	for _, b := range v.Decision.Budgets {
		p.Budgets = append(p.Budgets, authority.Budget(b))
	}
	if v.first.Rewrites() {
		p.Events = append(p.Events, trace.Draft{
			Type: trace.PolicyDecided, Data: recorded(v.first), Content: authority.Details{Reasons: v.first.Reasons},
		})
		if sent := v.Call.Admitted.Args(); !bytes.Equal(sent, v.Effect.Args) {
			p.Details.Sent = sent
		}
	}
	return p
}

func recorded(d policy.Decision) trace.Decision {
	literal := d.LiteralReasons()
	return trace.Decision{
		Class: d.Class.String(), Action: d.Action, Reasons: literal, Withheld: len(d.Reasons) - len(literal),
		Version: d.Version, Policy: d.Digest,
	}
}

func received(call admission.Call, who facts, size int) trace.Draft {
	from, _ := origin.Of(who.url)
	return trace.Draft{Type: trace.ProposalReceived, Data: trace.Proposal{
		Actor: who.actor, Origin: origin.Public(from), Bytes: size, Format: call.Format, Unwrapped: call.Unwrapped,
	}}
}

func stageNames(call admission.Call) (names []string) {
	for _, stage := range call.Passed() {
		names = append(names, string(stage))
	}
	return names
}

func refusalEvents(call admission.Call, who facts, output *message) []trace.Draft {
	r := call.Refusal
	data := trace.Admission{Passed: stageNames(call), Stage: string(r.Stage)}
	if r.Stage == admission.StageScope || r.Stage == admission.StageSchema {
		data.Tool = call.Name // only now is it known to be a tool's name
	}
	text := output.text
	if output.text = nil; r.Stage == admission.StageSize {
		text = nil
	}
	content := struct {
		Pointer string     `json:"pointer"`
		Message string     `json:"message"`
		Output  trace.Text `json:"output,omitempty"`
	}{r.Pointer, r.Message, text}
	return []trace.Draft{received(call, who, output.size), {Type: trace.AdmissionRefused, Data: data, Content: content}}
}

func turnedAwayEvent(err error) (event trace.Draft, refused bool) {
	name := refusal.Of(err)
	return trace.Draft{Type: trace.CallRefused, Data: trace.Refusal{Name: name}}, name != ""
}
