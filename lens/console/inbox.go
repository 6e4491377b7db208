package console

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens/internal/views"
	"github.com/ailens/ailens/trace"
)

// An item is a request's card, and what can be done with it here.
type item struct {
	Card     views.Card `json:"card"`
	Stamp    string     `json:"stamp"`
	Editable bool       `json:"editable"`
	Note     string     `json:"note,omitempty"`
}

// stampOf changes whenever a request's card does.
func stampOf(req authority.Request) string {
	return fmt.Sprint(req.State, " ", len(req.Grants), len(req.Quorums), req.Expires.UnixMicro())
}

func (c *Console) itemOf(ctx context.Context, req authority.Request) item {
	editable := c.cfg.Approver != nil && c.cfg.Editor != nil && req.State == authority.Pending && c.cfg.Editor.CanEdit(ctx, req)
	return item{views.CardOf(req), stampOf(req), editable, c.noteOn(ctx, req)}
}

// noteOn says why a request that someone has approved is still pending.
func (c *Console) noteOn(ctx context.Context, req authority.Request) string {
	switch {
	case req.State != authority.Pending:
		return ""
	case len(req.Grants) > 0:
		return "The approvals so far are not enough. It needs more approvers, or members of its groups."
	}
	for e, err := range c.authority.Events(ctx, req.ID) {
		if err == nil && e.Type == trace.GrantDiscarded {
			return "An earlier approval did not count: the host does not trust its key, or it lapsed."
		}
	}
	return ""
}

// news is how the inbox differs from what a page has.
type news struct {
	Items    []item   `json:"items"`
	Gone     []string `json:"gone"` // no longer in the store
	More     bool     `json:"more"` // others wait behind these
	ReadOnly bool     `json:"readOnly"`
}

// inbox takes the stamps of the cards that a page has, and may wait for news.
func (c *Console) inbox(r *http.Request) (news, error) {
	page, err := decode[struct {
		Known map[string]string `json:"known"`
		Wait  bool              `json:"wait"`
	}](r)
	if err != nil {
		return news{}, err
	}
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	if !page.Wait {
		// An unused approval can be revoked and an unknown outcome resolved, so those of late runs are news too.
		latest, err := c.authority.Runs(ctx, "", pageRuns)
		if err != nil {
			return news{}, err
		}
		slices.Reverse(latest)
		return c.news(ctx, page.Known, latest)
	}
	changed, err := c.cfg.Store.Watch(ctx, "")
	if err != nil {
		return news{}, err
	}
	for deadline := time.Now().Add(longestWait); ; time.Sleep(settle) {
		found, err := c.news(ctx, page.Known, nil)
		if err != nil || found.Items != nil || found.Gone != nil || time.Now().After(deadline) {
			return found, err
		}
		select {
		case <-changed:
		case <-time.After(recheck):
		case <-ctx.Done():
			return news{}, ctx.Err()
		}
	}
}

func (c *Console) news(ctx context.Context, known map[string]string, latest []string) (news, error) {
	found := news{ReadOnly: c.cfg.Approver == nil}
	seen, size := map[string]bool{}, 0
	add := func(req authority.Request) {
		if seen[req.ID] = true; known[req.ID] != stampOf(req) && size < inboxBytes {
			found.Items, size = append(found.Items, c.itemOf(ctx, req)), size+len(req.Args)
		}
	}
	for req, err := range c.authority.Pending(ctx) {
		if err != nil {
			return news{}, err
		}
		if found.More = len(seen) == inboxRequests; found.More {
			break
		}
		add(req)
	}
	for _, id := range append(slices.Sorted(maps.Keys(known)), latest...) {
		if seen[id] {
			continue
		}
		_, shown := known[id]
		switch req, err := c.authority.Get(ctx, id); {
		case errors.Is(err, authority.ErrUnknownRequest):
			if seen[id] = true; shown {
				found.Gone = append(found.Gone, id)
			}
		case err != nil:
			return news{}, err
		case shown || req.State == authority.Approved || req.State == authority.OutcomeUnknown:
			add(req)
		}
	}
	return found, nil
}

// reply answers a request, and returns it as it then stands, followed by its edit if
// that was the answer.
func (c *Console) reply(r *http.Request) ([]item, error) {
	if c.cfg.Approver == nil {
		return nil, failure{http.StatusForbidden, "this console is read-only"}
	}
	body, err := decode[struct {
		Digest    string          `json:"digest"`
		Reason    string          `json:"reason"`
		Arguments string          `json:"arguments"` // as typed, so that admission alone parses them
		Outcome   authority.State `json:"outcome"`
		Note      string          `json:"note"`
	}](r)
	if err != nil {
		return nil, err
	}
	ctx, id := r.Context(), r.PathValue("id")
	switch r.PathValue("reply") {
	case "approve":
		err = c.cfg.Approver.Approve(ctx, id, body.Digest)
	case "reject":
		err = c.cfg.Approver.Reject(ctx, id, body.Reason)
	case "revoke":
		err = c.cfg.Approver.Revoke(ctx, id)
	case "resolve":
		if body.Outcome != authority.Completed && body.Outcome != authority.Failed {
			return nil, failure{http.StatusBadRequest, "the outcome is completed or failed"}
		}
		err = c.cfg.Approver.Resolve(ctx, id, body.Outcome, body.Note)
	case "edit":
		err = c.edit(ctx, id, body.Arguments)
	default:
		err = failure{http.StatusNotFound, "a request can be approved, rejected, revoked, edited or resolved"}
	}
	var items []item
	for err == nil && id != "" {
		var req authority.Request
		if req, err = c.authority.Get(ctx, id); err == nil {
			items, id = append(items, c.itemOf(ctx, req)), req.ReplacedBy
		}
	}
	return items, err
}

func (c *Console) edit(ctx context.Context, id, arguments string) error {
	req, err := c.authority.Get(ctx, id)
	switch {
	case err != nil:
		return err
	case !req.State.Open():
		return failure{http.StatusConflict, "the request is already " + string(req.State)}
	case c.cfg.Editor == nil || !c.cfg.Editor.CanEdit(ctx, req):
		return failure{http.StatusForbidden, "this request cannot be edited here; reject it with a reason instead"}
	}
	_, err = c.cfg.Editor.Edit(ctx, id, []byte(arguments))
	return err
}
