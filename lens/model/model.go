// Package model is the workers that do a model's jobs: prompt, summarize,
// translate and detect a language.
//
// A worker says at run time what it can do and how far its data travels. An answer
// that was cut off is a failure, never a short answer. [OpenAI] speaks to a server
// and [Replay] plays a recorded trace; give either to a lens.
package model

import (
	"context"
	"encoding/json"
	"errors"
	"iter"

	"github.com/ailens/ailens/internal/refusal"
	"github.com/ailens/ailens/retrieval"
)

// ErrUnavailable is the refusal of a job that no worker can do now. It is the same
// error as authority.ErrWorkerUnavailable.
var ErrUnavailable error = refusal.Name("worker-unavailable")

// ErrEmpty is the error of a job that has no input. It reaches no worker.
var ErrEmpty = errors.New("the prompt is empty")

// A Kind is a kind of job.
type Kind string

// The kinds.
const (
	Prompt         Kind = "prompt"
	Summarize      Kind = "summarize"
	Translate      Kind = "translate"
	DetectLanguage Kind = "detect-language" // the answer is a BCP 47 tag
)

// Kinds returns them all.
func Kinds() []Kind { return []Kind{Prompt, Summarize, Translate, DetectLanguage} }

// A Job is one piece of work for a model.
type Job struct {
	Kind  Kind   `json:"kind"`
	Input string `json:"input"`
	// Schema, if set, is the JSON Schema that a prompt's answer must follow.
	Schema json.RawMessage `json:"schema,omitempty"`
	// From and To are the languages of a translation, as BCP 47 tags. To is required.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Private keeps the job from any worker whose boundary is [Remote].
	Private bool `json:"-"`
}

// A State says whether a worker can do a kind of job. Any other value is [Unavailable].
type State string

// The states.
const (
	Unavailable  State = "unavailable"
	Downloadable State = "downloadable" // it can, once it has fetched its model
	Downloading  State = "downloading"
	Available    State = "available"
)

// A Boundary says how far a worker's data travels, and so what evidence it may read.
type Boundary = retrieval.Boundary

// The boundaries. Any other value counts as Remote.
const (
	OnDevice    = retrieval.OnDevice
	ThisMachine = retrieval.ThisMachine
	Remote      = retrieval.Remote
)

// Info is what a worker reports of itself.
type Info struct {
	Provider     string         `json:"provider"`
	Model        string         `json:"model,omitempty"`
	Boundary     Boundary       `json:"boundary"`
	Capabilities map[Kind]State `json:"capabilities"`
	// MaxPromptChars bounds, in code points, a prompt that is made from a page or
	// proposed by a model. ContextChars bounds any input.
	MaxPromptChars int `json:"maxPromptChars"`
	ContextChars   int `json:"contextChars"`
}

// Can reports whether a job of a kind may be tried.
func (i Info) Can(kind Kind) bool {
	state := i.Capabilities[kind]
	return state == Available || state == Downloadable || state == Downloading
}

// A Streamer does jobs. It yields the answer piece by piece, and ends with an error
// unless the answer is whole.
type Streamer interface {
	Stream(ctx context.Context, job Job) iter.Seq2[string, error]
}

// A Worker is a model. It must be safe for concurrent use.
type Worker interface {
	Inspect(ctx context.Context) (Info, error)
	Streamer
}

// A SessionWorker must create a session before each job, which may mean a download.
// A lens then streams from the session, and times its creation.
type SessionWorker interface {
	Worker
	Open(ctx context.Context, job Job, progress func(loaded float64)) (session Streamer, release func(), err error)
}
