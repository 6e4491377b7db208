// Package policy decides with the user's own Rego.
//
// A policy is compiled once and is then safe for concurrent use. It cannot
// reach the network, files or the environment. Failure closes: an error in a
// built-in, a result of the wrong shape and a missed deadline all deny.
//
// [Load], [Open] and [Compile] read a policy for tool calls. An [Application]
// does the same for any other question.
//
// [Engine.Decide] gives a [Decision], and the host acts on its class: it runs the
// call on [Allow], asks a person on [RequireApproval] or [Unknown], and refuses on
// [Deny]. A decision that [Decision.Rewrites] the call is not final; see that method.
package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"
)

// An Application is one kind of question for policies to answer. In is the
// type of their input, which they see as encoding/json writes it.
type Application[In any] struct {
	// Package holds the rules allow, deny, require_approval, transform and budget.
	Package string
	// Schema is the JSON Schema of the input. A policy that reads a field which
	// the schema rules out does not load.
	Schema string
	// Actions are those that a transform may name, the strongest first.
	Actions []string
	// Timeout bounds one decision. Zero means one second.
	Timeout time.Duration
}

// Load reads a policy from the .rego, data.json and data.yaml files in fsys.
func (a Application[In]) Load(fsys fs.FS) (*Engine[In], error) {
	return a.engine(func() (source, error) { return readFS(fsys, "") })
}

// Open reads a policy from a .rego file, a folder or an OPA bundle.
func (a Application[In]) Open(path string) (*Engine[In], error) {
	return a.engine(func() (source, error) { return readPath(path) })
}

// Compile reads a policy from the text of one Rego module.
func (a Application[In]) Compile(rego string) (*Engine[In], error) {
	return a.engine(func() (source, error) { return source{files: map[string][]byte{"policy.rego": []byte(rego)}}, nil })
}

func (a Application[In]) engine(read func() (source, error)) (*Engine[In], error) {
	e := &Engine[In]{app: a, read: read}
	if err := e.Reload(); err != nil {
		return nil, err
	}
	return e, nil
}

// An Engine is a loaded policy. A nil Engine has no rules, so it answers [Unknown].
type Engine[In any] struct {
	app     Application[In]
	read    func() (source, error)
	loading sync.Mutex // so that an older reading never replaces a newer
	current atomic.Pointer[program]
}

var errNotLoaded = errors.New("the policy was never loaded")

func (e *Engine[In]) loaded() (*program, error) {
	if e == nil || e.current.Load() == nil {
		return nil, errNotLoaded
	}
	return e.current.Load(), nil
}

// Reload reads the policy again from where it came. If that fails, the old
// policy stays in force.
func (e *Engine[In]) Reload() error {
	if e == nil || e.read == nil {
		return errNotLoaded
	}
	e.loading.Lock()
	defer e.loading.Unlock()
	src, err := e.read()
	if err != nil {
		return fmt.Errorf("reading the policy: %w", err)
	}
	return e.install(src)
}

func (e *Engine[In]) install(src source) error {
	p, err := compile(src, e.app.Package, e.app.Schema)
	if err == nil {
		e.current.Store(p)
	}
	return err
}

// Watch reloads the policy whenever its files change, until ctx ends, and tells
// report how each attempt went. It waits for them to stop changing, since the
// first half of a file is often a policy too, and a laxer one.
func (e *Engine[In]) Watch(ctx context.Context, report func(error)) {
	const pause = 100 * time.Millisecond
	p, err := e.loaded()
	if err != nil {
		report(err)
		return
	}
	tried := p.digest
	for previous, wait := tried, pause; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		began := time.Now()
		e.loading.Lock()
		src, err := e.read()
		seen := fmt.Sprint(err)
		if err == nil {
			seen = src.digest()
		}
		wait = max(pause, 20*time.Since(began)) // large data must not keep a core busy
		settled := seen == previous && seen != tried
		if settled && err == nil {
			err = e.install(src)
		}
		e.loading.Unlock()
		if previous = seen; settled {
			tried = seen
			report(err)
		}
	}
}

// Reads reports whether the policy names a field of its input, so that a host which
// cannot fill it in may refuse to go on.
func (e *Engine[In]) Reads(field string) bool {
	p, err := e.loaded()
	return err == nil && p.input.reads(field)
}

// Decide asks the policy. It has no error result, since a failure is a
// decision too: see [Decision.Err].
func (e *Engine[In]) Decide(ctx context.Context, input In) Decision {
	if e == nil {
		return Decision{Class: Unknown}
	}
	p, err := e.loaded()
	if err != nil {
		return Decision{}.Failed(err)
	}
	d := Decision{Version: p.version, Digest: p.digest, literals: p.literals}
	matched, err := p.eval(ctx, &input, cmp.Or(e.app.Timeout, time.Second))
	if err == nil {
		err = d.read(&matched, e.app.Actions)
	}
	if err != nil {
		return d.Failed(err)
	}
	return d
}
