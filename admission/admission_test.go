package admission_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/admission"
)

// registry has one tool, "t", with the given schema.
func registry(t testing.TB, schema string, limits *admission.Limits) *admission.Registry {
	t.Helper()
	r := admission.NewRegistry(limits)
	if err := r.Add(admission.Tool{Name: "t", InputSchema: json.RawMessage(schema)}); err != nil {
		t.Fatal(err)
	}
	return r
}

// verdict is a call's arguments, or its stage, pointer and message.
func verdict(call admission.Call) string {
	if r := call.Refusal; r != nil {
		return fmt.Sprintf("%s@%s: %s", r.Stage, r.Pointer, r.Message)
	}
	return string(call.Admitted.Args())
}

// expect checks a verdict against want, in which … stands for any text.
func expect(t *testing.T, call admission.Call, want string) {
	t.Helper()
	got := verdict(call)
	before, after, gap := strings.Cut(want, "…")
	if got != want && (!gap || !strings.HasPrefix(got, before) || !strings.Contains(got[len(before):], after)) {
		t.Errorf("got  %.300s\nwant %s", got, want)
	}
}

func TestFormats(t *testing.T) {
	r := registry(t, `{}`, nil)
	const chat = `{"id":"c1","type":"function","function":{"name":"t","arguments":"{\"a\":1}"}}`
	const block = `{"type":"tool_use","id":"c1","name":"t","input":{"a":1}}`
	const item = `{"type":"function_call","id":"fc","call_id":"c1","name":"t","arguments":"{\"a\":1}"}`
	const part = `{"functionCall":{"id":"c1","name":"t","args":{"a":1}},"thoughtSignature":"x"}`
	for _, c := range []struct {
		format, output string
		calls          int
	}{
		{"plain", `{"id":"c1","name":"t","arguments":{"a":1}}`, 1},
		{"plain", "\ufeff\r\n" + `{"id":"c1","name":"t","parameters":{"a":1}}` + "\r\n", 1},
		{"mcp", `{"jsonrpc":"2.0","id":"c1","method":"tools/call","params":{"name":"t","arguments":{"a":1},"_meta":{}}}`, 1},
		{"openai-chat", chat, 1},
		{"openai-chat", `{"role":"assistant","name":"bot","content":null,"function_call":null,"tool_calls":[` + chat + `,` + chat + `]}`, 2},
		{"openai-chat", `{"choices":[{"index":0,"message":{"role":"assistant","tool_calls":[` + chat + `]}}]}`, 1},
		{"openai-responses", `{"output":[{"type":"reasoning"},{"type":"mcp_call","name":"t","arguments":"{}"},` + item + `]}`, 1},
		{"anthropic", `{"type":"message","role":"assistant","content":[{"type":"text","text":"hi"},` + block + `,{"type":"server_tool_use","name":"t","input":{}},` + block + `]}`, 2},
		{"gemini", part, 1},
		{"gemini", `{"candidates":[{"content":{"role":"model","parts":[{"text":"hi"},` + part + `,` + part + `]}}]}`, 2},
	} {
		calls := r.Admit([]byte(c.output), "")
		if len(calls) != c.calls {
			t.Errorf("%s: %d calls, want %d", c.output, len(calls), c.calls)
		}
		for _, call := range calls {
			if call.Format != c.format || call.ID != "c1" || verdict(call) != `{"a":1}` || len(call.Passed()) != 5 {
				t.Errorf("%s: got %+v", c.output, call)
			}
		}
	}
}

func TestModelOutput(t *testing.T) {
	r := registry(t, `{"type":"object","properties":{"qty":{"type":"integer"},"place":{"type":"object"},
		"lines":{"items":{"properties":{"sku":{}}}}}}`, nil)
	call := func(args string) string { return `{"name":"t","arguments":` + args + `}` }
	for name, c := range map[string]struct{ output, want, unwrapped string }{
		"a code fence":            {"```json\r\n" + call(`{}`) + "\r\n```\r\n", `{}`, "code-fence"},
		"a fence on one line":     {"```" + call(`{}`) + "```", `{}`, "code-fence"},
		"two code blocks":         {"```\n" + call(`{}`) + "\n```\n```\n" + call(`{}`) + "\n```", "parse@: …first code block", ""},
		"an unclosed fence":       {"```json\n" + call(`{}`), "parse@: …incomplete", ""},
		"prose around a fence":    {"Sure:\n```\n" + call(`{}`) + "\n```", "parse@: …not acceptable JSON", ""},
		"backticks in a string":   {"```\n" + call("{\"s\":\"```go\\n```\"}") + "\n```", "{\"s\":\"```go\\n```\"}", "code-fence"},
		"arguments as a string":   {call(`"{\"city\":\"Oslo\"}"`), `{"city":"Oslo"}`, "string-arguments"},
		"a string twice over":     {call(`"\"{}\""`), "schema@: …type object, not string", "string-arguments"},
		"a nested string":         {call(`{"place":"{\"city\":\"Oslo\"}"}`), "schema@/place: …type object, not string", ""},
		"empty arguments":         {call(`""`), `{}`, "string-arguments"},
		"null arguments":          {call(`null`), `{}`, ""},
		"absent arguments":        {`{"name":"t"}`, `{}`, ""},
		"misplaced arguments":     {`{"name":"t","qty":3}`, `parse@: …"qty" but no "arguments"`, ""},
		"two sets of arguments":   {`{"name":"t","args":{},"arguments":{}}`, "parse@: …more than one", ""},
		"a large integer":         {call(`{"qty":1152921504606846977}`), `{"qty":1152921504606846977}`, ""},
		"a number out of range":   {call(`{"qty":1e400}`), "parse@/arguments/qty: …range of a double", ""},
		"duplicate keys":          {call(`{"qty":1,"qty":80}`), "parse@/arguments/qty: …twice", ""},
		"deep duplicate keys":     {call(`"{\"a\":[{\"b\":1,\"b\":2}]}"`), "parse@/a/0/b: …twice", "string-arguments"},
		"a duplicate name":        {`{"name":"t","name":"u"}`, "parse@/name: …twice", ""},
		"both cases of a key":     {call(`{"qty":1,"QTY":80}`), `schema@/QTY: …"qty"`, ""},
		"the other case of a key": {call(`{"QTY":80}`), `schema@/QTY: …"qty"`, ""},
		"a Kelvin sign":           {call(`{"lines":[{"s\u212au":1}]}`), "schema@/lines/0/s\u212au: …letter case", ""},
		"a free-form map":         {call(`{"place":{"a":1,"A":2}}`), `{"place":{"A":2,"a":1}}`, ""},
		"cut-off output":          {`{"name":"t","arguments":{"keep":["jan","feb"`, "parse@/arguments/keep: …incomplete", ""},
		"cut-off arguments":       {call(`"{\"keep\":[\"jan\""`), "parse@/keep: …incomplete", "string-arguments"},
		"an unknown tool":         {`{"name":"T"}`, "tool@: …The tools are: t.", ""},
		"no name":                 {`{"name":7}`, "parse@: …names no tool", ""},
		"nothing":                 {" \n", "parse@: …no tool call", ""},
		"a message without calls": {`{"role":"assistant","content":"Done."}`, "parse@: …no tool call", ""},
		"a call in a user's turn": {`{"role":"user","content":[{"type":"tool_use","name":"t","input":{}}]}`, "parse@: …no tool call", ""},
		"alternative answers":     {`{"choices":[{"message":` + call(`{}`) + `},{"message":` + call(`{}`) + `}]}`, "parse@/choices: …alternative", ""},
	} {
		t.Run(name, func(t *testing.T) {
			calls := r.Admit([]byte(c.output), "")
			expect(t, calls[0], c.want)
			if got := strings.Join(calls[0].Unwrapped, " "); len(calls) != 1 || got != c.unwrapped {
				t.Errorf("%d calls, unwrapped %q", len(calls), got)
			}
		})
	}
}

func TestRefusalRecordsStagesAndAdmitsNothing(t *testing.T) {
	call := registry(t, `{"required":["id"]}`, nil).AdmitCall("t", nil, "")
	expect(t, call, "schema@/id: …/id is required")
	if diff := cmp.Diff([]admission.Stage{"size", "parse", "tool", "scope"}, call.Passed()); diff != "" {
		t.Error(diff)
	}
	if !errors.Is(call.Refusal, admission.ErrNotAdmitted) || call.Admitted.Tool() != "" || len(call.Admitted.Args()) != 0 {
		t.Errorf("got %+v", call)
	}
}

func TestSchemas(t *testing.T) {
	const tuple = `{"$schema":"http://json-schema.org/draft-07/schema#","items":[{"type":"string"},{"type":"integer"}]}`
	const lookahead = `{"properties":{"n":{"pattern":"^(?!tmp_)[a-z_]+$"}}}`
	for _, c := range []struct{ schema, args, want string }{
		{tuple, `["a",1]`, `["a",1]`},
		{tuple, `[1,"a"]`, "schema@/0: …/1 must be of type integer"},
		{`{"prefixItems":[{"type":"string"}]}`, `[1]`, "schema@/0: …"},
		{`{"$schema":"http://json-schema.org/draft-04/schema#","properties":{"n":{"maximum":3,"exclusiveMaximum":true}}}`, `{"n":3}`, "schema@/n: …less than 3"},
		{`{"$schema":"http://json-schema.org/draft-06/schema#","properties":{"n":{"const":1}}}`, `{"n":2}`, "schema@/n: …must be 1"},
		{`{"$schema":"https://json-schema.org/draft/2019-09/schema","unevaluatedProperties":false}`, `{"n":2}`, "schema@/n: …not allowed"},
		{`{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"m":{"format":"email"}}}`, `{"m":"x"}`, `{"m":"x"}`},
		{`{"properties":{"s":{"$ref":"https://json-schema.org/draft/2020-12/schema"}}}`, `{"s":{"minimum":"x"}}`, "schema@/s/minimum: …"},
		{`{"properties":{"next":{"$ref":"#"},"n":{"minimum":0.25}}}`, `{"next":{"next":{"n":0}}}`, "schema@/next/next/n: …at least 0.25"},
		{`{"required":["path"]}`, `["/etc"]`, "schema@: …must be an object"},
		{`{"properties":{"n":{"maximum":1152921504606846976}}}`, `{"n":1152921504606846977}`, "schema@/n: …at most 1152921504606846976"},
		{`{"properties":{"v":{"anyOf":[{"enum":["a"]},{"type":"null"}]}}}`, `{"v":1}`, `schema@/v: …one of ["a"], or /v must be of type null`},
		{`{"anyOf":[{"properties":{"qty":{"maximum":5}}}]}`, `{"Qty":80}`, "schema@/Qty: …letter case"},
		{`{"not":{"required":["force"]}}`, `{"FORCE":true}`, "schema@/FORCE: …letter case"},
		{`{"dependentRequired":{"card":["cvc"]}}`, `{"Card":1}`, "schema@/Card: …letter case"},
		{`{}`, `"\"text\""`, "schema@: …must be an object"},
		{`{"properties":{"a":{},"A":{}}}`, `{"a":1,"A":2}`, `{"A":2,"a":1}`},
		{``, `{"a/b":1}`, "schema@/a~1b: …not a known field"},
		{lookahead, `{"n":"sales"}`, `{"n":"sales"}`},
		{lookahead, `{"n":"tmp_sales"}`, "schema@/n: …must match"},
		{lookahead, `{"n":"sales\n"}`, "schema@/n: …must match"},
		{`{"properties":{"n":{"pattern":"^\\S+$"}}}`, `{"n":"a\u00a0b"}`, "schema@/n: …must match"},
		{`{"properties":{"n":{"pattern":"^.*$"}}}`, `{"n":"a\rb"}`, "schema@/n: …must match"},
		{`{"properties":{"n":{"pattern":"^(?P<python>a.)$"}}}`, `{"n":"ab"}`, `{"n":"ab"}`},
	} {
		t.Run(c.args, func(t *testing.T) { expect(t, registry(t, c.schema, nil).AdmitCall("t", []byte(c.args), ""), c.want) })
	}
}

func TestDefaults(t *testing.T) {
	const options = `{"properties":{"options":{"properties":{"public":{"default":true}}}}}`
	const union = `{"oneOf":[{"properties":{"k":{"const":1},"d":{"default":"one"}}},{"properties":{"k":{"const":2},"d":{"default":"two"}}}]}`
	for _, c := range []struct{ schema, args, filled, added string }{
		{`{"properties":{"public":{"default":true}}}`, `{}`, `{"public":true}`, `{"/public":true}`},
		{`{"properties":{"public":{"default":true}}}`, `{"public":null}`, `{"public":null}`, ``},
		{options, `{"options":{}}`, `{"options":{"public":true}}`, `{"/options/public":true}`},
		{options, `{}`, `{"options":{"public":true}}`, `{"/options":{"public":true}}`},
		{`{"properties":{"repeat":{"required":["every"],"properties":{"times":{"default":3}}}}}`, `{}`, `{}`, ``},
		{`{"properties":{"o":{"default":{"a":1},"properties":{"b":{"default":2}}}}}`, `{}`, `{"o":{"a":1,"b":2}}`, `{"/o":{"a":1,"b":2}}`},
		{`{"properties":{"l":{"items":{"$ref":"#/$defs/i"}}},"$defs":{"i":{"properties":{"n":{"$ref":"#/$defs/n"}}},"n":{"default":1}}}`,
			`{"l":[{},{"n":2}]}`, `{"l":[{"n":1},{"n":2}]}`, `{"/l/0/n":1}`},
		{`{"additionalProperties":{"allOf":[{"properties":{"n":{"default":1}}}]}}`, `{"x":{}}`, `{"x":{"n":1}}`, `{"/x/n":1}`},
		{union, `{"k":2}`, `{"d":"two","k":2}`, `{"/d":"two"}`},
		{`{"if":{"required":["a"]},"then":{"properties":{"d":{"default":1}}},"else":{"properties":{"d":{"default":2}}}}`, `{}`, `{"d":2}`, `{"/d":2}`},
		{`{"properties":{"n":{"default":1},"next":{"$ref":"#"}}}`, `{}`, `{"n":1}`, `{"/n":1}`},
		{`{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"p":{"$ref":"#/definitions/b","default":true}},"definitions":{"b":{"type":"boolean"}}}`,
			`{}`, `{"p":true}`, `{"/p":true}`},
	} {
		call := registry(t, c.schema, nil).AdmitCall("t", []byte(c.args), "")
		filled, _ := json.Marshal(call.Admitted.WithDefaults())
		if string(filled) != c.filled || string(call.Admitted.Defaults()) != c.added || verdict(call) != c.args {
			t.Errorf("%s with %s:\nfilled %s, added %s, sent %s", c.schema, c.args, filled, call.Admitted.Defaults(), verdict(call))
		}
	}
}

func TestLimits(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	many := func(n int) string { return "[" + strings.Repeat(`{"name":"t"},`, n-1) + `{"name":"t"}]` }
	r := registry(t, `{}`, nil)
	for output, want := range map[string]string{
		`{"name":"t","arguments":` + nested(64) + `}`:   nested(64),
		`{"name":"t","arguments":` + nested(65) + `}`:   "size@: …64 levels",
		`{"name":"t","arguments":"` + nested(65) + `"}`: "size@…64 levels",
		nested(100_000):              "size@…64 levels",
		many(128):                    `{}`,
		many(129):                    "size@: …128 calls",
		strings.Repeat(" ", 4<<20+1): "size@: …4194304 bytes",
	} {
		expect(t, r.Admit([]byte(output), "")[0], want)
	}

	small := &admission.Limits{MaxBytes: 100}
	expect(t, registry(t, `{}`, small).AdmitCall("t", []byte(`[1e20,1e20,1e20,1e20,1e20]`), ""), "size@: …100 bytes")
	expect(t, registry(t, `{"items":{"properties":{"a":{"default":"0123456789012345678901234567890123456789"}}}}`, small).
		AdmitCall("t", []byte(`[{},{},{}]`), ""), "schema@: …defaults")
}

// Neither input would be judged in a lifetime, and "not" must not turn the
// time-out into a pass.
func TestSlowSchemasAreStopped(t *testing.T) {
	quick := &admission.Limits{Timeout: 20 * time.Millisecond}
	for schema, args := range map[string]string{
		`{"items":{"not":{"pattern":"^(?=a)(a|aa|a?)+(\\1a)*b(?<!b)$"}}}`:        `["` + strings.Repeat("a", 200) + `b"]`,
		`{"oneOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"},"minItems":9}]}`: strings.Repeat("[", 60) + strings.Repeat("]", 60),
	} {
		expect(t, registry(t, schema, quick).AdmitCall("t", []byte(args), ""), "schema@: …longer than the limit of 20ms")
	}
}

func TestRegistryChangesWhileInUse(t *testing.T) {
	r := registry(t, `{"properties":{"next":{"$ref":"#"}}}`, nil)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 100 {
				if err := r.Add(admission.Tool{Name: "u"}); err != nil {
					t.Error(err)
				}
				expect(t, r.AdmitCall("t", []byte(`{"next":{}}`), ""), `{"next":{}}`)
				r.List("")
				r.Remove("u")
			}
		})
	}
	wg.Wait()
	expect(t, r.AdmitCall("u", nil, ""), "tool@: …")
}

func FuzzAdmit(f *testing.F) {
	f.Add("```json\n" + `{"content":[{"type":"tool_use","name":"t","input":"{\"a\":[1e3,{}]}"}]}` + "\n```")
	r := registry(f, `{"properties":{"a":{"items":{"$ref":"#"}},"b":{"default":1}}}`, nil)
	f.Fuzz(func(t *testing.T, output string) {
		for _, call := range r.Admit([]byte(output), "") {
			if call.Refusal == nil {
				expect(t, r.AdmitCall("t", call.Admitted.Args(), ""), verdict(call))
			}
		}
	})
}
