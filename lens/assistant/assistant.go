// Package assistant turns a question into tool calls and an answer, in prompts small
// enough for an on-device model.
//
// A turn has two passes. The model plans, as structured output; the calls are made;
// and it answers from their results. The package owns no boundary: every call goes
// through Act, and a turn pauses when one awaits approval. A [Conversation] is bound
// to one origin, and nothing from it reaches the next.
package assistant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/internal/prompt"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/trace"
)

// Options configure an [Assistant]. A zero bound means its default.
type Options struct {
	// Instructions are the host's own words to the model, such as who it works for.
	Instructions string
	Skills       []Skill
	// Caller is who the calls are made for. Its URL is the conversation's.
	Caller lens.Caller
	// Decline, if set, is the answer to any question for which no call completed, in
	// place of what the model would say from its own knowledge.
	Decline string

	MaxRounds  int // of planning in one turn: 5
	MaxCalls   int // in one turn: 12
	MaxRetries int // of plans that were refused: 2
}

// An Assistant is safe for concurrent use, on different conversations.
type Assistant struct {
	lens *lens.Lens
	options
}

type options = Options

// New returns an Assistant that uses a Lens's model and tools.
func New(l *lens.Lens, opts *Options) *Assistant {
	a := &Assistant{l, *cmp.Or(opts, new(Options))}
	a.MaxRounds, a.MaxCalls, a.MaxRetries = cmp.Or(a.MaxRounds, 5), cmp.Or(a.MaxCalls, 12), cmp.Or(a.MaxRetries, 2)
	return a
}

// A State is what the assistant is doing, for a UI to show.
type State string

// The states. A turn comes to rest in one of the last four.
const (
	Loading          State = "loading"  // the model is being downloaded or started
	Ready            State = "ready"    // it can take a prompt
	Thinking         State = "thinking" // before the first token of the answer
	Acting           State = "acting"   // a call is being made
	Streaming        State = "streaming"
	AwaitingApproval State = "awaiting-approval"
	Done             State = "done"
	Stopped          State = "stopped"
	Error            State = "error"
)

// An Update is one moment of a turn.
type Update struct {
	State State `json:"state"`
	// Text is the next piece of the answer, or while acting the tool's name.
	Text   string  `json:"text,omitempty"`
	Loaded float64 `json:"loaded,omitempty"` // of a download, from 0 to 1
}

// A Reply is how a turn came to rest.
type Reply struct {
	State State  `json:"state"`
	Text  string `json:"text"` // the answer, or why the model wants the call that is waiting
	Calls []Call `json:"calls,omitempty"`
	// Waiting is the call that awaits approval. Once that is answered, use [Assistant.Continue].
	Waiting lens.Result `json:"-"`
	// Omitted counts the most that was left out of a prompt to make it fit, by part: in
	// characters, but for "tools", "skills" and "history".
	Omitted map[string]int `json:"omitted,omitempty"`
	Run     lens.Run       `json:"-"`
}

// Why a turn ends without an answer.
var (
	ErrLimit       = errors.New("the turn reached its limit")
	ErrPlanRefused = errors.New("the model made no acceptable plan")
	ErrNavigated   = errors.New("the page went to another origin")
	ErrBusy        = errors.New("the conversation has a turn under way")
)

// Ask takes one turn, telling watch of its progress if that is not nil. A turn that
// is paused is given up first, and its request withdrawn.
func (a *Assistant) Ask(ctx context.Context, c *Conversation, question string, watch func(Update)) (Reply, error) {
	if strings.TrimSpace(question) == "" {
		return Reply{State: Error}, model.ErrEmpty
	}
	return a.take(ctx, c, watch, func(ctx context.Context, t *turn) error {
		if err := t.giveUp(ctx); err != nil {
			return err
		}
		t.progress = progress{ID: trace.NewID(), Question: question}
		return nil
	})
}

// Continue goes on with a paused turn, also in another process. If its call still
// awaits approval, it pauses again. A turn whose model or store failed after it had
// made calls counts as paused, so that they need not be made again.
func (a *Assistant) Continue(ctx context.Context, c *Conversation, watch func(Update)) (Reply, error) {
	return a.take(ctx, c, watch, func(_ context.Context, t *turn) error {
		if t.resumed = true; t.ID == "" {
			return errors.New("the conversation has no paused turn")
		}
		return nil
	})
}

// Stop ends a conversation's turn, whether it is under way or paused, and withdraws
// the request that it was waiting on. It waits for the turn to end, so a watcher or
// a tool must cancel the turn's context instead.
func (a *Assistant) Stop(ctx context.Context, c *Conversation) error {
	if err := c.interrupt(ctx); err != nil {
		return err
	}
	t := &turn{Assistant: a, conversation: c}
	if _, err := c.begin(ctx, t); err != nil {
		return err
	}
	err := t.giveUp(ctx)
	c.end(t, err != nil)
	return err
}

func (a *Assistant) take(ctx context.Context, c *Conversation, watch func(Update), prepare func(context.Context, *turn) error) (Reply, error) {
	t := &turn{Assistant: a, conversation: c, watch: watch}
	ctx, err := c.begin(ctx, t)
	if err != nil {
		return Reply{State: Error}, err
	}
	if err := prepare(ctx, t); err != nil {
		c.end(t, t.ID != "")
		return Reply{State: Error}, err
	}
	started := trace.Draft{
		Type:    trace.TurnStarted,
		Data:    trace.Intent{Command: "assistant", Origin: origin.Public(t.Origin), QuestionChars: prompt.Len(t.Question)},
		Content: map[string]string{"question": t.Question, "conversation": t.Conversation},
	}
	t.reply.Run, err = t.here().Trace(ctx, started, func(ctx context.Context) (trace.Ending, error) {
		err := t.run(t.showingTheModel(ctx))
		ending := trace.Ending{OutputChars: prompt.Len(t.reply.Text)}
		if err == nil && t.Waiting != "" {
			ending.Outcome = string(AwaitingApproval)
		}
		return ending, err
	})

	paused := t.Waiting != ""
	switch t.reply.Calls, t.reply.State = t.Calls, Error; {
	case err == nil && paused:
		t.reply.State = AwaitingApproval
	case err == nil:
		t.reply.State = Done
		t.remember(t.reply.Text)
	case errors.Is(err, context.Canceled):
		t.reply.State = Stopped
		fallthrough
	case errors.Is(err, ErrNavigated), errors.Is(err, ErrLimit), errors.Is(err, ErrPlanRefused):
		err = errors.Join(err, t.giveUp(context.WithoutCancel(ctx)))
		paused = t.Waiting != ""
	default:
		paused = paused || t.Next > 0
	}
	c.end(t, paused)
	t.tell(Update{State: t.reply.State})
	return t.reply, err
}

// showingTheModel turns the model's lifecycle into states, so that none is a guess.
func (t *turn) showingTheModel(ctx context.Context) context.Context {
	return trace.WithRecorder(ctx, func(d trace.Draft) {
		switch trace.Record(ctx, d); d.Type {
		case trace.SessionStarted, trace.DownloadProgress:
			download, _ := d.Data.(trace.Download)
			t.tell(Update{State: Loading, Loaded: download.Loaded})
		case trace.SessionFinished:
			t.tell(Update{State: Ready})
		case trace.PromptStarted:
			t.tell(Update{State: Thinking})
		}
	})
}

// Status reports the model's state, for a badge: [Ready], [Loading] or [Error].
func (a *Assistant) Status(ctx context.Context) (State, model.Info, error) {
	info, err := a.lens.Model(ctx)
	switch {
	case err != nil:
		return Error, info, err
	case !info.Can(model.Prompt):
		return Error, info, fmt.Errorf("%w: %s cannot take a prompt", model.ErrUnavailable, info.Provider)
	case info.Capabilities[model.Prompt] != model.Available:
		return Loading, info, nil
	}
	return Ready, info, nil
}
