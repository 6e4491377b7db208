package assistant

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/trace"
)

// ErrOpaque is the error for a context whose origin cannot be told from any other.
var ErrOpaque = errors.New("a conversation cannot be about something with an opaque origin")

const (
	formatVersion = 1
	maxHistory    = 100 // exchanges
)

// A Conversation is about things of one origin. As JSON it holds all that is needed
// to go on after a restart, a paused turn included. Its methods are safe for
// concurrent use.
type Conversation struct {
	mu    sync.Mutex
	saved saved

	cancel context.CancelFunc // of the turn under way
	idle   chan struct{}      // closed when that has ended
}

type saved struct {
	Version      int        `json:"v"`
	Conversation string     `json:"id"`
	Origin       string     `json:"origin"`
	URL          string     `json:"url"` // where the page is now
	Context      Context    `json:"context,omitzero"`
	History      []Exchange `json:"history,omitempty"`
	Learned      []string   `json:"skills,omitempty"`
	Paused       *progress  `json:"turn,omitempty"`
	// Local is set once calls were made for a model that is not remote. Their results
	// may hold what only such a model may see, and so may the answers from them.
	Local bool `json:"local,omitempty"`
	// Left is set when the page leaves the origin in a turn, even if it comes back.
	Left bool `json:"left,omitempty"`
}

// An Exchange is a question and its answer.
type Exchange struct {
	Question string `json:"question"`
	Answer   string `json:"answer"`
}

// NewConversation starts a conversation for a host that has no pages.
func NewConversation() *Conversation {
	return &Conversation{saved: saved{Version: formatVersion, Conversation: trace.NewID()}}
}

// About returns a conversation about a thing: c itself, if that is bound to the
// thing's origin, and otherwise a new one that carries nothing over. Any turn of c
// then makes no more calls. c may be nil.
func (c *Conversation) About(thing Context) (*Conversation, error) {
	from, _ := origin.Of(thing.URL)
	if !origin.Comparable(from) {
		return nil, ErrOpaque
	}
	if c == nil || c.Origin() != from {
		c.leave()
		c = NewConversation()
		c.saved.Origin = from
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.saved.Context, c.saved.URL = thing, thing.URL
	return c, nil
}

// Navigate says where the page is now. Its route decides which tools are offered.
// Another origin ends the turn, and keeps from the model any result still to come.
func (c *Conversation) Navigate(url string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.saved.URL = url
	c.saved.Left = c.saved.Left || c.saved.away()
}

func (c *Conversation) leave() {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.saved.Left = true
	}
}

func (s *saved) away() bool {
	now, _ := origin.Of(s.URL)
	return now != s.Origin
}

func (c *Conversation) snapshot() saved {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.saved
}

// ID returns the conversation's id, which labels its requests.
func (c *Conversation) ID() string { return c.snapshot().Conversation }

// Origin returns the origin that it is bound to, or "" for a host without pages.
func (c *Conversation) Origin() string { return c.snapshot().Origin }

// Context returns what it is about now.
func (c *Conversation) Context() Context { return c.snapshot().Context }

// History returns its last hundred exchanges.
func (c *Conversation) History() []Exchange { return slices.Clone(c.snapshot().History) }

// Waiting returns the id of the request on which its turn is paused, or "".
func (c *Conversation) Waiting() string {
	if paused := c.snapshot().Paused; paused != nil {
		return paused.Waiting
	}
	return ""
}

// MarshalJSON implements [json.Marshaler].
func (c *Conversation) MarshalJSON() ([]byte, error) { return json.Marshal(c.snapshot()) }

// UnmarshalJSON implements [json.Unmarshaler].
func (c *Conversation) UnmarshalJSON(data []byte) error {
	var s saved
	if err := json.Unmarshal(data, &s); err != nil {
		return err
	}
	switch {
	case s.Version != formatVersion:
		return fmt.Errorf("the conversation has format version %d, and this release reads version %d", s.Version, formatVersion)
	case s.Origin == origin.Opaque:
		return ErrOpaque
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.saved = s
	return nil
}

// begin gives t the conversation as it stands, and keeps other turns out until end.
func (c *Conversation) begin(ctx context.Context, t *turn) (context.Context, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cancel != nil {
		return nil, ErrBusy
	}
	ctx, c.cancel = context.WithCancel(ctx)
	c.idle = make(chan struct{})
	t.saved, t.Learned = c.saved, slices.Clone(c.saved.Learned)
	if c.saved.Paused != nil {
		t.progress = *c.saved.Paused
		t.Calls = slices.Clone(t.Calls)
	}
	return ctx, nil
}

// relock starts a new turn's watch on the origin from where the page is now.
func (c *Conversation) relock() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.saved.Left = c.saved.away()
}

func (c *Conversation) end(t *turn, paused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.saved.History, c.saved.Learned, c.saved.Local, c.saved.Paused = t.History, t.Learned, t.Local, nil; paused {
		c.saved.Paused = new(t.progress)
	}
	c.cancel()
	c.cancel = nil
	close(c.idle)
}

// interrupt ends the turn under way, if there is one, and waits for it.
func (c *Conversation) interrupt(ctx context.Context) error {
	c.mu.Lock()
	cancel, idle := c.cancel, c.idle
	c.mu.Unlock()
	if cancel == nil {
		return nil
	}
	cancel()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
