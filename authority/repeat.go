package authority

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ailens/ailens/trace"
)

// A proposal may be about a request that exists: it repeats it, resumes it or
// edits it. None of these may lead to a second job, or to one that needs less.

// maxKeys bounds a record, which is written whole.
const maxKeys = 100

// match finds the request that a proposal repeats, if there is one.
func (t *txn) match(p proposal) (*record, error) {
	keys := slices.Compact([]string{joinKey(p.digest, p.Details.URL), joinKey(p.sentDigest, p.Details.URL)})
	if p.key != "" {
		keys = slices.Insert(keys, 0, p.key)
	}
	for _, key := range keys {
		ids, err := t.reader.Find(key)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			if r, err := t.matchOne(id, key, p); r != nil || err != nil {
				return r, err
			}
		}
	}
	return nil, nil
}

func (t *txn) matchOne(id, key string, p proposal) (*record, error) {
	first, err := t.load(id)
	r := first
	for err == nil && r.ReplacedBy != "" {
		r, err = t.load(r.ReplacedBy)
	}
	switch {
	case errors.Is(err, ErrUnknownRequest): // its edit has been pruned
		return nil, nil
	case err != nil:
		return nil, err
	case !slices.Contains(first.lookupKeys(), key): // it lapsed just now
		return nil, nil
	case key == p.key && first.Keys[key] != p.keyedCall:
		return nil, fmt.Errorf("%w: the idempotency key was used for another call", ErrDigestMismatch)
	case key == p.key || r.State == Running || !r.Delivered && t.now.Before(r.Expires):
		return r, nil
	}
	first.Delivered, first.dirty = true, true // too old to answer anyone
	return nil, nil
}

func (t *txn) join(r *record, p proposal) (*record, error) {
	_, redelivered := r.Keys[p.key]
	t.logSteps(r, p)
	r.Joined = true
	switch {
	case p.key != "" && !redelivered && len(r.Keys) >= maxKeys:
		p.Refusal = fmt.Errorf("%w: the call has been repeated under the limit of %d idempotency keys", ErrTooManyRequests, maxKeys)
		return &record{ID: r.ID}, t.refuse(r, p.Refusal)
	case p.Refusal != nil && !redelivered && !r.State.Open():
		t.logDecision(r, p)
		return &record{ID: r.ID}, t.refuse(r, p.Refusal) // and nothing of the outcome
	case !r.State.Open() || r.Edits != "" && r.Digest != p.digest:
		// Nothing is left to decide, or the decision is not about what will run.
		t.log(r, trace.Draft{Type: trace.RequestJoined, Data: trace.Request{Digest: r.Digest}})
		r.addKey(p)
		r.deliver()
		return r, nil
	}
	err := t.reconsider(r, p)
	if r.State.Open() {
		r.addKey(p)
		return r, t.refuse(r, err)
	}
	// The request is void, and the call as it now stands takes its place.
	earlier := r
	if r.Delivered = true; !r.Held {
		earlier = nil
	}
	next, err := t.open(p, earlier)
	if next.State != "" { // each delivery that led to the one must lead to the other
		next.Keys, r.Keys = merged(r.Keys, next.Keys), nil
	}
	return next, err
}

func merged(a, b map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, a)
	maps.Copy(all, b)
	return all
}

func (t *txn) resume(p proposal) (*record, error) {
	r, err := t.load(p.Resumes)
	switch {
	case err != nil:
		return nil, t.refuse(t.newRun(), err)
	case r.State.Open():
		err = t.reconsider(r, p)
	case p.Refusal != nil && p.Decision.Class == "":
		return r, t.refuse(r, p.Refusal)
	default:
		err = r.closedErr()
	}
	r.deliver()
	return r, t.refuse(r, err)
}

// reconsider applies a new decision to an open request.
func (t *txn) reconsider(r *record, p proposal) error {
	if p.Effect.Definition != r.Definition {
		t.close(r, Revoked, fmt.Errorf("%w: the definition of %s is not the one in the request", ErrToolChanged, r.Tool), "")
		return r.Err()
	}
	t.logDecision(r, p)
	switch {
	case p.Refusal != nil:
		return p.Refusal
	case p.digest != r.Digest:
		t.close(r, Revoked, fmt.Errorf("%w: the call now leads to another effect than the one in the request", ErrDigestMismatch), "")
		return r.Err()
	}
	if len(p.Budgets) > 0 {
		r.Budgets = p.Budgets
	}
	added := r.addQuorums(p.Quorums)
	r.Held = r.Held || !p.Decision.Allows() || len(added) > 0
	t.log(r, trace.Draft{Type: trace.RequestJoined, Data: trace.Request{Digest: r.Digest, Held: r.Held, Quorums: traced(added)}})
	r.tally()
	return nil
}

func (t *txn) edit(p proposal) (*record, error) {
	original, err := t.load(p.Edits)
	switch {
	case err != nil:
		return nil, t.refuse(t.begin(p), err)
	case !original.State.Open():
		return original, t.refuse(original, original.closedErr())
	}
	if original.Run.CaptureUntil.After(p.CaptureUntil) {
		p.CaptureUntil = original.Run.CaptureUntil
	}
	r, err := t.open(p, original)
	if err == nil {
		original.ReplacedBy = r.ID
		t.close(original, Revoked, fmt.Errorf("%w: replaced by the edited request %s", ErrRevoked, r.ID), "")
	}
	return r, err
}
