package authoring

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/trace"
)

// A Change is a recorded call that two policies treat differently.
type Change struct {
	Run       string          `json:"run"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	Old       Outcome         `json:"old"`
	New       Outcome         `json:"new"`
}

// An Outcome is what a policy would do with a call.
type Outcome struct {
	Class     policy.Class    `json:"class"`
	Reasons   []string        `json:"reasons,omitempty"`
	Quorums   []policy.Quorum `json:"quorums,omitempty"`
	Budgets   []policy.Budget `json:"budgets,omitempty"`
	Rewritten json.RawMessage `json:"rewritten,omitempty"`
}

func (o Outcome) String() string {
	parts := []string{strings.TrimSuffix(fmt.Sprintf("%v: %s", o.Class, strings.Join(o.Reasons, "; ")), ": ")}
	for _, q := range o.Quorums {
		parts = append(parts, fmt.Sprintf("by %d of %v", q.Approvers, q.Groups))
	}
	for _, b := range o.Budgets {
		parts = append(parts, b.String())
	}
	if o.Rewritten != nil {
		parts = append(parts, fmt.Sprintf("rewritten to %s", o.Rewritten))
	}
	return strings.Join(parts, ", ")
}

// A Tally counts the admitted calls in a trace.
type Tally struct {
	Replayed      int `json:"replayed"`
	Changed       int `json:"changed"`
	NotReplayable int `json:"notReplayable"`
}

// Diff puts the input that each call was recorded with to two policies. Other
// reasons for the same treatment are not a change.
func Diff(ctx context.Context, before, after *policy.Policy, events iter.Seq2[trace.Event, error], changed func(Change)) (t Tally, _ error) {
	for e, err := range events {
		if err != nil {
			return t, err
		}
		if e.Type != trace.AdmissionPassed {
			continue
		}
		var input policy.Input
		decoder := json.NewDecoder(bytes.NewReader(e.Content))
		if decoder.UseNumber(); decoder.Decode(&input) != nil || input.Tool == "" {
			t.NotReplayable++
			continue
		}
		t.Replayed++
		c := Change{Run: e.Run, Tool: input.Tool, Arguments: canon.Append(nil, input.Args)}
		c.Old, c.New = replay(ctx, before, input, c.Arguments), replay(ctx, after, input, c.Arguments)
		if c.Old.Class != c.New.Class || !bytes.Equal(c.Old.Rewritten, c.New.Rewritten) || !reflect.DeepEqual(c.Old.Quorums, c.New.Quorums) ||
			!slices.Equal(c.Old.Budgets, c.New.Budgets) {
			t.Changed++
			changed(c)
		}
	}
	return t, ctx.Err()
}

// replay decides as Act does, but cannot admit a rewritten call: a trace has no schemas.
func replay(ctx context.Context, p *policy.Policy, input policy.Input, args json.RawMessage) (o Outcome) {
	d := p.Decide(ctx, input)
	if d.Rewrites() {
		o.Rewritten, _ = d.Rewrite(args) // args are canonical, so they parse
		input.Args, _ = canon.Parse(o.Rewritten, canon.AnyDepth)
		d = d.Then(p.Decide(ctx, input), input.Args)
	}
	if o.Class, o.Reasons, o.Quorums, o.Budgets = d.Class, d.Reasons, d.Quorums, d.Budgets; d.Err() != nil {
		o.Reasons, o.Rewritten = []string{d.Err().Error()}, nil
	}
	return o
}
