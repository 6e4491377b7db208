package admission_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ailens/ailens/admission"
)

func TestEdgesOfOutput(t *testing.T) {
	r := registry(t, `{}`, nil)
	const call = `{"name":"t","arguments":{"a":1}}`
	for output, want := range map[string]string{
		`{"name":"t","arguments":{"":1}}`:       `{"":1}`,
		`{"name":"t","arguments":{"\ud800":1}}`: "parse@/arguments: …surrogate",
		`{"name":"t","arguments":{"a":-x}}`:     "parse@/arguments/a: …invalid character",
		`{"name":"t","arguments":{"a":`:         "parse@/arguments/a: The JSON is incomplete…",
		"\xff\xfe{\x00":                         "parse@: …UTF-16",
		"\xfe\xff\x00{":                         "parse@: …UTF-16",
		"```Json_5\n" + call + "```":            `{"a":1}`,
		"```json\n[" + call + "]\n```":          `{"a":1}`,
		"```json:x\n" + call + "```":            "parse@: …",
		"```json-\n" + call + "```":             "parse@: …",
		"```json[" + call + "]```":              `{"a":1}`,
		`{"type":"function",` + call[1:]:        `{"a":1}`,
		`{"type":"tool_call",` + call[1:]:       `{"a":1}`,
		`{"thought":"why not",` + call[1:]:      `{"a":1}`,
		`{"function_call":` + call + `}`:        `{"a":1}`,
		`{"candidates":[{},` + call + `]}`:      "parse@/candidates: …alternative",
	} {
		expect(t, r.Admit([]byte(output), "")[0], want)
	}
}

func TestEdgesOfSchemas(t *testing.T) {
	for _, c := range [][3]string{
		{`{"type":["array","object"],"required":["a"]}`, `[1]`, `[1]`},
		{`{"properties":{"a":{},"b":{},"c":{},"d":{},"e":{},"f":{}}}`, `{"F":1,"E":1,"D":1,"C":1,"B":1,"A":1}`, "schema@/A: …"},
		{`{"properties":{"a":{"pattern":"^a+$"}}}`, `{"a":"a\u00a0"}`, "schema@/a: …"},
	} {
		r := registry(t, c[0], nil)
		for range 20 { // maps have no order
			expect(t, r.AdmitCall("t", []byte(c[1]), ""), c[2])
		}
	}
}

func TestDynamicReferencesAreTimed(t *testing.T) {
	const twice = `{"$dynamicAnchor":"node","type":"array","items":{"allOf":[{"$dynamicRef":"#node"},{"$dynamicRef":"#node"}]}}`
	r := registry(t, twice, &admission.Limits{Timeout: 50 * time.Millisecond})
	expect(t, r.AdmitCall("t", []byte(strings.Repeat("[", 60)+strings.Repeat("]", 60)), ""), "schema@: …longer than the limit")
}

func TestEdgesOfScopes(t *testing.T) {
	for _, bad := range []admission.Tool{{Origins: []string{"https://*.a.test"}}, {Routes: []string{"/posts?page=1"}}, {Routes: []string{"/posts/*.md"}}} {
		if bad.Name = "t"; admission.NewRegistry(nil).Add(bad) == nil {
			t.Errorf("%q%q was taken", bad.Origins, bad.Routes)
		}
	}
	for _, c := range []struct {
		route, url string
		offered    bool
	}{
		{"/posts/*/edit", "https://a.test/posts/7/edit", true},
		{"/posts/{id}/edit", "https://a.test/posts/7/edit", true},
		{"/posts/*/edit", "https://a.test/posts//edit", false},
		{"/**", "https://a.test/posts", true},
		{"/**", "blob:https://a.test/id", false},
		{"/**", "about:blank", false},
	} {
		r := admission.NewRegistry(nil)
		if err := r.Add(admission.Tool{Name: "t", Routes: []string{c.route}}); err != nil {
			t.Fatal(err)
		}
		if call := r.AdmitCall("t", nil, c.url); (call.Refusal == nil) != c.offered {
			t.Errorf("%s on %s: %s", c.route, c.url, verdict(call))
		}
	}
}

func TestARefusalNamesOnlyAFewToolsInScope(t *testing.T) {
	r := admission.NewRegistry(nil)
	add := func(tool admission.Tool) {
		if err := r.Add(tool); err != nil {
			t.Fatal(err)
		}
	}
	add(admission.Tool{Name: "elsewhere", Origins: []string{"https://b.test"}})
	expect(t, r.AdmitCall("x", nil, "https://a.test"), "tool@: …No tools are available.")
	for i := range 21 {
		add(admission.Tool{Name: fmt.Sprint("t", i)})
	}
	expect(t, r.AdmitCall("x", nil, "https://a.test"), "tool@: …Use a name from the list")
}

func TestABadDefinitionIsNotMendedByItsTwin(t *testing.T) {
	r := admission.NewRegistry(nil)
	if err := r.Add(admission.Tool{Name: "t", InputSchema: []byte(`{`)}, admission.Tool{Name: "t"}); err == nil {
		t.Error("both were taken")
	}
	expect(t, r.AdmitCall("t", nil, ""), "tool@: …")
}

func TestANewSchemaReplacesTheOld(t *testing.T) {
	r := registry(t, `{}`, nil)
	if err := r.Add(admission.Tool{Name: "t", InputSchema: []byte(`{"required":["a"]}`)}); err != nil {
		t.Fatal(err)
	}
	expect(t, r.AdmitCall("t", nil, ""), "schema@/a: …")
}

func TestEachCallGetsTheWholeTimeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := registry(t, `{"properties":{"a":{"$ref":"#/$defs/n"}},"$defs":{"n":{"type":"integer"}}}`, nil)
		time.Sleep(time.Hour)
		expect(t, r.AdmitCall("t", []byte(`{"a":1}`), ""), `{"a":1}`)
	})
}

func TestTooManyToolsAreRefusedTogether(t *testing.T) {
	r := admission.NewRegistry(&admission.Limits{MaxTools: 1})
	if err := r.Add(admission.Tool{Name: "a"}, admission.Tool{Name: "b"}); err == nil || r.List("") != nil {
		t.Errorf("it has %v: %v", r.List(""), err)
	}
}
