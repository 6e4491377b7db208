// Package demo plays the scenario behind "ailens demo" on the real runtimes. The
// model's output is a script, and the approver is the program.
package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/trace"
)

// A Step is one thing that happened.
type Step struct {
	Name    string `json:"step"`
	Detail  string `json:"detail"`
	Effects int    `json:"effects"` // how often the tool had run by then
}

const (
	rules = `package lens.act

allow contains "a refund" if input.tool == "refund"

require_approval contains "over 50 euros" if input.args.cents > 5000
`
	scripted = `{"name": "refund", "arguments": {"order": "A7", "cents": 9000}}`
)

type refund struct {
	Order string `json:"order"`
	Cents int    `json:"cents"`
}

// Run plays the scenario on an empty store, telling report of each step, and
// returns its trace. It fails if any step goes otherwise than promised.
func Run(ctx context.Context, store authority.Store, report func(Step)) (export []byte, err error) {
	effects := 0
	say := func(name, format string, args ...any) { report(Step{name, fmt.Sprintf(format, args...), effects}) }
	approver := issuer.New(store, issuer.NewKey("demo"))
	p, err := policy.Compile(rules)
	if err != nil {
		return nil, err
	}
	l, err := lens.New(lens.Config{Store: store, Policy: p, Approvers: approver.Public(), Tools: []lens.Tool{
		lens.Func("refund", "Refund an order", func(_ context.Context, r refund) (string, error) {
			effects++
			return fmt.Sprintf("refunded %d cents on %s", r.Cents, r.Order), nil
		}),
	}})
	if err != nil {
		return nil, err
	}

	say("proposed", "a scripted model writes %s", scripted)
	held, err := l.With(lens.Caller{Actor: "scripted-model"}).Act(ctx, []byte(scripted))
	if held.Status != lens.AwaitingApproval || effects != 0 {
		return nil, unexpected("the call was not held", err)
	}
	say("held", "%s: policy says %q; the effect's digest is %.12s…", held.Status, held.Reasons[0], held.Digest)

	if err := approver.Approve(ctx, held.Request, held.Digest); err != nil {
		return nil, err
	}
	say("approved", "a key that the lens does not have signs a grant for that digest")
	ran, err := l.Resume(ctx, held.Request)
	if err != nil {
		return nil, err
	}
	say("run", "%s: %s", ran.Status, ran.Output)

	if _, err = l.Resume(ctx, held.Request); !errors.Is(err, authority.ErrConsumed) || effects != 1 {
		return nil, unexpected("the replay was not refused", err)
	}
	say("replay", "the same request again is refused: %v", authority.ErrConsumed)

	host, mutated := authority.New(store, &authority.Options{Approvers: approver.Public()}), held.Effect
	mutated.Args = []byte(`{"order": "A7", "cents": 90000}`)
	if _, err = host.Start(ctx, held.Request, mutated); !errors.Is(err, authority.ErrDigestMismatch) {
		return nil, unexpected("the mutation was not refused", err)
	}
	say("mutation", "90000 cents on the same grant is refused: %v", authority.ErrDigestMismatch)

	var file bytes.Buffer
	head, err := host.Export(ctx, &file, "")
	if err != nil {
		return nil, err
	}
	verified, err := trace.Verify(bytes.NewReader(file.Bytes()), trace.VerifyOptions{CheckGrant: approver.Public().Check, Head: head})
	if err != nil {
		return nil, err
	}
	say("trace", "verified: %d events, with the grant's signature and none of the arguments", verified.Events)
	return file.Bytes(), nil
}

func unexpected(what string, err error) error { return errors.Join(errors.New(what), err) }
