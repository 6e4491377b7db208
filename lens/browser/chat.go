package browser

import (
	"context"
	"errors"

	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/assistant"
	"github.com/ailens/ailens/lens/internal/prompt"
	"github.com/ailens/ailens/lens/internal/views"
)

const instructions = "You help a person with the web page that they are looking at. Take a snapshot to learn the numbers of its elements."

// A question is one turn of a chat. The extension keeps the conversation, so a chat
// outlives the host.
type question struct {
	Tab          int
	Conversation *assistant.Conversation
	// Text is empty to go on with a paused turn, or with Stop to give it up.
	Text string
	Stop bool
	// Element or Request, from DevTools, takes the place of the page as the subject.
	Element *assistant.Element
	Request *assistant.Request
}

type reply struct {
	assistant.Reply
	Conversation *assistant.Conversation `json:"conversation"`
	// Fresh says that the subject is of another origin, and so nothing was carried over.
	Fresh   bool        `json:"fresh,omitempty"`
	About   string      `json:"about"`
	Card    *views.Card `json:"card,omitempty"`
	Inspect *views.Run  `json:"run,omitempty"`
	Error   *fault      `json:"error,omitempty"`
}

func (h *host) ask(ctx context.Context, q question, update func(any)) (r reply, err error) {
	p, err := h.openWithTools(ctx, q.Tab)
	if err != nil {
		return r, err
	}
	c := q.Conversation
	if q.Text != "" {
		if c, err = p.about(ctx, q); err != nil {
			return r, err
		}
	} else if c == nil {
		return r, errors.New("the question is empty")
	}
	if id := c.Waiting(); id != "" {
		_, err := h.request(ctx, id)
		if err == nil && (q.Stop || q.Text != "") { // the paused turn is given up
			err = h.void(ctx, id)
		}
		if err != nil && !errors.Is(err, lens.ErrRefused) {
			return r, err
		}
	}
	defer p.follow(c)()

	a := assistant.New(p.lens, &assistant.Options{Instructions: instructions, Caller: p.caller})
	switch watch := func(u assistant.Update) { update(u) }; {
	case q.Stop:
		r.State, err = assistant.Stopped, a.Stop(ctx, c)
	case q.Text == "":
		r.Reply, err = a.Continue(ctx, c, watch)
	default:
		r.Reply, err = a.Ask(ctx, c, q.Text, watch)
	}
	r.Conversation, r.Fresh, r.About, r.Error = c, q.Conversation != nil && c != q.Conversation, c.Context().Title, faultOf(err)
	r.Inspect = h.runOf(r.Run)
	for _, call := range r.Calls {
		if err := p.tab.drop(ctx, call.Request, call.Status); err != nil {
			return r, err
		}
	}
	r.Card, err = p.cardFor(context.WithoutCancel(ctx), r.Waiting)
	return r, err
}

// about returns the conversation for a new question.
func (p *page) about(ctx context.Context, q question) (*assistant.Conversation, error) {
	var subject assistant.Context
	switch {
	case q.Element != nil:
		q.Element.PageURL = p.URL
		subject = assistant.ElementContext(*q.Element)
	case q.Request != nil:
		q.Request.PageURL = p.URL
		subject = assistant.RequestContext(*q.Request)
	default:
		content, err := p.read(ctx)
		if err != nil {
			return nil, err
		}
		// The conversation is stored, and no model's context holds more.
		const most = 64 << 10
		content.Text, _ = prompt.Cut(content.Text, most)
		content.Selection, _ = prompt.Cut(content.Selection, most)
		subject = assistant.PageContext(content)
	}
	return q.Conversation.About(subject)
}

// follow tells a conversation where its tab is, until the function that it returns is called.
func (p *page) follow(c *assistant.Conversation) (stop func()) {
	p.tab.mu.Lock()
	defer p.tab.mu.Unlock()
	c.Navigate(p.tab.at.URL)
	p.tab.talking[c] = true
	return func() {
		p.tab.mu.Lock()
		defer p.tab.mu.Unlock()
		delete(p.tab.talking, c)
	}
}
