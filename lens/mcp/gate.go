package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/internal/paths"
	"github.com/ailens/ailens/policy"
)

// A gate is what the middleware and the proxy have in common: all but the wire.
type gate struct {
	Options
	lens     *lens.Lens
	lax      *lens.Lens // when observing, for the calls that lens does not admit
	requests *authority.Authority
	screen   *paths.Screen // nil unless the server is local
	tools    toolSet

	// leaving ends when the client has gone, and nobody should wait for a person.
	leaving context.Context
	leave   context.CancelCauseFunc
	jobs    sync.WaitGroup
	paused  sync.Map // a token to the *job that awaits the client's input
}

// A call is one tools/call request, with the way to its server and its client.
type call struct {
	params
	actor string
	// list returns the server's tools, or nil if they are as they were. Unless
	// fresh is set, it may take the server's word that they are.
	list func(ctx context.Context, fresh bool) ([]admission.Tool, error)
	// send gets late for an approved call, whose answer is wanted whenever it comes.
	send     func(ctx context.Context, p params, late func(reply)) (reply, error)
	progress func(value float64, message string) // nil if the client wants none
}

func newGate(cfg lens.Config, opts *Options) (*gate, error) {
	if cfg.Store == nil {
		return nil, errors.New("mcp: the gate needs Config.Store")
	}
	g := &gate{Options: opts.orDefaults(), requests: authority.New(cfg.Store, nil)}
	g.leaving, g.leave = context.WithCancelCause(context.Background())
	// The model may come back long after the person has answered.
	limits := &cfg.AuthorityLimits
	limits.GrantTTL = cmp.Or(limits.GrantTTL, limits.RequestTTL, 24*time.Hour)
	if cfg.Tools = nil; len(g.Folders)+len(g.Protected) > 0 {
		g.screen = paths.NewScreen(g.Folders, g.Protected)
		hosts := cfg.Screen
		cfg.Screen = func(tool string, args any) (s lens.Screening) {
			if hosts != nil {
				s = hosts(tool, args)
			}
			found := g.screen.Call(tool, args)
			if g.Observe {
				found.Ask = ""
			}
			s.Paths, s.Ask, s.Deny = append(found.Paths, s.Paths...), cmp.Or(s.Ask, found.Ask), cmp.Or(s.Deny, found.Deny)
			return s
		}
	}
	if g.Observe {
		cfg.Policy = policy.AllowAll()
	}
	var err error
	if g.lens, err = lens.New(cfg); err == nil && g.Observe {
		g.Logger.Warn("OBSERVING ONLY: every tool call is let through, and recorded with its arguments and result")
		g.lax, err = lens.New(cfg)
	}
	return g, err
}

// handle answers a call. If ctx ends first, the answer is for nobody.
func (g *gate) handle(ctx context.Context, c call) reply {
	if j, ok := g.paused.LoadAndDelete(c.text("requestState")); ok {
		return j.(*job).proceed(ctx, c)
	}
	return g.start(ctx, c, func(ctx context.Context) reply {
		res, err := g.settle(ctx, c)
		if err != nil {
			return c.errorReply(err.Error())
		}
		if res.Status == lens.Failed && res.Output == nil && ctx.Err() == nil {
			g.Logger.Error("a call failed", "tool", c.name(), "error", res.Err)
		}
		return c.replyFor(res)
	})
}

// settle takes a call as far as it will go. Its error is for the model.
func (g *gate) settle(ctx context.Context, c call) (lens.Result, error) {
	caller := lens.Caller{Actor: c.actor, NoWait: true}
	if g.Observe { // a different effect, so that it joins no request that is waiting
		caller.Capture, caller.Attributes = time.Hour, map[string]any{"observed": true}
	}
	res, err := g.propose(ctx, c, caller)
	if res.Status == lens.AwaitingApproval {
		g.tools.noteHeld(res.Effect.Tool)
	}
	if res.Status == lens.AwaitingApproval && !res.Joined && c.name() != ContinueTool {
		g.Logger.Info("a call awaits approval", "request", res.Request, "tool", res.Effect.Tool)
		if g.Notify != nil {
			go g.Notify(res)
		}
	}
	if err == nil {
		res, err = g.await(ctx, c, g.lens.With(caller), res)
	}
	return res, err
}

func (g *gate) propose(ctx context.Context, c call, caller lens.Caller) (lens.Result, error) {
	if c.name() == ContinueTool {
		var args struct{ Request string }
		if json.Unmarshal(c.params["arguments"], &args) != nil || args.Request == "" {
			return lens.Result{}, errors.New(`give the id of the waiting call as "request"`)
		}
		return g.resume(ctx, c, g.lens.With(caller), strings.ToUpper(strings.TrimSpace(args.Request)))
	}
	if err := g.refresh(ctx, c, g.tools.doubtful(c.name())); err != nil {
		return lens.Result{}, err
	}
	res, _ := g.lens.With(caller).Call(ctx, c.name(), c.params["arguments"])
	if errors.Is(res.Err, admission.ErrNotAdmitted) {
		g.tools.noteRefused(c.name())
		if g.Observe && g.lax.Add(g.tool(admission.Tool{Name: c.name(), InputSchema: []byte("{}")})) == nil {
			res, _ = g.lax.With(caller).Call(ctx, c.name(), c.params["arguments"])
		}
	}
	return res, nil
}

// resume runs a request if it is approved, or shares the outcome of whoever did.
func (g *gate) resume(ctx context.Context, c call, l *lens.Lens, id string) (lens.Result, error) {
	if err := g.refresh(ctx, c, true); err != nil {
		return lens.Result{}, err
	}
	// Sent without its task, such a call would use up its approval and fail.
	if req, _ := g.requests.Get(ctx, id); req.State.Open() && c.params["task"] == nil && g.tools.needsTask(req.Tool) {
		return lens.Result{}, errors.New("this call runs as a task, so make the same call again to continue it")
	}
	res, _ := l.Resume(ctx, id)
	return res, nil
}

// await keeps a call open while a person decides, or another caller runs its request.
func (g *gate) await(ctx context.Context, c call, l *lens.Lens, res lens.Result) (_ lens.Result, err error) {
	limits := map[lens.Status]time.Duration{lens.AwaitingApproval: g.Wait, lens.Running: max(g.Wait, 0) + g.Timeout}
	for beats, start := 1, time.Now(); err == nil && ctx.Err() == nil && g.leaving.Err() == nil; beats++ {
		left := limits[res.Status] - time.Since(start)
		if left <= 0 {
			break
		}
		if c.progress != nil { // in small steps, since the server's own progress must still be higher
			c.progress(float64(beats)/1e6, res.Text())
		}
		beat, cancel := context.WithTimeout(ctx, min(left, time.Second))
		_, failed := g.requests.Wait(beat, res.Request)
		timedOut := beat.Err() != nil
		if cancel(); failed == nil {
			res, err = g.resume(ctx, c, l, res.Request)
		} else if !timedOut {
			g.Logger.Error("waiting for a request failed", "error", failed)
			break
		}
	}
	return res, err
}

// refresh makes the registry follow the server's list of tools.
func (g *gate) refresh(ctx context.Context, c call, fresh bool) error {
	g.tools.listing.Lock()
	defer g.tools.listing.Unlock()
	definitions, err := c.list(ctx, fresh)
	if err != nil {
		return fmt.Errorf("the call has not run: the server did not list its tools: %w", err)
	}
	if definitions == nil {
		return nil
	}
	tools := make([]lens.Tool, len(definitions))
	for i, definition := range definitions {
		tools[i] = g.tool(definition)
	}
	g.lens.Remove(g.tools.replace(definitions)...)
	if err := g.lens.Add(tools...); err != nil {
		g.Logger.Warn("some of the server's tools cannot be called", "error", err)
	}
	return nil
}

func (g *gate) tool(definition admission.Tool) lens.Tool {
	return lens.Tool{Tool: definition, Run: g.run}
}
