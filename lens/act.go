package lens

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
)

// Act gates the one tool call in a model's output, in any form that
// [admission.Registry.Admit] reads.
//
// An allowed call runs at once. One that needs approval comes back
// [AwaitingApproval], with a nil error and no effect; continue it with
// [Lens.Resume] or [Lens.Wait]. The error is the result's Err.
func (l *Lens) Act(ctx context.Context, output []byte) (Result, error) {
	calls := l.registry.Admit(output, l.caller.URL)
	if len(calls) > 1 {
		calls[0] = admission.Call{Refusal: &admission.Refusal{
			Stage:   admission.StageSize,
			Message: fmt.Sprintf("The output holds %d calls. Send one at a time.", len(calls)),
		}}
	}
	return l.act(ctx, calls[0], messageOf(output), 0).pair()
}

// ActAll is [Lens.Act] for output that may hold several calls. It takes them in
// order, and returns one result for each, whatever became of the others.
func (l *Lens) ActAll(ctx context.Context, output []byte) []Result {
	calls := l.registry.Admit(output, l.caller.URL)
	results, whole := make([]Result, len(calls)), messageOf(output)
	for i, call := range calls {
		results[i] = l.act(ctx, call, whole, i)
	}
	return results
}

// Call is [Lens.Act] for a name and arguments that are already apart.
func (l *Lens) Call(ctx context.Context, name string, args []byte) (Result, error) {
	return l.act(ctx, l.registry.AdmitCall(name, args, l.caller.URL), messageOf(args), 0).pair()
}

// act gates the call at an index in some output.
func (l *Lens) act(ctx context.Context, call admission.Call, output *message, index int) (res Result) {
	defer func() { res.CallID = call.ID }()
	who, err := l.who()
	switch {
	case err != nil:
		return resultOf(authority.Request{}, err)
	case l.authority == nil:
		return resultOf(authority.Request{}, errNoStore)
	}
	var key string
	if l.caller.IdempotencyKey != "" {
		key = strconv.Itoa(index) + ":" + l.caller.IdempotencyKey
	}
	if call.Refusal != nil {
		return l.recallOrRefuse(ctx, call, who, output, key)
	}
	p := l.proposal(l.judge(ctx, call, who), who, output.size)
	p.Key, p.Part = key, strings.TrimPrefix(p.Effect.Target, l.targetOf(call.Name))
	req, err := l.submit(ctx, p)
	switch {
	case err != nil:
	case req.State == authority.Running && !l.caller.NoWait:
		res, _ = l.Wait(ctx, req.ID)
		res.Joined = true
		return res
	case req.State.Ready():
		return l.rejoin(ctx, req)
	}
	return resultOf(req, err)
}

// A message is a model's output. Its text is dropped once it has been traced.
type message struct {
	size int
	text []byte
}

func messageOf(output []byte) *message { return &message{len(output), output} }

// rejoin continues the request that a call has joined, on that request's own facts.
func (l *Lens) rejoin(ctx context.Context, req authority.Request) Result {
	res := l.resume(ctx, req)
	if errors.Is(res.Err, authority.ErrConsumed) && (res.Status != Running || !l.caller.NoWait) {
		res, _ = l.Wait(ctx, req.ID)
	}
	res.Joined = true
	return res
}

// recallOrRefuse answers a call that was not admitted. If it is a redelivery of one
// that was, a refusal would have the model mend it and so repeat its effect.
func (l *Lens) recallOrRefuse(ctx context.Context, call admission.Call, who facts, output *message, key string) Result {
	if key != "" {
		id, err := l.authority.Recall(ctx, key, authority.Effect{Actor: l.caller.Actor, Target: l.targetOf(call.Name)})
		if err != nil {
			return resultOf(authority.Request{}, err)
		}
		if req, err := l.own(ctx, id); err == nil && req.Tool == call.Name {
			return l.rejoin(ctx, req)
		}
	}
	return l.notAdmitted(ctx, call, who, output)
}

func (l *Lens) notAdmitted(ctx context.Context, call admission.Call, who facts, output *message) Result {
	id, err := l.authority.Record(ctx, l.captureUntil(), refusalEvents(call, who, output)...)
	if err == nil {
		err = call.Refusal
	}
	return resultOf(authority.Request{ID: id, Tool: call.Name}, err)
}

// Resume continues a request. It asks policy again and, if the request has been
// approved, runs it. If an edit has replaced the request, it continues that.
//
// A request runs once: after that the error is [authority.ErrConsumed], and the
// result still holds the outcome. A Lens with an actor resumes only that actor's.
func (l *Lens) Resume(ctx context.Context, id string) (Result, error) {
	req, err := l.own(ctx, id)
	if err != nil {
		return l.turnAway(ctx, id, err).pair()
	}
	return l.resume(ctx, req).pair()
}

func (l *Lens) resume(ctx context.Context, req authority.Request) Result {
	p := authority.Proposal{Effect: req.Effect}
	if req.State.Open() {
		p = l.reconsider(ctx, req)
	}
	p.Resumes = req.ID
	req, err := l.submit(ctx, p)
	if req.ReplacedBy != "" { // edited just now
		res, _ := l.Resume(ctx, req.ReplacedBy)
		return res
	}
	return resultOf(req, err)
}

// Wait blocks until a request no longer awaits approval, and resumes it. If
// another caller gets to run it, Wait shares that outcome. If ctx ends first, the
// request stays as it is.
func (l *Lens) Wait(ctx context.Context, id string) (Result, error) {
	for {
		req, err := l.own(ctx, id)
		if err != nil {
			return l.turnAway(ctx, id, err).pair()
		}
		settled, err := l.authority.Wait(ctx, req.ID)
		switch {
		case err != nil:
			res := resultOf(req, nil)
			res.Err = err
			return res.pair()
		case settled.State.Started():
			return resultOf(settled, settled.Err()).pair()
		}
		// It may have to wait again: for more or better approvers, or for whoever won the race.
		res := l.resume(ctx, settled)
		if res.Status != AwaitingApproval && !errors.Is(res.Err, authority.ErrConsumed) {
			return res.pair()
		}
	}
}

// reconsider admits and decides a request's call again, as it was first made.
func (l *Lens) reconsider(ctx context.Context, req authority.Request) authority.Proposal {
	args := req.Args
	if req.Sent != nil {
		args = req.Sent
	}
	p := authority.Proposal{Effect: req.Effect}
	switch definition, call := l.registry.Definition(req.Tool), l.registry.AdmitCall(req.Tool, args, req.URL); {
	case definition == "":
		p.Refusal = fmt.Errorf("%w: this host has no tool %s", authority.ErrWorkerUnavailable, req.Tool)
	case definition != req.Definition:
		p.Effect.Definition = definition // which voids the request
	case call.Refusal != nil:
		p.Refusal = call.Refusal
	default:
		who := factsOf(req)
		p = l.proposal(l.judge(ctx, call, who), who, len(args))
	}
	return p
}

// Edit replaces an open request with one for other arguments. The edit goes
// through admission and policy like any call, and then awaits approval under its
// own id and digest. If it is refused, the original stays as it was.
func (l *Lens) Edit(ctx context.Context, id string, args json.RawMessage) (Result, error) {
	req, err := l.own(ctx, id)
	if err != nil {
		return l.turnAway(ctx, id, err).pair()
	}
	call, who := l.registry.AdmitCall(req.Tool, args, req.URL), factsOf(req)
	if call.Refusal != nil {
		return l.notAdmitted(ctx, call, who, messageOf(args)).pair()
	}
	call.ID = req.CallID
	p := l.proposal(l.judge(ctx, call, who), who, len(args))
	p.Edits = id // not req.ID: an edit made in ignorance of another must not undo it
	return resultOf(l.submit(ctx, p)).pair()
}

// Withdraw ends a request that has not started, or asks its tool to stop.
func (l *Lens) Withdraw(ctx context.Context, id string) error {
	req, err := l.own(ctx, id)
	if err != nil {
		return l.turnAway(ctx, id, err).Err
	}
	if err := l.coordinator.Cancel(ctx, req.ID); err != nil {
		return err
	}
	// An end that nobody has read would answer the next identical call.
	if req, err = l.authority.Get(ctx, req.ID); err == nil && !req.State.Started() {
		_, err = l.authority.Wait(ctx, req.ID)
	}
	return err
}

// own returns a request, or the last edit of it, if it is this Lens's to run.
func (l *Lens) own(ctx context.Context, id string) (authority.Request, error) {
	if l.authority == nil {
		return authority.Request{}, errNoStore
	}
	req, err := l.authority.Get(ctx, id)
	switch {
	case err != nil:
	case l.caller.Actor != "" && req.Actor != l.caller.Actor:
		err = fmt.Errorf("%w: there is no request %.40q", authority.ErrUnknownRequest, id)
	case !l.within(req.Effect):
		err = fmt.Errorf("%w: the request is for another target", authority.ErrWorkerUnavailable)
	case req.ReplacedBy != "":
		return l.own(ctx, req.ReplacedBy)
	default:
		return req, nil
	}
	return authority.Request{}, err
}

// turnAway records the refusal of a request that is not this Lens's, in a run of
// its own, and tells nothing of that request.
func (l *Lens) turnAway(ctx context.Context, id string, err error) Result {
	if event, refused := turnedAwayEvent(err); refused {
		if _, failed := l.authority.Record(ctx, l.captureUntil(), event); failed != nil {
			err = failed
		}
	}
	return resultOf(authority.Request{ID: id}, err)
}
