package lens_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/trace"
)

const (
	ask   = "require_approval contains \"ask\"\n"
	allow = "allow := true\n"
	week  = `transform contains {"action": "rewrite", "args": {"days": 7}, "reason": "a week"} if input.args.days > 7` + "\n"
)

func TestAnAnswerSentTwiceRunsOnce(t *testing.T) {
	w := newWorld(t, "")
	held := w.approve(w.held("pay", `{"order":"A7","cents":300}`))
	w.ran()
	first := w.resume(held, lens.Completed, nil)
	again := w.resume(held, lens.Completed, authority.ErrConsumed)
	w.equal([]any{again.Output, again.Refusal, again.CallID}, []any{first.Output, "already-consumed", "c0"})
	w.ran(`pay {"cents":300,"order":"A7"}`)
}

func TestAnOldAnswerSettlesNoNewQuestion(t *testing.T) {
	w := newWorld(t, "")
	first := w.approve(w.held("pay", `{"id":1}`))
	second := w.held("wipe", `{"id":1}`) // with the same id from the provider
	w.equal(first.Request == second.Request, false)
	w.resume(second, lens.AwaitingApproval, nil)
	w.ran()
}

func TestARepeatedCallJoinsItsRequest(t *testing.T) {
	w := newWorld(t, "")
	held := w.held("pay", `{}`)
	for _, same := range []string{`""`, `null`, `"{}"`} {
		w.equal(w.held("pay", same).Request, held.Request)
	}
	w.approve(held)
	w.equal(w.gives(lens.Completed, nil)(w.call("pay", `{}`)).Request, held.Request)
	w.equal(w.held("pay", `{}`).Request == held.Request, false)
	w.ran("pay {}")
}

func TestCallsFromOpaquePagesNeverJoin(t *testing.T) {
	w := newWorld(t, "")
	w.Lens = w.With(lens.Caller{URL: "data:text/html,a"})
	first := w.approve(w.held("pay", `{}`))
	w.held("pay", `{}`)
	w.resume(first, lens.Completed, nil)
}

func TestTheApproverSeesTheRewrittenCall(t *testing.T) {
	w := newWorld(t, week+`require_approval contains "long" if input.args.days > 30`+"\n"+allow)
	held := w.held("share", `{"days":90}`)
	w.equal([]any{string(held.Effect.Args), held.Reasons}, []any{`{"days":7}`, []string{"a week", "long"}})
	done := w.resume(w.approve(held), lens.Completed, nil)
	w.equal(done.Text(), "The arguments were changed to {\"days\":7}.\n\"effect 1\"")
	w.gives(lens.Completed, nil)(w.call("share", `{"days":8,"public":false}`))
	w.ran(`share {"days":7}`, `share {"days":7,"public":false}`)

	w.setPolicy(`transform contains {"action": "rewrite", "args": {"days": "all"}}`)
	w.gives(lens.Refused, policy.ErrFailed)(w.call("share", `{}`))
}

func TestAnotherRewriteVoidsTheRequest(t *testing.T) {
	w := newWorld(t, week+ask)
	resumed, repeated := w.approve(w.held("share", `{"days":90}`)), w.approve(w.held("share", `{"days":90,"x":1}`))
	w.setPolicy(allow)
	w.resume(resumed, lens.Refused, authority.ErrDigestMismatch)
	w.equal(string(w.held("share", `{"days":90,"x":1}`).Effect.Args), `{"days":90,"x":1}`)
	w.resume(repeated, lens.Refused, authority.ErrDigestMismatch)
	w.ran()
}

func TestPolicyAndApproverSeeDefaults(t *testing.T) {
	w := newWorld(t, `deny contains "not in public" if input.args.public`)
	denied := w.gives(lens.Refused, policy.ErrDenied)(w.call("share", `{}`))
	w.equal(denied.Text(), "The call was refused and has not run (policy-denied: not in public)")
	w.setPolicy(ask)
	held := w.approve(w.held("share", `{}`))
	w.equal(string(must(w.authority().Get(w.ctx, held.Request)).Defaults), `{"/public":true}`)
	w.resume(held, lens.Completed, nil)
	w.ran("share {}")
}

func TestAClientCannotBringItsOwnApproval(t *testing.T) {
	w := newWorld(t, "")
	w.resume(lens.Result{Request: trace.NewID()}, lens.Refused, authority.ErrUnknownRequest)
	held := w.held("pay", `{}`)
	w.is(issuer.New(w.file, issuer.NewKey("ada")).Approve(w.ctx, held.Request, held.Digest), nil)
	w.resume(held, lens.AwaitingApproval, authority.ErrUntrustedApprover)
	w.ran()
}

func TestARestartKeepsTheQueue(t *testing.T) {
	w := newWorld(t, "")
	held := w.held("pay", `{}`)
	w.restart()
	w.equal(w.resume(held, lens.AwaitingApproval, nil).Expires, held.Expires)
	w.resume(w.approve(held), lens.Completed, nil)
	w.restart()
	w.equal(string(w.resume(held, lens.Completed, authority.ErrConsumed).Output), `"effect 1"`)
	w.ran("pay {}")
}

func TestMixedAnswersInOneTurn(t *testing.T) {
	w := newWorld(t, `allow if input.tool == "read"`)
	message := []byte(`[{"id":"r","name":"read"},{"id":"t","name":"pay"},{"id":"w","name":"wipe"}]`)
	w.gives(lens.Refused, admission.ErrNotAdmitted)(w.Act(w.ctx, message))
	w.ran()

	results := w.ActAll(w.ctx, message)
	w.is(w.approver.Reject(w.ctx, results[2].Request, "no"), nil)
	results[2] = w.resume(results[2], lens.Refused, authority.ErrRejected)
	results[1] = w.resume(w.approve(results[1]), lens.Completed, nil)
	w.equal([]string{results[0].CallID, results[1].CallID, results[2].CallID}, []string{"r", "t", "w"})
	w.ran("read {}", "pay {}")
}

func TestEdits(t *testing.T) {
	w := newWorld(t, `deny if input.args.role == "root"`+"\n"+`allow if input.args.role == "viewer"`)
	original := w.approve(w.held("invite", `{"role":"owner"}`))
	edit := func(args string) (lens.Result, error) { return w.Edit(w.ctx, original.Request, []byte(args)) }
	w.gives(lens.Refused, admission.ErrNotAdmitted)(edit(`{"role":3}`))
	w.gives(lens.Refused, policy.ErrDenied)(edit(`{"role":"root"}`))
	w.equal(must(w.authority().Get(w.ctx, original.Request)).State, authority.Approved)

	edited := w.gives(lens.AwaitingApproval, nil)(edit(`{"role":"viewer"}`))
	w.equal(must(w.authority().Get(w.ctx, edited.Request)).Edits, original.Request)
	w.is(w.approver.Approve(w.ctx, original.Request, original.Digest), authority.ErrRevoked)
	w.gives(lens.Refused, authority.ErrRevoked)(edit(`{"role":"guest"}`))
	w.equal(w.held("invite", `{"role":"owner"}`).Request, edited.Request)

	w.approve(edited)
	done := w.gives(lens.Completed, nil)(w.call("invite", `{"role":"owner"}`))
	w.equal(strings.Contains(done.Text(), `changed to {"role":"viewer"}`), true)
	w.resume(original, lens.Completed, authority.ErrConsumed)
	w.held("invite", `{"role":"owner"}`)
	w.ran(`invite {"role":"viewer"}`)
}

func TestAnEditRacingItsOriginalRunsOne(t *testing.T) {
	w := newWorld(t, "")
	for i := range 20 {
		original := w.held("invite", fmt.Sprintf(`{"n":%d}`, i))
		finish := func(res lens.Result, _ error) {
			_ = w.approver.Approve(w.ctx, res.Request, res.Digest)
			_, _ = w.Resume(w.ctx, res.Request)
		}
		var wg sync.WaitGroup
		wg.Go(func() { finish(original, nil) })
		wg.Go(func() { finish(original, nil) })
		wg.Go(func() { finish(w.Edit(w.ctx, original.Request, fmt.Appendf(nil, `{"edited":%d}`, i))) })
		wg.Wait()
		w.equal(len(w.effects), i+1)
	}
}

func TestATimeOutIsNotANo(t *testing.T) {
	w := newWorld(t, "")
	late, unused := w.held("pay", `{}`), w.approve(w.held("wipe", `{}`))
	brief, cancel := context.WithTimeout(w.ctx, 50*time.Millisecond)
	defer cancel()
	_, err := w.Wait(brief, late.Request)
	w.is(err, context.DeadlineExceeded)
	w.resume(late, lens.AwaitingApproval, nil)

	w.pass(5 * time.Minute)
	w.resume(unused, lens.Refused, authority.ErrExpired)
	w.pass(24 * time.Hour)
	w.is(w.approver.Approve(w.ctx, late.Request, late.Digest), authority.ErrExpired)
	w.gives(lens.Refused, authority.ErrExpired)(w.Wait(w.ctx, late.Request))
	w.ran()
}

func TestWaitersShareOneOutcome(t *testing.T) {
	w := newWorld(t, "")
	held := w.held("pay", `{}`)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if res, err := w.Wait(w.ctx, held.Request); err != nil || res.Text() != `"effect 1"` {
				t.Errorf("got %+v", res)
			}
		})
	}
	w.approve(held)
	wg.Wait()
	w.ran("pay {}")
}

func TestAChangedToolVoidsItsApprovals(t *testing.T) {
	w := newWorld(t, "")
	same, changed, gone := w.approve(w.held("pay", `{}`)), w.approve(w.held("wipe", `{}`)), w.approve(w.held("read", `{}`))
	w.is(w.Add(
		w.tool(admission.Tool{Name: "pay", InputSchema: []byte(` { } `)}),
		w.tool(admission.Tool{Name: "wipe", Description: "new", InputSchema: []byte(`{}`)}),
	), nil)
	w.Remove("read")
	w.resume(changed, lens.Refused, authority.ErrToolChanged)
	w.resume(gone, lens.Refused, authority.ErrWorkerUnavailable)
	w.resume(same, lens.Completed, nil)

	w.restart()
	w.resume(changed, lens.Refused, authority.ErrToolChanged)
	w.resume(gone, lens.Completed, nil)
	w.ran("pay {}", "read {}")
}

func TestDecidingAgainOnlyTightens(t *testing.T) {
	w := newWorld(t, ask)
	approved, waiting, rejected := w.approve(w.held("pay", `{}`)), w.held("read", `{}`), w.held("wipe", `{}`)
	w.is(w.approver.Reject(w.ctx, rejected.Request, ""), nil)

	w.setPolicy("deny := true")
	w.resume(approved, lens.Refused, policy.ErrDenied)
	w.gives(lens.Refused, policy.ErrDenied)(w.call("pay", `{}`))
	_, err := w.authority().Start(w.ctx, approved.Request, approved.Effect)
	w.is(err, policy.ErrDenied)

	w.setPolicy(`require_approval contains {"approvers": 2}`)
	w.resume(approved, lens.AwaitingApproval, nil)

	w.setPolicy(allow)
	w.resume(approved, lens.AwaitingApproval, nil)
	w.gives(lens.Refused, authority.ErrRejected)(w.call("wipe", `{}`))
	w.resume(rejected, lens.Refused, authority.ErrRejected)
	w.equal(w.held("read", `{}`).Request, waiting.Request)
	w.ran()
	w.resume(w.approve(waiting), lens.Completed, nil)
	w.ran("read {}")
}

func TestResumeDecidesOnTheOriginalCaller(t *testing.T) {
	w := newWorld(t, `deny if not ok
		ok if [input.actor, input.context, input.origin] == [{"id": "bo", "attributes": {"n": 9007199254740993}}, {"tier": ["a"]}, "https://a.test"]`)
	host := w.Lens
	w.is(w.Add(lens.Func("who", "", func(ctx context.Context, args map[string]any) ([]any, error) {
		job := lens.Job(ctx)
		return []any{job.Actor, job.Labels, job.Job != "", args}, nil
	})), nil)
	w.Lens = w.With(lens.Caller{
		Actor: "bo", Attributes: map[string]any{"n": 9007199254740993}, URL: "https://a.test/x",
		Context: map[string]any{"tier": []string{"a"}}, Labels: map[string]string{"chat": "7"},
	})
	held := w.approve(w.held("who", `{"ticket":1152921504606846977}`))
	w.equal(held.Digest == w.held("who", `{"ticket":1152921504606846976}`).Digest, false)

	w.Lens = w.With(lens.Caller{Actor: "eve"})
	w.equal(w.resume(held, lens.Refused, authority.ErrUnknownRequest).Effect.Tool, "")
	w.Lens = host
	w.equal(w.resume(held, lens.Completed, nil).Text(), `["bo",{"chat":"7"},true,{"ticket":1152921504606846977}]`)
}

func TestATurnDeliveredTwiceRunsOnce(t *testing.T) {
	w := newWorld(t, `allow if input.tool == "pay"`+"\n"+`deny if input.tool == "wipe"`)
	turn := []byte(`[{"name":"pay"},{"name":"pay"},{"name":"wipe"},{"name":"read"}]`)
	deliver := func() (texts []string) {
		for _, res := range w.With(lens.Caller{IdempotencyKey: "turn-1"}).ActAll(w.ctx, turn) {
			texts = append(texts, res.Request+res.Text())
		}
		return texts
	}
	first := deliver()
	w.restart()
	w.setPolicy(`deny if input.tool == "pay"` + "\n" + allow)
	w.equal(deliver(), first)

	w.Lens = w.With(lens.Caller{IdempotencyKey: "turn-1"})
	w.gives(lens.Refused, authority.ErrDigestMismatch)(w.call("share", `{}`))
	w.ran("pay {}", "pay {}")
	w.Lens = w.With(lens.Caller{IdempotencyKey: "turn-1", Actor: "another"})
	w.gives(lens.Completed, nil)(w.call("share", `{}`))
}

func TestConcurrentRedeliveriesShareOneRun(t *testing.T) {
	w := newWorld(t, allow)
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			if res, err := w.With(lens.Caller{IdempotencyKey: "k"}).Call(w.ctx, "pay", nil); err != nil || res.Text() != `"effect 1"` {
				t.Errorf("got %+v", res)
			}
		})
	}
	wg.Wait()
	w.ran("pay {}")
}

func TestTwoServersThatLookAlikeShareNoApproval(t *testing.T) {
	w := newWorld(t, "")
	other := w.variant(func(c *lens.Config) { c.Target = "other" })
	held := w.approve(w.held("wipe", `{}`))
	w.gives(lens.AwaitingApproval, nil)(other.Call(w.ctx, "wipe", nil))
	w.gives(lens.Refused, authority.ErrWorkerUnavailable)(other.Resume(w.ctx, held.Request))
	w.ran()
	w.resume(held, lens.Completed, nil)
	w.equal(len(w.gives(lens.Refused, authority.ErrWorkerUnavailable)(other.Resume(w.ctx, held.Request)).Output), 0)
}

func TestToolsThatFail(t *testing.T) {
	w := newWorld(t, allow)
	broken := errors.New("out of paper")
	failing := func(name string, f func() error) lens.Tool {
		return lens.Func(name, "", func(context.Context, struct{}) (chan int, error) { return nil, f() })
	}
	w.is(w.Add(
		failing("errs", func() error { return broken }),
		failing("panics", func() error { panic("oh") }),
		failing("unsure", func() error { return fmt.Errorf("timed out: %w", authority.ErrOutcomeUnknown) }),
		failing("slow", func() error { return context.DeadlineExceeded }),
		failing("nested", func() error { return policy.ErrDenied }),
		failing("odd", func() error { return nil }),
		lens.Tool{Name: "idle"},
	), nil)
	w.equal(w.gives(lens.Failed, broken)(w.call("errs", `{}`)).Text(), "The tool failed: out of paper")
	res, _ := w.call("panics", `{}`)
	w.equal(res.Text(), "The tool failed: the worker panicked: oh")
	w.gives(lens.OutcomeUnknown, authority.ErrOutcomeUnknown)(w.call("unsure", `{}`))
	w.gives(lens.OutcomeUnknown, authority.ErrOutcomeUnknown)(w.call("slow", `{}`))
	res, err := w.call("nested", `{}`)
	w.equal([]any{res.Status, res.Refusal, errors.Is(err, lens.ErrRefused)}, []any{lens.Failed, "", false})
	w.gives(lens.Completed, nil)(w.call("odd", `{}`))
	w.gives(lens.Refused, authority.ErrWorkerUnavailable)(w.call("idle", `{}`))

	_, err = lens.New(lens.Config{Tools: []lens.Tool{lens.Func("bad", "", func(context.Context, chan int) (int, error) { return 0, nil })}})
	w.equal(strings.HasPrefix(err.Error(), `tool "bad"`), true)
}

func TestCheckNeedsNoStoreAndRunsNothing(t *testing.T) {
	w := newWorld(t, week+allow)
	dry := w.variant(func(c *lens.Config) { c.Store = nil })
	output := []byte(`{"name":"share","arguments":{"days":90}}`)
	v := must(dry.Check(w.ctx, output))[0]
	w.equal([]any{v.Decision.Class, v.Effect.Args, v.Digest}, []any{policy.Allow, json.RawMessage(`{"days":7}`), v.Effect.Digest(nil)})
	w.equal(must(w.Check(w.ctx, output))[0].Digest == v.Digest, false)
	if _, err := dry.Act(w.ctx, output); err == nil || errors.Is(err, lens.ErrRefused) {
		t.Errorf("Act without a store: %v", err)
	}
	w.equal(strings.Count(w.export(), "\n"), 1)
	w.ran()
}

func TestEveryOutcomeIsOnTheRecord(t *testing.T) {
	w := newWorld(t, `deny if input.tool == "wipe"`)
	_, _ = w.Act(w.ctx, []byte(`{"name":`))
	_, _ = w.call("nope", `{}`)
	_, _ = w.call("wipe", `{}`)
	w.is(w.approver.Reject(w.ctx, w.held("read", `{}`).Request, ""), nil)
	w.held("share", `{}`)
	done := w.resume(w.approve(w.held("pay", `{}`)), lens.Completed, nil)
	w.resume(done, lens.Completed, authority.ErrConsumed)
	w.pass(24 * time.Hour)

	var outcomes []string
	for e, err := range trace.Read(strings.NewReader(w.export())) {
		w.is(err, nil)
		var data struct{ Stage, Refusal, Outcome string }
		w.is(json.Unmarshal(e.Data, &data), nil)
		if outcome := data.Stage + data.Refusal + data.Outcome; outcome != "" {
			outcomes = append(outcomes, outcome)
		}
	}
	w.equal(outcomes, []string{"parse", "tool", "policy-denied", "rejected", "completed", "already-consumed", "expired"})
}

func TestAJoinCannotBorrowItsOwnFacts(t *testing.T) {
	w := newWorld(t, ask)
	host := w.Lens
	as := func(url, tenant string) {
		w.Lens = host.With(lens.Caller{URL: url, Context: map[string]any{"tenant": tenant}})
	}
	as("https://a.test/prod", "a")
	held := w.approve(w.held("wipe", `{}`))
	w.setPolicy(`deny if input.context.tenant == "a"`)

	as("https://a.test/staging", "b")
	w.equal(w.held("wipe", `{}`).Request == held.Request, false)
	as("https://a.test/prod", "b")
	w.gives(lens.Refused, policy.ErrDenied)(w.call("wipe", `{}`))
	w.ran()
}

func TestKeysOutliveChangesOfPolicyAndTool(t *testing.T) {
	w := newWorld(t, ask)
	host := w.Lens
	deliver := func(key string) (lens.Result, error) {
		return host.With(lens.Caller{IdempotencyKey: key}).Call(w.ctx, "share", []byte(`{"days":90}`))
	}
	w.gives(lens.AwaitingApproval, nil)(deliver("first"))
	w.gives(lens.AwaitingApproval, nil)(deliver("second"))
	w.setPolicy(week + allow)
	w.resume(w.approve(w.gives(lens.AwaitingApproval, nil)(deliver("second"))), lens.Completed, nil)
	w.gives(lens.Completed, nil)(deliver("first"))
	w.ran(`share {"days":7}`)

	w.setPolicy(`allow if 1 / (input.args.days - 90)`)
	w.gives(lens.Refused, policy.ErrFailed)(deliver("third"))
	w.setPolicy(week + allow)
	first := w.gives(lens.Completed, nil)(deliver("third"))
	w.Remove("share")
	w.equal(w.gives(lens.Completed, nil)(deliver("third")).Text(), first.Text())
	w.equal(len(w.effects), 2)
}

func TestAStrangersGrantStrandsNothing(t *testing.T) {
	w := newWorld(t, "")
	held, stranger := w.held("pay", `{}`), issuer.New(w.config.Store, issuer.NewKey("eve"))
	w.is(stranger.Approve(w.ctx, held.Request, held.Digest), nil)
	w.pass(6 * time.Minute)
	w.resume(held, lens.AwaitingApproval, nil)

	w.is(stranger.Approve(w.ctx, held.Request, held.Digest), nil)
	time.AfterFunc(50*time.Millisecond, func() { _ = w.approver.Approve(w.ctx, held.Request, held.Digest) })
	w.gives(lens.Completed, nil)(w.Wait(w.ctx, held.Request))
}

func TestPathsNeedAScreen(t *testing.T) {
	w := newWorld(t, allow+`deny if { some path in input.paths; contains(path, "secret") }`)
	w.gives(lens.Refused, policy.ErrFailed)(w.call("read", `{"path":"notes"}`))
	w.Lens = w.variant(func(c *lens.Config) { c.Screen = lens.ScreenPaths([]string{t.TempDir()}, []string{w.dir}) })
	w.gives(lens.Completed, nil)(w.call("read", `{"path":"notes"}`))
	w.gives(lens.Refused, policy.ErrDenied)(w.call("read", `{"path":"secret"}`))
	w.gives(lens.Refused, policy.ErrDenied)(w.call("read", fmt.Sprintf(`{"path":%q}`, w.dir)))
	w.held("read", `{"path":"~someone/notes"}`)
}

func TestNobodyIsAskedAboutArgumentsThatTheFunctionCannotTake(t *testing.T) {
	w := newWorld(t, "")
	type refund struct {
		Cents int64      `json:"cents"`
		By    *time.Time `json:"by,omitempty"`
	}
	w.is(w.Add(lens.Func("refund", "", func(_ context.Context, r refund) (int64, error) { return r.Cents, nil })), nil)
	for _, args := range []string{`{"cents":9223372036854775808}`, `{"cents":1,"by":"Friday"}`} {
		w.gives(lens.Refused, admission.ErrNotAdmitted)(w.call("refund", args))
	}
	res := w.resume(w.approve(w.held("refund", `{"cents":9223372036854775807}`)), lens.Completed, nil)
	w.equal(string(res.Output), "9223372036854775807")
}

func TestARefusedCallIsTracedToItsCaller(t *testing.T) {
	w := newWorld(t, `deny if true`)
	w.Lens = w.With(lens.Caller{Actor: "bo", URL: "https://shop.example/orders/7"})
	for _, tool := range []string{"wipe", "unheard-of"} {
		res := w.gives(lens.Refused, lens.ErrRefused)(w.call(tool, `{}`))
		proposal := lens.Inspect(must(w.Events(w.ctx, res.Request))).Sections.Intent.Proposal
		w.equal([]string{proposal.Actor, proposal.Origin}, []string{"bo", "https://shop.example"})
	}
}
