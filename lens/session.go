package lens

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"strings"
	"sync"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/policy/aiorigin"
	"github.com/ailens/ailens/retrieval"
)

// Idle is the status of a [State] before its first run, and after a new selection.
const Idle Status = "idle"

// A State is where a [Session] stands. All four modes project into it. Its parts are
// shared between readers, and must not be changed.
type State struct {
	Selection Page `json:"selection"`
	Mode      Mode `json:"mode,omitempty"`
	// Status is [Idle], [Running], [AwaitingApproval], [Completed] or [Failed].
	Status Status `json:"status"`
	// Result is the answer so far, or for a call what to tell the model.
	Result   string             `json:"result,omitempty"`
	Evidence []retrieval.Record `json:"evidence,omitempty"`
	Verdicts []aiorigin.Verdict `json:"verdicts,omitempty"`
	Decision *DecisionSection   `json:"decision,omitempty"`
	// Execution is the call, with the exact effect that a person is to approve.
	Execution *Result     `json:"-"`
	Inspect   *Inspection `json:"inspect,omitempty"`
	Err       error       `json:"-"` // why it failed
}

// MarshalJSON writes Err as its message, under "error".
func (s State) MarshalJSON() ([]byte, error) {
	type fields State
	out := struct {
		fields
		Error string `json:"error,omitempty"`
	}{fields: fields(s)}
	if s.Err != nil {
		out.Error = s.Err.Error()
	}
	return json.Marshal(out)
}

// A Session is one person's use of a Lens, as one state that a UI can show. Starting
// a run abandons the one before, whose late answer then changes nothing. It is safe
// for concurrent use.
type Session struct {
	lens *Lens

	mu      sync.Mutex
	state   State
	turn    int                // counts runs and selections
	abandon context.CancelFunc // of the latest run
	changed chan struct{}      // closed at the next change
}

// NewSession returns an idle Session.
func (l *Lens) NewSession() *Session {
	return &Session{lens: l, state: State{Status: Idle}, abandon: func() {}, changed: make(chan struct{})}
}

// State returns the state now.
func (s *Session) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// Subscribe yields the state, and again after it changes, until ctx ends. A slow
// reader skips to the latest, and never holds a run up.
func (s *Session) Subscribe(ctx context.Context) iter.Seq[State] {
	return func(yield func(State) bool) {
		for ctx.Err() == nil {
			s.mu.Lock()
			state, changed := s.state, s.changed
			s.mu.Unlock()
			if !yield(state) {
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
}

// Select makes a page, or a part of one, the subject of the runs that follow.
func (s *Session) Select(page Page) {
	s.reset(func(State) State { return State{Selection: page, Status: Idle} }, func() {})
}

// reset abandons what went before, and returns how to update the new state for as long
// as nothing newer has come.
func (s *Session) reset(next func(State) State, abandon context.CancelFunc) (State, func(func(*State))) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandon()
	s.turn++
	s.state, s.abandon = next(s.state), abandon
	s.announce()
	turn := s.turn
	return s.state, func(change func(*State)) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.turn == turn {
			change(&s.state)
			s.announce()
		}
	}
}

func (s *Session) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// A step is one run of a Session.
type step struct {
	*Lens  // on the selected page
	page   Page
	update func(func(*State))
}

// run does work in a mode. Work returns its events, and its own part of the state.
func (s *Session) run(ctx context.Context, mode Mode, work func(context.Context, step) (Run, State, error)) error {
	abandon := func() {}
	if mode != ModeAct { // an effect is seen through, even if nobody is looking
		ctx, abandon = context.WithCancel(ctx)
		defer abandon()
	}
	began, update := s.reset(func(old State) State { return State{Selection: old.Selection, Mode: mode, Status: Running} }, abandon)
	events, ended, err := work(ctx, step{s.lens.on(began.Selection.URL), began.Selection, update})

	ended.Selection, ended.Mode, ended.Status, ended.Err = began.Selection, mode, cmp.Or(ended.Status, Completed), err
	if err != nil && ended.Status != AwaitingApproval {
		ended.Status = Failed
	}
	if len(events) > 0 {
		ended.Inspect = new(Inspect(events))
		ended.Decision = ended.Inspect.Sections.Decision
	}
	update(func(state *State) { *state = ended })
	return err
}

// streaming shows an answer in the state as it comes.
func (st step) streaming(also func(string)) func(string) {
	var answer strings.Builder
	return func(text string) {
		answer.WriteString(text)
		if st.update(func(state *State) { state.Result = answer.String() }); also != nil {
			also(text)
		}
	}
}

// Understand is [Lens.Understand] on the selection.
func (s *Session) Understand(ctx context.Context, task Task) (u Understanding, err error) {
	err = s.run(ctx, ModeUnderstand, func(ctx context.Context, st step) (Run, State, error) {
		task.Chunk = st.streaming(task.Chunk)
		u, err = st.Understand(ctx, st.page, task)
		return u.Run, State{Result: u.Text}, err
	})
	return u, err
}

// Explore is [Lens.Explore], by default for the selected text.
func (s *Session) Explore(ctx context.Context, q Question) (x Exploration, err error) {
	err = s.run(ctx, ModeExplore, func(ctx context.Context, st step) (Run, State, error) {
		q.Text, q.Chunk = cmp.Or(q.Text, st.page.Selection), st.streaming(q.Chunk)
		x, err = st.Explore(ctx, q)
		return x.Run, State{Result: x.Answer, Evidence: x.Evidence}, err
	})
	return x, err
}

// Govern is [Lens.Govern] on the selected page.
func (s *Session) Govern(ctx context.Context, items ...aiorigin.Item) (g Governed, err error) {
	err = s.run(ctx, ModeGovern, func(ctx context.Context, st step) (Run, State, error) {
		g, err = st.Govern(ctx, items...)
		return g.Run, State{Verdicts: g.Verdicts}, err
	})
	return g, err
}

// Act is [Lens.Act] on the selected page.
func (s *Session) Act(ctx context.Context, output []byte) (Result, error) {
	return s.act(ctx, func(l *Lens) (Result, error) { return l.Act(ctx, output) })
}

// Resume is [Lens.Resume].
func (s *Session) Resume(ctx context.Context, id string) (Result, error) {
	return s.act(ctx, func(l *Lens) (Result, error) { return l.Resume(ctx, id) })
}

func (s *Session) act(ctx context.Context, call func(*Lens) (Result, error)) (res Result, err error) {
	err = s.run(ctx, ModeAct, func(ctx context.Context, st step) (Run, State, error) {
		res, err = call(st.Lens)
		state := State{Result: res.Text(), Execution: new(res)}
		if res.Status == AwaitingApproval || res.Status == Running {
			state.Status = res.Status
		}
		if res.Effect.Tool == "" && !errors.Is(err, admission.ErrNotAdmitted) { // not this caller's to see
			return nil, state, err
		}
		events, _ := st.Events(context.WithoutCancel(ctx), res.Request) // the call's own error says more
		return events, state, err
	})
	return res, err
}

// Events returns a run from the store.
func (l *Lens) Events(ctx context.Context, id string) (events Run, _ error) {
	switch {
	case l.authority == nil:
		return nil, errNoStore
	case id == "": // which would be every run
		return nil, authority.ErrUnknownRequest
	}
	for e, err := range l.authority.Events(ctx, id) {
		if err != nil {
			return nil, err
		}
		events = append(events, e)
	}
	return events, nil
}
