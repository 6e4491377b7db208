package authority

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/internal/refusal"
	"github.com/ailens/ailens/trace"
)

// A Proposal asks for an effect. With only Effect set, it asks a person.
type Proposal struct {
	Effect  Effect
	Details Details

	// Decision is what policy said, and is recorded as it is obeyed. Unless its
	// Class is "allow", "transform" or "deny", the effect needs approval: anyone's,
	// and each quorum's.
	Decision trace.Decision
	Quorums  []trace.Quorum
	// Budgets are charged if the effect starts without approval. If one would be
	// exceeded, the request becomes [Pending] at that point.
	Budgets []Budget
	// Refusal, if set, is the host's own reason not to go on, such as the text
	// of a denial. It must match [ErrRefused]; one with no name of its own is
	// policy-denied.
	Refusal error

	// Key is an idempotency key. A proposal whose key, actor and target have
	// been seen before gets that request, however it ended.
	Key string
	// Part is a suffix of the target, such as a page's element, that a redelivery
	// under Key need not match: by then the same arguments may lead elsewhere.
	Part string
	// Resumes names a request that this proposal is a new decision on.
	Resumes string
	// Edits names an open request that this one replaces. An edit always needs
	// approval, and a refused edit leaves the original as it was.
	Edits string

	// Events are the steps that led here, to be recorded first. A Cause counts
	// within them, from 1; zero means the event before.
	Events []trace.Draft
	// CaptureUntil is how long a new run's events keep their content.
	CaptureUntil time.Time
}

// Request records a proposal and returns its request.
//
// The same call made again joins the request that is waiting or running, or
// whose end no caller has been told of. A new decision on a request can only
// tighten it: a deny refuses, another rewrite voids it, and an allow releases
// nothing. The error is a refusal of this proposal, or an outage; to learn how
// a joined request ended, see [Request.Err]. A refused proposal may open no request,
// and then has no State.
func (a *Authority) Request(ctx context.Context, p Proposal) (Request, error) {
	req, _, err := a.propose(ctx, p, nil)
	return req, err
}

// A proposal is a Proposal made canonical, with its digests.
type proposal struct {
	Proposal
	digest, sentDigest string
	key, keyedCall     string
}

// propose is Request. If the request is ready, it passes it to run in the same
// transaction, and reports whether it did.
func (a *Authority) propose(ctx context.Context, given Proposal, run func(*txn, *record) error) (req Request, ran bool, err error) {
	p, err := a.prepare(given)
	if err != nil {
		return Request{}, false, err
	}
	step := func(t *txn) (*record, error) {
		r, err := t.propose(p)
		if ran = err == nil && run != nil && !r.Joined && r.State.Ready(); ran {
			if err = run(t, r); errors.Is(err, ErrPending) { // over a budget
				ran = false
				return r, nil
			}
			err = t.refuse(r, err)
		}
		return r, err
	}
	if req, err = a.update(ctx, step); errors.Is(err, ErrTooManyRequests) {
		// Requests count until their expiry has been recorded.
		if expired, _, _ := a.sweep(ctx); expired > 0 {
			req, err = a.update(ctx, step)
		}
	}
	return req, ran, err
}

func (a *Authority) prepare(given Proposal) (p proposal, err error) {
	p.Proposal = given
	switch {
	case p.Refusal == nil && p.Decision.Denies():
		p.Refusal = refusal.PolicyDenied
	case p.Refusal == nil || refusal.Of(p.Refusal) != "":
	case errors.Is(p.Refusal, ErrRefused):
		p.Refusal = fmt.Errorf("%w: %w", refusal.PolicyDenied, p.Refusal)
	default:
		return p, fmt.Errorf("authority: Proposal.Refusal must wrap ErrRefused: %w", p.Refusal)
	}
	for _, b := range p.Budgets {
		if err := b.check(); err != nil {
			return p, err
		}
	}
	if p.Effect, err = given.Effect.canonical(); err != nil {
		return p, err
	}
	if p.Details.Sent, err = canonicalJSON("arguments as sent", p.Details.Sent); err != nil {
		return p, err
	}
	salt, sent := a.store.Salt(), p.Effect
	p.digest = p.Effect.Digest(salt)
	p.sentDigest, p.Decision.Digest = p.digest, p.digest
	if p.Details.Sent != nil {
		sent.Args = p.Details.Sent
	}
	if sent.Paths = nil; p.Details.Sent != nil || p.Effect.Paths != nil {
		p.sentDigest = sent.Digest(salt)
	}
	if p.Key != "" {
		// A redelivery after a deployment is still the same call.
		sent.Definition, sent.Attributes, sent.Target = "", nil, strings.TrimSuffix(sent.Target, p.Part)
		p.keyedCall = sent.Digest(salt)
		p.key = a.idempotencyKey(p.Key, sent)
	}
	return p, nil
}

func (a *Authority) idempotencyKey(key string, e Effect) string {
	return "key:" + canon.Sum("ailens key v1", a.store.Salt(), []byte(e.Actor), []byte(e.Target), []byte(key))
}

// Recall returns the ID of the request that an idempotency key led to for an
// effect's actor and target, or "". It is for a redelivered call that can no
// longer be made into a proposal, because its tool has changed.
func (a *Authority) Recall(ctx context.Context, key string, e Effect) (string, error) {
	ids, err := view(ctx, a, func(reader Viewer) ([]string, error) { return reader.Find(a.idempotencyKey(key, e)) })
	return cmp.Or(ids...), err
}

func (t *txn) propose(p proposal) (*record, error) {
	switch {
	case p.Resumes != "":
		return t.resume(p)
	case p.Edits != "":
		return t.edit(p)
	}
	r, err := t.match(p)
	switch {
	case err != nil:
		return nil, t.refuse(t.begin(p), err)
	case r == nil:
		return t.open(p, nil)
	}
	return t.join(r, p)
}

// begin starts a run with the steps that led to a proposal.
func (t *txn) begin(p proposal) *record {
	r := t.newRun()
	r.Run.CaptureUntil = p.CaptureUntil
	t.logSteps(r, p)
	return r
}

func (t *txn) logSteps(r *record, p proposal) {
	before := r.Run.Seq
	for i, d := range p.Events {
		if d.Cause < 0 || d.Cause > i {
			t.err = cmp.Or(t.err, fmt.Errorf("authority: the cause of event %d is %d, which is not an earlier one", i+1, d.Cause))
		} else if d.Cause > 0 {
			d.Cause += before
		}
		if !t.now.Before(p.CaptureUntil) { // the run may be captured for another caller
			d.Content = nil
		}
		t.log(r, d)
	}
}

func (t *txn) logDecision(r *record, p proposal) {
	if p.Decision.Class != "" {
		t.log(r, trace.Draft{Type: trace.PolicyDecided, Data: p.Decision, Content: Details{Reasons: p.Details.Reasons}})
		r.Forbidden = p.Decision.Denies()
	}
}

// open makes a new request. If it takes the place of an earlier one, it needs
// at least what that needed.
func (t *txn) open(p proposal, earlier *record) (*record, error) {
	r := t.begin(p)
	t.logDecision(r, p)
	r.Effect, r.Details, r.Digest, r.SentDigest = p.Effect, p.Details, p.digest, p.sentDigest
	r.Created, r.GrantTTL, r.Edits = t.now, t.limits.GrantTTL, p.Edits
	r.addKey(p)
	if p.Refusal != nil {
		if p.key != "" && p.Edits == "" && errors.Is(p.Refusal, refusal.PolicyDenied) { // other refusals may pass
			r.setErr(refusal.Of(p.Refusal), p.Refusal)
			r.become(Denied)
		}
		return r, t.refuse(r, p.Refusal)
	}

	state := Allowed
	r.Expires, r.Budgets = t.now.Add(t.limits.GrantTTL), p.Budgets
	r.addQuorums(p.Quorums)
	if r.Held = !p.Decision.Allows() || earlier != nil || len(r.Quorums) > 0; r.Held {
		state, r.Expires = Pending, t.now.Add(t.limits.RequestTTL)
		if err := t.hold(r, earlier); err != nil {
			return r, t.refuse(r, err)
		}
	}
	r.Opened = t.log(r, trace.Draft{
		Type: trace.RequestOpened,
		Data: trace.Request{
			Digest: r.Digest, Tool: r.Tool, Actor: r.Actor, Origin: origin.Public(r.Origin),
			Held: r.Held, Quorums: traced(r.Quorums), Expires: r.Expires, Edits: r.Edits,
		},
		Content: struct {
			Effect
			Details
		}{r.Effect, r.Details},
	}).Hash
	r.become(state)
	return r, nil
}

// hold readies a new request for a person.
func (t *txn) hold(r, earlier *record) error {
	if earlier != nil {
		r.addQuorums(earlier.Quorums)
	} else if open, err := t.reader.Count(actorKey(r.Actor)); err != nil {
		return err
	} else if open >= t.limits.MaxOpen {
		return fmt.Errorf("%w: the actor has reached the limit of %d open requests", ErrTooManyRequests, t.limits.MaxOpen)
	}
	started, err := t.reader.Find(startedKey(r.Digest, r.URL))
	if len(started) > 0 {
		r.Repeats = started[len(started)-1]
	}
	return err
}

func (r *record) addKey(p proposal) {
	if p.key == "" {
		return
	}
	if r.Keys == nil {
		r.Keys = map[string]string{}
	}
	r.Keys[p.key] = p.keyedCall
}

func (r *record) addQuorums(quorums []trace.Quorum) (added []trace.Quorum) {
	for _, q := range quorums {
		same := func(have trace.Quorum) bool {
			return have.Approvers == q.Approvers && slices.Equal(have.Groups, q.Groups)
		}
		if !slices.ContainsFunc(r.Quorums, same) {
			r.Quorums, added = append(r.Quorums, q), append(added, q)
		}
	}
	return added
}

// traced returns quorums without the group names that are content.
func traced(quorums []trace.Quorum) []trace.Quorum {
	quorums = slices.Clone(quorums)
	for i, q := range quorums {
		if q.Computed {
			quorums[i].Groups = nil
		}
	}
	return quorums
}
