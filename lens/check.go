package lens

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/policy"
)

// A Verdict is what admission and policy make of one call.
type Verdict struct {
	// Call is the call as the model made it. If it has a Refusal, the rest is zero.
	Call     admission.Call
	Decision policy.Decision
	Effect   authority.Effect // what would run, after any rewrite
	Defaults json.RawMessage  // what the schema declares for the fields that Effect omits
	Digest   string
	// Input is what policy was asked about the call as it was made, and Rewritten
	// what it was asked next, if it rewrote the call.
	Input     policy.Input
	Rewritten *policy.Input

	first policy.Decision // the decision that asked for a rewrite, if one did
}

// Check is a dry run of [Lens.ActAll]: it runs nothing and stores nothing. The
// error is that of ctx, or of a [Caller] whose attributes or context are not JSON.
func (l *Lens) Check(ctx context.Context, output []byte) ([]Verdict, error) {
	who, err := l.who()
	if err != nil {
		return nil, err
	}
	calls := l.registry.Admit(output, who.url)
	verdicts := make([]Verdict, len(calls))
	for i, call := range calls {
		if verdicts[i] = l.judge(ctx, call, who); call.Refusal == nil {
			verdicts[i].Digest = verdicts[i].Effect.Digest(l.salt)
		}
	}
	return verdicts, ctx.Err()
}

// facts are a caller as policy sees it and as a request keeps it. Both forms come
// from one encoding, so that a resumed request is decided on the same input.
type facts struct {
	url, actor          string
	labels              map[string]string
	attributes, context object
}

type object struct {
	text  json.RawMessage // nil if it is empty
	value map[string]any
}

func (l *Lens) who() (facts, error) {
	encode := func(members map[string]any) (object, error) {
		if len(members) == 0 {
			return object{}, nil
		}
		text, err := canon.Marshal(members)
		if err != nil {
			return object{}, fmt.Errorf("lens: the caller's attributes and context must be JSON: %w", err)
		}
		return objectOf(text), nil
	}
	attributes, err1 := encode(l.caller.Attributes)
	hostContext, err2 := encode(l.caller.Context)
	return facts{l.caller.URL, l.caller.Actor, l.caller.Labels, attributes, hostContext}, errors.Join(err1, err2)
}

func factsOf(req authority.Request) facts {
	return facts{req.URL, req.Actor, req.Labels, objectOf(req.Attributes), objectOf(req.Context)}
}

func objectOf(text json.RawMessage) object {
	value, _ := canon.Parse(text, canon.AnyDepth)
	members, _ := value.(map[string]any)
	return object{text, members}
}

// judge asks policy about a call, and once more if it rewrites the call.
func (l *Lens) judge(ctx context.Context, call admission.Call, who facts) Verdict {
	v := Verdict{Call: call}
	if call.Refusal != nil {
		return v
	}
	admitted := call.Admitted
	v.Input = policy.Input{
		Tool: admitted.Tool(), Args: admitted.WithDefaults(), Annotations: admitted.Annotations(),
		Origin: admitted.Origin(), URL: who.url, Target: l.targetOf(admitted.Tool()), Now: time.Now(),
		Actor: policy.Actor{ID: who.actor, Attributes: who.attributes.value}, Context: who.context.value,
	}
	last := &v.Input
	if v.Decision = l.decide(ctx, last); v.Decision.Rewrites() {
		v.first = v.Decision
		if rewritten, err := l.rewrite(admitted, v.first, who.url); err != nil {
			v.Decision = v.first.Failed(fmt.Errorf("the rewritten call: %w", err))
		} else {
			v.Rewritten = new(v.Input)
			admitted, last, v.Rewritten.Args = rewritten, v.Rewritten, rewritten.WithDefaults()
			v.Decision = v.first.Then(l.decide(ctx, last), last.Args)
		}
	}
	v.Defaults = admitted.Defaults()
	v.Effect = authority.Effect{
		Tool: admitted.Tool(), Definition: admitted.Definition(), Args: admitted.Args(),
		Origin: admitted.Origin(), Target: last.Target, Paths: last.Paths, Actor: who.actor, Attributes: who.attributes.text,
	}
	return v
}

func (l *Lens) rewrite(admitted admission.Admitted, d policy.Decision, url string) (admission.Admitted, error) {
	args, err := d.Rewrite(admitted.Args())
	if err != nil {
		return admission.Admitted{}, err
	}
	call := l.registry.AdmitCall(admitted.Tool(), args, url)
	switch {
	case call.Refusal != nil:
		err = call.Refusal
	case call.Admitted.Definition() != admitted.Definition():
		err = errors.New("the tool changed meanwhile")
	}
	return call.Admitted, err
}
