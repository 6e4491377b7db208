// Package lens stands between a model and real effects.
//
// [Lens.Act] takes what a model wrote. The call is admitted against its tool's
// schema, decided by policy, held if it needs a person's approval, and run at
// most once, with every step in the trace. What was approved is what runs.
//
// The package only composes admission, policy and authority. It cannot approve
// anything: that takes package issuer and a private key, which belong wherever
// the person is.
package lens

import (
	"errors"
	"sync"
	"time"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/coordinator"
	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/policy/aiorigin"
	"github.com/ailens/ailens/retrieval"
	"github.com/ailens/ailens/trace"
)

// ErrRefused matches every refusal, and no outage. The kinds are in the packages
// that refuse: [admission.ErrNotAdmitted], [policy.ErrDenied],
// [authority.ErrConsumed] and their neighbours.
var ErrRefused = authority.ErrRefused

var errNoStore = errors.New("lens: acting needs Config.Store")

// Config says what a [Lens] is made of.
type Config struct {
	// Store keeps requests and the trace. Without one, nothing can act or is recorded.
	Store authority.Store
	// Policy decides calls. Without one, every call needs approval.
	Policy *policy.Policy
	// Approvers are those whose approval counts.
	Approvers authority.Trust
	Tools     []Tool
	// Target names where the tools run. Hosts that share a store and have
	// different targets never run each other's requests.
	Target string
	// Filter judges content for [Lens.Govern]. Without a policy, it shows everything.
	Filter aiorigin.Filter

	// Screen, if set, looks at each admitted call before policy does. It gets the
	// arguments decoded, with their defaults, and must not change them. A policy
	// that reads input.paths needs one, such as [ScreenPaths].
	Screen func(tool string, args any) Screening

	// Model does the work of Understand and Explore. See also [Lens.UseModel].
	Model model.Worker
	// Corpus is what Explore searches.
	Corpus *retrieval.Index
	// OnEvent, if set, is told of each event that this Lens records, as for
	// [trace.Log]. It is called concurrently, and must not call the Lens.
	OnEvent func(trace.Event)

	AdmissionLimits admission.Limits
	AuthorityLimits authority.Limits
}

// A Lens gates tool calls. It is safe for concurrent use.
type Lens struct {
	*shared
	caller Caller
}

// shared is what a Lens has in common with those that [Lens.With] makes of it.
type shared struct {
	registry    *admission.Registry
	policy      *policy.Policy
	authority   *authority.Authority // nil without a store
	coordinator *coordinator.Coordinator
	salt        []byte
	target      string
	screen      func(tool string, args any) Screening
	filter      aiorigin.Filter
	corpus      *retrieval.Index
	onEvent     func(trace.Event)

	modelMu     sync.Mutex
	model       model.Worker
	removeModel func()

	targets sync.Map // of the tools that have their own, by name
	serving sync.Map // each tool's coordinator.Worker, by name
	toolsMu sync.Mutex
	workers map[string]func() // by tool, the function that removes its worker

	captureMu sync.Mutex
	captures  map[string]time.Time // by origin
}

// New returns a Lens. It fails if any tool's definition is bad; to take the good
// ones from a list that is not your own, use [Lens.Add].
func New(cfg Config) (*Lens, error) {
	l := &Lens{shared: &shared{
		registry: admission.NewRegistry(&cfg.AdmissionLimits),
		policy:   cfg.Policy,
		target:   cfg.Target,
		screen:   cfg.Screen,
		corpus:   cfg.Corpus,
		onEvent:  cfg.OnEvent,
		filter:   cfg.Filter,
		workers:  map[string]func(){},
		captures: map[string]time.Time{},
	}}
	if cfg.Store != nil {
		l.authority = authority.New(cfg.Store, &authority.Options{Approvers: cfg.Approvers, Limits: cfg.AuthorityLimits, OnEvent: cfg.OnEvent})
		l.salt = cfg.Store.Salt()
	}
	l.coordinator = coordinator.New(l.authority)
	l.UseModel(cfg.Model)
	if err := l.Add(cfg.Tools...); err != nil {
		return nil, err
	}
	return l, nil
}

// A Caller is what the host knows about the calls that it passes on. The model
// has no say in any of it.
type Caller struct {
	// Actor and Attributes say for whom the model acts. They are part of the
	// effect, so calls that differ in them are different calls.
	Actor      string
	Attributes map[string]any
	// URL is the page on which the call is made, if the host has pages.
	URL string
	// Context is the policy's input.context. A request keeps it for Resume.
	Context map[string]any
	// Labels stay with a request for the host's own use, such as a conversation's id.
	Labels map[string]string
	// IdempotencyKey names one model output. If that output is delivered again,
	// its calls get their first outcomes and nothing runs twice.
	IdempotencyKey string
	// NoWait has a call that joins a running request come back [Running] at once,
	// rather than wait for the outcome.
	NoWait bool
	// Capture keeps the content of these calls in the trace, for this long.
	Capture time.Duration
}

// With returns a Lens that makes its calls as caller, and shares all else with l.
func (l *Lens) With(caller Caller) *Lens { return &Lens{l.shared, caller} }

// Capture keeps arguments, results and messages in the trace of calls made on
// url's origin, for the next d. The empty URL stands for a host without pages.
// Zero stops it for new calls.
func (l *Lens) Capture(url string, d time.Duration) {
	from, _ := origin.Of(url)
	l.captureMu.Lock()
	defer l.captureMu.Unlock()
	if delete(l.captures, from); d > 0 && from != origin.Opaque {
		l.captures[from] = time.Now().Add(d)
	}
}

func (l *Lens) captureUntil() time.Time {
	var until time.Time
	if l.caller.Capture > 0 {
		until = time.Now().Add(l.caller.Capture)
	}
	l.captureMu.Lock()
	defer l.captureMu.Unlock()
	if len(l.captures) > 0 {
		if from, _ := origin.Of(l.caller.URL); l.captures[from].After(until) {
			until = l.captures[from]
		}
	}
	return until
}
