package views

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/trace"
)

// A Row is a run as a list shows it.
type Row struct {
	ID         string        `json:"id"`
	Mode       lens.Mode     `json:"mode"`
	Title      string        `json:"title"` // the tool, or the command
	Actor      string        `json:"actor,omitempty"`
	Origin     string        `json:"origin,omitempty"`
	DurationMs *float64      `json:"durationMs"` // from its first event to its last
	Summary    trace.Summary `json:"summary"`
}

// RowOf summarises one run's events.
func RowOf(events []trace.Event) Row {
	if len(events) == 0 {
		return Row{}
	}
	first, last := events[0], events[len(events)-1]
	row := Row{ID: first.Run, Mode: lens.ModeOf(first), DurationMs: elapsed(first, last)}
	for _, e := range events {
		switch row.Summary.Add(e); e.Type {
		case trace.ProposalReceived:
			proposal := trace.DataOf[trace.Proposal](e)
			row.Actor, row.Origin = proposal.Actor, proposal.Origin
		case trace.RequestOpened: // a host that uses authority alone records no proposal
			request := trace.DataOf[trace.Request](e)
			row.Actor, row.Origin = request.Actor, request.Origin
		case trace.UnderstandStarted, trace.ExploreStarted, trace.TurnStarted:
			intent := trace.DataOf[trace.Intent](e)
			row.Title, row.Origin = intent.Command, intent.Origin
		}
	}
	row.Title = cmp.Or(row.Summary.Tool, row.Title, untitled[first.Type], "(no tool)")
	return row
}

// elapsed is nil unless both events have a time, by one clock. In a bare array some may
// have none, and some may count from the page's loading rather than from 1970.
func elapsed(from, to trace.Event) *float64 {
	const earliestDate = 2000
	if from.Time.IsZero() || to.Time.IsZero() || (from.Time.Year() < earliestDate) != (to.Time.Year() < earliestDate) {
		return nil
	}
	return new(float64(max(to.Time.Sub(from.Time), 0).Microseconds()) / 1000)
}

var untitled = map[string]string{
	trace.ExploreStarted: "search", trace.GovernStarted: "AI origin", trace.TurnStarted: "assistant's turn",
	trace.StorePruned: "pruning",
}

// A Run is all that a page shows of one run.
type Run struct {
	Row
	Verification Verification `json:"verification"`
	// Sections are those of [lens.Inspect], but for the trace, which is Steps.
	Sections []Field `json:"sections"`
	Steps    []Step  `json:"steps"`
}

// A Verification says how far a run can be believed.
type Verification struct {
	Status string `json:"status"` // "anchored", "consistent", "untrusted", "unverified" or "invalid"
	Detail string `json:"detail"`
}

// A Step is one line of a timeline.
type Step struct {
	Type     string   `json:"type"`
	Count    int      `json:"count"`
	OffsetMs *float64 `json:"offsetMs"` // from the run's first event
	Note     string   `json:"note,omitempty"`
	Raw      []string `json:"raw"` // its events, as an export has them
}

// RunOf returns the data of runView in run.js. It verifies the events, and checks
// the approvals that were used against the trusted keys, if there are any.
func RunOf(events []trace.Event, trusted authority.Approvers) Run {
	if len(events) == 0 {
		return Run{}
	}
	run := Run{Row: RowOf(events), Verification: verify(events, trusted)}
	sections := lens.Inspect(events).Sections
	run.Steps = stepsOf(sections.Trace)
	sections.Trace = nil
	var byName map[string]json.RawMessage
	text, _ := json.Marshal(sections) // they were read from JSON
	_ = json.Unmarshal(text, &byName)
	for name := range strings.FieldsSeq("intent evidence policy decision authority execution runtime result") {
		if section := byName[name]; section != nil {
			run.Sections = append(run.Sections, fieldOf(name, section, new(maxFields), 0))
		}
	}
	return run
}

// Timeline returns the data of timeline in run.js. The events may be of several runs.
func Timeline(events []trace.Event) []Step {
	if len(events) == 0 {
		return nil
	}
	return stepsOf(lens.Inspect(events).Sections.Trace)
}

func stepsOf(section *lens.TraceSection) (steps []Step) {
	events := section.Raw
	for _, step := range section.Steps {
		shown := Step{Type: step.Type, Count: step.Count, OffsetMs: elapsed(section.Raw[0], events[0]), Note: noteOn(events[0])}
		for _, e := range events[:step.Count] {
			shown.Raw = append(shown.Raw, strings.TrimSpace(string(e.AppendLine(nil))))
		}
		steps, events = append(steps, shown), events[step.Count:]
	}
	return steps
}

func verify(events []trace.Event, trusted authority.Approvers) Verification {
	if events[0].Run == "" && events[0].Hash == "" {
		return Verification{"unverified", "A bare array of events has no chain to check."}
	}
	if err := trace.VerifyEvents(events, authority.CheckSignature); err != nil {
		return Verification{"invalid", err.Error()}
	}
	const whole = "The chain is unbroken, and nothing ran without the right to."
	if len(trusted) == 0 || !slices.ContainsFunc(events, func(e trace.Event) bool { return e.Type == trace.GrantConsumed }) {
		return Verification{"consistent", whole + " Whoever can write the trace could still have made it up."}
	}
	if trace.VerifyEvents(events, trusted.Check) != nil {
		return Verification{"untrusted", "The chain is unbroken, but its approval is not from a key that is trusted here."}
	}
	return Verification{"anchored", whole + " Its approval is signed by a trusted key."}
}

// noteOn picks the few words of an event's data that a reader would look for first.
func noteOn(e trace.Event) string {
	d := trace.DataOf[struct {
		Refusal string `json:"refusal"`
		By      string `json:"by"`
		Subject string `json:"subject"`
		Outcome string `json:"outcome"`
		Class   string `json:"class"`
		Action  string `json:"action"`
		Stage   string `json:"stage"`
		Level   string `json:"level"`
		Model   string `json:"model"`
		trace.Budgets
	}](e)
	if n := len(d.Digests); n == 1 {
		return "1 budget"
	} else if n > 1 {
		return fmt.Sprint(n, " budgets")
	}
	note := cmp.Or(d.Refusal, d.Outcome, d.Class, d.Action, d.Stage, d.Level, d.Model)
	if by := cmp.Or(d.By, d.Subject); by != "" {
		return strings.TrimSpace(fmt.Sprintf("%s by %s", note, by))
	}
	return note
}
