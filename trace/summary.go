package trace

import (
	"cmp"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"time"
)

// A Summary is a projection of events: the same whether they are live or replayed.
// The zero value is that of no events.
type Summary struct {
	Events  int       `json:"events"`
	Started time.Time `json:"started,omitzero"`
	Tool    string    `json:"tool,omitempty"`
	// Outcome is how things stand after the latest event: the state of a request,
	// how a prompt or a run ended, or the name of a refusal.
	Outcome Outcome `json:"outcome"`

	Timings

	request Request
	grants  []Grant
}

// Timings are of the latest session and the latest prompt, in milliseconds. One that
// was not measured is nil.
type Timings struct {
	SessionCreateMs *float64 `json:"sessionCreateMs"`
	FirstChunkMs    *float64 `json:"firstChunkMs"`
	TotalPromptMs   *float64 `json:"totalPromptMs"`
}

// An Outcome is empty, and null in JSON, until there is one.
type Outcome string

// MarshalJSON implements [encoding/json.Marshaler].
func (o Outcome) MarshalJSON() ([]byte, error) {
	if o == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(o))
}

// Add takes the next event into account.
func (s *Summary) Add(e Event) {
	if s.Events++; s.Events == 1 {
		s.Started = e.Time
	}
	switch e.Type {
	case AdmissionPassed:
		s.Tool = DataOf[Admission](e).Tool
	case AdmissionRefused:
		s.Tool, s.Outcome = DataOf[Admission](e).Tool, "not-admitted"
	case RequestOpened:
		s.request, s.grants = DataOf[Request](e), nil
		if s.Tool, s.Outcome = s.request.Tool, "allowed"; s.request.Held {
			s.Outcome = "awaiting-approval"
		}
	case RequestHeld:
		s.Outcome = "awaiting-approval"
	case StorePruned:
		s.Outcome = "pruned"
	case RequestGranted:
		if s.grants = append(s.grants, DataOf[Grant](e)); s.request.ApprovedBy(s.grants) {
			s.Outcome = "approved"
		}
	case GrantDiscarded:
		if s.grants = DataOf[Grants](e).removeFrom(s.grants); !s.request.ApprovedBy(s.grants) {
			s.Outcome = "awaiting-approval"
		}
	case GovernStarted:
		s.Outcome = "governed"
	case JobStarted:
		s.Outcome = "running"
	case JobFinished:
		s.Outcome = Outcome(DataOf[Job](e).Outcome)
	case RequestClosed:
		s.Outcome = Outcome(DataOf[Refusal](e).Name)
	case SessionStarted:
		s.SessionCreateMs = nil
	case SessionFailed:
		s.SessionCreateMs, s.Outcome = nil, "failed"
	case SessionFinished:
		s.SessionCreateMs = measured(e, "durationMs")
	case PromptStarted:
		s.Outcome, s.FirstChunkMs, s.TotalPromptMs = "running", nil, nil
	case PromptChunk:
		if s.FirstChunkMs == nil {
			s.FirstChunkMs = measured(e, "elapsedMs")
		}
	case PromptFinished:
		s.Outcome = Outcome(DataOf[PromptEnd](e).Outcome)
		s.FirstChunkMs, s.TotalPromptMs = cmp.Or(measured(e, "timeToFirstChunkMs"), s.FirstChunkMs), measured(e, "totalMs")
	case RunFinished:
		s.Outcome = Outcome(DataOf[Ending](e).Outcome)
	case Cleared:
		*s = Summary{Events: 1, Started: e.Time}
	case CallRefused:
		if s.request.Digest == "" { // otherwise the request outlives the attempt
			s.Outcome = Outcome(DataOf[Refusal](e).Name)
		}
	}
}

// measured returns a timing from an event's data, if it is there as a number.
func measured(e Event, name string) (ms *float64) {
	if json.Unmarshal(DataOf[map[string]jsontext.Value](e)[name], &ms) != nil {
		return nil
	}
	return ms
}

// DataOf returns as much of an event's data as fits a T. Judging it is Verify's job.
func DataOf[T any](e Event) (data T) {
	_ = json.Unmarshal(e.Data, &data, jsonv1.ReportErrorsWithLegacySemantics(true)) // which go on past a wrong type
	return data
}
