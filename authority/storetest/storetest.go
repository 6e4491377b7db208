// Package storetest is the one test suite that every [authority.Store] must pass.
// It checks the contract, and then the promises that rest on it.
package storetest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/trace"
)

// Run runs the suite. For each test it calls create, which makes an empty store
// and returns a function that opens it, each time as another process would.
func Run(t *testing.T, create func(t *testing.T) (open func() authority.Store)) {
	for _, test := range slices.Concat(contractTests, promiseTests, repeatTests, lifeTests) {
		name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
		t.Run(name[strings.LastIndex(name, ".")+1:], func(t *testing.T) {
			t.Parallel()
			s := &suite{T: t, ctx: t.Context(), connect: create(t)}
			s.store = s.open()
			s.approver = issuer.New(s.open(), issuer.NewKey("ada"))
			s.trusted = s.approver.Public()
			s.host = s.newHost()
			test(s)
		})
	}
}

// A suite is one test's world: a host and an approver on separate connections.
type suite struct {
	*testing.T
	ctx      context.Context
	connect  func() authority.Store
	skew     atomic.Int64
	limits   authority.Limits
	trusted  authority.Approvers
	store    authority.Store
	host     *authority.Authority
	approver *issuer.Issuer
}

func (s *suite) open() authority.Store { return Skew(s.connect(), &s.skew) }

func (s *suite) newHost() *authority.Authority {
	return authority.New(s.open(), &authority.Options{Approvers: s.trusted, Limits: s.limits})
}

func (s *suite) pass(d time.Duration) { s.skew.Add(int64(d)) }

// is stops the test unless err matches want, which may be nil.
func (s *suite) is(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("got error %v, want %v", err, want)
	}
}

func (s *suite) equal(got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("got %+v, want %+v", got, want)
	}
}

func effect(args string) authority.Effect {
	return authority.Effect{Tool: "pay", Args: json.RawMessage(args), Actor: "agent"}
}

func (s *suite) propose(p authority.Proposal) authority.Request {
	s.Helper()
	req, err := s.host.Request(s.ctx, p)
	s.is(err, nil)
	return req
}

func (s *suite) request(args string) authority.Request {
	s.Helper()
	return s.propose(authority.Proposal{Effect: effect(args)})
}

func (s *suite) approved(args string) authority.Request {
	s.Helper()
	req := s.request(args)
	s.is(s.approver.Approve(s.ctx, req.ID, req.Digest), nil)
	return req
}

// start starts a request as it was made, and checks the answer.
func (s *suite) start(req authority.Request, want error) *authority.Job {
	s.Helper()
	job, err := s.host.Start(s.ctx, req.ID, req.Effect)
	s.is(err, want)
	return job
}

func (s *suite) state(req authority.Request, want authority.State) authority.Request {
	s.Helper()
	req, err := s.host.Get(s.ctx, req.ID)
	s.is(err, nil)
	s.equal(req.State, want)
	return req
}

// verified returns the store's whole trace, once it has verified.
func (s *suite) verified() string {
	s.Helper()
	var export bytes.Buffer
	head, err := s.host.Export(s.ctx, &export, "")
	s.is(err, nil)
	text := export.String()
	_, err = trace.Verify(&export, trace.VerifyOptions{CheckGrant: s.trusted.Check, Head: head})
	s.is(err, nil)
	return text
}

// Skew returns a store whose clock is ahead by as many nanoseconds as by holds,
// so that a test can pass a deadline without waiting for it.
func Skew(store authority.Store, by *atomic.Int64) authority.Store { return skewedStore{store, by} }

type skewedStore struct {
	authority.Store
	by *atomic.Int64
}

type skewedReader struct {
	authority.Reader
	by time.Duration
}

func (r skewedReader) Now() time.Time { return r.Reader.Now().Add(r.by) }

type skewedViewer struct {
	authority.Viewer
	by time.Duration
}

func (v skewedViewer) Now() time.Time { return v.Viewer.Now().Add(v.by) }

func (s skewedStore) View(ctx context.Context, read func(authority.Viewer) error) error {
	return s.Store.View(ctx, func(v authority.Viewer) error { return read(skewedViewer{v, time.Duration(s.by.Load())}) })
}

func (s skewedStore) Update(ctx context.Context, change func(authority.Reader) (authority.Writes, error)) error {
	return s.Store.Update(ctx, func(r authority.Reader) (authority.Writes, error) {
		return change(skewedReader{r, time.Duration(s.by.Load())})
	})
}
