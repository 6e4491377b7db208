package trace

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A phase is how far a run's request has come. Phases only advance.
type phase uint8

const (
	proposed phase = iota
	open
	running
	silent // outcome-unknown, which a late result may still resolve
	ended
)

func (p phase) String() string {
	return [...]string{
		"before any request", "while the request is open", "while its job runs",
		"after its job went silent", "after the run ended",
	}[p]
}

// history is what verification must remember of a run.
type history struct {
	seq      int
	head     string
	phase    phase
	consumed bool
	*terms   // nil outside the time in which a start is possible
}

// terms are the conditions under which a run's job may start.
type terms struct {
	decision Decision // the latest
	held     bool     // some decision asked for approval; no later allow lifts that
	request  Request
	opened   string
	grants   []Grant
	attempt  int
	leased   bool
}

// Judged reports whether verification gives events of a type a meaning. Only the
// authority may write those in a request's run.
func Judged(eventType string) bool {
	prefix, _, _ := strings.Cut(eventType, ".")
	return slices.Contains([]string{"policy", "request", "grant", "budget", "job"}, prefix)
}

// step checks that e may follow the run's history, and adds it. Types that it
// does not know belong to hosts and to other modes, and confer nothing.
func (h *history) step(e Event, checkGrant func(Grant) error) error {
	switch e.Type {
	case PolicyDecided:
		if h.phase > open {
			break
		}
		return apply(h, e, h.phase, h.decided)
	case RequestOpened:
		return apply(h, e, proposed, h.opening)
	case RequestJoined:
		if h.phase != open {
			break
		}
		return apply(h, e, open, func(_ Event, r Request) error {
			h.held = h.held || r.Held
			h.request.Quorums = append(h.request.Quorums, r.Quorums...)
			return nil
		})
	case RequestHeld:
		return apply(h, e, open, h.holding)
	case RequestGranted:
		return apply(h, e, open, h.granted)
	case GrantDiscarded:
		return apply(h, e, open, func(_ Event, discarded Grants) error {
			h.grants = discarded.removeFrom(h.grants)
			return nil
		})
	case RequestClosed:
		return apply(h, e, open, func(Event, Refusal) error {
			h.phase, h.terms = ended, nil
			return nil
		})
	case JobLeased, JobReleased:
		return apply(h, e, open, h.leasing)
	case GrantConsumed:
		return apply(h, e, open, func(e Event, used Grants) error { return h.consuming(e, used, checkGrant) })
	case JobStarted:
		return apply(h, e, open, h.starting)
	case JobFinished:
		if h.phase == silent {
			h.phase = running
		}
		return apply(h, e, running, h.finishing)
	case AdmissionRefused, CallRefused, RunFinished, StorePruned:
		if h.phase == proposed { // so it will have no request
			h.phase, h.terms = ended, nil
		}
	}
	return e.checkData() // as apply does for the others, by decoding it
}

// apply passes an event's data to a rule that holds in one phase.
func apply[T any](h *history, e Event, in phase, rule func(Event, T) error) error {
	if h.phase != in {
		return fmt.Errorf("it comes %s", h.phase)
	}
	if h.terms == nil {
		h.terms = new(terms)
	}
	var data T
	if err := json.Unmarshal(e.Data, &data); err != nil {
		return err
	}
	return rule(e, data)
}

func (h *history) decided(_ Event, d Decision) error {
	h.decision = d
	h.held = h.held || !d.Allows() && !d.Denies()
	return nil
}

func (h *history) opening(e Event, r Request) error {
	h.phase, h.request, h.opened, h.held = open, r, e.Hash, h.held || r.Held
	return nil
}

func (h *history) holding(_ Event, r Request) error {
	if h.held {
		return errors.New("the request needs approval already")
	}
	h.held, h.request.Expires = true, r.Expires
	return nil
}

func (h *history) granted(e Event, g Grant) error {
	if g.Request != e.Run || g.Digest != h.request.Digest || g.Opened != h.opened {
		return errors.New("the grant is for another request or effect")
	}
	h.grants = append(h.grants, g)
	return nil
}

func (h *history) leasing(e Event, j Job) error {
	h.leased = e.Type == JobLeased
	if h.leased {
		h.attempt++
	}
	if j.Attempt != h.attempt {
		return fmt.Errorf("it names lease %d, not %d", j.Attempt, h.attempt)
	}
	return nil
}

func (h *history) consuming(e Event, used Grants, checkGrant func(Grant) error) error {
	switch {
	case h.consumed:
		return errors.New("the request's approval is already spent")
	case checkGrant == nil:
		return errors.New("no check of grants' signatures was given")
	}
	var grants []Grant
	for _, id := range used.IDs {
		i := slices.IndexFunc(h.grants, func(g Grant) bool { return g.ID == id })
		if i < 0 {
			return fmt.Errorf("grant %.40q was never given", id)
		}
		g := h.grants[i]
		g.Used = e.Time
		if !e.Time.Before(g.Expires) {
			return fmt.Errorf("grant %.40q had expired", id)
		}
		if err := checkGrant(g); err != nil {
			return fmt.Errorf("grant %.40q: %w", id, err)
		}
		grants = append(grants, g)
	}
	if !h.request.ApprovedBy(grants) {
		return errors.New("too few people approved")
	}
	h.consumed = true
	return nil
}

func (h *history) starting(e Event, j Job) error {
	switch {
	case j.Digest != h.request.Digest:
		return errors.New("the effect is not the one requested")
	case h.decision.Denies():
		return errors.New("policy denied the effect")
	case !h.leased || j.Attempt != h.attempt:
		return errors.New("the worker does not hold the lease")
	case !e.Time.Before(h.request.Expires):
		return errors.New("the request had expired")
	case !h.consumed && (h.held || !h.decision.Allows() || h.decision.Digest != j.Digest):
		return errors.New("it has neither a grant nor an allow for this effect")
	}
	h.phase, h.terms = running, nil
	return nil
}

func (h *history) finishing(_ Event, j Job) error {
	h.terms = nil
	switch j.Outcome {
	case "completed", "failed":
		h.phase = ended
	case "outcome-unknown":
		h.phase = silent
	default:
		return fmt.Errorf("unknown outcome %.40q", j.Outcome)
	}
	return nil
}
