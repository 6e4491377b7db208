package assistant

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/trace"
)

// A Call is one call of a turn, and its one result.
type Call struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Request   string          `json:"request,omitempty"`
	Status    lens.Status     `json:"status,omitempty"` // empty until it is made
	Result    string          `json:"result,omitempty"` // what the model is told
}

// progress is how far a turn has come: what a pause must keep.
type progress struct {
	ID       string `json:"turnId"`
	Question string `json:"question"`
	Calls    []Call `json:"calls,omitempty"`
	Next     int    `json:"next"`              // the first of Calls that has no result
	Waiting  string `json:"waiting,omitempty"` // that call's request
	WaitedOn string `json:"waitedOn,omitempty"`
	Joined   bool   `json:"joined,omitempty"` // the request is another caller's too
	Message  string `json:"message,omitempty"`
	Rounds   int    `json:"rounds"`
	Retries  int    `json:"retries"`
	Feedback string `json:"feedback,omitempty"` // why the last plan was refused
	Planned  bool   `json:"planned,omitempty"`  // all that is left is to answer
}

type turn struct {
	*Assistant
	conversation *Conversation
	saved        // as the turn began
	progress
	resumed bool
	watch   func(Update)
	info    model.Info
	reply   Reply
}

func (t *turn) tell(u Update) {
	if t.watch != nil {
		t.watch(u)
	}
}

// here returns the lens for calls on the page as [turn.locked] last saw it.
func (t *turn) here() *lens.Lens { return t.lens.With(t.caller()) }

func (t *turn) caller() lens.Caller {
	caller := t.Caller
	caller.URL, caller.IdempotencyKey = t.URL, ""
	caller.Labels = map[string]string{"conversation": t.Conversation}
	maps.Copy(caller.Labels, t.Caller.Labels)
	return caller
}

// locked reports whether the page has kept to the origin, and follows it there. No
// other address reaches a call, however the page moves meanwhile.
func (t *turn) locked() bool {
	now := t.conversation.snapshot()
	if !now.Left {
		t.URL = now.URL
	}
	return !now.Left
}

// giveUp ends a turn that has no answer, leaving no call open and none forgotten.
func (t *turn) giveUp(ctx context.Context) error {
	if err := t.withdraw(ctx); err != nil {
		return err
	}
	t.skipRest("Not made, because the turn ended first.")
	var ran []string
	for _, call := range t.Calls {
		if call.Status == lens.Completed && call.Name != learnSkill {
			ran = append(ran, call.Name)
		}
	}
	if ran != nil {
		t.remember("I stopped before I could answer. These calls had run: " + strings.Join(ran, ", "))
	}
	return nil
}

// skipRest gives each call that has no result one that says why.
func (t *turn) skipRest(why string) {
	for ; t.Next < len(t.Calls); t.Next++ {
		call := &t.Calls[t.Next]
		if call.Result = why; call.Status == lens.AwaitingApproval {
			call.Status = lens.Refused
		}
	}
}

func (t *turn) remember(answer string) {
	history := append(slices.Clip(t.History), Exchange{t.Question, answer})
	t.History = history[max(0, len(history)-maxHistory):]
}

func (t *turn) withdraw(ctx context.Context) (err error) {
	if t.Waiting != "" && !t.Joined {
		err = t.here().Withdraw(ctx, t.Waiting)
	}
	if err == nil || errors.Is(err, lens.ErrRefused) {
		t.Waiting, err = "", nil
	}
	return err
}

func (t *turn) run(ctx context.Context) (err error) {
	if !t.resumed {
		t.conversation.relock()
	}
	if _, t.info, err = t.Status(ctx); err != nil {
		return err
	}
	if t.Local && t.info.Boundary == model.Remote {
		return fmt.Errorf("%w: what this conversation has read stays on this machine; start a new one for a remote model", model.ErrUnavailable)
	}
	for {
		if err := t.makeCalls(ctx); err != nil || t.Waiting != "" {
			return err
		}
		switch {
		case t.Retries > t.MaxRetries:
			return fmt.Errorf("%w in %d tries: %s", ErrPlanRefused, t.Retries, t.Feedback)
		case t.Planned:
			return t.answer(ctx)
		case t.Rounds == t.MaxRounds:
			return fmt.Errorf("%w of %d rounds", ErrLimit, t.MaxRounds)
		}
		if answered, err := t.plan(ctx); answered || err != nil {
			return err
		}
	}
}

// makeCalls makes the planned calls in order, and stops at one that must wait or does
// not complete: those after it may depend on it.
func (t *turn) makeCalls(ctx context.Context) error {
	for t.Next < len(t.Calls) {
		call := &t.Calls[t.Next]
		if t.tell(Update{State: Acting, Text: call.Name}); !t.locked() {
			break
		}
		t.Local = t.Local || t.info.Boundary != model.Remote
		res, err := t.makeCall(ctx, *call)
		if err != nil {
			return err
		}
		if res.Request != "" {
			trace.Record(ctx, trace.Draft{Type: trace.TurnCalled, Data: trace.TurnCall{Request: res.Request, Status: string(res.Status)}})
		}
		if call.Request, call.Status = res.Request, res.Status; res.Status == lens.AwaitingApproval {
			t.Waiting, t.reply.Waiting, t.reply.Text = res.Request, res, t.Message
			return nil
		}
		if t.Waiting, call.Result = "", res.Text(); !t.locked() {
			call.Result = "The page went to another origin, so the result is withheld."
		} else if errors.Is(res.Err, admission.ErrNotAdmitted) {
			t.refuse(ctx, "not-admitted", call.Result)
		}
		if t.Next++; res.Status != lens.Completed && t.Next < len(t.Calls) {
			t.skipRest("Not made, because a call before it did not complete.")
			if res.Status == lens.Failed && t.Rounds < t.MaxRounds { // they may be worth making still
				t.Planned = false
			}
		}
	}
	if !t.locked() {
		return ErrNavigated
	}
	return ctx.Err()
}

// makeCall returns an error only if the call has no result yet, and may be tried again.
func (t *turn) makeCall(ctx context.Context, call Call) (res lens.Result, err error) {
	if call.Name == learnSkill {
		return t.learn(call.Arguments), nil
	}
	caller := t.caller()
	page, _, _ := strings.Cut(caller.URL, "#")
	tools := t.offered()
	i := slices.IndexFunc(tools, func(tool admission.Tool) bool { return tool.Name == call.Name })
	switch stale := i < 0 || t.Waiting != "" && len(tools[i].Routes) > 0 && page != t.WaitedOn; {
	case stale && t.Waiting == "":
		return lens.Result{Status: lens.Refused, Err: errors.New("the tool is not available on this page")}, nil
	case stale: // Resume then tells what became of it, which may be that it ran first
		if err = t.here().Withdraw(ctx, t.Waiting); err != nil && !errors.Is(err, lens.ErrRefused) {
			return res, err
		}
		fallthrough
	case t.Waiting != "":
		res, err = t.here().Resume(ctx, t.Waiting)
	default:
		if t.resumed { // the host may continue from the same saved turn twice
			caller.IdempotencyKey = fmt.Sprint(t.ID, ":", t.Next)
		}
		res, err = t.lens.With(caller).Call(ctx, call.Name, call.Arguments)
		t.WaitedOn, t.Joined = page, res.Joined
	}
	if res.Status == lens.Failed && !res.Ran() {
		return res, err
	}
	return res, nil
}

// offered returns the tools in scope on the page, less those of skills not yet learned.
func (t *turn) offered() []admission.Tool {
	return slices.DeleteFunc(t.here().Tools(), func(tool admission.Tool) bool {
		listed := false
		for _, skill := range t.Skills {
			if slices.Contains(skill.Tools, tool.Name) {
				if listed = true; slices.Contains(t.Learned, skill.Name) {
					return false
				}
			}
		}
		return listed || tool.Name == learnSkill
	})
}

// refuse sends the reason why a plan will not do back to the model.
func (t *turn) refuse(ctx context.Context, name, why string) {
	t.Retries, t.Feedback, t.Planned = t.Retries+1, why, false
	trace.Record(ctx, trace.Draft{Type: trace.PlanRefused, Data: trace.Refusal{Name: name}, Content: map[string]string{"message": why}})
}

// plan is the first pass. It reports whether the model answered at once.
func (t *turn) plan(ctx context.Context) (answered bool, err error) {
	t.Rounds++
	job, callable, err := t.planJob(ctx)
	if err != nil {
		return false, err
	}
	text, err := t.lens.Ask(ctx, job, nil)
	if err != nil {
		return false, err
	}
	p, err := parsePlan(text)
	if err != nil {
		t.refuse(ctx, "malformed-plan", err.Error())
		return false, nil
	}
	for _, call := range p.Calls {
		if !slices.Contains(callable, call.Name) {
			t.refuse(ctx, "unknown-tool", fmt.Sprintf("There is no tool %.80q here. Use only those listed.", call.Name))
			return false, nil
		}
	}
	switch {
	case len(t.Calls)+len(p.Calls) > t.MaxCalls:
		return false, fmt.Errorf("%w of %d calls", ErrLimit, t.MaxCalls)
	case len(t.Calls)+len(p.Calls) == 0 && strings.TrimSpace(p.Message) != "":
		t.say(cmp.Or(t.Decline, p.Message))
		return true, nil
	}
	t.Message, t.Feedback, t.Planned = p.Message, "", p.Then != "plan" || len(p.Calls) == 0
	for _, call := range p.Calls {
		t.Calls = append(t.Calls, Call{Name: call.Name, Arguments: call.Arguments})
		t.Planned = t.Planned && call.Name != learnSkill
	}
	return false, nil
}

// answer is the second pass.
func (t *turn) answer(ctx context.Context) error {
	grounded := slices.ContainsFunc(t.Calls, func(c Call) bool { return c.Status == lens.Completed && c.Name != learnSkill })
	if t.Decline != "" && !grounded {
		text := t.Decline
		for _, call := range t.Calls {
			if call.Status == lens.Refused && call.Request != "" { // which is no matter of topic
				text = call.Result
			}
		}
		t.say(text)
		return nil
	}
	job, err := t.answerJob(ctx)
	if err == nil {
		t.reply.Text, err = t.lens.Ask(ctx, job, func(text string) { t.tell(Update{State: Streaming, Text: text}) })
	}
	return err
}

func (t *turn) say(text string) {
	t.reply.Text = text
	t.tell(Update{State: Streaming, Text: text})
}
