package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/mcp"
)

func TestRefusalsAreToolErrors(t *testing.T) {
	everyWay(t, func(r *rig) {
		r.config.AdmissionLimits.MaxBytes = 1000
		c := r.connect()
		c.says("write", `{"mode":"deny"}`, "^error: .*policy-denied: not that")
		c.says("write", `{"mode":7}`, "^error: .*/mode must be of type string")
		c.says("write", `{"mode":"deny","mode":"allow"}`, "^error: .*twice")
		c.says("write", `{"mode":"`+strings.Repeat("x", 1000)+`"}`, "^error: .*limit")
		c.says("wirte", `{}`, "^error: .*no tool named")
		c.says(mcp.ContinueTool, `{"request":"NOPE"}`, "^error: .*unknown-request")
		c.says(mcp.ContinueTool, `{}`, `^error: .*"request"`)
		r.ran()

		c.says("write", `{"n":9007199254740993.0, "mode":"allow"}`, "^effect 1$")
		c.says("write", `{"mode":"rewrite"}`, `^effect 2The arguments were changed to {"mode":"allow"}`)
		c.says("broken", `{"mode":"allow"}`, `^protocol error -32042 out of paper {"tray":2}`)
		r.ran(`{"mode":"allow","n":9007199254740993}`, `{"mode":"allow"}`)
	})
}

func TestAPendingCallIsContinued(t *testing.T) {
	everyWay(t, func(r *rig) {
		c := r.connect()
		repeated, continued, rejected := c.hold("write", `{"n":1}`), c.hold("write", `{"mode":"é ","n":2}`), c.hold("write", `{"n":3}`)
		c.says("write", `{"n":1}`, repeated.Request)
		c.carryOn(continued, "pending")
		r.approve(repeated)
		r.approve(continued)
		must(0, r.approver.Reject(r.ctx, rejected.Request, "ask Bo"))
		if grant := must(r.inbox.Get(r.ctx, repeated.Request)).Grants[0]; grant.Expires.Before(repeated.Expires) {
			r.Errorf("the grant lapses at %v, before its request", grant.Expires)
		}
		r.ran()

		c = r.connect()
		c.says("write", `{"n":1}`, "^effect 1$")
		c.carryOn(continued, "^effect 2$")
		c.carryOn(continued, "^effect 2$")
		c.says("write", `{"n":3}`, "^error: .*rejected: ask Bo")
		if again := c.hold("write", `{"n":1}`); must(r.inbox.Get(r.ctx, again.Request)).Repeats != repeated.Request {
			r.Error("the approver is not told that it already ran")
		}
		r.ran(`{"n":1}`, `{"mode":"é ","n":2}`)
	})
}

func TestWaitingCallersShareOneOutcome(t *testing.T) {
	everyWay(t, func(r *rig) {
		r.options.Wait = time.Minute
		answers := make(chan string)
		for range 3 {
			c := r.connect()
			go func() { answers <- c.callWith(r.ctx, "write", `{}`) }()
			if got := <-r.progress; !strings.Contains(got, "approval") {
				r.Fatal(got)
			}
		}
		r.approve(<-r.opened)
		for range 3 {
			if got := <-answers; got != "effect 1" {
				r.Error(got)
			}
		}
		if r.ran(`{}`); len(r.opened) > 0 {
			r.Error("the person was told twice")
		}
	})
}

func TestACancelledCallKeepsItsOutcomeForTheNext(t *testing.T) {
	everyWay(t, func(r *rig) {
		c := r.connect()
		held := r.approve(c.hold("slow", `{}`))
		ctx, cancel := context.WithCancel(r.ctx)
		go c.callWith(ctx, "slow", `{}`)
		handling := <-r.running
		cancel()
		<-handling.Done()
		close(r.release)
		for must(r.inbox.Get(r.ctx, held.Request)).State == authority.Running {
			time.Sleep(time.Millisecond)
		}
		c.says("slow", `{}`, "^effect 1$|outcome-unknown") // a server need not answer a cancelled call
		c.hold("slow", `{}`)
	})
}

func TestTheRegistryFollowsTheServer(t *testing.T) {
	everyWay(t, func(r *rig) {
		c := r.connect()
		held := r.approve(c.hold("write", `{}`))
		r.addTool("write", "now also erases", r.effect)
		r.addTool("new", "", r.effect)
		r.server.RemoveTools("broken")
		<-r.changed
		c.carryOn(held, "^error: .*tool-changed")
		c.says("broken", `{"mode":"allow"}`, "no tool named")
		c.says("new", `{"mode":"allow"}`, "^effect 1$")
	})
}

func TestOneApprovalCoversARequestForInput(t *testing.T) {
	everyWay(t, func(r *rig) {
		c := r.connect()
		c.says("asks", `{"mode":"allow"}`, "file:///work.*decline")
		c.carryOn(r.approve(c.hold("asks", `{"n":1}`)), "file:///work.*decline")
		r.ran(`{"mode":"allow"}`, `{"n":1}`)

		// Having a state to show is no way round approval.
		res := must(c.CallTool(r.ctx, &sdk.CallToolParams{Name: "asks", Arguments: json.RawMessage(`{"n":2}`), RequestState: "asked"}))
		if !res.IsError {
			r.Error("a call with a made-up state ran")
		}
	})
}

func TestTwoServersShareNoApproval(t *testing.T) {
	r := newRig(t, "proxy", stateless)
	held := r.approve(r.connect().hold("write", `{}`))
	r.config.Target = "another"
	other := r.connect()
	other.hold("write", `{}`)
	other.carryOn(held, "worker-unavailable")
	r.ran()
}

func TestObservingLetsEverythingThrough(t *testing.T) {
	r := newRig(t, "proxy", stateless)
	r.connect().hold("write", `{}`)
	r.options.Observe, r.options.Protected = true, []string{t.TempDir()}
	c := r.connect()
	for i, args := range []string{`{}`, `{"mode":"deny"}`, `{"mode":7}`, `{"path":"~other"}`} {
		c.says("write", args, fmt.Sprintf("^effect %d$", i+1))
	}
	c.says("write", fmt.Sprintf(`{"path":%q}`, r.options.Protected[0]), "policy-denied")
	if export := r.export(); !strings.Contains(export, `"args":{"mode":"deny"}`) || !strings.Contains(export, "effect 3") {
		t.Error("content was not recorded")
	}
}

func TestTheHostsScreenHoldsBesideTheGates(t *testing.T) {
	r := newRig(t, "proxy", stateless)
	r.options.Protected = []string{t.TempDir()}
	r.config.Screen = func(_ string, args any) (s lens.Screening) {
		if args.(map[string]any)["path"] == nil {
			s.Deny = "the host objects"
		}
		return s
	}
	c := r.connect()
	c.says("write", `{"mode":"allow"}`, "the host objects")
	c.says("write", fmt.Sprintf(`{"mode":"allow","path":%q}`, r.options.Protected[0]), "own files")
	r.ran()
}

// survey uses every feature of the server, and returns the answers.
func (c *client) survey() string {
	var names []string
	for tool, err := range c.Tools(c.ctx, nil) {
		names = append(names, must(tool, err).Name)
	}
	rich := must(c.CallTool(c.ctx, &sdk.CallToolParams{
		Name: "rich", Arguments: map[string]any{"mode": "allow"}, Meta: sdk.Meta{"progressToken": 7, "note": "hello"},
	}))
	_, missing := c.GetPrompt(c.ctx, &sdk.GetPromptParams{Name: "missing"})
	return string(must(json.MarshalIndent([]any{
		c.InitializeResult(), strings.TrimSuffix(strings.Join(names, " "), " "+mcp.ContinueTool), rich, <-c.progress,
		c.callWith(c.ctx, "asks", `{"mode":"allow"}`), c.callWith(c.ctx, "broken", `{"mode":"allow"}`),
		must(c.ListPrompts(c.ctx, nil)), must(c.GetPrompt(c.ctx, &sdk.GetPromptParams{Name: "p"})), missing.Error(),
		must(c.ListResources(c.ctx, nil)), must(c.ReadResource(c.ctx, &sdk.ReadResourceParams{URI: "test://r"})),
		must(c.Complete(c.ctx, &sdk.CompleteParams{Ref: &sdk.CompleteReference{Type: "ref/prompt", Name: "p"}, Argument: sdk.CompleteParamsArgument{Name: "a"}})),
	}, "", " ")))
}

func TestAllElsePassesThroughInEveryVersion(t *testing.T) {
	for _, version := range sdk.SupportedProtocolVersions() {
		direct := newRig(t, "proxy", version)
		want := direct.client(direct.serve()).survey()
		if !strings.Contains(want, version) {
			t.Fatalf("%s was not negotiated", version)
		}
		for _, via := range []string{"middleware", "proxy", "http"} {
			if diff := cmp.Diff(want, newRig(t, via, version).connect().survey()); diff != "" {
				t.Errorf("%s, %s: %s", version, via, diff)
			}
		}
	}
}
