package lens

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/coordinator"
)

// A Tool is a definition and the code that performs it.
type Tool struct {
	admission.Tool
	// Target, if set, takes the place of [Config.Target] for this tool.
	Target string
	// Run gets the arguments exactly as they were approved. It may be nil in a
	// Lens that only checks. An error that matches [authority.ErrOutcomeUnknown]
	// says that the effect may have happened.
	Run func(ctx context.Context, args json.RawMessage) (json.RawMessage, error)
	// Ready, if set, is asked just before the start. If it fails, the call is refused
	// as worker-unavailable and its grant is intact.
	Ready func(ctx context.Context) error

	err error // from Func, reported when the tool is added
}

// Func makes a tool of a Go function, with the schema inferred from its argument
// as [admission.SchemaFor] does. Arguments that an In cannot hold, such as a number
// too large for its field, are not admitted, so nobody is asked to approve them.
func Func[In, Out any](name, description string, f func(context.Context, In) (Out, error)) Tool {
	schema, err := admission.SchemaFor[In]()
	decode := func(args json.RawMessage) (in In, err error) {
		decoder := json.NewDecoder(bytes.NewReader(args))
		decoder.UseNumber() // a float64 would round what was approved
		err = decoder.Decode(&in)
		return in, err
	}
	validate := func(args json.RawMessage) error {
		_, err := decode(args)
		return err
	}
	run := func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
		in, err := decode(args)
		if err != nil {
			return nil, err
		}
		out, err := f(ctx, in)
		if err != nil {
			return nil, err
		}
		output, err := json.Marshal(out)
		if err != nil { // the effect happened, so this must not read as a failure
			return json.Marshal("The tool ran, but its result is not JSON: " + err.Error())
		}
		return output, nil
	}
	return Tool{Name: name, Description: description, InputSchema: schema, Validate: validate, Run: run, err: err}
}

type jobKey struct{}

// Job returns, inside a tool, the request being run, with its actor, its labels
// and the job's id. That id suits a downstream API's idempotency key.
func Job(ctx context.Context) authority.Request {
	req, _ := ctx.Value(jobKey{}).(authority.Request)
	return req
}

// Add registers tools, replacing any of the same name. A bad definition refuses
// that tool only, and the error names it. Requests for a tool whose definition
// has changed can no longer run.
func (l *Lens) Add(tools ...Tool) error {
	l.toolsMu.Lock()
	defer l.toolsMu.Unlock()
	var errs []error
	var definitions []admission.Tool
	for _, tool := range tools {
		if tool.err != nil {
			errs = append(errs, fmt.Errorf("tool %q: %w", tool.Name, tool.err))
			l.registry.Remove(tool.Name)
			continue
		}
		definitions = append(definitions, tool.Tool)
	}
	errs = append(errs, l.registry.Add(definitions...))
	for _, tool := range tools {
		l.serve(tool)
	}
	return errors.Join(errs...)
}

// Remove unregisters tools by name. Their requests keep their grants.
func (l *Lens) Remove(names ...string) {
	l.toolsMu.Lock()
	defer l.toolsMu.Unlock()
	l.registry.Remove(names...)
	for _, name := range names {
		l.serve(Tool{Name: name})
	}
}

// serve makes the tool's worker match what the registry now has under its name.
// The worker takes only that definition, so a call admitted under the old one
// cannot reach the new code.
func (l *Lens) serve(tool Tool) {
	if remove := l.workers[tool.Name]; remove != nil {
		defer remove() // last, so that an unchanged tool is never without a worker
		delete(l.workers, tool.Name)
	}
	if tool.Target != "" {
		l.targets.Store(tool.Name, tool.Target)
	} else {
		l.targets.Delete(tool.Name)
	}
	definition := l.registry.Definition(tool.Name)
	if definition == "" || tool.Run == nil || tool.err != nil {
		l.serving.Delete(tool.Name)
		return
	}
	worker := coordinator.Worker{
		Name:         "go",
		Target:       cmp.Or(tool.Target, l.target),
		Capabilities: []coordinator.Capability{{Tool: tool.Name, Definition: definition}},
		Prepare:      tool.Ready,
		Run: func(ctx context.Context, job authority.Request) (json.RawMessage, error) {
			return tool.Run(context.WithValue(ctx, jobKey{}, job), job.Args)
		},
	}
	l.serving.Store(tool.Name, worker)
	l.workers[tool.Name] = l.coordinator.Register(worker)
}

func (l *Lens) targetOf(tool string) string {
	if target, ok := l.targets.Load(tool); ok {
		return target.(string)
	}
	return l.target
}

// Tools returns the definitions to offer the model: those in scope for the
// caller's page. [admission.Format.Marshal] writes them for a provider.
func (l *Lens) Tools() []admission.Tool { return l.registry.List(l.caller.URL) }
