package trace

import (
	"slices"
	"time"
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
	Origin    string   `json:"origin,omitempty"`
	Bytes     int      `json:"bytes"`
	Format    string   `json:"format,omitempty"`
	Unwrapped []string `json:"unwrapped,omitempty"`
}

// An Admission names the stages that a call passed, and the one that refused it.
type Admission struct {
	Tool       string   `json:"tool,omitempty"`
	Definition string   `json:"definition,omitempty"`
	Passed     []string `json:"passed,omitempty"`
	Stage      string   `json:"stage,omitempty"`
}

// A Decision is a policy's answer about one effect.
type Decision struct {
	Class  string `json:"class"`
	Action string `json:"action,omitempty"`
	// Reasons are those that stand as literals in the policy. Withheld counts
	// the others, which were computed from input and so are content.
	Reasons  []string `json:"reasons,omitempty"`
	Withheld int      `json:"withheld,omitempty"`
	Version  string   `json:"version,omitempty"`
	Policy   string   `json:"policy,omitempty"` // the policy's digest
	Digest   string   `json:"digest,omitempty"` // the effect's digest
}

// Allows reports whether the effect may start without a person's approval.
func (d Decision) Allows() bool { return d.Class == "allow" || d.Class == "transform" }

// Denies reports whether the effect may not start even with approval.
func (d Decision) Denies() bool { return d.Class == "deny" }

// A Request identifies an effect and what it needs in order to start.
type Request struct {
	Digest  string    `json:"digest"`
	Tool    string    `json:"tool,omitempty"`
	Actor   string    `json:"actor,omitempty"`
	Origin  string    `json:"origin,omitempty"`
	Held    bool      `json:"held,omitempty"` // it needs approval
	Quorums []Quorum  `json:"quorums,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	Edits   string    `json:"edits,omitempty"` // the request that this one replaces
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
	Approvers int      `json:"approvers"`
	Groups    []string `json:"groups,omitempty"`
	// Computed says that the policy worked the groups out, perhaps from input. They
	// are then content, and a trace holds only the count.
	Computed bool `json:"computed,omitempty"`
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
	ID      string `json:"job"`
	Worker  string `json:"worker,omitempty"`
	Attempt int    `json:"attempt"` // the lease's fencing token
	Digest  string `json:"digest,omitempty"`
	// Outcome is "completed", "failed" or "outcome-unknown".
	Outcome     string `json:"outcome,omitempty"`
	OutputBytes int    `json:"outputBytes,omitempty"`
	By          string `json:"by,omitempty"` // the person who gave the outcome, if the worker did not
}

// A Refusal gives the stable name of a refusal.
type Refusal struct {
	Name       string `json:"refusal"`
	By         string `json:"by,omitempty"`
	ReplacedBy string `json:"replacedBy,omitempty"`
}
