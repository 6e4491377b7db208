package mcp

import (
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/lens"
)

// params is a JSON object whose members stay as they were written, so that what
// the gate does not understand passes through it whole.
type params map[string]json.RawMessage

// lenient leaves judging a message's parts to admission, or to their reader.
var lenient = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// objectOf returns an empty object for anything that is not one.
func objectOf(text json.RawMessage) params {
	var p params
	if _ = jsonv2.Unmarshal(text, &p, lenient); p == nil {
		return params{}
	}
	return p
}

func quote(text string) json.RawMessage { return canon.AppendString(nil, text) }

func (p params) text(key string) (value string) {
	_ = json.Unmarshal(p[key], &value)
	return value
}

func (p params) name() string { return p.text("name") }

// stateless reports whether a request is of protocol version 2026-07-28 or later.
func (p params) stateless() bool { return objectOf(p["_meta"])[sdk.MetaKeyProtocolVersion] != nil }

func (p params) encode() json.RawMessage {
	out := []byte{'{'}
	for i, key := range slices.Sorted(maps.Keys(p)) {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(canon.AppendString(out, key), ':'), p[key]...)
	}
	return append(out, '}')
}

// with returns a call's params for a tool and arguments, and without any member
// that a lenient server could take for either.
func (p params) with(name string, args json.RawMessage) params {
	p = maps.Clone(p)
	maps.DeleteFunc(p, func(key string, _ json.RawMessage) bool {
		return strings.EqualFold(key, "name") || strings.EqualFold(key, "arguments")
	})
	p["name"], p["arguments"] = quote(name), args
	return p
}

// appendTo adds an item to the array under a key.
func (p params) appendTo(key string, item json.RawMessage) {
	var items []json.RawMessage
	_ = json.Unmarshal(p[key], &items)
	p[key], _ = json.Marshal(append(items, item)) // they are all valid
}

// A reply is a JSON-RPC result or error.
type reply struct {
	result json.RawMessage
	err    *jsonrpc.Error
}

// errorMark begins a stored outcome that is an error. A result is an object.
const errorMark = '['

// outcome returns the reply as a job's output, and an error if it tells of one.
func (r reply) outcome() (json.RawMessage, error) {
	stored := r.result
	if r.err != nil {
		stored, _ = json.Marshal([]*jsonrpc.Error{r.err})
	}
	if r.err != nil || string(objectOf(r.result)["isError"]) == "true" {
		return stored, errors.New("the server reported an error")
	}
	return stored, nil
}

func replyOf(stored json.RawMessage) reply {
	var errs []*jsonrpc.Error
	if stored[0] == errorMark && json.Unmarshal(stored, &errs) == nil && len(errs) == 1 {
		return reply{err: errs[0]}
	}
	return reply{result: stored}
}

func textContent(text string) json.RawMessage {
	return params{"type": quote("text"), "text": quote(text)}.encode()
}

// errorReply is a tool error, which the model gets to read.
func (p params) errorReply(text string) reply {
	if p["task"] != nil { // the client would look for a task in any result
		return reply{err: &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: text}}
	}
	result := params{"isError": json.RawMessage("true")}
	if result.appendTo("content", textContent(text)); p.stateless() {
		result["resultType"] = quote("complete")
	}
	return reply{result: result.encode()}
}

func (p params) replyFor(res lens.Result) reply {
	switch {
	case res.Status == lens.AwaitingApproval:
		why := strings.Join(slices.Insert(slices.Clone(res.Reasons), 0, cmp.Or(res.Refusal, string(res.Status))), "; ")
		return p.errorReply(fmt.Sprintf("%s It is pending as request %s (%s). Tell the user. "+
			`When they have answered, make the same call again or call %s with {"request": "%[2]s"}.`, res.Text(), res.Request, why, ContinueTool))
	case len(res.Output) == 0:
		return p.errorReply(res.Text())
	}
	r := replyOf(res.Output)
	if res.Changed && r.err == nil {
		if result := objectOf(r.result); result["content"] != nil {
			result.appendTo("content", textContent(fmt.Sprintf("The arguments were changed to %s.", res.Effect.Args)))
			r.result = result.encode()
		}
	}
	return r
}
