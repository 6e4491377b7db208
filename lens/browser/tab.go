package browser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/assistant"
	"github.com/ailens/ailens/lens/internal/views"
	"github.com/ailens/ailens/trace"
)

// A place is what a tab shows. The browser names each document that it loads, so a
// reload is another place at the same address.
type place struct {
	Tab      int    `json:"tab"`
	Document string `json:"document"`
	URL      string `json:"url"`
	// Moves counts the times that the document was left or changed its address, so that
	// going away and back between two looks is a move too.
	Moves int `json:"moves"`
}

// A tab is what the host remembers between calls.
type tab struct {
	host *host
	log  observatory
	// locating keeps an older answer from overtaking a newer one.
	locating sync.Mutex

	mu      sync.Mutex
	at      place
	waiting map[string]bool // the requests that have not started
	talking map[*assistant.Conversation]bool
}

type onTab struct{ Tab int }

func (h *host) tab(id int) *tab {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tabs[id] == nil {
		h.tabs[id] = &tab{host: h, waiting: map[string]bool{}, talking: map[*assistant.Conversation]bool{}}
	}
	return h.tabs[id]
}

// moveTo voids what was asked for anywhere else. A document can come back from the
// browser's cache under its old name, and its approvals must not come back with it.
func (t *tab) moveTo(ctx context.Context, to place) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.at == to {
		return nil
	}
	for c := range t.talking {
		c.Navigate(to.URL)
	}
	for id := range t.waiting {
		if failed := t.host.void(ctx, id); failed != nil {
			err = failed
		} else {
			delete(t.waiting, id)
		}
	}
	if err == nil { // otherwise the next look tries again
		t.at = to
	}
	return err
}

// A page is a place as it was found for one call, with a Lens of its own. That costs
// little, and so the tools, the settings and the target can never be out of date.
type page struct {
	place
	Title   string
	Console bool       // it is AI Lens's own console
	WebMCP  bool       // the browser has the API
	Offered []toolInfo // through it

	host    *host
	tab     *tab
	origin  string
	caller  lens.Caller
	lens    *lens.Lens
	leftOut error // why some of the offered tools were not taken
}

// locate asks where a tab is now. The extension can tell only on a site that the person
// has granted.
func (h *host) locate(ctx context.Context, id int) (*page, error) {
	t := h.tab(id)
	t.locating.Lock()
	defer t.locating.Unlock()
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	p, err := call[page](asking, h.peer, "page.locate", map[string]int{"tab": id}, nil)
	if _, answered := errors.AsType[*fault](err); err != nil && !answered {
		return nil, fmt.Errorf("the page did not answer: %w", err)
	}
	p.host, p.tab, p.Tab = h, t, id
	p.origin, _ = origin.Of(p.URL)
	if err == nil && (!isWeb(p.URL) || p.Console) {
		err = errors.New("AI Lens works on web pages only, and never on its own")
	}
	return &p, cmp.Or(t.moveTo(ctx, p.place), err)
}

func isWeb(url string) bool {
	from, path := origin.Of(url)
	return path != "" && strings.HasPrefix(from, "http")
}

// open returns the page in a tab, with its Lens. Adjust may change how that is made.
func (h *host) open(ctx context.Context, id int, adjust ...func(*lens.Config)) (*page, error) {
	p, err := h.locate(ctx, id)
	if err != nil {
		return nil, err
	}
	s := h.settings.Load()
	cfg := lens.Config{
		Store: h.Store, Approvers: h.Approvers, Corpus: h.Corpus, OnEvent: p.tab.log.add,
		Target: fmt.Sprint("tab ", p.Tab),
		Screen: func(tool string, args any) lens.Screening { return p.screen(ctx, tool, args) },
	}
	var errs [3]error
	cfg.Policy, errs[0] = choose("policy", h.Policies, s.Policy)
	cfg.Filter, errs[1] = choose("Govern policy", h.Filters, s.Filter)
	cfg.Model, errs[2] = choose("model", h.Models, s.Model)
	for _, f := range adjust {
		f(&cfg)
	}
	l, err := lens.New(cfg)
	if err = errors.Join(append(errs[:], err)...); err != nil {
		return nil, err
	}
	l.Capture(p.URL, time.Until(s.Capture[p.origin]))
	p.caller = lens.Caller{Actor: actor, URL: p.URL}
	p.lens = l.With(p.caller)
	return p, nil
}

// openWithTools is open for Act. The other modes have no tools at all.
func (h *host) openWithTools(ctx context.Context, id int) (*page, error) {
	p, err := h.open(ctx, id)
	if err != nil {
		return nil, err
	}
	tools := slices.Concat(p.ownTools(), []lens.Tool{p.lens.PromptTool()}, p.offeredTools())
	tools = slices.DeleteFunc(tools, func(tool lens.Tool) bool { return h.switchedOff(tool.Name) })
	for i := range tools {
		tools[i] = p.bind(tools[i])
	}
	p.leftOut = p.lens.Add(tools...)
	return p, nil
}

// hold notes a request that must not outlive the place where it was made.
func (p *page) hold(ctx context.Context, res lens.Result) error {
	if res.Status != lens.AwaitingApproval {
		return nil
	}
	p.tab.mu.Lock()
	defer p.tab.mu.Unlock()
	if p.tab.at != p.place {
		return p.host.void(ctx, res.Request)
	}
	p.tab.waiting[res.Request] = true
	return nil
}

// void withdraws a request, but leaves one that has started to end by itself.
func (h *host) void(ctx context.Context, id string) error {
	ctx = context.WithoutCancel(ctx)
	req, err := h.requests.Get(ctx, id)
	if err != nil || req.State.Started() {
		return err
	}
	l, err := h.offPage(req, nil)
	if err != nil {
		return err
	}
	return l.Withdraw(ctx, id)
}

// offPage returns a Lens for a request whose page may be gone. It has no tools, so it
// can only withdraw the request, or tell how it ended.
func (h *host) offPage(req authority.Request, onEvent func(trace.Event)) (*lens.Lens, error) {
	tab, _, _ := strings.Cut(req.Target, within)
	return lens.New(lens.Config{Store: h.Store, Target: tab, OnEvent: onEvent})
}

// holds reports whether this process has watched over a request since it was made.
func (h *host) holds(id string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range h.tabs {
		t.mu.Lock()
		held := t.waiting[id]
		if t.mu.Unlock(); held {
			return true
		}
	}
	return false
}

// drop voids a request that was refused and left open, as it is when its element has
// gone. The element might be put back, and the approval must not come back with it.
func (t *tab) drop(ctx context.Context, id string, status lens.Status) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if status != lens.Refused || !t.waiting[id] {
		return nil
	}
	delete(t.waiting, id)
	return t.host.void(ctx, id)
}

// moved is told of each tab that starts or ends loading, changes its address or closes.
func (h *host) moved(ctx context.Context, in struct {
	Tab    int
	Closed bool
}, _ func(any),
) (none struct{}, _ error) {
	h.mu.Lock()
	t := h.tabs[in.Tab]
	if in.Closed {
		delete(h.tabs, in.Tab)
	}
	h.mu.Unlock()
	if t == nil {
		return none, nil
	} else if in.Closed {
		return none, t.moveTo(ctx, place{})
	}
	t.mu.Lock()
	atStake := len(t.waiting)+len(t.talking) > 0
	t.mu.Unlock()
	if !atStake {
		return none, nil
	}
	_, err := h.locate(ctx, in.Tab)
	return none, err
}

type pageInfo struct {
	place
	Title     string       `json:"title"`
	Origin    string       `json:"origin"`
	WebMCP    bool         `json:"webMCP"`
	Corpus    bool         `json:"corpus"`
	Tools     []toolInfo   `json:"tools"`
	LeftOut   *fault       `json:"leftOut,omitempty"`
	Capturing time.Time    `json:"capturing,omitzero"` // until when
	Waiting   []views.Card `json:"waiting"`
}

func (h *host) describePage(ctx context.Context, in onTab, _ func(any)) (pageInfo, error) {
	p, err := h.openWithTools(ctx, in.Tab)
	if err != nil {
		return pageInfo{}, err
	}
	info := pageInfo{place: p.place, Title: p.Title, Origin: p.origin, WebMCP: p.WebMCP, Corpus: h.Corpus != nil, LeftOut: faultOf(p.leftOut)}
	for _, tool := range p.lens.Tools() {
		info.Tools = append(info.Tools, toolInfo{tool.Name, tool.Description, tool.InputSchema})
	}
	if until := h.settings.Load().Capture[p.origin]; time.Until(until) > 0 {
		info.Capturing = until
	}
	info.Waiting, err = p.cards(ctx)
	return info, err
}
