package browser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/internal/views"
	"github.com/ailens/ailens/retrieval"
	"github.com/ailens/ailens/trace"
)

// A view is a session's state as the side panel shows it.
type view struct {
	Mode      lens.Mode          `json:"mode"`
	Status    lens.Status        `json:"status"` // of a call, its own
	Selection string             `json:"selection,omitempty"`
	Result    string             `json:"result,omitempty"`
	Evidence  []retrieval.Record `json:"evidence,omitempty"`
	Notes     []string           `json:"notes,omitempty"` // on what the result does not cover
	Card      *views.Card        `json:"card,omitempty"`
	Run       *views.Run         `json:"run,omitempty"`
	Error     *fault             `json:"error,omitempty"`
}

func (h *host) viewOf(session *lens.Session) view {
	s := session.State()
	v := view{Mode: s.Mode, Status: s.Status, Selection: s.Selection.Selection, Result: s.Result, Evidence: s.Evidence, Error: faultOf(s.Err)}
	if s.Execution != nil {
		v.Status = s.Execution.Status
	}
	if s.Inspect != nil {
		v.Run = h.runOf(s.Inspect.Sections.Trace.Raw)
	}
	return v
}

func (h *host) runOf(events []trace.Event) *views.Run {
	if len(events) == 0 {
		return nil
	}
	var trusted authority.Approvers
	if h.Approvers != nil {
		trusted, _ = h.Approvers.Approvers() // without them, a run is only called consistent
	}
	return new(views.RunOf(events, trusted))
}

func (p *page) read(ctx context.Context) (lens.Page, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	content, err := call[lens.Page](ctx, p.host.peer, "page.read", step{place: p.place}, nil)
	content.URL = p.URL
	return content, err
}

// A run's own error is in its view, beside whatever it did get done.

func (h *host) understand(ctx context.Context, in struct {
	Tab int
	lens.Task
}, update func(any),
) (view, error) {
	p, err := h.open(ctx, in.Tab)
	if err != nil {
		return view{}, err
	}
	content, err := p.read(ctx)
	if err != nil {
		return view{}, err
	}
	s := p.lens.NewSession()
	s.Select(content)
	in.Chunk = func(text string) { update(text) }
	u, err := s.Understand(ctx, in.Task)
	v := h.viewOf(s)
	if err == nil && !u.Read.Whole() {
		v.Notes = append(v.Notes, fmt.Sprintf("The model read the first %d of %d characters.", u.Read.Chars, u.Read.Of))
	}
	return v, nil
}

func (h *host) explore(ctx context.Context, in struct {
	Tab          int
	Question     string
	Corpus       bool // rather than the page
	EvidenceOnly bool
}, update func(any),
) (view, error) {
	index := retrieval.NewIndex(nil)
	p, err := h.open(ctx, in.Tab, func(cfg *lens.Config) {
		if !in.Corpus {
			cfg.Corpus = index
		}
	})
	if err != nil {
		return view{}, err
	}
	content, err := p.read(ctx)
	if err != nil {
		return view{}, err
	}
	var refused []retrieval.Exclusion
	if !in.Corpus {
		if refused, err = index.Add(ctx, retrieval.Document{ID: "this page", Title: content.Title, Text: content.Text}); err != nil {
			return view{}, err
		}
	}
	s := p.lens.NewSession()
	s.Select(content)
	query := retrieval.Query{Text: in.Question, Top: 5, Boundary: retrieval.OnDevice}
	x, _ := s.Explore(ctx, lens.Question{Query: query, EvidenceOnly: in.EvidenceOnly, Chunk: func(text string) { update(text) }})
	v := h.viewOf(s)
	for _, exclusion := range refused {
		v.Notes = append(v.Notes, fmt.Sprintf("The page was not searched: %s.", exclusion.Reason))
	}
	for _, citation := range x.Flagged {
		v.Notes = append(v.Notes, fmt.Sprintf("The answer cites %s, which is not in the evidence.", citation))
	}
	return v, nil
}

// act takes a call as a model would write it.
func (h *host) act(ctx context.Context, in struct {
	Tab  int
	Call string
}, _ func(any),
) (view, error) {
	return h.gate(ctx, in.Tab, func(s *lens.Session) (lens.Result, error) { return s.Act(ctx, []byte(in.Call)) })
}

type onRequest struct {
	Tab     int
	Request string
}

func (h *host) resume(ctx context.Context, in onRequest, _ func(any)) (view, error) {
	req, err := h.request(ctx, in.Request)
	if err != nil {
		return view{}, err
	}
	var v view
	if req.State.Open() {
		var unreached error
		v, unreached = h.gate(ctx, in.Tab, func(s *lens.Session) (lens.Result, error) { return s.Resume(ctx, req.ID) })
		if req, err = h.request(context.WithoutCancel(ctx), req.ID); err != nil || req.State.Open() && unreached != nil {
			return v, cmp.Or(unreached, err)
		}
	}
	if v.Run == nil && !req.State.Open() { // it has ended, perhaps with its page
		l, err := h.offPage(req, h.tab(in.Tab).log.add)
		if err != nil {
			return v, err
		}
		s := l.NewSession()
		_, _ = s.Resume(ctx, req.ID) // its error is in the view
		v = h.viewOf(s)
	}
	v.Card = new(views.CardOf(req))
	return v, nil
}

func (h *host) gate(ctx context.Context, tab int, run func(*lens.Session) (lens.Result, error)) (view, error) {
	p, err := h.openWithTools(ctx, tab)
	if err != nil {
		return view{}, err
	}
	s := p.lens.NewSession()
	res, _ := run(s)
	v := h.viewOf(s)
	v.Card, err = p.cardFor(ctx, res)
	if errors.Is(res.Err, authority.ErrLeaseHeld) { // another surface is starting it
		return v, err
	}
	return v, cmp.Or(err, p.tab.drop(ctx, res.Request, res.Status))
}

// request returns one of the browser's requests. Others in the store are not the
// extension's to see or to answer. One that an earlier host left open is void, since
// nothing has watched its page meanwhile.
func (h *host) request(ctx context.Context, id string) (authority.Request, error) {
	req, err := h.requests.Get(ctx, id)
	if err == nil && req.Actor != actor {
		return authority.Request{}, fmt.Errorf("%w: there is no request %.40q", authority.ErrUnknownRequest, id)
	}
	if err != nil || !req.State.Open() || h.holds(id) {
		return req, err
	}
	if err := h.void(ctx, id); err != nil {
		return req, err
	}
	return h.requests.Get(ctx, id)
}

// cardFor returns nil unless a call awaits approval.
func (p *page) cardFor(ctx context.Context, res lens.Result) (*views.Card, error) {
	if res.Status != lens.AwaitingApproval {
		return nil, nil
	}
	if err := p.hold(ctx, res); err != nil {
		return nil, err
	}
	req, err := p.host.request(ctx, res.Request)
	return new(views.CardOf(req)), err
}

// cards returns the page's open requests, for a panel that has just been opened.
func (p *page) cards(ctx context.Context) ([]views.Card, error) {
	p.tab.mu.Lock()
	ids := slices.Sorted(maps.Keys(p.tab.waiting))
	p.tab.mu.Unlock()
	cards := []views.Card{}
	for _, id := range ids {
		req, err := p.host.request(ctx, id)
		if err != nil {
			return nil, err
		} else if req.State.Open() {
			cards = append(cards, views.CardOf(req))
		}
	}
	return cards, nil
}

// answer is the person's word. It runs nothing: whoever waits on the request resumes it.
func (h *host) answer(ctx context.Context, in struct {
	Request, Digest, Reason string
	Approve                 bool
}, _ func(any),
) (views.Card, error) {
	_, err := h.request(ctx, in.Request)
	switch {
	case err != nil:
	case h.Approver == nil:
		err = errors.New("this host cannot approve: answer with \"ailens approve\" or in the console")
	case in.Approve:
		err = h.Approver.Approve(ctx, in.Request, in.Digest)
	default:
		err = h.Approver.Reject(ctx, in.Request, in.Reason)
	}
	req, failed := h.request(ctx, in.Request)
	return views.CardOf(req), cmp.Or(err, failed)
}

// settle waits until a request has been answered, here or elsewhere, or is void.
func (h *host) settle(ctx context.Context, in onRequest, _ func(any)) (views.Card, error) {
	req, err := h.request(ctx, in.Request)
	if err == nil {
		req, err = h.requests.Wait(ctx, req.ID)
	}
	return views.CardOf(req), err
}
