// Package admission turns raw model output into calls that are safe to reason
// about, or says which stage refused them.
//
// Output is parsed once, strictly, and never repaired. An [Admitted] call holds
// its arguments in one canonical form, so the schema, a policy, an approver and
// the tool all read the same value. Admission says that a call is well formed,
// not that it is allowed.
//
// Make a [Registry], add tools, and pass it what the model wrote.
package admission

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/internal/refusal"
)

// A Stage is one of the checks that a call goes through, in the order below.
type Stage string

// The stages.
const (
	StageSize   Stage = "size"   // within the limits
	StageParse  Stage = "parse"  // strict JSON, in the shape of a tool call
	StageTool   Stage = "tool"   // names a registered tool
	StageScope  Stage = "scope"  // the tool is offered on this page
	StageSchema Stage = "schema" // the arguments match the tool's schema
)

var stages = []Stage{StageSize, StageParse, StageTool, StageScope, StageSchema}

// ErrNotAdmitted matches every [Refusal].
var ErrNotAdmitted error = refusal.NotAdmitted

// A Refusal says why a call was not admitted.
type Refusal struct {
	Stage Stage
	// Pointer (RFC 6901) is the place of the fault in the arguments, or in the
	// whole output if that could not be parsed.
	Pointer string
	// Message is a sentence from which a model can correct itself. It may quote
	// the call.
	Message string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("%v at stage %s: %s", ErrNotAdmitted, r.Stage, r.Message)
}

// Unwrap returns [ErrNotAdmitted].
func (r *Refusal) Unwrap() error { return ErrNotAdmitted }

func refuse(stage Stage, pointer, format string, args ...any) *Refusal {
	return &Refusal{stage, pointer, fmt.Sprintf(format, args...)}
}

// A Call is one tool call found in model output, admitted or not.
type Call struct {
	ID   string // the provider's id for the call, if any; not unique
	Name string // the tool that the model named
	// Format is "plain", "mcp", "openai-chat", "openai-responses", "anthropic"
	// or "gemini".
	Format string
	// Unwrapped lists what was taken off: "code-fence", "string-arguments".
	Unwrapped []string

	Admitted Admitted // valid if Refusal is nil
	Refusal  *Refusal
}

// Passed returns the stages that the call got through.
func (c Call) Passed() []Stage {
	if c.Refusal == nil {
		return slices.Clone(stages)
	}
	return slices.Clone(stages[:max(0, slices.Index(stages, c.Refusal.Stage))])
}

// Admitted is a call that passed every stage. The zero value is not: it names
// no tool and has no arguments.
type Admitted struct {
	tool      *entry
	origin    string
	canonical []byte // never changed, and never handed out
	filled    any
	defaults  map[string]any
}

// Tool returns the name of the tool.
func (a Admitted) Tool() string { return a.entry().tool.Name }

// Definition returns a digest of the whole definition that admitted the call.
func (a Admitted) Definition() string { return a.entry().digest }

// Annotations returns the tool's annotations, decoded. They must not be changed.
func (a Admitted) Annotations() map[string]any { return a.entry().annotations }

// Origin returns the origin of the page: "" if there is none, and "null" if it
// is opaque.
func (a Admitted) Origin() string { return a.origin }

// Args returns a copy of the arguments in canonical form: RFC 8785, except that
// a number which it would round keeps its exact value.
func (a Admitted) Args() json.RawMessage { return slices.Clone(a.canonical) }

// WithDefaults returns the arguments as a policy should see them: decoded, with
// [json.Number] for numbers, and with the schema's defaults for omitted fields.
// The value must not be changed.
func (a Admitted) WithDefaults() any { return a.filled }

// Defaults returns what [Admitted.WithDefaults] added, as an object whose keys
// are JSON pointers, or nil if it added nothing.
func (a Admitted) Defaults() json.RawMessage {
	if len(a.defaults) == 0 {
		return nil
	}
	return canon.Append(nil, a.defaults)
}

func (a Admitted) entry() *entry {
	if a.tool == nil {
		return new(entry)
	}
	return a.tool
}

// Admit finds the tool calls in output, which was written on the page at url
// ("" for a host without pages), and checks each. It returns them in order.
// Output that is unreadable or holds no call gives one refused Call.
//
// It reads {"name", "arguments"}, an MCP tools/call request, and the tool
// calls, messages and responses of OpenAI, Anthropic and Gemini, bare or in one
// code fence.
func (r *Registry) Admit(output []byte, url string) []Call {
	found, fenced, refused := r.read(output)
	if refused != nil {
		return []Call{{Refusal: refused}}
	}
	page := pageAt(url)
	calls := make([]Call, len(found))
	for i, f := range found {
		calls[i] = f.Call
		if fenced {
			calls[i].Unwrapped = []string{"code-fence"}
		}
		if f.Refusal == nil {
			r.check(&calls[i], f.args, len(output)/len(found), page)
		}
	}
	return calls
}

// AdmitCall is [Registry.Admit] for a name and arguments that are already apart.
func (r *Registry) AdmitCall(name string, args []byte, url string) Call {
	call := Call{Name: name, Format: "plain"}
	var value any
	if call.Refusal = r.limits.checkBytes(len(args)); call.Refusal == nil {
		value, call.Refusal = r.parseArgs(canon.TrimBOM(args))
	}
	if call.Refusal == nil {
		r.check(&call, value, len(args), pageAt(url))
	}
	return call
}

// check takes a call with parsed arguments through the remaining stages.
func (r *Registry) check(call *Call, args any, sizeHint int, at page) {
	if text, ok := args.(string); ok {
		call.Unwrapped = append(call.Unwrapped, "string-arguments")
		if args, call.Refusal = r.parseArgs([]byte(text)); call.Refusal != nil {
			return
		}
	}
	if args == nil {
		args = map[string]any{}
	}
	call.Admitted, call.Refusal = r.admit(call.Name, args, sizeHint, at)
}

func (r *Registry) admit(name string, args any, sizeHint int, at page) (Admitted, *Refusal) {
	if canon.Depth(args) > r.limits.MaxDepth {
		return Admitted{}, r.limits.tooDeep("")
	}
	canonical := canon.Append(make([]byte, 0, sizeHint), args)
	if refused := r.limits.checkBytes(len(canonical)); refused != nil {
		return Admitted{}, refused
	}
	tool, refused := r.find(name, at)
	if refused != nil {
		return Admitted{}, refused
	}
	filled, defaults, refused := tool.schema.check(args, len(canonical))
	if refused != nil {
		return Admitted{}, refused
	}
	if validate := tool.tool.Validate; validate != nil {
		if err := validate(slices.Clone(canonical)); err != nil {
			return Admitted{}, refuse(StageSchema, "", "The tool cannot take these arguments: %.1000v.", err)
		}
	}
	return Admitted{tool, at.origin, canonical, filled, defaults}, nil
}

// parseArgs reads arguments on their own. Blank ones are no arguments.
func (r *Registry) parseArgs(text []byte) (any, *Refusal) {
	if isBlank(text) {
		return nil, nil
	}
	return r.parse(text, r.limits.MaxDepth)
}

func (r *Registry) parse(text []byte, depth int) (any, *Refusal) {
	value, err := canon.Parse(text, depth)
	bad, failed := errors.AsType[*canon.Error](err)
	switch {
	case !failed:
		return value, nil
	case errors.Is(bad, canon.ErrDepth):
		return nil, r.limits.tooDeep(bad.Pointer)
	case errors.Is(bad, canon.ErrIncomplete):
		return nil, refuse(StageParse, bad.Pointer, "The JSON is incomplete: it stops before its end. Send the whole call again.")
	}
	return nil, refuse(StageParse, bad.Pointer, "The text is not acceptable JSON at %v. Send one JSON value and nothing else.", bad)
}

// A page is where a call was made.
type page struct{ origin, path string }

func pageAt(url string) page {
	var p page
	p.origin, p.path = origin.Of(url)
	return p
}
