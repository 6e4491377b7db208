package storetest

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/trace"
)

var lifeTests = []func(*suite){
	keepsABudgetInARace, slidesABudgetsWindow, chargesAllBudgetsOrNone, sharesKeysAndLimitsAcrossHosts, followsInCommitOrder,
	prunesOnlyWhatIsFinished, prunesNoChainInTwo, resolvesAnUnknownOutcome, keepsTheNoteOnAnAllowedCall,
	revokesAll, verifiesByAWithdrawnKey, verifiesByAFormerGroup, keepsCauses,
}

func allowed(n int, budgets ...authority.Budget) authority.Proposal {
	return authority.Proposal{Effect: effect(fmt.Sprintf(`{"n":%d}`, n)), Decision: trace.Decision{Class: "allow"}, Budgets: budgets}
}

func hourly(key string, amount, most float64) authority.Budget {
	return authority.Budget{Key: key, Amount: amount, Max: most, Window: time.Hour}
}

// dispatch checks the state in which a proposal is left, and ends its job with failure.
func (s *suite) dispatch(p authority.Proposal, want authority.State, failure error) authority.Request {
	s.Helper()
	req, job, err := s.host.Dispatch(s.ctx, p, "worker")
	s.is(err, nil)
	s.equal(req.State, want)
	if job != nil {
		_, err = job.Finish(s.ctx, []byte(`"a secret"`), failure)
		s.is(err, nil)
	}
	return req
}

// race has 64 callers on four hosts do something at once.
func (s *suite) race(do func(host *authority.Authority, caller int) error) {
	hosts := []*authority.Authority{s.host, s.newHost(), s.newHost(), s.newHost()}
	var wg sync.WaitGroup
	for i := range 64 {
		wg.Go(func() {
			if err := do(hosts[i%4], i); err != nil {
				s.Error(err)
			}
		})
	}
	wg.Wait()
}

func (s *suite) prune(age time.Duration, want int) {
	s.Helper()
	n, err := s.host.Prune(s.ctx, age)
	s.is(err, nil)
	s.equal(n, want)
}

func keepsABudgetInARace(s *suite) {
	var started, held atomic.Int32
	s.race(func(host *authority.Authority, caller int) error {
		for i := range 3 {
			req, job, err := host.Dispatch(s.ctx, allowed(caller*3+i, hourly("refunds", 7, 500)), "worker")
			if job != nil {
				started.Add(1)
				_, err = job.Finish(s.ctx, nil, nil)
			} else if req.State == authority.Pending {
				held.Add(1)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	s.equal([]int32{started.Load(), held.Load()}, []int32{500 / 7, 64*3 - 500/7})
	s.equal(strings.Contains(s.verified(), "refunds"), false)
}

func slidesABudgetsWindow(s *suite) {
	s.dispatch(allowed(1, hourly("k", 0.1, 0.3)), authority.Running, authority.ErrOutcomeUnknown)
	s.pass(40 * time.Minute)
	s.dispatch(allowed(2, hourly("k", 0.2, 0.3)), authority.Running, errors.New("declined"))
	s.prune(0, 1)
	over := s.dispatch(allowed(3, hourly("k", 0.1, 0.3)), authority.Pending, nil)
	s.equal(over.Reasons, []string{`0.1 more would exceed the budget "k" of 0.3 in 1h0m0s`})

	// It waits as long as any request, and is not charged once approved.
	s.pass(21 * time.Minute)
	s.equal(s.dispatch(allowed(3, hourly("k", 0.1, 0.3)), authority.Pending, nil).ID, over.ID)
	s.is(s.approver.Approve(s.ctx, over.ID, over.Digest), nil)
	s.start(over, nil)
	s.dispatch(allowed(4, hourly("k", 0.1, 0.3)), authority.Running, nil)
	late := s.propose(allowed(5, hourly("k", 0.1, 0.3)))
	s.start(late, authority.ErrPending)
	s.state(late, authority.Pending)
	s.verified()

	s.pass(time.Hour)
	_, err := s.host.Prune(s.ctx, 0)
	s.is(err, nil)
	s.equal(read(s, func(v authority.Viewer) (int, error) { return v.Count("budgets") }), 0)
	s.dispatch(allowed(6, hourly("k", 0.3, 0.3)), authority.Running, nil)
}

func chargesAllBudgetsOrNone(s *suite) {
	s.limits.MaxOpen = 1
	s.host = s.newHost()
	s.dispatch(allowed(1, hourly("all", 5, 10), hourly("bo", 5, 4)), authority.Pending, nil)
	s.dispatch(allowed(2, hourly("all", 10, 10), hourly("bo", 4, 4)), authority.Running, nil)
	_, _, err := s.host.Dispatch(s.ctx, allowed(3, hourly("all", 1, 10)), "worker")
	s.is(err, authority.ErrTooManyRequests)
	if _, err := s.host.Request(s.ctx, allowed(4, hourly("all", -1, 10))); err == nil {
		s.Error("a negative amount was taken")
	}
	s.verified()
}

func sharesKeysAndLimitsAcrossHosts(s *suite) {
	s.limits.MaxOpen = 10
	s.host = s.newHost()
	var started, opened, joined atomic.Int32
	s.race(func(host *authority.Authority, caller int) error {
		keyed := allowed(0)
		keyed.Key = "once"
		_, job, err1 := host.Dispatch(s.ctx, keyed, "worker")
		if job != nil {
			started.Add(1)
			_, err1 = job.Finish(s.ctx, nil, nil)
		}
		same, err2 := host.Request(s.ctx, authority.Proposal{Effect: authority.Effect{Tool: "same"}})
		if same.Joined {
			joined.Add(1)
		}
		_, err3 := host.Request(s.ctx, authority.Proposal{Effect: allowed(caller + 1).Effect})
		if err3 == nil {
			opened.Add(1)
		} else if errors.Is(err3, authority.ErrTooManyRequests) {
			err3 = nil
		}
		return errors.Join(err1, err2, err3)
	})
	s.equal([]int32{started.Load(), joined.Load(), opened.Load()}, []int32{1, 63, 10})
	s.verified()
}

// A follower that keeps up with racing hosts must pass over nothing.
func followsInCommitOrder(s *suite) {
	var wg sync.WaitGroup
	defer wg.Wait()
	follower, last := s.newHost(), authority.Effect{Tool: "last"}
	wg.Go(func() {
		s.race(func(host *authority.Authority, caller int) error {
			_, err := host.Request(s.ctx, authority.Proposal{Effect: allowed(caller).Effect})
			return err
		})
		if _, err := s.host.Request(s.ctx, authority.Proposal{Effect: last, Decision: trace.Decision{Class: "allow"}}); err != nil {
			s.Error(err)
		}
	})
	seen := 0
	for change, err := range follower.Follow(s.ctx, 0) {
		if s.is(err, nil); change.State == authority.Allowed {
			break
		}
		seen++
	}
	s.equal(seen, 64)
}

func prunesOnlyWhatIsFinished(s *suite) {
	spent := s.approved(`{"spent":1}`)
	_, err := s.start(spent, nil).Finish(s.ctx, nil, nil)
	s.is(err, nil)
	done := s.dispatch(allowed(1), authority.Running, nil)
	s.equal(strings.Contains(string(s.row(done.ID).Body), "secret"), false)
	_, err = s.host.Record(s.ctx, time.Time{}, trace.Draft{Type: trace.AdmissionRefused})
	s.is(err, nil)

	unknown, unheard, original := s.dispatch(allowed(2), authority.Running, authority.ErrOutcomeUnknown), s.request(`{"n":3}`), s.request(`{"n":4}`)
	s.is(s.approver.Reject(s.ctx, unheard.ID, ""), nil)
	edit := s.propose(authority.Proposal{Effect: effect(`{"n":5}`), Edits: original.ID})
	s.prune(time.Hour, 0)
	s.pass(2 * time.Hour)
	s.prune(time.Hour, 3)

	s.start(spent, authority.ErrUnknownRequest)
	s.is(s.approver.Approve(s.ctx, spent.ID, spent.Digest), authority.ErrUnknownRequest)
	s.equal(s.request(`{"spent":1}`).State, authority.Pending)
	s.state(unknown, authority.OutcomeUnknown)
	s.state(unheard, authority.Rejected)
	s.equal(s.request(`{"n":4}`).ID, edit.ID)
	s.equal(strings.Count(s.verified(), trace.StorePruned), 1)

	s.pass(48 * time.Hour)
	s.prune(time.Hour, 4) // the first prune, two refusals and the rejection; what expired did so just now
	s.pass(2 * time.Hour)
	_, err = s.host.Prune(s.ctx, time.Hour)
	s.is(err, nil)
	_, err = s.host.Get(s.ctx, edit.ID)
	s.is(err, authority.ErrUnknownRequest)
	s.state(unknown, authority.OutcomeUnknown)
	s.verified()
}

func prunesNoChainInTwo(s *suite) {
	run := trace.NewRun()
	add := func() error {
		e, err := run.Append(trace.Draft{Type: "host.step"})
		return errors.Join(err, s.host.Append(s.ctx, []trace.Event{e}))
	}
	s.is(add(), nil)
	s.pass(2 * time.Hour)
	s.is(add(), nil)
	s.prune(time.Hour, 0)
	s.pass(2 * time.Hour)
	s.prune(time.Hour, 1)
	if add() == nil {
		s.Error("a pruned run was continued")
	}
	s.verified()
}

func resolvesAnUnknownOutcome(s *suite) {
	unresolved := func() (n int) {
		for _, err := range s.host.Unresolved(s.ctx) {
			s.is(err, nil)
			n++
		}
		return n
	}
	req := s.approved(`{}`)
	s.is(s.approver.Resolve(s.ctx, req.ID, authority.Completed, ""), authority.ErrOutcomeKnown)
	job := s.start(req, nil)
	s.pass(31 * time.Second)
	s.equal(unresolved(), 1)
	for range 2 {
		s.is(s.approver.Resolve(s.ctx, req.ID, authority.Failed, "the bank has nothing"), nil)
	}
	s.is(s.approver.Resolve(s.ctx, req.ID, authority.Completed, ""), authority.ErrOutcomeKnown)
	_, err := job.Finish(s.ctx, nil, nil)
	s.is(err, authority.ErrConsumed)
	s.start(req, authority.ErrConsumed)
	s.equal(s.state(req, authority.Failed).Err().Error(), "the bank has nothing")
	s.equal(unresolved(), 0)
	export := s.verified()
	s.equal([]bool{strings.Contains(export, `"by":"ada"`), strings.Contains(export, "bank")}, []bool{true, false})
}

// What a person wrote is not the call's payload, and is kept nowhere else.
func keepsTheNoteOnAnAllowedCall(s *suite) {
	done := s.dispatch(allowed(1), authority.Running, authority.ErrOutcomeUnknown)
	s.is(s.approver.Resolve(s.ctx, done.ID, authority.Completed, "refund 8841"), nil)
	s.equal(string(s.state(done, authority.Completed).Output), `"refund 8841"`)
	failed := s.dispatch(allowed(2), authority.Running, authority.ErrOutcomeUnknown)
	s.is(s.approver.Resolve(s.ctx, failed.ID, authority.Failed, "the bank has nothing"), nil)
	s.equal(s.state(failed, authority.Failed).Message, "the bank has nothing")
}

func revokesAll(s *suite) {
	open := []authority.Request{s.request(`{"n":1}`), s.approved(`{"n":2}`), s.propose(allowed(3))}
	running := s.approved(`{"n":4}`)
	s.start(running, nil)
	n, err := s.host.RevokeAll(s.ctx, "ops")
	s.is(err, nil)
	s.equal(n, len(open))
	for _, req := range open {
		s.start(req, authority.ErrRevoked)
	}
	s.state(running, authority.Running)
	s.verified()
}

func verifiesByAWithdrawnKey(s *suite) {
	used, unused := s.approved(`{"n":1}`), s.approved(`{"n":2}`)
	s.start(used, nil)
	s.trusted[0].Withdrawn = used.Created.Add(time.Hour) // by a clock that is ahead
	s.start(unused, authority.ErrUntrustedApprover)
	export := s.verified()

	s.trusted[0].Withdrawn = used.Created
	_, err := trace.Verify(strings.NewReader(export), trace.VerifyOptions{CheckGrant: s.trusted.Check})
	s.is(err, authority.ErrUntrustedApprover)
}

func verifiesByAFormerGroup(s *suite) {
	member, left := s.trusted[0], s.trusted[0]
	member.Groups = []string{"finance"}
	trust := func(list ...authority.Approver) { s.trusted = list; s.host = s.newHost() }
	approve := func(args string) authority.Request {
		req := s.request(args)
		s.is(s.approver.In("finance").Approve(s.ctx, req.ID, req.Digest), nil)
		return req
	}
	trust(member)
	used, unused := approve(`{"n":1}`), approve(`{"n":2}`)
	s.start(used, nil)
	member.Withdrawn = used.Created.Add(time.Hour)
	trust(member, left)
	s.start(unused, authority.ErrUntrustedApprover)
	s.start(s.approved(`{"n":3}`), nil)
	export := s.verified()

	s.trusted[0].Withdrawn = used.Created
	_, err := trace.Verify(strings.NewReader(export), trace.VerifyOptions{CheckGrant: s.trusted.Check})
	s.is(err, authority.ErrUntrustedApprover)
}

func keepsCauses(s *suite) {
	steps := []trace.Draft{{Type: "a"}, {Type: "b"}, {Type: "c", Cause: 1}}
	causes := func(run string) (list []int) {
		for e, err := range s.host.Events(s.ctx, run) {
			s.is(err, nil)
			list = append(list, e.Cause)
		}
		return list
	}
	run, err := s.host.Record(s.ctx, time.Time{}, steps...)
	s.is(err, nil)
	s.equal(causes(run), []int{0, 1, 1})

	req := s.request(`{}`) // which has one event
	s.propose(authority.Proposal{Effect: req.Effect, Events: steps})
	s.equal(causes(req.ID)[:4], []int{0, 1, 2, 2})

	for _, cause := range []int{-1, 1} {
		_, err = s.host.Record(s.ctx, time.Time{}, trace.Draft{Type: "a", Cause: cause})
		s.equal(err != nil, true)
	}
	s.verified()
}
