package lens

import (
	"cmp"
	"context"
	"slices"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/policy/aiorigin"
	"github.com/ailens/ailens/trace"
)

// Governed is the outcome of [Lens.Govern].
type Governed struct {
	Verdicts []aiorigin.Verdict // one for each item, in order
	Run      Run                `json:"-"`
}

// Presentations returns what to apply, as [aiorigin.Page.Apply] or a browser takes it.
func (g Governed) Presentations() []aiorigin.Presentation {
	all := make([]aiorigin.Presentation, len(g.Verdicts))
	for i, v := range g.Verdicts {
		all[i] = v.Presentation
	}
	return all
}

// Govern decides how content is shown, by [Config.Filter], and records that as
// one run. An item without a URL takes the caller's.
//
// An item that cannot be judged has its own [aiorigin.Verdict.Err]. The error
// here means that ctx ended or the run was not recorded.
func (l *Lens) Govern(ctx context.Context, items ...aiorigin.Item) (Governed, error) {
	items = slices.Clone(items)
	for i := range items {
		items[i].URL = cmp.Or(items[i].URL, l.caller.URL)
	}
	var g Governed
	started := trace.Draft{Type: trace.GovernStarted, Data: trace.Governing{Items: len(items)}}
	run, err := l.Trace(ctx, started, func(ctx context.Context) (trace.Ending, error) {
		if g.Verdicts = l.filter.Judge(ctx, items...); ctx.Err() != nil {
			return trace.Ending{}, context.Cause(ctx)
		}
		here, _ := origin.Of(l.caller.URL)
		for i, v := range g.Verdicts {
			for _, e := range governEvents(i, items[i], v) {
				// Capture is granted for an origin, and an item may come from another.
				if v.Origin != here && l.caller.Capture <= 0 {
					e.Content = nil
				}
				trace.Record(ctx, e)
			}
		}
		return trace.Ending{}, nil
	})
	if g.Run = run; err != nil {
		g.Verdicts = nil
	}
	return g, err
}

func governEvents(i int, item aiorigin.Item, v aiorigin.Verdict) []trace.Draft {
	found := trace.Provenance{
		Item: i, Kind: v.Kind, Origin: origin.Public(v.Origin),
		Level: string(v.Level), Credential: string(v.Credential), Limitations: v.Limitations,
	}
	for _, s := range v.Signals {
		found.Signals = append(found.Signals, trace.Signal(s))
	}
	item.Image = nil // even a captured trace is no place for the file
	seen := struct {
		Item   aiorigin.Item `json:"item"`
		Signer string        `json:"signer,omitempty"`
	}{item, v.Signer}
	told := struct {
		Note  string `json:"note,omitempty"`
		Error string `json:"error,omitempty"`
	}{Note: v.Presentation.Note}
	if v.Err != nil {
		told.Error = v.Err.Error()
	}
	shown := trace.Presentation{Item: i, Action: v.Presentation.Action, Fallback: v.Decision.Class == policy.Unknown, Failed: v.Err != nil}
	return []trace.Draft{
		{Type: trace.GovernEvidence, Data: found, Content: seen},
		{Type: trace.PolicyDecided, Data: recorded(v.Decision), Content: authority.Details{Reasons: v.Decision.Reasons}},
		{Type: trace.GovernPresented, Data: shown, Content: told},
	}
}
