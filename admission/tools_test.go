package admission_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/admission"
)

func names(tools []admission.Tool) string {
	var list []string
	for _, tool := range tools {
		list = append(list, tool.Name)
	}
	return strings.Join(list, " ")
}

func TestOneBadDefinitionRefusesOnlyThatTool(t *testing.T) {
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for definition, says := range map[string]string{
		`"inputSchema":{"$ref":"#/$defs/gone"}`:                              "gone",
		`"inputSchema":{"$ref":"file://` + filepath.ToSlash(file) + `"}`:     "never read",
		`"inputSchema":{"$ref":"https://schemas.invalid/a.json"}`:            "never read",
		`"inputSchema":{"properties":{"a":{"type":"text"}}}`:                 "/properties/a/type",
		`"inputSchema":{"pattern":"("}`:                                      "/pattern",
		`"inputSchema":{"type":"object","type":"array"}`:                     "twice",
		`"inputSchema":{},"parameters":{}`:                                   "two input schemas",
		`"InputSchema":{}`:                                                   `"inputSchema"`,
		`"description":7`:                                                    "not a string",
		`"description":"` + strings.Repeat("x", 1<<20) + `"`:                 "1048576 bytes",
		`"annotations":[]`:                                                   "not an object",
		`"origin":"https://a.test"`:                                          `"origins"`,
		`"origins":["a.test"]`:                                               "not an origin",
		`"origins":["https://a.test/admin"]`:                                 "has a path",
		`"routes":["blog"]`:                                                  "starts with /",
		`"routes":["/**/edit"]`:                                              "the last",
		`"description":"one"},{"name":"bad","description":"another of them"`: "twice",
	} {
		r := admission.NewRegistry(nil)
		tools, err := admission.ParseTools([]byte(`[{"name":"plain"},{"name":"bad",` + definition +
			`},{"name":"tree","inputSchema":{"items":{"$ref":"#"}}}]`))
		got := fmt.Sprint(err, r.Add(tools...))
		if names(r.List("")) != "plain tree" || !strings.Contains(got, `"bad"`) || !strings.Contains(got, says) {
			t.Errorf("%.80s: registered %q: %s", definition, names(r.List("")), got)
		}
	}
}

func TestReplacingATool(t *testing.T) {
	r := registry(t, `{"type":"object","required":[]}`, &admission.Limits{MaxTools: 1})
	first := r.Definition("t")
	add := func(tool admission.Tool) bool { return r.Add(tool) == nil }
	if !add(admission.Tool{Name: "t", InputSchema: []byte(`{ "required": [], "type": "object" }`)}) || r.Definition("t") != first {
		t.Error("another spelling changed the digest")
	}
	if !add(admission.Tool{Name: "t", Description: "new", InputSchema: []byte(`{"type":"object","required":[]}`)}) || r.Definition("t") == first {
		t.Error("another description kept the digest")
	}
	if add(admission.Tool{Name: "u"}) {
		t.Error("the registry grew past its limit")
	}
	if add(admission.Tool{Name: "t", InputSchema: []byte(`{`)}) || r.Definition("t") != "" {
		t.Error("the stale definition outlived a bad replacement")
	}
}

func TestScopes(t *testing.T) {
	r := admission.NewRegistry(nil)
	all := []admission.Tool{
		{Name: "any"},
		{Name: "docs", Routes: []string{"/docs/**", "/café"}},
		{Name: "local", Origins: []string{"file:///home/a.html"}},
		{Name: "post", Origins: []string{"HTTPS://Blog.test:443/"}, Routes: []string{"/posts/:slug"}},
	}
	if err := r.Add(all...); err != nil {
		t.Fatal(err)
	}
	for url, want := range map[string]string{
		"":                                       "any",
		"https://blog.test/posts/one/?x#y":       "any post",
		"https://blog.test/posts/":               "any",
		"https://blog.test/posts/one/edit":       "any",
		"https://blog.test/posts/one/../../docs": "any docs",
		"https://blog.test/posts%2Fone":          "any",
		"http://blog.test/posts/one":             "any",
		"https://blog.test.evil.test/posts/one":  "any",
		"https://other.test/docs/a/b":            "any docs",
		"https://other.test/caf%C3%A9":           "any docs",
		"https://other.test/docsx":               "any",
		"file:///home/a.html#top":                "any local",
		"file:///home/b.html":                    "any",
		"about:/docs/a":                          "any",
		"/docs/a":                                "any",
	} {
		if got := names(r.List(url)); got != want {
			t.Errorf("%q lists %q, want %q", url, got, want)
		}
		for _, tool := range all {
			if strings.Contains(want, tool.Name) {
				expect(t, r.AdmitCall(tool.Name, nil, url), `{}`)
			} else {
				expect(t, r.AdmitCall(tool.Name, nil, url), "scope@: …not available")
			}
		}
	}
}

func TestToolListsRoundTrip(t *testing.T) {
	tools := []admission.Tool{{Name: "t", Description: "d", InputSchema: json.RawMessage(`{"type":"object"}`)}}
	for format, want := range map[admission.Format]string{
		admission.MCP:             `[{"description":"d","inputSchema":{"type":"object"},"name":"t"}]`,
		admission.Anthropic:       `[{"description":"d","input_schema":{"type":"object"},"name":"t"}]`,
		admission.OpenAIResponses: `[{"description":"d","name":"t","parameters":{"type":"object"},"type":"function"}]`,
		admission.OpenAIChat:      `[{"function":{"description":"d","name":"t","parameters":{"type":"object"}},"type":"function"}]`,
	} {
		if got, err := format.Marshal(tools); err != nil || string(got) != want {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
		for _, file := range []string{want, "\ufeff{\"tools\":\r\n" + want + "}\r\n", `{"result":{"tools":` + want + `}}`} {
			back, err := admission.ParseTools([]byte(file))
			if diff := cmp.Diff(tools, back); err != nil || diff != "" {
				t.Errorf("%s: %v %s", file, err, diff)
			}
		}
	}
	for file, says := range map[string]string{"[\n{\"name\":}]": "line 2", `{"name":"t"}`: "array of tools"} {
		if _, err := admission.ParseTools([]byte(file)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v", file, err)
		}
	}
}

func TestSchemaFor(t *testing.T) {
	type refund struct {
		Cents int    `json:"cents"`
		Note  string `json:"note,omitempty"`
	}
	schema, err := admission.SchemaFor[*refund]()
	if err != nil {
		t.Fatal(err)
	}
	r := registry(t, string(schema), nil)
	expect(t, r.AdmitCall("t", []byte(`{"cents":1}`), ""), `{"cents":1}`)
	expect(t, r.AdmitCall("t", []byte(`{"x":1}`), ""), "schema@/cents: …/x is not a known field")
	if _, err := admission.SchemaFor[chan int](); err == nil {
		t.Error("a channel has a schema")
	}
}

type ownJSON struct{ text string }

func (o *ownJSON) UnmarshalJSON(text []byte) error { o.text = string(text); return nil }

func TestSchemaForTypesThatReadThemselves(t *testing.T) {
	type block struct {
		Hosts []netip.Addr `json:"hosts"`
		Until *time.Time   `json:"until"`
		Rule  *ownJSON     `json:"rule"`
		Count big.Int      `json:"count"`
	}
	schema, err := admission.SchemaFor[block]()
	if err != nil {
		t.Fatal(err)
	}
	r := registry(t, string(schema), nil)
	const args = `{"count":1,"hosts":["192.0.2.1"],"rule":[1],"until":null}`
	expect(t, r.AdmitCall("t", []byte(args), ""), args)
	expect(t, r.AdmitCall("t", []byte(`{"count":1,"hosts":[{}],"rule":1,"until":null}`), ""), "schema@/hosts/0: …string")

	type quoted struct {
		Cents int `json:"cents,string"`
	}
	if _, err := admission.SchemaFor[[]quoted](); err == nil || !strings.Contains(err.Error(), "Cents") {
		t.Errorf("a quoted number: %v", err)
	}
}

func TestValidateFollowsTheSchema(t *testing.T) {
	r := admission.NewRegistry(nil)
	tool := admission.Tool{Name: "t", InputSchema: []byte(`{"required":["n"]}`)}
	for _, refusal := range []error{nil, errors.New("n is odd")} { // the same definition twice
		tool.Validate = func(args json.RawMessage) error {
			clear(args)
			return refusal
		}
		if err := r.Add(tool); err != nil {
			t.Fatal(err)
		}
		if refusal == nil {
			expect(t, r.AdmitCall("t", []byte(`{"n": 1}`), ""), `{"n":1}`)
		}
	}
	expect(t, r.AdmitCall("t", []byte(`{}`), ""), "schema@/n: …")
	expect(t, r.AdmitCall("t", []byte(`{"n": 1}`), ""), "schema@: …n is odd")
}
