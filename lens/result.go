package lens

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/refusal"
)

// A Status is what has become of a call.
type Status string

// The statuses.
const (
	AwaitingApproval Status = "awaiting-approval" // nothing has run
	Refused          Status = "refused"           // nothing ran
	Running          Status = "running"           // it started, and its outcome is not recorded yet
	Completed        Status = "completed"
	Failed           Status = "failed"          // the tool, or the store, returned an error
	OutcomeUnknown   Status = "outcome-unknown" // it started and may have had its effect
)

// A Result tells of one call.
type Result struct {
	Status  Status
	Request string // the id of the request, and of its run in the trace
	CallID  string // the provider's id for the call, if it gave one

	// Effect is exactly what runs, and Digest is what an approver must name.
	Effect  authority.Effect
	Digest  string
	Reasons []string  // why policy decided as it did
	Expires time.Time // of a request that awaits approval
	Joined  bool      // the call repeated one that had a request already
	// Changed says that policy or a person changed the model's arguments.
	Changed bool

	Output json.RawMessage
	// Err is a refusal, which matches [ErrRefused], the tool's error, or an
	// outage. A replay has both an Err and the first run's Status and Output.
	Err error
	// Refusal is the stable name of the refusal in Err, if it is one.
	Refusal string

	started bool
	outcome error // what the request itself ended with
}

func resultOf(req authority.Request, err error) Result {
	res := Result{
		Request: req.ID, CallID: req.CallID, Effect: req.Effect, Digest: req.Digest, Reasons: req.Reasons,
		Joined: req.Joined, Changed: req.Sent != nil || req.Edits != "", Output: req.Output, Err: err, Refusal: refusal.Of(err), outcome: req.Err(),
	}
	switch {
	case req.State.Started():
		res.Status, res.started = Status(req.State), true
	case errors.Is(err, authority.ErrUntrustedApprover) && req.State == authority.Pending:
		res.Status, res.Expires = AwaitingApproval, req.Expires
	case errors.Is(err, ErrRefused):
		res.Status = Refused
	case err == nil && req.State == authority.Pending:
		res.Status, res.Expires = AwaitingApproval, req.Expires
	default:
		res.Status = Failed
	}
	return res
}

// Ran reports whether the tool was started, by this call or an earlier one.
func (r Result) Ran() bool { return r.started }

func (r Result) pair() (Result, error) { return r, r.Err }

// Text returns what to tell the model as the call's result. It holds no digest,
// and nothing of an outage, which is the host's business.
func (r Result) Text() string {
	var text string
	switch {
	case r.Status == Completed:
		text = string(r.Output)
	case r.Status == AwaitingApproval:
		text = "The call has not run. It is waiting for a person's approval."
	case r.Status == Refused:
		text = fmt.Sprintf("The call was refused and has not run (%v)", r.Err)
	case r.Status == Running:
		text = "The call has started, and its outcome is not known yet. Do not make it again."
	case r.Status == OutcomeUnknown:
		text = fmt.Sprintf("The call started, but whether it had its effect is unknown. Check before you make it again. (%v)", r.outcome)
	case r.outcome != nil:
		text = fmt.Sprintf("The tool failed: %v", r.outcome)
	default:
		text = "The call could not be handled, because of a fault in the host."
	}
	if r.Changed && r.Effect.Args != nil && r.Status != Refused {
		text = fmt.Sprintf("The arguments were changed to %s.\n%s", r.Effect.Args, text)
	}
	return text
}
