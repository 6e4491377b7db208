package authority

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ailens/ailens/internal/refusal"
	"github.com/ailens/ailens/trace"
)

// A State is where a request stands.
type State string

// The states. A request is open in the first three, and has started in the next
// four. The rest are ends that it came to without starting.
const (
	Pending  State = "pending"  // it awaits a person
	Approved State = "approved" // it has its grants
	Allowed  State = "allowed"  // it needs none

	Running        State = "running"
	Completed      State = "completed"
	Failed         State = "failed"
	OutcomeUnknown State = "outcome-unknown"

	Rejected State = "rejected"
	Expired  State = "expired"
	Revoked  State = "revoked" // withdrawn, edited, or void because its effect changed
	Denied   State = "denied"
)

// Open reports whether the request may still start.
func (s State) Open() bool { return s == Pending || s.Ready() }

// Ready reports whether the request waits only for someone to start it.
func (s State) Ready() bool { return s == Approved || s == Allowed }

// Started reports whether the request's one job has been started.
func (s State) Started() bool {
	return s == Running || s == Completed || s == Failed || s == OutcomeUnknown
}

// Details are what a request keeps besides its effect, for the approver and
// for deciding again. They are content, so they stay out of the trace.
type Details struct {
	Reasons []string `json:"reasons,omitempty"` // why policy asked
	// Sent holds the arguments as the model wrote them, if policy rewrote them.
	Sent json.RawMessage `json:"sent,omitempty"`
	// Defaults holds what the schema declares for omitted fields, by JSON pointer.
	Defaults json.RawMessage   `json:"defaults,omitempty"`
	URL      string            `json:"url,omitempty"`
	CallID   string            `json:"callId,omitempty"` // the provider's
	Context  json.RawMessage   `json:"context,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
}

// A Request is a snapshot of one proposed effect and all that became of it.
//
// A request that needed no approval keeps its arguments, Details, Output and
// Message past its start only if it has an idempotency key. A note from
// [Authority.Resolve] is always kept.
type Request struct {
	ID     string `json:"id"` // also that of its run in the trace
	State  State  `json:"state"`
	Digest string `json:"digest"`
	Effect
	Details

	Created  time.Time      `json:"created"`
	Expires  time.Time      `json:"expires"` // nothing starts from then on
	GrantTTL time.Duration  `json:"grantTTL"`
	Opened   string         `json:"opened"` // the hash of the event that opened it
	Quorums  []trace.Quorum `json:"quorums,omitempty"`
	Grants   []trace.Grant  `json:"grants,omitempty"`

	// Joined is set in the answer to a proposal that found the request already there.
	Joined bool `json:"-"`

	Edits      string `json:"edits,omitempty"`      // the request that this one replaced
	ReplacedBy string `json:"replacedBy,omitempty"` // the edit that replaced this one
	Repeats    string `json:"repeats,omitempty"`    // an earlier request that started the same effect

	Job        string          `json:"job,omitempty"` // the ID of its one job
	Worker     string          `json:"worker,omitempty"`
	Attempt    int             `json:"attempt,omitempty"`    // counts leases, and fences off all but the last
	ResolvedBy string          `json:"resolvedBy,omitempty"` // the person who gave the outcome, if the worker did not
	Output     json.RawMessage `json:"output,omitempty"`
	Refusal    string          `json:"refusal,omitempty"` // the name of the refusal that ended it
	Message    string          `json:"message,omitempty"` // the text of that refusal, or of the tool's error
}

// Err returns what went wrong with the request: the refusal that ended it, or
// the text of its tool's error. It is nil if nothing has.
func (r Request) Err() error {
	switch {
	case r.Refusal != "" && r.Message != "":
		return fmt.Errorf("%w: %s", refusal.Name(r.Refusal), r.Message)
	case r.Refusal != "":
		return refusal.Name(r.Refusal)
	case r.State == Failed && r.Message != "":
		return errors.New(r.Message)
	case r.State == Failed:
		return errors.New("the tool failed")
	}
	return nil
}

// closedErr returns why a request that is not open cannot be acted on.
func (r Request) closedErr() error {
	if r.State.Started() {
		return fmt.Errorf("%w: request %s is %s", ErrConsumed, r.ID, r.State)
	}
	return r.Err()
}

func (r Request) approved() bool {
	return trace.Request{Actor: r.Actor, Quorums: r.Quorums}.ApprovedBy(r.Grants)
}
