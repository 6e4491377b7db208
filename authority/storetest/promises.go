package storetest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/trace"
)

var promiseTests = []func(*suite){
	startsOnce, startsOnlyWhatWasApproved, trustsOnlyItsApprovers, needsItsQuorum, rejectsAndRevokes,
	expiresByTheStoresClock, neverRetriesASilentJob, offersALostLeaseAgain, keepsALongJobAlive,
	joinsRepeatedCalls, limitsOpenRequests, wakesWaiters, followsFromACursor,
}

func startsOnce(s *suite) {
	req := s.approved(`{"order":"A7","cents":300}`)
	s.is(s.approver.Approve(s.ctx, req.ID, req.Digest), nil)
	hosts := []*authority.Authority{s.host, s.newHost(), s.newHost(), s.newHost()}
	var started atomic.Int32
	var wg sync.WaitGroup
	for i := range 16 {
		wg.Go(func() {
			job, err := hosts[i%4].Start(s.ctx, req.ID, req.Effect)
			if err == nil {
				started.Add(1)
				_, err = job.Finish(s.ctx, []byte(`"done"`), nil)
			}
			if err != nil && !errors.Is(err, authority.ErrConsumed) {
				s.Error(err)
			}
		})
	}
	wg.Wait()
	s.equal(started.Load(), int32(1))
	s.is(s.approver.Approve(s.ctx, req.ID, req.Digest), nil)
	s.equal(string(s.state(req, authority.Completed).Output), `"done"`)
	export := s.verified()
	s.equal(strings.Count(export, `"already-consumed"`), 15)
	s.equal(strings.Count(export, trace.RequestGranted), 1)
}

func startsOnlyWhatWasApproved(s *suite) {
	other := s.request(`{"cents":5000}`)
	req := s.request(`{"cents":500,"to":"bo"}`)
	s.start(req, authority.ErrPending)
	s.is(s.approver.Approve(s.ctx, req.ID, other.Digest), authority.ErrDigestMismatch)
	s.is(s.approver.Approve(s.ctx, req.ID, req.Digest), nil)
	s.start(other, authority.ErrPending)

	for _, change := range []func(*authority.Effect){
		func(e *authority.Effect) { e.Args = []byte(`{"cents":5000,"to":"bo"}`) },
		func(e *authority.Effect) { e.Tool = "purge" },
		func(e *authority.Effect) { e.Definition = "d" },
		func(e *authority.Effect) { e.Origin = "https://a.test" },
		func(e *authority.Effect) { e.Target = "t" },
		func(e *authority.Effect) { e.Paths = []string{"/etc"} },
		func(e *authority.Effect) { e.Actor = "a" },
		func(e *authority.Effect) { e.Attributes = []byte(`{"admin":true}`) },
	} {
		changed := req
		change(&changed.Effect)
		s.start(changed, authority.ErrDigestMismatch)
	}
	req.Args = []byte(` { "to": "bo", "cents": 5e2 } `)
	s.equal(string(s.start(req, nil).Args), `{"cents":500,"to":"bo"}`)
	s.verified()
}

func trustsOnlyItsApprovers(s *suite) {
	s.is(s.approver.Approve(s.ctx, trace.NewID(), "digest"), authority.ErrUnknownRequest)
	req := s.request(`{}`)
	for _, stranger := range []*issuer.Issuer{
		issuer.New(s.store, issuer.NewKey("ada")), s.approver.As("bo"), s.approver.As("ada").In("admins"),
	} {
		s.is(stranger.Approve(s.ctx, req.ID, req.Digest), nil)
		s.start(req, authority.ErrUntrustedApprover)
		s.state(req, authority.Pending)
	}

	// A genuine signature is no good on a grant that was changed or is another's.
	genuine := s.state(s.approved(`{"n":1}`), authority.Approved).Grants[0]
	_, err := s.host.Grant(s.ctx, req.ID, req.Digest, func(trace.Grant, time.Time) trace.Grant { return genuine })
	s.is(err, authority.ErrDigestMismatch)
	_, err = s.host.Grant(s.ctx, req.ID, req.Digest, func(g trace.Grant, _ time.Time) trace.Grant {
		g.Key, g.Subject, g.Signature = genuine.Key, genuine.Subject, genuine.Signature
		return g
	})
	s.is(err, nil)
	s.start(req, authority.ErrUntrustedApprover)

	s.is(s.approver.Approve(s.ctx, req.ID, req.Digest), nil)
	s.start(req, nil)
	s.verified()
}

func needsItsQuorum(s *suite) {
	s.trusted[0].Vouches = true
	s.host = s.newHost()
	req := s.propose(authority.Proposal{Effect: effect(`{}`), Quorums: []trace.Quorum{{Approvers: 2, Groups: []string{"ops"}}}})
	for _, who := range []*issuer.Issuer{
		s.approver.As("bo").In("ops"), s.approver.As("bo").In("ops", "dev"), s.approver.As("cy").In("dev"), s.approver.As("agent").In("ops"),
	} {
		s.is(who.Approve(s.ctx, req.ID, req.Digest), nil)
		s.start(req, authority.ErrPending)
	}
	s.is(s.approver.As("di").In("ops").Approve(s.ctx, req.ID, req.Digest), nil)
	s.start(req, nil)
	s.verified()
}

func rejectsAndRevokes(s *suite) {
	rejected, revoked, started := s.request(`{"n":1}`), s.approved(`{"n":2}`), s.approved(`{"n":3}`)
	s.is(s.approver.Reject(s.ctx, rejected.ID, "not today"), nil)
	s.is(s.approver.Reject(s.ctx, rejected.ID, "nor tomorrow"), nil)
	s.is(s.approver.Approve(s.ctx, rejected.ID, rejected.Digest), authority.ErrRejected)
	s.start(rejected, authority.ErrRejected)
	s.equal(s.state(rejected, authority.Rejected).Err().Error(), "rejected: not today")

	s.is(s.approver.Revoke(s.ctx, revoked.ID), nil)
	s.is(s.approver.Approve(s.ctx, revoked.ID, revoked.Digest), authority.ErrRevoked)
	s.start(revoked, authority.ErrRevoked)

	s.start(started, nil)
	s.is(s.approver.Revoke(s.ctx, started.ID), authority.ErrConsumed)
	s.equal(strings.Contains(s.verified(), "today"), false)
}

func expiresByTheStoresClock(s *suite) {
	waiting, short, long := s.request(`{"n":1}`), s.approved(`{"n":2}`), s.request(`{"n":3}`)
	s.is(s.approver.WithTTL(48*time.Hour).Approve(s.ctx, long.ID, long.Digest), nil)
	s.pass(5 * time.Minute)
	s.start(short, authority.ErrExpired)
	s.state(long, authority.Approved)

	s.host = s.newHost()
	s.equal(s.state(waiting, authority.Pending).Expires, waiting.Created.Add(24*time.Hour))
	s.pass(24 * time.Hour)
	s.is(s.approver.Approve(s.ctx, waiting.ID, waiting.Digest), authority.ErrExpired)
	s.start(long, authority.ErrExpired)
	s.verified()
}

func neverRetriesASilentJob(s *suite) {
	req := s.approved(`{}`)
	job := s.start(req, nil)
	s.pass(31 * time.Second)
	s.is(s.state(req, authority.OutcomeUnknown).Err(), authority.ErrOutcomeUnknown)
	s.start(req, authority.ErrConsumed)
	_, err := s.host.Lease(s.ctx, req.ID, "second")
	s.is(err, authority.ErrConsumed)

	_, err = job.Finish(s.ctx, []byte("sent"), nil)
	s.is(err, nil)
	_, err = job.Finish(s.ctx, nil, errors.New("twice"))
	s.is(err, authority.ErrConsumed)
	late := s.state(req, authority.Completed)
	s.is(late.Err(), nil)
	s.equal(string(late.Output), `"sent"`)
	s.verified()
}

func offersALostLeaseAgain(s *suite) {
	req := s.approved(`{}`)
	first, err := s.host.Lease(s.ctx, req.ID, "first")
	s.is(err, nil)
	_, err = s.host.Lease(s.ctx, req.ID, "second")
	s.is(err, authority.ErrLeaseHeld)
	s.pass(31 * time.Second)
	_, err = first.Start(s.ctx, req.Effect)
	s.is(err, authority.ErrLeaseLost)

	second, err := s.host.Lease(s.ctx, req.ID, "second")
	s.is(err, nil)
	s.is(first.Release(s.ctx), nil)
	_, err = first.Start(s.ctx, req.Effect)
	s.is(err, authority.ErrLeaseLost)
	job, err := second.Start(s.ctx, req.Effect)
	s.is(err, nil)
	s.equal(job.Attempt, 2)
	s.verified()
}

// Only a renewal can carry another process's cancellation to the job.
func keepsALongJobAlive(s *suite) {
	s.limits.Lease = 3 * time.Second
	s.host = s.newHost()
	req := s.approved(`{}`)
	job := s.start(req, nil)
	s.is(s.newHost().Cancel(s.ctx, req.ID), nil)
	<-job.Context().Done()
	s.pass(s.limits.Lease*2/3 + time.Millisecond) // past the first lease
	s.state(req, authority.Running)
	_, err := job.Finish(s.ctx, nil, context.Cause(job.Context()))
	s.is(err, nil)
	s.state(req, authority.OutcomeUnknown)
	s.verified()
}

func joinsRepeatedCalls(s *suite) {
	allow := authority.Proposal{Effect: effect(`{}`), Decision: trace.Decision{Class: "allow"}}
	req := s.request(`{}`)
	s.equal(s.request(` {} `).ID, req.ID)
	s.equal(s.propose(allow).ID, req.ID)
	s.start(req, authority.ErrPending)

	// An end that nobody has heard of answers the next call, and only that one.
	s.is(s.approver.Reject(s.ctx, req.ID, ""), nil)
	s.is(s.propose(allow).Err(), authority.ErrRejected)
	second := s.approved(`{}`)
	gone, leave := context.WithCancel(s.ctx)
	leave()
	_, err := s.start(second, nil).Finish(gone, []byte(`1`), nil)
	s.is(err, nil)
	s.equal(string(s.request(`{}`).Output), `1`)
	third := s.request(`{}`)
	s.equal([]any{third.State, third.Repeats}, []any{authority.Pending, second.ID})

	s.is(s.approver.Reject(s.ctx, third.ID, ""), nil)
	s.pass(24 * time.Hour)
	s.equal(s.request(`{}`).State, authority.Pending)
	s.verified()
}

func limitsOpenRequests(s *suite) {
	s.limits.MaxOpen = 2
	s.host = s.newHost()
	s.request(`{"n":1}`)
	s.request(`{"n":2}`)
	s.request(`{"n":2}`)
	_, err := s.host.Request(s.ctx, authority.Proposal{Effect: effect(`{"n":3}`)})
	s.is(err, authority.ErrTooManyRequests)
	s.propose(authority.Proposal{Effect: authority.Effect{Tool: "pay", Actor: "another"}})
	s.pass(24 * time.Hour)
	last := s.request(`{"n":3}`)
	var pending []string
	for req, err := range s.host.Pending(s.ctx) {
		s.is(err, nil)
		pending = append(pending, req.ID)
	}
	s.equal(pending, []string{last.ID})
	s.verified()
}

func wakesWaiters(s *suite) {
	req := s.request(`{}`)
	brief, cancel := context.WithTimeout(s.ctx, 10*time.Millisecond)
	defer cancel()
	_, err := s.host.Wait(brief, req.ID)
	s.is(err, context.DeadlineExceeded)
	s.state(req, authority.Pending)

	approved := make(chan error)
	time.AfterFunc(30*time.Millisecond, func() { approved <- s.approver.Approve(s.ctx, req.ID, req.Digest) })
	req, err = s.host.Wait(s.ctx, req.ID)
	s.is(errors.Join(err, <-approved), nil)
	s.equal(req.State, authority.Approved)

	unanswered := s.request(`{"n":1}`)
	s.pass(24*time.Hour - 50*time.Millisecond)
	unanswered, err = s.host.Wait(s.ctx, unanswered.ID)
	s.is(err, nil)
	s.equal(unanswered.State, authority.Expired)
}

func followsFromACursor(s *suite) {
	next := func(after int64, want authority.State) int64 {
		for change, err := range s.newHost().Follow(s.ctx, after) {
			s.is(err, nil)
			s.equal(change.State, want)
			return change.Cursor
		}
		return 0
	}
	req := s.request(`{}`)
	cursor := next(0, authority.Pending)
	s.is(s.approver.Approve(s.ctx, req.ID, req.Digest), nil)
	cursor = next(cursor, authority.Approved)
	s.pass(5*time.Minute - 50*time.Millisecond)
	next(cursor, authority.Expired)
}
