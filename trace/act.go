package trace

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
	"time"

	"github.com/ailens/ailens/internal/canon"
)

// The events of a gated call, in their usual order, each with the type of its data.
const (
	ProposalReceived = "proposal.received" // [Proposal]
	AdmissionPassed  = "admission.passed"  // [Admission]
	AdmissionRefused = "admission.refused" // [Admission]
	PolicyDecided    = "policy.decided"    // [Decision]
	RequestOpened    = "request.opened"    // [Request]
	RequestJoined    = "request.joined"    // [Request]: the call was made again, or resumed
	RequestHeld      = "request.held"      // [Request]: it was allowed, but now needs approval
	RequestGranted   = "request.granted"   // [Grant]
	RequestClosed    = "request.closed"    // [Refusal]: it can no longer start
	GrantDiscarded   = "grant.discarded"   // [Grants]
	JobLeased        = "job.leased"        // [Job]
	JobReleased      = "job.released"      // [Job]: the lease ended before the start
	GrantConsumed    = "grant.consumed"    // [Grants]
	BudgetCharged    = "budget.charged"    // [Budgets]
	BudgetExceeded   = "budget.exceeded"   // [Budgets]
	JobStarted       = "job.started"       // [Job]
	JobCancelled     = "job.cancelled"     // [Job]: the worker was asked to stop
	JobFinished      = "job.finished"      // [Job]
	CallRefused      = "call.refused"      // [Refusal]: one attempt was turned away
)

// marshalData returns the canonical form of an event's data. That of every call is
// written while other writers wait, so its types declare their fields in the order of
// their keys, and come out canonical with no second pass.
func marshalData(data any) ([]byte, error) {
	switch data.(type) {
	case Proposal, Admission, Decision, Request, Job:
		return json.Marshal(data, jsontext.AllowInvalidUTF8(true))
	}
	return canon.Marshal(data)
}

// StorePruned is the one event of a run that tells of others' deletion. Its data
// is a [Pruned].
const StorePruned = "store.pruned"

// Pruned counts deleted runs, in none of which anything happened after Before.
type Pruned struct {
	Runs   int       `json:"runs"`
	Before time.Time `json:"before"`
}

// Budgets names budgets by salted digests. Their keys and amounts are content.
type Budgets struct {
	Digests []string `json:"budgets"`
}

// A Proposal describes model output without quoting it, and says whose it was.
type Proposal struct {
	Actor     string   `json:"actor,omitempty"`
	Bytes     int      `json:"bytes"`
	Format    string   `json:"format,omitempty"`
	Origin    string   `json:"origin,omitempty"`
	Unwrapped []string `json:"unwrapped,omitempty"`
}

// An Admission names the stages that a call passed, and the one that refused it.
type Admission struct {
	Definition string   `json:"definition,omitempty"`
	Passed     []string `json:"passed,omitempty"`
	Stage      string   `json:"stage,omitempty"`
	Tool       string   `json:"tool,omitempty"`
}

// A Decision is a policy's answer about one effect.
type Decision struct {
	Action string `json:"action,omitempty"`
	Class  string `json:"class"`
	Digest string `json:"digest,omitempty"` // the effect's digest
	Policy string `json:"policy,omitempty"` // the policy's digest
	// Reasons are those that stand as literals in the policy. Withheld counts
	// the others, which were computed from input and so are content.
	Reasons  []string `json:"reasons,omitempty"`
	Version  string   `json:"version,omitempty"`
	Withheld int      `json:"withheld,omitzero"`
}

// Allows reports whether the effect may start without a person's approval.
func (d Decision) Allows() bool { return d.Class == "allow" || d.Class == "transform" }

// Denies reports whether the effect may not start even with approval.
func (d Decision) Denies() bool { return d.Class == "deny" }

// A Request identifies an effect and what it needs in order to start.
type Request struct {
	Actor   string    `json:"actor,omitempty"`
	Digest  string    `json:"digest"`
	Edits   string    `json:"edits,omitempty"` // the request that this one replaces
	Expires time.Time `json:"expires,omitzero"`
	Held    bool      `json:"held,omitzero"` // it needs approval
	Origin  string    `json:"origin,omitempty"`
	Quorums []Quorum  `json:"quorums,omitempty"`
	Tool    string    `json:"tool,omitempty"`
}

// A Grant is one person's signed approval of one request.
type Grant struct {
	ID      string    `json:"id"`
	Request string    `json:"request"`
	Digest  string    `json:"digest"`
	Opened  string    `json:"opened"` // the hash of the request's RequestOpened event
	Expires time.Time `json:"expires"`
	Subject string    `json:"subject"`
	Groups  []string  `json:"groups,omitempty"`
	// Key and Signature are Ed25519, in unpadded URL-safe base64.
	Key       string `json:"key"`
	Signature string `json:"signature,omitempty"`
	// Used is when it was consumed. Only verification sets it, for CheckGrant.
	Used time.Time `json:"-"`
}

// Grants names grants by ID.
type Grants struct {
	IDs []string `json:"grants"`
}

func (named Grants) removeFrom(grants []Grant) []Grant {
	return slices.DeleteFunc(grants, func(g Grant) bool { return slices.Contains(named.IDs, g.ID) })
}

// A Quorum asks for several people's approval, or for that of members of any
// of some groups. The actor who made the request never counts towards one.
type Quorum struct {
	Approvers int `json:"approvers"`
	// Computed says that the policy worked the groups out, perhaps from input. They
	// are then content, and a trace holds only the count.
	Computed bool     `json:"computed,omitzero"`
	Groups   []string `json:"groups,omitempty"`
}

// ApprovedBy reports whether the grants are enough for the request: at least
// one, and every quorum. It takes each grant at its word.
func (r Request) ApprovedBy(grants []Grant) bool {
	for _, q := range r.Quorums {
		people := map[string]bool{}
		for _, g := range grants {
			member := slices.ContainsFunc(g.Groups, func(group string) bool { return slices.Contains(q.Groups, group) })
			if g.Subject != r.Actor && (member || len(q.Groups) == 0) {
				people[g.Subject] = true
			}
		}
		if len(people) < max(q.Approvers, 1) {
			return false
		}
	}
	return len(grants) > 0
}

// A Job describes the execution of a request.
type Job struct {
	Attempt int    `json:"attempt"`      // the lease's fencing token
	By      string `json:"by,omitempty"` // the person who gave the outcome, if the worker did not
	Digest  string `json:"digest,omitempty"`
	ID      string `json:"job"`
	// Outcome is "completed", "failed" or "outcome-unknown".
	Outcome     string `json:"outcome,omitempty"`
	OutputBytes int    `json:"outputBytes,omitzero"`
	Worker      string `json:"worker,omitempty"`
}

// A Refusal gives the stable name of a refusal.
type Refusal struct {
	Name       string `json:"refusal"`
	By         string `json:"by,omitempty"`
	ReplacedBy string `json:"replacedBy,omitempty"`
}
