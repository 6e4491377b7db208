package trace

import (
	"time"

	"github.com/go-json-experiment/json"
)

// A Summary is a projection of events: the same whether they are live or replayed.
// The zero value is that of no events.
type Summary struct {
	Events  int       `json:"events"`
	Started time.Time `json:"started,omitzero"`
	Tool    string    `json:"tool,omitempty"`
	// Outcome is how things stand after the latest event: the state of a request,
	// or the name of a refusal.
	Outcome string `json:"outcome"`

	request Request
	grants  []Grant
}

// Add takes the next event into account.
func (s *Summary) Add(e Event) {
	if s.Events++; s.Events == 1 {
		s.Started = e.Time
	}
	switch e.Type {
	case AdmissionPassed:
		s.Tool = dataOf[Admission](e).Tool
	case AdmissionRefused:
		s.Tool, s.Outcome = dataOf[Admission](e).Tool, "not-admitted"
	case RequestOpened:
		s.request, s.grants = dataOf[Request](e), nil
		if s.Tool, s.Outcome = s.request.Tool, "allowed"; s.request.Held {
			s.Outcome = "awaiting-approval"
		}
	case RequestGranted:
		if s.grants = append(s.grants, dataOf[Grant](e)); s.request.ApprovedBy(s.grants) {
			s.Outcome = "approved"
		}
	case GrantDiscarded:
		if s.grants = dataOf[Grants](e).removeFrom(s.grants); !s.request.ApprovedBy(s.grants) {
			s.Outcome = "awaiting-approval"
		}
	case JobStarted:
		s.Outcome = "running"
	case JobFinished:
		s.Outcome = dataOf[Job](e).Outcome
	case RequestClosed:
		s.Outcome = dataOf[Refusal](e).Name
	case CallRefused:
		if s.request.Digest == "" { // otherwise the request outlives the attempt
			s.Outcome = dataOf[Refusal](e).Name
		}
	}
}

// dataOf returns as much of an event's data as fits a T. Judging it is Verify's job.
func dataOf[T any](e Event) (data T) {
	_ = json.Unmarshal(e.Data, &data)
	return data
}
