package trace

import (
	"context"
	"errors"
)

// The events of work with a model, each with the type of its data.
const (
	UnderstandStarted = "understand.started" // [Intent]
	ExploreStarted    = "explore.started"    // [Intent]
	EvidenceRetrieved = "evidence.retrieved" // [Retrieval]
	RunFinished       = "run.finished"       // [Ending]

	InspectStarted   = "capability.inspect.started"
	InspectFinished  = "capability.inspect.finished" // [Runtime]
	InspectFailed    = "capability.inspect.failed"
	ModelJobStarted  = "model.job.started"  // [ModelJob]
	ModelJobFinished = "model.job.finished" // [ModelJob]
	SessionStarted   = "session.create.started"
	SessionFinished  = "session.create.finished" // [Session]
	SessionFailed    = "session.create.failed"   // [Session]
	DownloadProgress = "model.download.progress" // [Download]
	PromptStarted    = "prompt.started"          // [PromptStart]
	PromptChunk      = "prompt.chunk"            // [Chunk]
	PromptFinished   = "prompt.finished"         // [PromptEnd]
	Cleared          = "trace.cleared"           // a viewer began afresh
)

// An Intent is what a run of Understand or Explore was asked for.
type Intent struct {
	Command        string `json:"command,omitempty"`
	Origin         string `json:"origin,omitempty"`
	TextChars      int    `json:"textChars,omitempty"`
	SelectionChars int    `json:"selectionChars,omitempty"`
	QuestionChars  int    `json:"questionChars,omitempty"`
}

// A Retrieval counts the evidence that was used, and what was left out by reason.
// The names of the sources are content.
type Retrieval struct {
	Boundary  string         `json:"boundary"`
	Documents int            `json:"documents"`
	Used      []Source       `json:"used"`
	Excluded  map[string]int `json:"excluded,omitempty"`
}

// A Source is one passage of evidence.
type Source struct {
	Digest string  `json:"digest,omitempty"` // of its source's id, with the store's salt
	Bytes  int     `json:"bytes"`
	Score  float64 `json:"score"`
}

// An Ending says how a run that has no request ended.
type Ending struct {
	// Outcome is "completed", "aborted", "failed" or the name of a refusal.
	Outcome     string `json:"outcome"`
	OutputChars int    `json:"outputChars,omitempty"`
	// ReadChars is how much of the input the model saw, in how many Parts.
	ReadChars int `json:"readChars,omitempty"`
	Parts     int `json:"parts,omitempty"`
	// Flagged counts an answer's citations of things outside the evidence.
	Flagged int `json:"flagged,omitempty"`
}

// OutcomeOf names how work that returned err ended. Being stopped is not failing.
func OutcomeOf(err error) string {
	switch {
	case err == nil:
		return "completed"
	case errors.Is(err, context.Canceled):
		return "aborted"
	}
	return "failed"
}

// A Runtime is what a model's worker reported of itself.
type Runtime struct {
	Provider       string            `json:"provider"`
	Model          string            `json:"model,omitempty"`
	Boundary       string            `json:"boundary"`
	Capabilities   map[string]string `json:"capabilities"`
	MaxPromptChars int               `json:"maxPromptChars,omitempty"`
	ContextChars   int               `json:"contextChars,omitempty"`
}

// A ModelJob is a job that has no effect, and so needs no request.
type ModelJob struct {
	ID      string `json:"job"`
	Worker  string `json:"worker,omitempty"`
	Kind    string `json:"kind"`
	Outcome string `json:"outcome,omitempty"`
}

// A Session says how long the creation of a model's session took.
type Session struct {
	DurationMs *float64 `json:"durationMs"`
}

// A Download is the progress of a model's download.
type Download struct {
	Loaded float64 `json:"loaded"` // from 0 to 1
	Phase  string  `json:"phase,omitempty"`
}

// A PromptStart describes a prompt. With capture, the job is its content.
type PromptStart struct {
	InputChars int  `json:"inputChars"`
	Capture    bool `json:"capture"`
}

// A Chunk describes one piece of an answer. With capture, the text is its content.
type Chunk struct {
	Index     int     `json:"index"`
	Chars     int     `json:"chars"`
	ElapsedMs float64 `json:"elapsedMs"`
}

// A PromptEnd says how a prompt ended. A time that was not measured is nil.
type PromptEnd struct {
	Outcome            string   `json:"outcome"` // "completed", "aborted" or "failed"
	Chunks             int      `json:"chunks"`
	OutputChars        int      `json:"outputChars"`
	TimeToFirstChunkMs *float64 `json:"timeToFirstChunkMs"`
	TotalMs            *float64 `json:"totalMs"`
}
