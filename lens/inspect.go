package lens

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/ailens/ailens/trace"
)

// A Mode is one of the four things that a Lens does.
type Mode string

// The modes.
const (
	ModeUnderstand Mode = "understand"
	ModeExplore    Mode = "explore"
	ModeGovern     Mode = "govern"
	ModeAct        Mode = "act" // a call, or an assistant's turn
)

// ModeOf returns the mode of the run that an event begins.
func ModeOf(first trace.Event) Mode {
	switch mode := Mode(strings.TrimSuffix(first.Type, ".started")); mode {
	case "prompt", "session.create", "capability.inspect": // a panel's bare events
		return ModeUnderstand
	case ModeUnderstand, ModeExplore, ModeGovern:
		return mode
	}
	return ModeAct
}

// An Inspection is one run, laid out for a person who asks what happened and why.
type Inspection struct {
	Run      string   `json:"run"`
	Mode     Mode     `json:"mode"`
	Sections Sections `json:"sections"`
}

// Sections are nil where they do not apply. Each Content is there only if the run
// was captured.
type Sections struct {
	Intent    *IntentSection    `json:"intent,omitempty"`
	Evidence  *EvidenceSection  `json:"evidence,omitempty"`
	Policy    *PolicySection    `json:"policy,omitempty"`
	Decision  *DecisionSection  `json:"decision,omitempty"`
	Authority *AuthoritySection `json:"authority,omitempty"`
	Execution *trace.Job        `json:"execution,omitempty"`
	Runtime   *RuntimeSection   `json:"runtime,omitempty"`
	Result    *ResultSection    `json:"result,omitempty"`
	Trace     *TraceSection     `json:"trace,omitempty"`
}

// The sections.
type (
	// IntentSection is what was asked for.
	IntentSection struct {
		trace.Intent
		Items     int              `json:"items,omitempty"`
		Proposal  *trace.Proposal  `json:"proposal,omitempty"`
		Admission *trace.Admission `json:"admission,omitempty"`
		Content   json.RawMessage  `json:"content,omitempty"`
	}
	// EvidenceSection is the sources used and excluded, or what is known of items' origin.
	EvidenceSection struct {
		*trace.Retrieval
		Items   []trace.Provenance `json:"items,omitempty"`
		Content json.RawMessage    `json:"content,omitempty"`
	}
	// PolicySection identifies the policy. It is empty if there was none.
	PolicySection struct {
		Version string `json:"version,omitempty"`
		Digest  string `json:"digest,omitempty"`
	}
	// DecisionSection is the latest decision on a call, or the strictest on some items.
	DecisionSection struct {
		Class       string               `json:"class"`
		Action      string               `json:"action,omitempty"`
		Reasons     []string             `json:"reasons,omitempty"`
		Withheld    int                  `json:"withheld,omitempty"`
		Limitations []string             `json:"limitations,omitempty"`
		Items       []trace.Presentation `json:"items,omitempty"`
	}
	// AuthoritySection is the request for the exact effect, and who granted it.
	AuthoritySection struct {
		trace.Request
		Arguments json.RawMessage `json:"arguments,omitempty"` // content
		Grants    []GrantUse      `json:"grants,omitempty"`
		Refusals  []trace.Refusal `json:"refusals,omitempty"`
	}
	// GrantUse is a grant, and whether it has been spent.
	GrantUse struct {
		ID        string    `json:"id"`
		Subject   string    `json:"subject"`
		Expires   time.Time `json:"expires"`
		Consumed  bool      `json:"consumed"`
		Discarded bool      `json:"discarded,omitempty"`
	}
	// RuntimeSection is the model, and what was measured of its last prompt. It names no provider if
	// none could be reached.
	RuntimeSection struct {
		*trace.Runtime
		Prompts int `json:"prompts"`
		trace.Timings
	}
	// ResultSection is how the run stands.
	ResultSection struct {
		trace.Ending
		OutputBytes int             `json:"outputBytes,omitempty"`
		Answer      string          `json:"answer,omitempty"` // content
		Content     json.RawMessage `json:"content,omitempty"`
	}
	// TraceSection is the events, causes before their effects.
	TraceSection struct {
		Steps []Step        `json:"steps"`
		Raw   []trace.Event `json:"raw"`
	}
	// A Step is an event, or a stretch of a stream's chunks.
	Step struct {
		Seq      int     `json:"seq"`
		Type     string  `json:"type"`
		Cause    int     `json:"cause,omitempty"`
		OffsetMs float64 `json:"offsetMs"` // from the start of the run
		Count    int     `json:"count"`
	}
)

// Inspect projects one run's events. It reads nothing else, so a live run and its
// export look the same. It does not verify them.
func Inspect(events []trace.Event) Inspection {
	if len(events) == 0 {
		return Inspection{}
	}
	in := Inspection{Run: events[0].Run, Mode: ModeOf(events[0])}
	s := &in.Sections
	s.Intent, s.Trace = new(IntentSection), &TraceSection{Raw: slices.Clone(events)}
	var summary trace.Summary
	var result ResultSection
	var answer strings.Builder
	for _, e := range events {
		summary.Add(e)
		s.Trace.add(e, events[0].Time)
		s.addIntent(e)
		s.addJudgement(e, in.Mode)
		s.addAuthority(e)
		s.addRuntime(e)
		switch e.Type {
		case trace.PromptStarted:
			if in.Mode != ModeUnderstand || Command(s.Intent.Command) == Summarize {
				answer.Reset() // the last prompt gives the answer
			} else if answer.Len() > 0 {
				answer.WriteString("\n\n")
			}
		case trace.PromptChunk:
			answer.WriteString(contentOf[struct{ Text string }](e).Text)
		case trace.JobFinished:
			result.OutputBytes, result.Content = trace.DataOf[trace.Job](e).OutputBytes, e.Content
		case trace.RunFinished:
			result.Ending, result.Content = trace.DataOf[trace.Ending](e), e.Content
		}
	}
	if s.Runtime != nil {
		s.Runtime.Timings = summary.Timings
	}
	if result.Outcome, result.Answer = string(summary.Outcome), answer.String(); result.Outcome != "" {
		s.Result = &result
	}
	return in
}

func contentOf[T any](e trace.Event) (content T) {
	_ = json.Unmarshal(e.Content, &content) // there is none without capture
	return content
}

// ensure returns a section, having made it if need be.
func ensure[T any](section **T) *T {
	*section = cmp.Or(*section, new(T))
	return *section
}

func (t *TraceSection) add(e trace.Event, start time.Time) {
	if n := len(t.Steps); n > 0 && t.Steps[n-1].Type == e.Type && (e.Type == trace.PromptChunk || e.Type == trace.DownloadProgress) {
		t.Steps[n-1].Count++
		return
	}
	t.Steps = append(t.Steps, Step{e.Seq, e.Type, e.Cause, float64(e.Time.Sub(start).Microseconds()) / 1000, 1})
}

func (s *Sections) addIntent(e trace.Event) {
	switch intent := s.Intent; e.Type {
	case trace.UnderstandStarted, trace.ExploreStarted, trace.TurnStarted:
		intent.Intent, intent.Content = trace.DataOf[trace.Intent](e), e.Content
	case trace.GovernStarted:
		intent.Items = trace.DataOf[trace.Governing](e).Items
	case trace.ProposalReceived:
		intent.Proposal = cmp.Or(intent.Proposal, new(trace.DataOf[trace.Proposal](e)))
	case trace.AdmissionPassed, trace.AdmissionRefused:
		if intent.Admission == nil { // later ones are repeats
			intent.Admission, intent.Content = new(trace.DataOf[trace.Admission](e)), e.Content
		}
	}
}

var classes = []string{"deny", "require-approval", "transform", "allow", "unknown", ""}

func (s *Sections) addJudgement(e trace.Event, mode Mode) {
	switch e.Type {
	case trace.EvidenceRetrieved:
		s.Evidence = &EvidenceSection{Retrieval: new(trace.DataOf[trace.Retrieval](e)), Content: e.Content}
	case trace.GovernEvidence:
		found, decision := trace.DataOf[trace.Provenance](e), ensure(&s.Decision)
		ensure(&s.Evidence).Items = append(ensure(&s.Evidence).Items, found)
		decision.Limitations = slices.Compact(slices.Sorted(slices.Values(append(decision.Limitations, found.Limitations...))))
	case trace.GovernPresented:
		ensure(&s.Decision).Items = append(ensure(&s.Decision).Items, trace.DataOf[trace.Presentation](e))
	case trace.PolicyDecided:
		d, section := trace.DataOf[trace.Decision](e), ensure(&s.Decision)
		s.Policy = &PolicySection{d.Version, d.Policy}
		if mode != ModeGovern || slices.Index(classes, d.Class) < slices.Index(classes, section.Class) {
			section.Class, section.Action, section.Reasons, section.Withheld = d.Class, d.Action, d.Reasons, d.Withheld
			if captured := contentOf[struct{ Reasons []string }](e).Reasons; captured != nil {
				section.Reasons, section.Withheld = captured, 0
			}
		}
	}
}

func (s *Sections) addAuthority(e trace.Event) {
	if e.Type == trace.RequestOpened {
		arguments := contentOf[struct{ Arguments json.RawMessage }](e).Arguments
		s.Authority = &AuthoritySection{Request: trace.DataOf[trace.Request](e), Arguments: arguments}
	}
	if s.Authority == nil {
		return
	}
	switch a := s.Authority; e.Type {
	case trace.RequestGranted:
		g := trace.DataOf[trace.Grant](e)
		a.Grants = append(a.Grants, GrantUse{ID: g.ID, Subject: g.Subject, Expires: g.Expires})
	case trace.GrantConsumed, trace.GrantDiscarded:
		for i, g := range a.Grants {
			if slices.Contains(trace.DataOf[trace.Grants](e).IDs, g.ID) {
				a.Grants[i].Consumed, a.Grants[i].Discarded = e.Type == trace.GrantConsumed, e.Type == trace.GrantDiscarded
			}
		}
	case trace.CallRefused, trace.RequestClosed:
		a.Refusals = append(a.Refusals, trace.DataOf[trace.Refusal](e))
	case trace.JobLeased, trace.JobStarted, trace.JobFinished:
		s.Execution = new(trace.DataOf[trace.Job](e))
	}
}

func (s *Sections) addRuntime(e trace.Event) {
	switch e.Type {
	case trace.InspectStarted, trace.SessionStarted:
		ensure(&s.Runtime)
	case trace.InspectFinished:
		ensure(&s.Runtime).Runtime = new(trace.DataOf[trace.Runtime](e))
	case trace.PromptStarted:
		ensure(&s.Runtime).Prompts++
	}
}
