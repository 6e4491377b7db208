// Package browser brings the Lens to real pages: it is the native-messaging host of a
// Chromium extension, which it embeds.
//
// Every decision is made here; the extension shows and executes. A page tool reaches
// the page only after its start is on record. Its approval names the tab, the document
// and the element, and is void once any of them changes. Nothing that was under way is
// sent again after the port closes.
//
// [Setup] installs the extension and registers a program that calls [Serve].
package browser

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/internal/lifecycle"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/policy/aiorigin"
	"github.com/ailens/ailens/retrieval"
)

// protocolVersion is also in extension/port.js.
const protocolVersion = 1

const (
	actor      = "browser"
	ownModel   = "browser" // the name of the built-in model among the choices
	maxCapture = time.Hour
)

// An Approver answers requests in the name of the person at the browser.
type Approver interface {
	Approve(ctx context.Context, id, digest string) error
	Reject(ctx context.Context, id, reason string) error
}

// Config says what a host is made of.
type Config struct {
	Store     authority.Store
	Approvers authority.Trust
	// Approver is behind the buttons of the approval card. Without one, requests are
	// answered elsewhere, and the card follows.
	Approver Approver

	// Policies decide page tools, and Filters judge content. The person chooses among
	// them by name; the first of each is the default.
	Policies []Choice[*policy.Policy]
	Filters  []Choice[aiorigin.Filter]
	// Models are offered after the browser's own.
	Models []Choice[model.Worker]
	// Corpus, if set, is what Explore can search besides the page.
	Corpus *retrieval.Index

	// SelfTest, if set, is run on the browser's model from the options page.
	SelfTest func(ctx context.Context, w model.Worker, report func(line string)) error
	// CreateTimeout is how long the creation of a session may make no progress.
	// Zero means a minute.
	CreateTimeout time.Duration
}

// A Choice is one of the things that the options page offers.
type Choice[T any] struct {
	Name  string
	Value T
}

// choose never puts one thing in the place of another that is gone: that might be a
// laxer policy, or a model that is further away.
func choose[T any](what string, among []Choice[T], name string) (value T, err error) {
	i := slices.IndexFunc(among, func(c Choice[T]) bool { return c.Name == name || name == "" })
	if i >= 0 {
		value = among[i].Value
	} else if name != "" {
		err = fmt.Errorf("the host has no %s %q: choose another in the options", what, name)
	}
	return value, err
}

func names[T any](choices []Choice[T]) []string {
	list := []string{}
	for _, c := range choices {
		list = append(list, c.Name)
	}
	return list
}

// settings are the person's. The extension keeps them.
type settings struct {
	Model, Policy, Filter string
	Off                   []string             // tools
	Capture               map[string]time.Time // until when, by origin
}

type host struct {
	Config
	peer     *peer
	requests *authority.Authority
	worker   worker
	settings atomic.Pointer[settings] // nil until the extension has said hello

	mu   sync.Mutex
	tabs map[int]*tab
}

// Serve speaks to the extension on in and out, which are the process's standard
// streams, until the browser closes them or ctx ends. It then withdraws the requests
// that still await approval.
func Serve(ctx context.Context, in io.Reader, out io.Writer, cfg Config) error {
	if cfg.Store == nil {
		return errors.New("browser: Config.Store is needed")
	}
	h := &host{Config: cfg, peer: &peer{out: out, gone: make(chan struct{})}, tabs: map[int]*tab{}}
	h.requests = authority.New(cfg.Store, &authority.Options{Approvers: cfg.Approvers})
	h.worker = worker{h.peer, cmp.Or(cfg.CreateTimeout, time.Minute)}
	h.Models = append([]Choice[model.Worker]{{ownModel, h.worker}}, cfg.Models...)

	methods := map[string]method{
		"configure": handle(h.configure), "status": handle(h.status), "self-test": handle(h.selfTest),
		"page": handle(h.describePage), "moved": handle(h.moved),
		"understand": handle(h.understand), "explore": handle(h.explore),
		"govern": handle(h.govern), "govern.undo": handle(h.undoGovern),
		"act": handle(h.act), "answer": handle(h.answer), "settle": handle(h.settle), "resume": handle(h.resume),
		"ask": handle(h.ask), "observe": handle(h.observe), "probe": handle(h.probe),
		"trace.clear": handle(h.clearTrace), "trace.export": handle(h.exportTrace), "trace.replay": handle(h.replayTrace),
	}
	err := h.peer.serve(ctx, in, func(name string) method {
		if name == "hello" {
			return handle(h.hello)
		} else if f := methods[name]; f != nil && h.settings.Load() != nil {
			return f
		}
		return func(context.Context, json.RawMessage, func(any)) (any, error) {
			return nil, fmt.Errorf("the host has no method %.40q, or has not been greeted", name)
		}
	})
	for _, t := range h.tabs {
		err = errors.Join(err, t.moveTo(ctx, place{}))
	}
	return err
}

type greeting struct {
	Version  int      `json:"version"`
	Settings settings `json:"settings,omitzero"`
}

func (h *host) hello(ctx context.Context, in greeting, _ func(any)) (greeting, error) {
	if in.Version != protocolVersion {
		return greeting{}, fmt.Errorf("the extension speaks protocol %d and the host %d: run \"ailens browser install\" and reload the extension", in.Version, protocolVersion)
	}
	_, err := h.configure(ctx, in.Settings, nil)
	return greeting{Version: protocolVersion}, err
}

func (h *host) configure(_ context.Context, s settings, _ func(any)) (struct{}, error) {
	maps.DeleteFunc(s.Capture, func(_ string, until time.Time) bool { return time.Until(until) > maxCapture })
	h.settings.Store(&s)
	return struct{}{}, nil
}

type toolInfo struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema,omitempty"`
}

type modelStatus struct {
	model.Info
	Name  string `json:"name"`
	Error *fault `json:"error,omitempty"`
}

type status struct {
	Models   []modelStatus `json:"models"`
	Policies []string      `json:"policies"`
	Filters  []string      `json:"filters"`
	Tools    []toolInfo    `json:"tools"`
	SelfTest bool          `json:"selfTest"`
}

func (h *host) status(ctx context.Context, _ struct{}, _ func(any)) (status, error) {
	s := status{
		Models: make([]modelStatus, len(h.Models)), Policies: names(h.Policies), Filters: names(h.Filters),
		SelfTest: h.SelfTest != nil,
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for i, m := range h.Models {
		asking.Go(func() {
			info, err := lifecycle.Inspect(ctx, m.Value)
			s.Models[i] = modelStatus{info, m.Name, faultOf(err)}
		})
	}
	asking.Wait()
	for _, tool := range append(new(page).ownTools(), new(lens.Lens).PromptTool()) {
		s.Tools = append(s.Tools, toolInfo{Name: tool.Name, Description: tool.Description})
	}
	s.Tools = append(s.Tools, toolInfo{Name: webMCP, Description: "Any tool that a page offers through WebMCP"})
	return s, nil
}

func (h *host) selfTest(ctx context.Context, _ struct{}, update func(any)) (struct{}, error) {
	if h.SelfTest == nil {
		return struct{}{}, errors.New("this host has no self-test")
	}
	return struct{}{}, h.SelfTest(ctx, h.worker, func(line string) { update(line) })
}
