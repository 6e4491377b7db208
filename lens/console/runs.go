package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens/internal/views"
	"github.com/ailens/ailens/trace"
)

// A page is the matches among some consecutive runs. It may be empty and still have a next.
type page struct {
	Rows     []views.Row `json:"rows"`
	Searched int         `json:"searched"`
	Newest   string      `json:"newest,omitempty"` // the first of those searched
	Next     string      `json:"next,omitempty"`   // the last of them, and the "before" of the next page
}

// runs lists runs, newest first. The store has no index of what a run was about, so it
// reads a bounded number and returns a cursor: no filter makes one call slow.
func (c *Console) runs(r *http.Request) (page, error) {
	ctx, query := r.Context(), r.URL.Query()
	mode, outcome, text := query.Get("mode"), query.Get("outcome"), strings.ToLower(strings.TrimSpace(query.Get("q")))
	found, budget := page{Next: query.Get("before")}, pageEvents
	take := func(id string) error {
		events, err := c.events(ctx, id)
		row := views.RowOf(events)
		found.Searched, found.Newest, found.Next, budget = found.Searched+1, cmp.Or(found.Newest, id), id, budget-len(events)
		if err == nil && (mode == "" || mode == string(row.Mode)) && (outcome == "" || outcome == string(row.Summary.Outcome)) &&
			strings.Contains(strings.ToLower(strings.Join([]string{row.ID, row.Title, row.Actor, row.Origin}, "\n")), text) {
			found.Rows = append(found.Rows, row)
		}
		return err
	}
	if id := strings.ToUpper(text); len(id) == len(trace.NewID()) { // a whole id needs no search
		if _, err := c.events(ctx, id); err == nil {
			err = take(id)
			found.Next = ""
			return found, err
		}
	}
	for {
		ids, err := c.authority.Runs(ctx, found.Next, pageRuns+1)
		if err != nil || len(ids) == 0 {
			found.Next = ""
			return found, err
		}
		for _, id := range ids {
			if len(found.Rows) == pageRuns || budget <= 0 {
				return found, nil
			}
			if err := take(id); err != nil && !errors.Is(err, authority.ErrUnknownRequest) { // which is: pruned meanwhile
				return page{}, err
			}
		}
	}
}

func (c *Console) events(ctx context.Context, run string) (events []trace.Event, err error) {
	for e, err := range c.authority.Events(ctx, run) {
		if err != nil {
			return nil, err
		}
		events = append(events, e)
	}
	return events, nil
}

// A runPage is a run, and its request if that was for a person to answer or to resolve.
type runPage struct {
	Run     views.Run `json:"run"`
	Request *item     `json:"request,omitempty"`
}

func (c *Console) run(r *http.Request) (runPage, error) {
	ctx, id := r.Context(), strings.ToUpper(r.PathValue("id"))
	events, err := c.events(ctx, id)
	if err != nil {
		return runPage{}, err
	}
	trusted, err := c.cfg.Approvers.Approvers()
	if err != nil {
		return runPage{}, err
	}
	shown := runPage{Run: views.RunOf(events, trusted)}
	if slices.ContainsFunc(events, needsPerson) {
		req, err := c.authority.Get(ctx, id)
		if err != nil && !errors.Is(err, authority.ErrUnknownRequest) {
			return runPage{}, err
		}
		if req.ID != "" {
			shown.Request = new(c.itemOf(ctx, req))
		}
	}
	return shown, nil
}

func needsPerson(e trace.Event) bool {
	switch e.Type {
	case trace.RequestOpened, trace.RequestJoined, trace.RequestHeld:
		return trace.DataOf[trace.Request](e).Held
	case trace.JobFinished:
		return trace.DataOf[trace.Job](e).Outcome == string(authority.OutcomeUnknown)
	}
	return false
}

// export writes one run, or all. If the store fails part-way, the closing line is
// missing and the connection is cut, so neither a browser nor a verifier takes it as whole.
func (c *Console) export(w http.ResponseWriter, r *http.Request) error {
	run := strings.ToUpper(r.URL.Query().Get("run"))
	if run != "" {
		if _, err := c.events(r.Context(), run); err != nil {
			return err
		}
	}
	w.Header().Set("Content-Type", "application/jsonl")
	if _, err := c.authority.Export(r.Context(), w, run); err != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}

func (c *Console) open(r *http.Request) ([]views.Run, error) {
	trusted, err := c.cfg.Approvers.Approvers()
	if err != nil {
		return nil, err
	}
	return readRuns(r.Body, trusted)
}
