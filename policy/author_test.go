package policy_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/policy"
)

func lines(notes []policy.Note, err error) (text string) {
	for _, n := range notes {
		text += fmt.Sprintf("%d %s %s\n", n.Line, n.Rule, n.Problem)
	}
	if err != nil {
		text += err.Error()
	}
	return text
}

func TestLint(t *testing.T) {
	schemas := map[string]json.RawMessage{
		"write": []byte(`{"required":["text"],"properties":{"text":{"type":"string"},"path":{"type":"string"},"zone":{"default":"eu"},
			"meta":{"type":"object"},"files":{"items":{"$ref":"#/$defs/f"}}},"$defs":{"f":{"properties":{"size":{"type":"integer"}}}}}`),
		"pay": []byte(`{"required":["cents","zone"],"properties":{"cents":{"type":"integer"},"zone":{},
			"tip":{"anyOf":[{"type":"number"},{"type":"null"}]},"n":{"type":["number","null"]},"day":{"type":"string"}}}`),
	}
	for rules, want := range map[string]string{
		`allow if input.tool == "writ"`:                                            `2 allow no tool is named "writ"`,
		"allow if input.tool in safe\nsafe := {\"pay\",\n\"red\"}":                 `4 allow no tool is named "red"`,
		`allow if input.args.cent`:                                                 `2 allow the tools have no argument "cent"`,
		`allow if { input.tool == "pay"; input.args.path == "a" }`:                 `2 allow the tool pay has no argument "path"`,
		"paying if input.tool == \"pay\"\nallow if { paying; input.args.text }":    `3 allow the tool pay has no argument "text"`,
		`allow if { some f in input.args.files; f.sise == 1 }`:                     `no argument "files.sise"`,
		`deny if not startswith(input.args.path, "/srv/")`:                         `2 deny "path" is optional`,
		"import input.args\nrequire_approval if args.path != \"a\"":                `3 require_approval "path" is optional`,
		"deny if odd\nodd if { p := input.args.path; not p in {\"a\"} }":           `3 odd "path" is optional`,
		`allow if input.args.n < 100`:                                              `2 allow "n" is ordered`,
		`allow if { args := input.args; 100 >= args.tip }`:                         `"tip" is ordered`,
		`allow if input.args.day < 100`:                                            `"day" is ordered`,
		`deny if object.get(input.args, "zoen", "") != "eu"`:                       `no argument "zoen"`,
		`allow if object.get(input.args, "n", 0) < 100`:                            `"n" is ordered`,
		"deny if bad[input.tool]\nbad contains \"payy\"":                           `3 deny no tool is named "payy"`,
		`deny if { some t in ["payy"]; input.tool == t }`:                          `no tool is named "payy"`,
		`deny if { bad := {"pay"} | {"writ"}; input.tool in bad }`:                 `no tool is named "writ"`,
		`deny if { p := input.args.path; not p == "a" }`:                           `"path" is optional`,
		`deny if startswith(input.args.path, "/srv") == false`:                     `"path" is optional`,
		`allow if { input.args.n != null; input.args.n < 100 }`:                    "",
		`deny if { "path" in object.keys(input.args); input.args.path != "a" }`:    "",
		`allow if input.args.cents < 100`:                                          "",
		`allow if input.args.day < "2027"`:                                         "",
		`allow if { is_number(input.args.n); input.args.n < 100 }`:                 "",
		`allow if { every f in input.args.files { f.size < 100 } }`:                "",
		`allow if input.args.meta.anything`:                                        "",
		`allow if input.args.path != "/etc"`:                                       "",
		`deny if input.args.zone != "eu"`:                                          "",
		`deny if not input.args.path == "a"`:                                       "",
		`deny if object.get(input.args, "path", "") != "a"`:                        "",
		"deny if not fine\nfine if startswith(input.args.path, \"/srv/\")":         "",
		"deny if not input.args.path\ndeny if input.args.path != \"a\"":            "",
		`deny if { input.tool != "write"; input.args.cents > 5; input.args.zone }`: "",
	} {
		got := lines(policy.Lint(compile(t, rules), schemas))
		if !strings.Contains(got, want) || strings.Count(got, "\n") != min(len(want), 1) {
			t.Errorf("%s\ngot  %s\nwant %s", rules, got, want)
		}
	}
}

func TestExplain(t *testing.T) {
	p := compile(t, "default deny := false\ndeny if input.args.n > 5\ndeny if input.args.n > 6\nallow contains \"a\"\nallow contains \"b\" if false")
	for args, want := range map[string]string{`{"n":9}`: "3 deny \n4 deny \n5 allow \n", `{"n":1}`: "5 allow \n"} {
		if got := lines(p.Explain(t.Context(), input(t, args))); got != want {
			t.Errorf("%s: got %q", args, got)
		}
	}
}

func TestTests(t *testing.T) {
	p, err := policy.Load(folder("p.rego", header+`allow if input.tool == "a"`, "p_test.rego", `package checks
import data.lens.act
test_class if act.decision.class == "allow" with input as {"tool": "a"}
test_twice if true
test_twice if act.allow
test_error if 1 / 0
test_table[name] := ok if some name, ok in {"a": true, "b": false}
todo_test_later if false`))
	if err != nil {
		t.Fatal(err)
	}
	want := "3 test_class \n4 test_twice \n5 test_twice failed\n6 test_error p_test.rego:6: eval_builtin_error: div: divide by zero\n7 test_table failed\n"
	if diff := cmp.Diff(want, lines(p.Test(t.Context()))); diff != "" {
		t.Error(diff)
	}
}

func TestWatch(t *testing.T) {
	file := filepath.Join(t.TempDir(), "p.rego")
	write := func(rules string) {
		if err := os.WriteFile(file, []byte(header+rules), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("allow := true")
	p, _ := policy.Open(file)
	reports := make(chan error, 9)
	go p.Watch(t.Context(), func(err error) { reports <- err })
	for _, step := range []struct {
		rules string
		loads bool
		class policy.Class
	}{{"deny {", false, policy.Allow}, {"deny := true", true, policy.Deny}} {
		write(step.rules)
		if err := <-reports; (err == nil) != step.loads || p.Decide(t.Context(), policy.Input{}).Class != step.class {
			t.Errorf("%s: %v", step.rules, err)
		}
	}
}

func TestStockOPAAgreesOnABuiltBundle(t *testing.T) {
	opa := testenv.Program(t, "opa")
	p, err := policy.Load(folder("data.yaml", "most: 5", "rules/p.rego", header+`
		deny contains sprintf("%d arguments", [count(input.args)]) if count(input.args) > data.most
		require_approval contains {"reason": "it spends", "approvers": 2} if regex.match("(?i)buy|book|pay", input.tool)
		require_approval contains "a large number" if { some value in input.args; is_number(value); value > 1000 }
		transform contains {"action": "rewrite", "args": {key: 3}, "reason": key} if { some key, value in input.args; is_number(value); value > 3 }
		allow if regex.match("(?i)get|find|search", input.tool)`))
	if err != nil {
		t.Fatal(err)
	}
	type answer struct {
		Class   string
		Reasons []string
	}
	var inputs []policy.Input
	var want []answer
	classes := map[policy.Class]int{}
	for _, call := range testenv.ToolCalls(t) {
		if in := input(t, string(call.Arguments)); call.Valid {
			var tool struct{ Name string }
			_ = json.Unmarshal(call.Tool, &tool)
			in.Tool = tool.Name
			d := p.Decide(t.Context(), in)
			inputs, want = append(inputs, in), append(want, answer{d.Class.String(), append([]string{}, d.Reasons...)})
			classes[d.Class]++
		}
	}
	if t.Log(classes); len(classes) != 5 || len(want) != 1203 {
		t.Fatalf("%d calls reach %v", len(want), classes)
	}

	var built bytes.Buffer
	file := filepath.Join(t.TempDir(), "bundle.tar.gz")
	if err := p.WriteBundle(&built); err != nil || os.WriteFile(file, built.Bytes(), 0o600) != nil {
		t.Fatal(err)
	}
	stdin, _ := json.Marshal(inputs)
	eval := exec.Command(opa, "eval", "--strict-builtin-errors", "--bundle", file, "--stdin-input", "--format", "raw",
		"[d | some call in input; d := data.lens.act.decision with input as call]")
	eval.Stdin = bytes.NewReader(stdin)
	out, err := eval.CombinedOutput()
	var got []answer
	if err != nil || json.Unmarshal(out, &got) != nil {
		t.Fatalf("%v: %.500s", err, out)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if again, err := policy.Open(file); err != nil || again.Decide(t.Context(), inputs[0]).Class.String() != want[0].Class {
		t.Errorf("the bundle does not load here: %v", err)
	}
}
