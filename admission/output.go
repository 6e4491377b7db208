package admission

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/ailens/ailens/internal/canon"
)

// found is a call whose arguments have not been checked yet.
type found struct {
	Call
	args any
}

// read parses model output and lists the calls in it.
func (r *Registry) read(output []byte) (calls []found, fenced bool, refused *Refusal) {
	if refused = r.limits.checkBytes(len(output)); refused != nil {
		return nil, false, refused
	}
	text, fenced, refused := unfence(canon.TrimBOM(output))
	if refused != nil {
		return nil, false, refused
	}
	if isBlank(text) {
		return nil, false, noCall()
	}
	value, refused := r.parse(text, r.limits.MaxDepth+envelopeDepth)
	if refused != nil {
		return nil, false, refused
	}
	f := finder{max: r.limits.MaxCalls}
	f.search(value)
	switch {
	case f.refused != nil:
		return nil, false, f.refused
	case len(f.calls) == 0:
		return nil, false, noCall()
	}
	return f.calls, fenced, nil
}

func noCall() *Refusal {
	return refuse(StageParse, "", `The output holds no tool call. Send {"name": "<tool>", "arguments": {...}}.`)
}

func isBlank(text []byte) bool { return len(bytes.TrimSpace(text)) == 0 }

// unfence takes off a Markdown code fence that is the whole text. JSON cannot
// have backticks at the start of a line, so a string's own are never touched.
func unfence(text []byte) (inner []byte, fenced bool, refused *Refusal) {
	fence := []byte("```")
	trimmed := bytes.TrimSpace(text)
	if !bytes.HasPrefix(trimmed, fence) {
		return text, false, nil
	}
	inner = bytes.TrimLeftFunc(bytes.TrimLeft(trimmed, "` \t"), func(r rune) bool {
		return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' // a language
	})
	closed := bytes.HasSuffix(inner, fence)
	inner = bytes.TrimRight(inner, "`")
	for line := range bytes.Lines(inner) {
		if bytes.HasPrefix(bytes.TrimSpace(line), fence) {
			return nil, false, refuse(StageParse, "", "The output goes on after its first code block. Send one block and nothing else.")
		}
	}
	if !closed {
		return nil, false, refuse(StageParse, "", "The output is incomplete: its code block is not closed. Send the whole call again.")
	}
	return inner, true, nil
}

// A finder collects the calls in a provider's response. It looks only where
// providers put calls, never into arguments, results or text.
type finder struct {
	max     int
	calls   []found
	refused *Refusal
}

var containers = []string{"choices", "candidates", "message", "output", "content", "parts", "tool_calls"}

func (f *finder) search(value any) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			if f.refused == nil {
				f.search(item)
			}
		}
	case map[string]any:
		if !f.takeCall(v) {
			f.searchMessage(v)
		}
	}
}

func (f *finder) searchMessage(message map[string]any) {
	if role, ok := message["role"].(string); ok && role != "assistant" && role != "model" {
		return
	}
	for _, key := range containers {
		// Running the calls of every alternative would do one thing several times.
		if list, _ := message[key].([]any); len(list) > 1 && (key == "choices" || key == "candidates") {
			f.refused = refuse(StageParse, "/"+key, "The response holds %d alternative answers. Pass only the chosen one.", len(list))
			return
		}
		f.search(message[key])
	}
	if call, ok := message["function_call"].(map[string]any); ok {
		f.add("openai-chat", call["id"], call, "arguments", "args")
	}
}

// takeCall reports whether v is a call, or a block that can hold none.
func (f *finder) takeCall(v map[string]any) bool {
	object := func(key string) map[string]any {
		member, _ := v[key].(map[string]any)
		return member
	}
	kind, _ := v["type"].(string)
	_, named := v["name"]
	switch {
	case v["method"] == "tools/call":
		f.add("mcp", v["id"], object("params"), "arguments")
	case kind == "tool_use":
		f.add("anthropic", v["id"], v, "input")
	case kind == "function_call":
		f.add("openai-responses", v["call_id"], v, "arguments")
	case object("function") != nil:
		f.add("openai-chat", v["id"], object("function"), "arguments")
	case object("functionCall") != nil:
		f.add("gemini", object("functionCall")["id"], object("functionCall"), "args")
	case named && v["role"] == nil && (kind == "" || kind == "function" || kind == "tool_call"):
		f.add("plain", v["id"], v, "arguments", "args", "parameters", "input")
	default:
		// Text, results and calls that the provider ran itself are not ours to run.
		return kind != "" && kind != "message"
	}
	return true
}

// incidental are the members that may stand beside a call's name and arguments.
var incidental = []string{"name", "id", "call_id", "type", "index", "status", "_meta", "task"}

// add records a call whose arguments are under one of keys.
func (f *finder) add(format string, id any, call map[string]any, keys ...string) {
	if len(f.calls) == f.max {
		f.refused = refuse(StageSize, "", "The output holds more than the limit of %d calls.", f.max)
		return
	}
	c := found{Format: format}
	c.Name, _ = call["name"].(string)
	switch id := id.(type) {
	case string:
		c.ID = id
	case json.Number:
		c.ID = id.String()
	}
	given, stray := 0, ""
	for key, value := range call {
		switch {
		case slices.Contains(keys, key):
			c.args = value
			given++
		case !slices.Contains(incidental, key):
			stray = max(stray, key)
		}
	}
	switch {
	case c.Name == "":
		c.Refusal = refuse(StageParse, "", `The call names no tool. Give "name" as a string.`)
	case given > 1:
		c.Refusal = refuse(StageParse, "", "The call has its arguments under more than one of %s. Use only %q.", strings.Join(keys, ", "), keys[0])
	case given == 0 && stray != "":
		// Ignoring the member would run the tool without what the model meant it to have.
		c.Refusal = refuse(StageParse, "", "The call has %.80q but no %q. Put all arguments in %[2]q.", stray, keys[0])
	}
	f.calls = append(f.calls, c)
}
