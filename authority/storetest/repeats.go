package storetest

import (
	"fmt"
	"strings"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/trace"
)

var repeatTests = []func(*suite){
	onlyTightens, voidsAChangedRequest, carriesKeysToANewRewrite, bindsAKeyToItsCall, boundsARequestsKeys,
	keepsADenialForItsKey, hidesAnOutcomeFromADeniedCaller, editsOnlyWhatIsOpen, keepsAWorkersEvents,
}

func decided(p authority.Proposal, class string) authority.Proposal {
	p.Decision.Class = class
	return p
}

func (s *suite) refused(p authority.Proposal, want error) authority.Request {
	s.Helper()
	req, err := s.host.Request(s.ctx, p)
	s.is(err, want)
	return req
}

func onlyTightens(s *suite) {
	req := s.request(`{}`)
	again := authority.Proposal{Effect: req.Effect, Resumes: req.ID}
	s.equal(s.propose(decided(again, "allow")).State, authority.Pending)

	s.is(s.approver.Approve(s.ctx, req.ID, req.Digest), nil)
	s.refused(decided(again, "deny"), authority.ErrRefused)
	s.start(req, authority.ErrRefused)
	s.equal(s.propose(decided(again, "allow")).State, authority.Approved)

	again.Quorums = []trace.Quorum{{Approvers: 2}, {Approvers: 2}}
	s.equal(len(s.propose(again).Quorums), 1)
	s.start(req, authority.ErrPending)
	s.is(s.host.Cancel(s.ctx, req.ID), nil)
	s.refused(again, authority.ErrRevoked)
	s.verified()
}

func voidsAChangedRequest(s *suite) {
	redefined := effect(`{}`)
	redefined.Definition = "another"
	for want, now := range map[error]authority.Effect{authority.ErrToolChanged: redefined, authority.ErrDigestMismatch: effect(`{"n":2}`)} {
		req := s.approved(`{}`)
		s.refused(authority.Proposal{Effect: now, Resumes: req.ID}, want)
		s.start(req, want)
	}
	s.refused(authority.Proposal{Effect: redefined, Resumes: "none"}, authority.ErrUnknownRequest)
	s.verified()
}

func carriesKeysToANewRewrite(s *suite) {
	rewritten := func(key, args string) authority.Proposal {
		return authority.Proposal{Effect: effect(args), Key: key, Details: authority.Details{Sent: []byte(`{"days":90}`)}}
	}
	first := s.propose(rewritten("a", `{"days":7}`))
	second := s.propose(decided(rewritten("b", `{"days":3}`), "allow"))
	s.state(first, authority.Revoked)
	s.equal(second.State, authority.Pending) // since the first needed a person
	for key, want := range map[string]string{"a": second.ID, "b": second.ID, "c": ""} {
		id, err := s.host.Recall(s.ctx, key, first.Effect)
		s.is(err, nil)
		s.equal(id, want)
	}
	s.verified()
}

func bindsAKeyToItsCall(s *suite) {
	one, two := allowed(1), allowed(2)
	one.Key, two.Key = "k", "k"
	s.dispatch(one, authority.Running, nil)
	s.refused(two, authority.ErrDigestMismatch)
	s.dispatch(one, authority.Completed, nil)
}

func boundsARequestsKeys(s *suite) {
	keyed := func(n int) authority.Proposal { return authority.Proposal{Effect: effect(`{}`), Key: fmt.Sprint(n)} }
	for n := range 100 {
		s.propose(keyed(n))
	}
	s.refused(keyed(100), authority.ErrTooManyRequests)
	s.equal(s.propose(keyed(0)).Joined, true)
}

func keepsADenialForItsKey(s *suite) {
	p := allowed(1)
	p.Key = "k"
	s.refused(decided(p, "deny"), authority.ErrRefused)
	s.is(s.dispatch(p, authority.Denied, nil).Err(), authority.ErrRefused)
}

func hidesAnOutcomeFromADeniedCaller(s *suite) {
	req := s.request(`{}`)
	s.is(s.approver.Reject(s.ctx, req.ID, "a private reason"), nil)
	got := s.refused(decided(authority.Proposal{Effect: req.Effect}, "deny"), authority.ErrRefused)
	s.equal(got, authority.Request{ID: req.ID})
}

func editsOnlyWhatIsOpen(s *suite) {
	req, edit := s.approved(`{}`), allowed(2)
	edit.Edits = req.ID
	s.refused(decided(edit, "deny"), authority.ErrRefused)
	s.start(req, nil)
	s.refused(edit, authority.ErrConsumed)
}

// A worker can add to its run, but nothing that verification goes by.
func keepsAWorkersEvents(s *suite) {
	var told []string
	host := authority.New(s.open(), &authority.Options{OnEvent: func(e trace.Event) { told = append(told, e.Type) }})
	req, job, err := host.Dispatch(s.ctx, allowed(1), "worker")
	s.is(err, nil)
	told = nil
	trace.Record(job.Context(), trace.Draft{Type: "tool.progress", Cause: 99})
	trace.Record(job.Context(), trace.Draft{Type: trace.JobStarted})
	trace.Record(job.Context(), trace.Draft{Type: "tool.unwritable", Data: time.Now})
	_, err = job.Finish(s.ctx, nil, nil)
	s.is(err, nil)
	s.equal(told, []string{"tool.progress", trace.JobFinished})
	s.equal(strings.Count(s.verified(), "tool.progress"), 1)
	s.equal(host.Append(s.ctx, []trace.Event{{Run: req.ID, Seq: 99}}) != nil, true)
}
