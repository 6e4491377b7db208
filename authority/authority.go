// Package authority binds approvals to effects.
//
// A request is for one effect, identified by digest. It starts at most one job,
// whatever the goroutines, processes and crashes around it, and only on a grant
// signed by a trusted key or on a recorded allow. The start and its events are
// durable before the caller learns of it. A start does not prove that the
// effect happened: a job that goes silent ends [OutcomeUnknown] and is never run again.
//
// A host that runs its own tools needs four calls: [Authority.Request],
// [Authority.Wait], [Authority.Start] and [Job.Finish]. Grants come from package
// issuer, which the acting side need not link.
package authority

import (
	"cmp"
	"time"

	"github.com/ailens/ailens/internal/refusal"
	"github.com/ailens/ailens/trace"
)

// ErrRefused matches every refusal, from any package of this module. An error
// that does not match it is an outage or a misuse.
var ErrRefused = refusal.ErrAny

// The refusals of this package. The text of each is its stable name.
var (
	ErrPending           error = refusal.Name("awaiting-approval")
	ErrConsumed          error = refusal.Name("already-consumed")
	ErrDigestMismatch    error = refusal.Name("digest-mismatch")
	ErrExpired           error = refusal.Name("expired")
	ErrRejected          error = refusal.Name("rejected")
	ErrRevoked           error = refusal.Name("revoked")
	ErrToolChanged       error = refusal.Name("tool-changed")
	ErrUnknownRequest    error = refusal.Name("unknown-request")
	ErrUntrustedApprover error = refusal.Name("untrusted-approver")
	ErrWorkerUnavailable error = refusal.Name("worker-unavailable")
	ErrOutcomeUnknown    error = refusal.Name("outcome-unknown")
	ErrOutcomeKnown      error = refusal.Name("outcome-not-unknown")
	ErrTooManyRequests   error = refusal.Name("too-many-requests")
	ErrLeaseHeld         error = refusal.Name("lease-held")
	ErrLeaseLost         error = refusal.Name("lease-lost")
)

// Limits bound requests. A zero field means its default.
type Limits struct {
	// RequestTTL is how long a request may wait for approval: 24 hours.
	RequestTTL time.Duration
	// GrantTTL is how long a grant lasts unless its approver says otherwise:
	// 5 minutes. A longer life lets the world move further from what they saw.
	GrantTTL time.Duration
	// Lease is how long a worker may be silent before its job is given up:
	// 30 seconds.
	Lease time.Duration
	// MaxOpen is how many requests one actor may have waiting: 1,000.
	MaxOpen int
}

// Options configure an [Authority].
type Options struct {
	// Approvers are those whose grants count. Nil trusts no one.
	Approvers Trust
	Limits    Limits
	// OnEvent is told of each event that this Authority has stored, on the
	// goroutine of whoever caused it.
	OnEvent func(trace.Event)
}

// An Authority keeps requests in a store and decides when one may start. It
// has no state of its own: any number, in any processes, can share a store.
type Authority struct {
	store   Store
	trust   Trust
	limits  Limits
	onEvent func(trace.Event)
}

// New returns an Authority on store. Nil options mean the defaults.
func New(store Store, opts *Options) *Authority {
	if opts == nil {
		opts = new(Options)
	}
	a := &Authority{store: store, trust: opts.Approvers, onEvent: opts.OnEvent, limits: Limits{
		RequestTTL: cmp.Or(opts.Limits.RequestTTL, 24*time.Hour),
		GrantTTL:   cmp.Or(opts.Limits.GrantTTL, 5*time.Minute),
		Lease:      cmp.Or(opts.Limits.Lease, 30*time.Second),
		MaxOpen:    cmp.Or(opts.Limits.MaxOpen, 1000),
	}}
	if a.trust == nil {
		a.trust = Approvers(nil)
	}
	return a
}
