package policy_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/open-policy-agent/opa/v1/bundle"

	"github.com/ailens/ailens/policy"
)

func folder(files ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for i := 0; i < len(files); i += 2 {
		fsys[files[i]] = &fstest.MapFile{Data: []byte(files[i+1])}
	}
	return fsys
}

func TestLoadErrorsNameThePlace(t *testing.T) {
	const fine = header + "allow := true\n"
	for says, files := range map[string][]string{
		"p.rego:3: rego_type_error: undefined ref: input.argz": {"p.rego", fine + `deny if input.argz.path == "x"`},
		"undefined ref: input.actor.name":                      {"p.rego", fine + `deny if input.actor.name == "x"`},
		"p.rego:3: nothing uses the rule denny":                {"p.rego", fine + `denny contains "no"`},
		"p.rego:2: no rule decides":                            {"p.rego", header + `denny contains "no"`},
		"and this is package lens.acts":                        {"p.rego", "package lens.acts\nallow := true"},
		"q.rego:2: nothing uses the rule deny in package":      {"p.rego", fine, "q.rego", "package lens.acts\ndeny := true"},
		"p.rego:2: a budget limits what allow":                 {"p.rego", header + `budget contains {"key": "k", "amount": 1, "max": 5, "window": "1h"}`},
		"p.rego:3: rego_type_error: allow, deny and":           {"p.rego", fine + `require_approval := {"reason": "x", "approvers": 2} if input.tool`},
		"p.rego:2: rego_type_error: allow, deny and":           {"p.rego", header + `allow := "yes"` + "\ndeny := true"},
		"no .rego file":                        {"notes.txt", ""},
		"p.rego:3: http.send is not available": {"p.rego", fine + `deny if http.send({})`},
		"net.lookup_ip_addr is not available":  {"p.rego", fine + `deny if count(net.lookup_ip_addr("a.invalid")) > 0`},
		"opa.runtime is not available":         {"p.rego", fine + `deny if opa.runtime().env.X`},
		"json.match_schema is not available":   {"p.rego", fine + `deny if json.match_schema({}, {})`},
		`reference "https://a.invalid/s.json" is not`: {"p.rego", header +
			"# METADATA\n# schemas:\n#   - input.args: {\"$ref\": \"https://a.invalid/s.json\"}\nallow := true"},
		"opa fmt --write --v0-v1 p.rego":            {"p.rego", header + `allow { input.tool == "ls" }`},
		"p.rego:2: rego_parse_error":                {"p.rego", header + `allow if {{`},
		"p.rego:2: deny must be a boolean or a set": {"p.rego", header + `deny[why] if why := "x"`},
		"p.rego:3: the name decision is reserved":   {"p.rego", fine + `decision := 1`},
		"p.rego:3: data.blocked.tool is neither":    {"p.rego", fine + `deny if input.tool in data.blocked.tool`, "data.json", `{"blocked":{"tools":[]}}`},
		"data.lens.act.other is neither":            {"p.rego", fine + `deny if data.lens.act.other`},
		"conflicting rule for data path lens/act":   {"p.rego", fine + "deny := true", "data.json", `{"lens":{"act":{"deny":false}}}`},
		"data.json: line 2":                         {"p.rego", fine, "data.json", "{\"a\":1,\n\"a\":2}"},
		"data.yaml: it sets a value":                {"p.rego", fine, "data.json", `{"a":1}`, "data.yaml", "a: 2"},
		"already defined at line 1":                 {"p.rego", fine, "data.yaml", "a: [1]\na: [2]"},
		"line 2: a second document":                 {"p.rego", fine, "data.yaml", "a: 1\n---\nb: 2"},
		"must be an object":                         {"p.rego", fine, "data.json", `[]`},
	} {
		if _, err := policy.Load(folder(files...)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestNoRulesIsToldFromMisspeltOnes(t *testing.T) {
	for text, want := range map[string]bool{"package lens.govern\nallow := true": true, "package lib\nx := 1": true, header + "alow := true": false} {
		if _, err := policy.Load(folder("p.rego", text)); err == nil || errors.Is(err, policy.ErrNoRules) != want {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestFolder(t *testing.T) {
	const main = header + "import data.lib\nversion := \"3\"\nallow contains \"ok\" if lib.small(input.args.n)\ndeny contains \"no\" if input.args.n in data.lists.bad\n"
	files := []string{
		"main.rego", main,
		"lib/lib.REGO", "package lib\nsmall(n) if n < data.max\nspare := 1\n",
		"data.json", `{"max": 10}`,
		"lists/data.yaml", "bad:\n  - 4\n",
		"govern.rego", "package lens.govern\nallow if input.level == \"unknown\"\n",
		"main_test.rego", header + "deny := true\n",
		".#main.rego", "an editor's lock",
		".git/x.rego", "not a policy",
	}
	clean, err := policy.Load(folder(files...))
	if err != nil {
		t.Fatal(err)
	}
	for i := 1; i < len(files); i += 2 {
		files[i] = "\ufeff" + strings.ReplaceAll(files[i], "\n", "\r\n")
	}
	windows, err := policy.Load(folder(files...))
	if err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{`{"n":3}`: "allow [ok]", `{"n":4}`: "deny [no]", `{"n":10}`: "unknown []"} {
		a, b := clean.Decide(t.Context(), input(t, args)), windows.Decide(t.Context(), input(t, args))
		if describe(a) != want || describe(b) != want || a.Version != "3" || a.Digest != b.Digest {
			t.Errorf("%s: got %+v and %+v, want %s", args, a, b, want)
		}
	}
}

func TestACommentEndsAtACarriageReturn(t *testing.T) {
	if d := compile(t, "allow := true\r# but\rdeny := true\r").Decide(t.Context(), policy.Input{}); d.Class != policy.Deny {
		t.Errorf("got %s", describe(d))
	}
}

func TestReloadKeepsTheOldPolicyOnFailure(t *testing.T) {
	file := filepath.Join(t.TempDir(), "p.rego")
	write := func(rules string) {
		if err := os.WriteFile(file, []byte(header+rules), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("allow := true")
	p, err := policy.Open(file)
	if err != nil {
		t.Fatal(err)
	}
	first := p.Decide(t.Context(), policy.Input{})
	write("deny { true }")
	if err := p.Reload(); err == nil || p.Decide(t.Context(), policy.Input{}).Class != policy.Allow {
		t.Errorf("a broken policy took over: %v", err)
	}
	write("deny := true")
	if err := p.Reload(); err != nil {
		t.Fatal(err)
	}
	if d := p.Decide(t.Context(), policy.Input{}); d.Class != policy.Deny || d.Digest == first.Digest {
		t.Errorf("after the reload: %+v", d)
	}
}

func TestBundle(t *testing.T) {
	f, err := os.Create(filepath.Join(t.TempDir(), "bundle.tar.gz"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	err = bundle.Write(f, bundle.Bundle{
		Manifest: bundle.Manifest{Revision: "r7"},
		Data:     map[string]any{"tools": []any{"t"}},
		Modules:  []bundle.ModuleFile{{URL: "/p.rego", Path: "/p.rego", Raw: []byte(header + "allow if input.tool in data.tools")}},
	})
	if err != nil {
		t.Fatal(err)
	}
	p, err := policy.Open(f.Name())
	if err != nil {
		t.Fatal(err)
	}
	if d := p.Decide(t.Context(), input(t, `{}`)); d.Class != policy.Allow || d.Version != "r7" {
		t.Errorf("got %+v", d)
	}
	if _, err := policy.Open("load_test.go"); err == nil || !strings.Contains(err.Error(), "not a .rego file") {
		t.Errorf("got %v", err)
	}
}

func TestYAMLKeepsCountryCodes(t *testing.T) {
	p, err := policy.Load(folder("p.rego", header+`deny if "NO" in data.blocked`, "data.yaml", "blocked: [SE, NO]\n---\n"))
	if err != nil || p.Decide(t.Context(), policy.Input{}).Class != policy.Deny {
		t.Errorf("NO was not read as text: %v", err)
	}
}
