package authority_test

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/authority/storetest"
	"github.com/ailens/ailens/trace"
)

// These are the checks that another check usually hides, each met by itself.

var (
	payment = authority.Effect{Tool: "pay", Args: []byte(`{"to":"bo"}`), Actor: "agent"}
	allows  = trace.Decision{Class: "allow"}
	hourly  = []authority.Budget{{Key: "k", Amount: 1, Max: 1, Window: time.Hour}}
	errDown = errors.New("the store is down")
)

// An edge is a host whose clock can be moved, whose reads can fail or be tampered
// with, and whose trusted keys are in a file.
type edge struct {
	*testing.T
	*authority.Authority
	ctx   context.Context
	store authority.Store
	ada   *issuer.Issuer
	keys  string
	skew  atomic.Int64
	// fail is asked before each read in a transaction, with the row's id or the key.
	fail   func(name string) bool
	tamper *strings.Replacer
}

func newEdge(t *testing.T) *edge {
	e := &edge{T: t, ctx: t.Context(), keys: filepath.Join(t.TempDir(), "trusted")}
	store, err := sqlite.Open(e.ctx, filepath.Join(t.TempDir(), "lens.db"))
	e.is(err, nil)
	t.Cleanup(func() { e.is(store.Close(), nil) })
	e.store = unsteadyStore{storetest.Skew(store, &e.skew), e}
	e.ada = issuer.New(e.store, issuer.NewKey("ada"))
	e.trust(e.ada.Public()[0].String() + " vouches")
	e.Authority = authority.New(e.store, &authority.Options{Approvers: authority.TrustFile(e.keys)})
	return e
}

type unsteadyStore struct {
	authority.Store
	*edge
}

func (s unsteadyStore) Update(ctx context.Context, change func(authority.Reader) (authority.Writes, error)) error {
	return s.Store.Update(ctx, func(r authority.Reader) (authority.Writes, error) { return change(unsteadyReader{r, s.edge}) })
}

type unsteadyReader struct {
	authority.Reader
	e *edge
}

func (r unsteadyReader) failure(name string) error {
	if r.e.fail != nil && r.e.fail(name) {
		return errDown
	}
	return nil
}

func (r unsteadyReader) Row(id string) (authority.Row, error) {
	if err := r.failure(id); err != nil {
		return authority.Row{}, err
	}
	row, err := r.Reader.Row(id)
	if r.e.tamper != nil {
		row.Body = []byte(r.e.tamper.Replace(string(row.Body)))
	}
	return row, err
}

func (r unsteadyReader) Find(key string) ([]string, error) {
	if err := r.failure(key); err != nil {
		return nil, err
	}
	return r.Reader.Find(key)
}

func (r unsteadyReader) Count(key string) (int, error) {
	if err := r.failure(key); err != nil {
		return 0, err
	}
	return r.Reader.Count(key)
}

func (e *edge) trust(text string) { e.is(os.WriteFile(e.keys, []byte(text), 0o600), nil) }

func (e *edge) pass(d time.Duration) { e.skew.Add(int64(d)) }

func (e *edge) is(err, want error) {
	if e.Helper(); !errors.Is(err, want) {
		e.Fatalf("got error %v, want %v", err, want)
	}
}

// misuse checks for an error that is no refusal.
func (e *edge) misuse(err error, want string) {
	if e.Helper(); err == nil || errors.Is(err, authority.ErrRefused) || !strings.Contains(err.Error(), want) {
		e.Fatalf("got error %v, want %q", err, want)
	}
}

// ask makes a proposal, for the payment unless it has another effect.
func (e *edge) ask(p authority.Proposal, state authority.State, want error) authority.Request {
	e.Helper()
	if p.Effect.Tool == "" {
		p.Effect = payment
	}
	req, err := e.Request(e.ctx, p)
	if e.is(err, want); req.State != state {
		e.Fatalf("the request is %q, want %q", req.State, state)
	}
	return req
}

func (e *edge) held(p authority.Proposal) authority.Request {
	e.Helper()
	return e.ask(p, authority.Pending, nil)
}

func (e *edge) approve(by *issuer.Issuer, req authority.Request) authority.Request {
	e.Helper()
	e.is(by.Approve(e.ctx, req.ID, req.Digest), nil)
	return req
}

func (e *edge) start(req authority.Request, want error) *authority.Job {
	e.Helper()
	job, err := e.Start(e.ctx, req.ID, req.Effect)
	e.is(err, want)
	return job
}

func (e *edge) run(req authority.Request) authority.Request {
	e.Helper()
	_, err := e.start(req, nil).Finish(e.ctx, nil, nil)
	e.is(err, nil)
	return req
}

func (e *edge) state(req authority.Request, want authority.State) authority.Request {
	e.Helper()
	req, err := e.Get(e.ctx, req.ID)
	if e.is(err, nil); req.State != want {
		e.Fatalf("the request is %q, want %q", req.State, want)
	}
	return req
}

func (e *edge) export() string {
	var text strings.Builder
	_, err := e.Export(e.ctx, &text, "")
	e.is(err, nil)
	return text.String()
}

func paying(to string) authority.Effect {
	effect := payment
	effect.Args = []byte(`{"to":"` + to + `"}`)
	return effect
}

func TestNoReadFailsOpen(t *testing.T) {
	for _, prefix := range []string{"join:", "actor:", "started:", "budget:"} {
		e := newEdge(t)
		e.fail = func(name string) bool { return strings.HasPrefix(name, prefix) }
		_, job, err := e.Dispatch(e.ctx, authority.Proposal{Effect: payment, Decision: allows, Budgets: []authority.Budget{{Key: "k", Amount: 2, Max: 1, Window: time.Hour}}}, "w")
		if !errors.Is(err, errDown) || job != nil {
			t.Errorf("with %s unreadable: %v, %v", prefix, job, err)
		}
	}

	e := newEdge(t)
	first := e.held(authority.Proposal{})
	e.fail = func(name string) bool { return name == first.ID }
	for _, p := range []authority.Proposal{{Decision: allows}, {Resumes: first.ID}, {Edits: first.ID}} {
		e.ask(p, "", errDown)
	}
	e.start(first, errDown)
}

func TestADamagedLedgerStartsNothing(t *testing.T) {
	e := newEdge(t)
	e.run(e.ask(authority.Proposal{Decision: allows, Budgets: hourly}, authority.Allowed, nil))
	second := e.ask(authority.Proposal{Decision: allows, Budgets: hourly}, authority.Allowed, nil)
	e.tamper = strings.NewReplacer(`"charges":[`, `"charges":`)
	_, err := e.Start(e.ctx, second.ID, payment)
	e.misuse(err, "damaged")
}

func TestBadBudgetsAreMisuse(t *testing.T) {
	e := newEdge(t)
	for _, b := range []authority.Budget{
		{Window: time.Hour}, {Key: "k"}, {Key: "k", Window: time.Hour, Amount: math.Inf(1)}, {Key: "k", Window: time.Hour, Max: math.Inf(1)},
	} {
		_, err := e.Request(e.ctx, authority.Proposal{Effect: payment, Decision: allows, Budgets: []authority.Budget{b}})
		e.misuse(err, "needs a key")
	}
}

func TestBudgetsOfOneKeyAddUpAndOutlastAResume(t *testing.T) {
	e := newEdge(t)
	twice := e.ask(authority.Proposal{Decision: allows, Budgets: append(hourly[:1:1], hourly...)}, authority.Allowed, nil)
	e.ask(authority.Proposal{Decision: allows, Resumes: twice.ID}, authority.Allowed, nil)
	e.start(twice, authority.ErrPending)

	late := e.ask(authority.Proposal{Effect: paying("cy"), Decision: allows}, authority.Allowed, nil)
	e.ask(authority.Proposal{Effect: late.Effect, Decision: allows, Resumes: late.ID, Budgets: append(hourly[:1:1], hourly...)}, authority.Allowed, nil)
	e.start(late, authority.ErrPending)
}

func TestAGrantIsForTheEffectThatIsStored(t *testing.T) {
	e := newEdge(t)
	req := e.held(authority.Proposal{})
	e.tamper = strings.NewReplacer(`"to":"bo"`, `"to":"cy"`)
	e.is(e.ada.Approve(e.ctx, req.ID, req.Digest), authority.ErrDigestMismatch)
	e.tamper = nil

	req = e.held(authority.Proposal{Effect: paying("di")})
	for _, change := range []func(*trace.Grant){
		func(g *trace.Grant) { g.Request = trace.NewID() }, func(g *trace.Grant) { g.Digest = "" }, func(g *trace.Grant) { g.Opened = "" },
	} {
		_, err := e.Grant(e.ctx, req.ID, req.Digest, func(g trace.Grant, _ time.Time) trace.Grant { change(&g); return g })
		e.is(err, authority.ErrDigestMismatch)
	}
}

func TestApprovingWhatWasAllowedChangesNothing(t *testing.T) {
	e := newEdge(t)
	req := e.ask(authority.Proposal{Decision: allows}, authority.Allowed, nil)
	e.is(e.ada.Approve(e.ctx, req.ID, "another digest"), authority.ErrDigestMismatch)
	if req = e.state(e.approve(e.ada, req), authority.Allowed); req.Grants != nil {
		t.Errorf("it has the grants %v", req.Grants)
	}
	e.is(e.ada.Approve(e.ctx, e.run(req).ID, req.Digest), authority.ErrConsumed)
}

func TestAStrangerWithTheSameNameTakesNobodysPlace(t *testing.T) {
	e := newEdge(t)
	req := e.approve(issuer.New(e.store, issuer.NewKey("ada")), e.held(authority.Proposal{}))
	e.run(e.approve(e.ada, req))
}

func TestEveryQuorumHolds(t *testing.T) {
	one, two := trace.Quorum{Approvers: 1}, trace.Quorum{Approvers: 2}
	finance := trace.Quorum{Approvers: 1, Groups: []string{"finance"}}
	e := newEdge(t)
	req := e.approve(e.ada, e.held(authority.Proposal{Decision: allows, Quorums: []trace.Quorum{one, finance}}))
	e.start(req, authority.ErrPending)
	e.run(e.approve(e.ada.In("finance"), req))

	req = e.approve(e.ada, e.held(authority.Proposal{Quorums: []trace.Quorum{one, two}}))
	e.start(req, authority.ErrPending)

	// An edit needs all that its original did.
	edit := e.approve(e.ada, e.held(authority.Proposal{Effect: paying("cy"), Edits: req.ID}))
	e.start(edit, authority.ErrPending)
	e.is(e.ada.Revoke(e.ctx, req.ID), authority.ErrRevoked) // which would leave the edit standing
}

func TestANewDecisionCanHoldWhatWasAllowed(t *testing.T) {
	for _, p := range []authority.Proposal{{}, {Decision: allows, Quorums: []trace.Quorum{{Approvers: 1}}}} {
		e := newEdge(t)
		p.Resumes = e.ask(authority.Proposal{Decision: allows}, authority.Allowed, nil).ID
		e.start(e.held(p), authority.ErrPending)
	}
}

func TestAHostsOwnRefusalStopsAnApprovedRequest(t *testing.T) {
	e := newEdge(t)
	req := e.approve(e.ada, e.held(authority.Proposal{}))
	_, job, err := e.Dispatch(e.ctx, authority.Proposal{Effect: payment, Resumes: req.ID, Refusal: authority.ErrWorkerUnavailable}, "w")
	if e.is(err, authority.ErrWorkerUnavailable); job != nil {
		t.Fatal("it started")
	}
	e.run(req)
	e.ask(authority.Proposal{Resumes: req.ID, Decision: trace.Decision{Class: "deny"}}, authority.Completed, authority.ErrConsumed)
}

func TestAJoinStartsNothing(t *testing.T) {
	e := newEdge(t)
	e.approve(e.ada, e.held(authority.Proposal{}))
	if req, job, err := e.Dispatch(e.ctx, authority.Proposal{Effect: payment}, "w"); err != nil || job != nil || !req.Joined {
		t.Errorf("got %+v, %v, %v", req, job, err)
	}
}

func TestACallJoinsItsRequestUntilThatIsTooOld(t *testing.T) {
	e := newEdge(t)
	e.Authority = authority.New(e.store, &authority.Options{Approvers: e.ada.Public(), Limits: authority.Limits{RequestTTL: time.Minute, Lease: time.Hour}})
	keyed := e.approve(e.ada, e.held(authority.Proposal{Effect: paying("cy"), Key: "k"}))
	e.run(keyed)
	req := e.approve(e.ada, e.held(authority.Proposal{}))
	job := e.start(req, nil)
	e.pass(2 * time.Minute)
	e.ask(authority.Proposal{Decision: allows}, authority.Running, nil)
	e.ask(authority.Proposal{Effect: keyed.Effect, Key: "k"}, authority.Completed, nil)
	_, err := job.Finish(e.ctx, nil, nil)
	e.is(err, nil)
}

func TestALapsedAllowGivesItsKeyBack(t *testing.T) {
	e := newEdge(t)
	e.ask(authority.Proposal{Decision: allows, Key: "k"}, authority.Allowed, nil)
	e.pass(time.Hour)
	first := e.ask(authority.Proposal{Decision: allows, Key: "k"}, authority.Allowed, nil)

	// And one that is void is replaced by another that needs no more than it did.
	changed := payment
	changed.Definition = "v2"
	e.ask(authority.Proposal{Effect: changed, Decision: allows, Key: "k"}, authority.Allowed, nil)
	e.state(first, authority.Revoked)
}

func TestALinkThatMovesVoidsTheRequest(t *testing.T) {
	e := newEdge(t)
	before, after := payment, payment
	before.Paths, after.Paths = []string{"/srv/a"}, []string{"/etc/b"}
	first := e.held(authority.Proposal{Effect: before})
	e.held(authority.Proposal{Effect: after, Decision: allows})
	e.state(first, authority.Revoked)
}

func TestADenialOfARepeatBindsItsRequest(t *testing.T) {
	e := newEdge(t)
	denies := trace.Decision{Class: "deny"}
	req := e.held(authority.Proposal{})
	edit := e.approve(e.ada, e.held(authority.Proposal{Effect: paying("cy"), Edits: req.ID}))
	e.ask(authority.Proposal{Effect: edit.Effect, Decision: denies}, authority.Approved, authority.ErrRefused)
	e.start(edit, authority.ErrRefused)

	// Neither a denial without a key nor that of an edit is kept as a request.
	e.ask(authority.Proposal{Effect: paying("di"), Decision: denies}, "", authority.ErrRefused)
	e.ask(authority.Proposal{Effect: paying("di"), Decision: denies, Edits: edit.ID, Key: "k"}, "", authority.ErrRefused)
}

func TestAnEditIsCapturedLikeItsOriginal(t *testing.T) {
	e := newEdge(t)
	req := e.held(authority.Proposal{CaptureUntil: time.Now().Add(time.Hour)})
	e.held(authority.Proposal{Events: []trace.Draft{{Type: trace.ProposalReceived, Data: trace.Proposal{}, Content: "another caller's"}}})
	e.held(authority.Proposal{Effect: paying("cy"), Edits: req.ID})
	if text := e.export(); !strings.Contains(text, `"to":"cy"`) || strings.Contains(text, "another caller's") {
		t.Error(text)
	}
}

func TestOnlyAReadyRequestStartsUnderItsLease(t *testing.T) {
	e := newEdge(t)
	req := e.approve(e.ada, e.held(authority.Proposal{}))
	lease, err := e.Lease(e.ctx, req.ID, "w")
	e.is(err, nil)
	_, err = lease.Start(e.ctx, authority.Effect{})
	e.misuse(err, "names no tool")
	e.is(e.ada.Revoke(e.ctx, req.ID), nil)
	_, err = lease.Start(e.ctx, payment)
	e.is(err, authority.ErrRevoked)
	if e.is(lease.Release(e.ctx), nil); strings.Contains(e.export(), trace.JobReleased) {
		t.Error("a request that had ended was released")
	}
}

func TestUnreadableKeysSpendNoGrant(t *testing.T) {
	e := newEdge(t)
	req := e.approve(e.ada, e.held(authority.Proposal{}))
	e.trust("ailens-approver-v1")
	_, err := e.Start(e.ctx, req.ID, payment)
	e.misuse(err, "line 1")
	e.is(errors.Join(os.Remove(e.keys), os.Mkdir(e.keys, 0o700)), nil)
	_, err = e.Start(e.ctx, req.ID, payment)
	e.misuse(err, "trusted keys")
	e.is(os.Remove(e.keys), nil)

	// With no keys to judge by, a grant that lapses is taken for a real one.
	e.pass(time.Hour)
	e.start(req, authority.ErrExpired)
}

func TestALapsedGrantEndsOnlyWhatItHadApproved(t *testing.T) {
	e := newEdge(t)
	short := e.ada.WithTTL(time.Second)
	half := e.approve(short, e.held(authority.Proposal{Quorums: []trace.Quorum{{Approvers: 2}}}))
	spare := e.approve(e.ada.As("cy"), e.approve(short, e.held(authority.Proposal{Effect: paying("di")})))
	e.pass(time.Minute)
	e.start(half, authority.ErrPending)
	e.run(spare)
}

func TestNoArgumentsAreTheEmptyObject(t *testing.T) {
	e := newEdge(t)
	if req := e.held(authority.Proposal{Effect: authority.Effect{Tool: "pay", Args: []byte("null")}}); string(req.Args) != "{}" {
		t.Errorf("the arguments are %s", req.Args)
	}
}

func TestALedgerIsNoRequest(t *testing.T) {
	e := newEdge(t)
	var ledger string
	e.fail = func(name string) bool {
		if strings.HasPrefix(name, "budget:") {
			ledger = name
		}
		return false
	}
	e.run(e.ask(authority.Proposal{Decision: allows, Budgets: hourly}, authority.Allowed, nil))
	e.start(authority.Request{ID: ledger, Effect: payment}, authority.ErrUnknownRequest)
}

func TestMalformedTrustLines(t *testing.T) {
	line := issuer.NewKey("ada").Public().String()
	for _, text := range []string{"ailens-approver-v1 AAAA ada", line + " groups=", line + " group=finance", line + " withdrawn=May"} {
		if _, err := authority.ParseApprovers([]byte(text)); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestApprovingNeedsAKeyANameAndALife(t *testing.T) {
	e := newEdge(t)
	req := e.held(authority.Proposal{})
	for _, by := range []*issuer.Issuer{issuer.New(e.store, issuer.Key{}).As("ada"), e.ada.As(""), e.ada.WithTTL(-time.Second)} {
		e.misuse(by.Approve(e.ctx, req.ID, req.Digest), "issuer: ")
	}
}

func TestARepeatOfARunningCallDoesNotTakeItsOutcome(t *testing.T) {
	e := newEdge(t)
	req := e.approve(e.ada, e.held(authority.Proposal{}))
	e.start(req, nil)
	e.ask(authority.Proposal{}, authority.Running, nil)
	e.ask(authority.Proposal{Decision: allows}, authority.Running, nil)
}
