package admission

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/ailens/ailens/internal/canon"
)

// A Registry holds the tools that a model may call. It is safe for concurrent
// use, and tools may come and go at any time.
type Registry struct {
	limits Limits

	mu    sync.RWMutex
	tools map[string]*entry
}

// An entry is a tool made ready for use. It never changes.
type entry struct {
	tool        Tool
	digest      string
	annotations map[string]any
	scope       scope
	schema      *schema
}

// NewRegistry returns an empty registry. Nil limits mean the defaults.
func NewRegistry(limits *Limits) *Registry {
	if limits == nil {
		limits = new(Limits)
	}
	return &Registry{limits: limits.orDefaults(), tools: map[string]*entry{}}
}

// Add registers tools, replacing any of the same name. A bad definition leaves
// its name unregistered and does not affect the others; the error names each.
func (r *Registry) Add(tools ...Tool) error {
	entries := make(map[string]*entry, min(len(tools), r.limits.MaxTools))
	for _, tool := range tools {
		if entries[tool.Name] = nil; len(entries) > r.limits.MaxTools {
			return r.full(tool.Name)
		}
	}
	prepared, errs := r.prepareAll(tools)
	clear(entries)
	for i, tool := range tools {
		e, err := prepared[i], errs[i]
		if earlier, seen := entries[tool.Name]; err == nil && seen && (earlier == nil || earlier.digest != e.digest) {
			e, err = nil, errors.New("it is defined twice, differently")
		}
		if entries[tool.Name] = e; err != nil {
			errs[i] = fmt.Errorf("tool %.80q: %w", tool.Name, err)
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, tool := range tools {
		switch e := entries[tool.Name]; {
		case e == nil:
			delete(r.tools, tool.Name)
		case len(r.tools) >= r.limits.MaxTools && r.tools[tool.Name] == nil:
			errs = append(errs, r.full(tool.Name))
		default:
			r.tools[tool.Name] = e
		}
	}
	return errors.Join(errs...)
}

func (r *Registry) full(name string) error {
	return fmt.Errorf("tool %.80q: over the limit of %d tools", name, r.limits.MaxTools)
}

// prepareAll uses every core, since compiling a schema takes about 0.1 ms.
func (r *Registry) prepareAll(tools []Tool) ([]*entry, []error) {
	entries, errs := make([]*entry, len(tools)), make([]error, len(tools))
	var workers sync.WaitGroup
	n := min(len(tools), runtime.GOMAXPROCS(0))
	for first := range n {
		workers.Go(func() {
			for i := first; i < len(tools); i += n {
				entries[i], errs[i] = r.prepare(tools[i])
			}
		})
	}
	workers.Wait()
	return entries, errs
}

func (r *Registry) prepare(tool Tool) (*entry, error) {
	if tool.size() > r.limits.MaxToolBytes {
		return nil, fmt.Errorf("its definition is over the limit of %d bytes", r.limits.MaxToolBytes)
	}
	definition, err := tool.definition()
	if err != nil {
		return nil, err
	}
	canonical := canon.Append(nil, definition)
	e := &entry{tool: tool.clone(), digest: digestOf(canonical)}
	e.annotations, _ = definition["annotations"].(map[string]any)
	if e.scope, err = newScope(tool.Origins, tool.Routes); err != nil {
		return nil, err
	}
	if known := r.lookup(tool.Name); known != nil && known.digest == e.digest {
		e.schema = known.schema // compiling is the costly part
	} else if e.schema, err = compileSchema(definition["inputSchema"], r.limits, nil); err != nil {
		return nil, err
	}
	return e, nil
}

func digestOf(definition []byte) string { return canon.Sum("ailens tool v1", definition) }

// Remove unregisters tools by name.
func (r *Registry) Remove(names ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range names {
		delete(r.tools, name)
	}
}

// Definition returns the digest of a tool's whole definition, or "" if the
// tool is not registered.
func (r *Registry) Definition(name string) string {
	if e := r.lookup(name); e != nil {
		return e.digest
	}
	return ""
}

// List returns the tools that are offered on the page at url, by name.
func (r *Registry) List(url string) []Tool {
	at := pageAt(url)
	var tools []Tool
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, name := range slices.Sorted(maps.Keys(r.tools)) {
		if e := r.tools[name]; e.scope.holds(at) {
			tools = append(tools, e.tool.clone())
		}
	}
	return tools
}

func (r *Registry) lookup(name string) *entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.tools[name]
}

// find is the tool and scope stages.
func (r *Registry) find(name string, at page) (*entry, *Refusal) {
	e := r.lookup(name)
	switch {
	case e == nil:
		return nil, refuse(StageTool, "", "There is no tool named %.80q. %s", name, r.offer(at))
	case !e.scope.holds(at):
		return nil, refuse(StageScope, "", "The tool %q is not available on this page. %s", name, r.offer(at))
	}
	return e, nil
}

// offer names the tools in scope, if they are few enough to be of help.
func (r *Registry) offer(at page) string {
	const most = 20
	var names []string
	r.mu.RLock()
	defer r.mu.RUnlock()
	for name, e := range r.tools {
		if !e.scope.holds(at) {
			continue
		}
		if names = append(names, name); len(names) > most {
			return "Use a name from the list of tools, exactly as it is written there."
		}
	}
	if len(names) == 0 {
		return "No tools are available."
	}
	slices.Sort(names)
	return "The tools are: " + strings.Join(names, ", ") + "."
}
