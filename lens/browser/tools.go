package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/lens"
)

const (
	toolTimeout = time.Minute
	// webMCP begins the name of each tool that a page offers, so that none can pass for
	// one of ours. It is also the switch for them all.
	webMCP = "webmcp_"
	// toolError names the extension's errors that leave no doubt about what happened.
	toolError = "ToolError"
	// within joins the parts of a target, as lens does: a tab, its document and an element.
	within = " › "
)

// A step is one thing for the extension to do in one document.
type step struct {
	place
	Args json.RawMessage `json:"args,omitempty"`
	// Element is the description that was approved, which must still hold.
	Element string `json:"element,omitempty"`
	// Tool is the definition that was approved, likewise.
	Tool *toolInfo `json:"tool,omitempty"`
}

func (p *page) ownTools() []lens.Tool {
	const (
		element = `"element":{"type":"integer","minimum":1,"maximum":2147483647,"description":"its number in the snapshot"}`
		reads   = true
	)
	tool := func(name, description string, readOnly bool, properties string, required ...string) lens.Tool {
		needed, _ := json.Marshal(append([]string{}, required...))
		return lens.Tool{
			Name: name, Description: description, Annotations: fmt.Appendf(nil, `{"readOnlyHint":%t}`, readOnly),
			InputSchema: fmt.Appendf(nil, `{"type":"object","additionalProperties":false,"properties":{%s},"required":%s}`, properties, needed),
			Run: func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
				_, element, _ := strings.Cut(lens.PartOf(lens.Job(ctx).Effect), within)
				return p.perform(ctx, "tool."+name, step{Args: args, Element: element}, readOnly)
			},
		}
	}
	return []lens.Tool{
		tool("snapshot", "List the page's accessibility tree, with a number for each element", reads,
			`"from":{"type":"integer","minimum":0,"maximum":2147483647,"description":"the number of the element to start at"}`),
		tool("query", "Find elements by CSS selector", reads, `"selector":{"type":"string","minLength":1,"maxLength":1000}`, "selector"),
		tool("styles", "Read an element's computed styles", reads,
			element+`,"properties":{"type":"array","maxItems":100,"items":{"type":"string"}}`, "element"),
		tool("network", "List the page's requests", reads, ""),
		tool("console", "List the page's console messages", reads, ""),
		tool("performance", "Summarize how fast the page loaded", reads, ""),
		tool("click", "Click an element", !reads, element, "element"),
		tool("type", "Replace the text of a field", !reads, element+`,"text":{"type":"string","maxLength":100000}`, "element", "text"),
		tool("navigate", "Go to an address", !reads, `"url":{"type":"string","pattern":"^https?://","maxLength":8000}`, "url"),
		tool("evaluate", "Evaluate JavaScript in the page", !reads, `"expression":{"type":"string","minLength":1,"maxLength":100000}`, "expression"),
	}
}

// offeredTools are the page's own. What it claims of them, such as that they only read,
// is not passed on for a policy to believe.
func (p *page) offeredTools() (tools []lens.Tool) {
	for _, offered := range p.Offered {
		tools = append(tools, lens.Tool{
			Name: webMCP + offered.Name, Description: offered.Description, InputSchema: offered.Schema, Origins: []string{p.origin},
			Run: func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
				return p.perform(ctx, "tool.webmcp", step{Args: args, Tool: &offered}, false)
			},
		})
	}
	return tools
}

// bind keeps a tool from starting anywhere but on p.
func (p *page) bind(tool lens.Tool) lens.Tool {
	ready, run := tool.Ready, tool.Run
	tool.Ready = func(ctx context.Context) error {
		switch now, err := p.host.locate(ctx, p.Tab); {
		case err != nil:
			return err
		case now.place != p.place:
			return errors.New("the tab has gone to another page")
		case ready != nil:
			return ready(ctx)
		}
		return nil
	}
	tool.Run = func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
		p.tab.mu.Lock()
		delete(p.tab.waiting, lens.Job(ctx).ID) // or a click on a link would cancel itself
		p.tab.mu.Unlock()
		return run(ctx, args)
	}
	return tool
}

// perform sees a step through even if its caller leaves, since it cannot be called back.
func (p *page) perform(ctx context.Context, name string, s step, readOnly bool) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), toolTimeout)
	defer cancel()
	s.place = p.place
	output, err := call[json.RawMessage](ctx, p.host.peer, name, s, nil)
	if errors.Is(err, context.DeadlineExceeded) { // which would make the outcome of a mere reading unknown
		err = fmt.Errorf("the page did not answer in %v", toolTimeout)
	}
	if theirs, ok := errors.AsType[*fault](err); err == nil || readOnly || errors.Is(err, errGone) || ok && theirs.Name == toolError {
		return output, err
	}
	return nil, fmt.Errorf("%w: %w", authority.ErrOutcomeUnknown, err)
}

func (h *host) switchedOff(tool string) bool {
	if strings.HasPrefix(tool, webMCP) {
		tool = webMCP
	}
	return slices.Contains(h.settings.Load().Off, tool)
}

// screen aims a call at the document. That is a part of the target, and not the Lens's
// own, so that the tab's next Lens can still tell a chat what became of its call.
func (p *page) screen(ctx context.Context, tool string, args any) lens.Screening {
	s := p.resolve(ctx, tool, args)
	s.Part = strings.TrimSuffix("document "+p.Document+within+s.Part, within)
	return s
}

// resolve finds out what a call's arguments lead to, each time that it is decided.
func (p *page) resolve(ctx context.Context, tool string, args any) lens.Screening {
	members, _ := args.(map[string]any)
	if p.host.switchedOff(tool) { // in the middle of a turn
		return lens.Screening{Deny: "the tool is switched off"}
	}
	switch tool {
	case "navigate":
		url, _ := members["url"].(string)
		if to, _ := origin.Of(url); !isWeb(url) {
			return lens.Screening{Deny: "that is not the address of a web page"}
		} else if to != p.origin {
			return lens.Screening{Part: "leaving for " + to, Ask: "it leaves the site"}
		}
	case "click", "type", "styles":
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		text, _ := json.Marshal(args)
		found, err := call[struct {
			Description string
			Secret      bool
		}](ctx, p.host.peer, "page.element", step{place: p.place, Args: text}, nil)
		switch {
		case err != nil:
			return lens.Screening{Part: "an element that is not there", Deny: "the element is not in the page"}
		case found.Secret:
			return lens.Screening{Part: "a password field", Deny: "password fields are out of reach"}
		}
		return lens.Screening{Part: found.Description}
	}
	return lens.Screening{}
}
