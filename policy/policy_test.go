package policy_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/policy"
)

const header = "package lens.act\n"

func compile(t testing.TB, rules string) *policy.Policy {
	t.Helper()
	p, err := policy.Compile(header + rules)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func input(t testing.TB, args string) policy.Input {
	t.Helper()
	value, err := canon.Parse([]byte(args), canon.AnyDepth)
	if err != nil {
		t.Fatal(err)
	}
	return policy.Input{Tool: "t", Args: value}
}

func describe(d policy.Decision) string {
	if err := d.Err(); errors.Is(err, policy.ErrFailed) && d.Class == policy.Deny {
		return err.Error()
	}
	return fmt.Sprint(d.Class, " ", d.Reasons)
}

func TestClassesAreRanked(t *testing.T) {
	sets := compile(t, `
		deny contains "d" if "d" in input.args
		require_approval contains "r" if "r" in input.args
		transform contains {"action": "rewrite", "args": {}, "reason": "t"} if "t" in input.args
		allow contains "a" if "a" in input.args`)
	booleans := compile(t, `
		default deny := false
		deny if "d" in input.args
		require_approval if "r" in input.args
		transform contains {"action": "rewrite", "args": {}} if "t" in input.args
		allow if "a" in input.args`)
	for args, want := range map[string]string{
		`["a","t","r","d"]`: "deny [d]", `["a","t","r"]`: "require-approval [r]",
		`["a","t"]`: "transform [t]", `["a"]`: "allow [a]", `[]`: "unknown []",
	} {
		if got := describe(sets.Decide(t.Context(), input(t, args))); got != want {
			t.Errorf("sets, %s: got %s, want %s", args, got, want)
		}
		if got := describe(booleans.Decide(t.Context(), input(t, args))); got != strings.Fields(want)[0]+" []" {
			t.Errorf("booleans, %s: got %s, want %s", args, got, want)
		}
	}
}

func TestFailureCloses(t *testing.T) {
	for _, c := range []struct{ rules, args, says string }{
		{`deny contains "no" if startswith(input.args.path, "/etc")` + "\nallow := true", `{"path":["/etc"]}`, "policy.rego:2: eval_type_error: startswith"},
		{`allow if 1 / input.args.n`, `{"n":0}`, "divide by zero"},
		{`allow := input.args.v`, `{"v":"yes"}`, "booleans or sets"},
		{`deny := input.args.v` + "\nallow := true", `{"v":""}`, "booleans or sets"},
		{`allow contains input.args.v`, `{"v":false}`, "not a string"},
		{`deny contains input.args.v`, `{"v":1}`, "not a string"},
		{"allow := true if input.args.a\nallow := false if input.args.a", `{"a":true}`, "conflicting values"},
		{`require_approval contains {"reason": "r", "aprovers": 2}`, `{}`, `"aprovers"`},
		{`require_approval contains {"approvers": 0}`, `{}`, "from 1"},
		{`require_approval contains {"groups": "ops"}`, `{}`, "at least one"},
		{`transform contains {"action": "blur"}`, `{}`, `"rewrite"`},
		{`transform contains "shorter"`, `{}`, "must be an object"},
		{`transform contains {"action": "rewrite"}`, `{}`, `under "args"`},
		{`transform contains {"action": "rewrite", "args": {"o": {"n": n}}} if some n in [1, 2]`, `{}`, "two rewrites set o.n"},
		{`transform contains {"action": "rewrite", "args": {key: n | some key in split("qwertyuiopasdfghjkl", "")}} if some n in [1, 2]`, `{}`, "two rewrites set a to"},
	} {
		d := compile(t, c.rules).Decide(t.Context(), input(t, c.args))
		if got := describe(d); !strings.HasPrefix(got, "policy-error") || !strings.Contains(got, c.says) {
			t.Errorf("%s: got %s, want an error with %q", c.rules, got, c.says)
		}
	}
	notJSON := policy.Input{Context: map[string]any{"c": make(chan int)}}
	for name, d := range map[string]policy.Decision{
		"the zero decision":      {},
		"the zero policy":        new(policy.Policy).Decide(t.Context(), policy.Input{}),
		"input that is not JSON": compile(t, `allow if not input.context.c`).Decide(t.Context(), notJSON),
	} {
		if d.Class != policy.Deny || d.Err() == nil {
			t.Errorf("%s gives %s", name, describe(d))
		}
	}
	if d := (*policy.Policy)(nil).Decide(t.Context(), policy.Input{}); d.Class != policy.Unknown || d.Err() != nil {
		t.Errorf("no policy gives %s", describe(d))
	}
}

func TestSlowRuleIsStopped(t *testing.T) {
	const slow = header + "allow := true\ndeny contains \"pair\" if { some a in input.args; some b in input.args; a + b < 0 }"
	items := input(t, "["+strings.Repeat("1,", 4999)+"1]")
	app := policy.Act()
	app.Timeout = 20 * time.Millisecond
	p, err := app.Compile(slow)
	if err != nil {
		t.Fatal(err)
	}
	if got := describe(p.Decide(t.Context(), items)); !strings.Contains(got, "policy-error: the decision took longer than the limit of 20ms") {
		t.Errorf("got %s", got)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got := describe(p.Decide(ctx, input(t, `[]`))); got != "policy-error: context canceled" {
		t.Errorf("got %s", got)
	}
}

func TestInput(t *testing.T) {
	p := compile(t, `allow contains json.marshal([input, time.now_ns()])`)
	got := p.Decide(t.Context(), policy.Input{Now: time.Unix(60, 0)}).Reasons
	want := `[{"actor":{"attributes":{},"id":""},"annotations":{},"args":{},"context":{},"now":"1970-01-01T00:01:00Z",` +
		`"origin":"","paths":[],"target":"","tool":"","url":""},60000000000]`
	if diff := cmp.Diff([]string{want}, got); diff != "" {
		t.Error(diff)
	}

	p = compile(t, `allow if input.args.ticket == 1152921504606846977`)
	for args, want := range map[string]policy.Class{`{"ticket":1152921504606846977}`: policy.Allow, `{"ticket":1152921504606846976}`: policy.Unknown} {
		for _, in := range []policy.Input{input(t, args), {Args: json.RawMessage(args)}} {
			if d := p.Decide(t.Context(), in); d.Class != want {
				t.Errorf("%s as %T: got %s", args, in.Args, describe(d))
			}
		}
	}
}

func TestArgumentsInEveryForm(t *testing.T) {
	p := compile(t, "allow := true\ndeny contains \"system\" if startswith(input.args.path, \"/etc/\")")
	type args struct {
		Path any `json:"path"`
	}
	const text, system, mistyped = `{"path":"/etc/x"}`, "deny [system]", "must be string"
	for _, c := range []struct {
		args any
		want string
	}{
		{text, system}, {[]byte(text), system}, {json.RawMessage(text), system},
		{&args{"/etc/x"}, system}, {map[string]string{"path": "/etc/x"}, system},
		{"", "allow"}, {json.RawMessage(nil), "allow"},
		{`{"path":3}`, mistyped}, {args{3}, mistyped},
		{`{"path":"/etc/x","path":"/"}`, "appears twice"}, {`{"path":`, "incomplete"}, {fmt.Sprintf("%q", text), "not an object"},
	} {
		if got := describe(p.Decide(t.Context(), policy.Input{Args: c.args})); !strings.Contains(got, c.want) {
			t.Errorf("%#v: got %s, want %s", c.args, got, c.want)
		}
	}
}

func TestAtLeastOnlyTightens(t *testing.T) {
	for from := policy.Deny; from <= policy.Unknown; from++ {
		for class := policy.Deny; class <= policy.Unknown; class++ {
			want, reasons := from, []string{"theirs"}
			if class <= policy.RequireApproval && class < from {
				want, reasons = class, []string{"ours"}
			} else if class <= policy.RequireApproval && class == from {
				reasons = []string{"theirs", "ours"}
			}
			if got := (policy.Decision{Class: from, Reasons: []string{"theirs"}}).AtLeast(class, "ours"); got.Class != want || !cmp.Equal(got.Reasons, reasons) {
				t.Errorf("%v, at least %v: got %s", from, class, describe(got))
			}
		}
	}
}

func TestClassesAsJSON(t *testing.T) {
	want := []policy.Class{policy.Deny, policy.RequireApproval, policy.Transform, policy.Allow, policy.Unknown}
	var got []policy.Class
	text, _ := json.Marshal(want)
	if err := json.Unmarshal(text, &got); err != nil || !cmp.Equal(got, want) {
		t.Errorf("%s is read as %v: %v", text, got, err)
	}
	if class := policy.Allow; class.UnmarshalText([]byte("Allow")) == nil || class != policy.Deny {
		t.Errorf("an unknown name gives %v", class)
	}
}

func TestAPolicyThatWasNeverLoaded(t *testing.T) {
	for _, p := range []*policy.Policy{nil, {}} {
		_, linted := policy.Lint(p, nil)
		_, tested := p.Test(t.Context())
		var watched error
		p.Watch(t.Context(), func(err error) { watched = err })
		for i, err := range []error{linted, tested, watched, p.Reload(), p.WriteBundle(nil)} {
			if err == nil || p.Reads("tool") {
				t.Errorf("use %d of %v gives no error", i, p)
			}
		}
	}
}

func TestNoRuleChangesTheInputOfAnother(t *testing.T) {
	for _, rule := range []string{
		`deny if not input.args.o.k == "mine" with input.args.o.k as "mine"`,
		`deny if not input.o.k == "mine" with input as input.args with input.o.k as "mine"`,
		`deny if object.union_n([input.args, {"o": {"k": "mine"}}]).absent`,
		`deny if object.union_n([{}, input.args, {"o": {"k": "mine"}}]).absent`,
		`deny if object.union(input.args, {"o": {"k": "mine"}}).absent`,
		`deny if json.patch(input.args, [{"op": "add", "path": "/o/k", "value": "mine"}]).absent`,
	} {
		for _, interpreted := range []string{"", "\ndeny if rand.intn(\"a\", 2) > 2"} {
			p, err := policy.Application[map[string]any]{Package: "lens.act"}.Compile(header + rule + interpreted +
				"\nallow if input.args.o.k == \"mine\"\nallow if contains(json.marshal(input.args), \"mine\")")
			if err != nil {
				t.Fatal(err)
			}
			if d := p.Decide(t.Context(), map[string]any{"args": json.RawMessage(`{"o":{"k":"theirs"}}`)}); d.Class != policy.Unknown {
				t.Errorf("%s%s: got %s", rule, interpreted, describe(d))
			}
		}
	}
}

func TestRulesDrawTheSameNumber(t *testing.T) {
	p := compile(t, `deny if rand.intn("coin", 2) == 0`+"\n"+`allow if rand.intn("coin", 2) == 1`)
	for range 64 {
		if d := p.Decide(t.Context(), policy.Input{}); d.Class == policy.Unknown {
			t.Fatal("the coin fell on neither side")
		}
	}
}

func TestReads(t *testing.T) {
	for rules, want := range map[string]bool{
		`deny if "/etc" in input.paths`:                    true,
		`deny if "/etc" in object.get(input, "paths", [])`: true,
		"deny if bad(input)\nbad(call) if call.paths[_]":   true,
		"deny if bad(input)\nbad(call) if call.url":        false,
		`deny if input.args.paths`:                         false,
	} {
		if compile(t, rules).Reads("paths") != want {
			t.Errorf("%s: want %t", rules, want)
		}
	}
}

func TestQuorumsAndLiteralReasons(t *testing.T) {
	d := compile(t, `
		require_approval contains {"reason": "two of us", "approvers": 2, "groups": ["ops"]}
		require_approval contains {"reason": "anyone"}
		require_approval contains why if why := "assigned"
		require_approval contains input.args.zone if input.args.zone == "eu"
		require_approval contains sprintf("zone %s", [input.args.zone])`).Decide(t.Context(), input(t, `{"zone":"eu"}`))
	if diff := cmp.Diff([]policy.Quorum{{Approvers: 2, Groups: []string{"ops"}}}, d.Quorums); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"anyone", "assigned", "two of us"}, d.LiteralReasons()); diff != "" || len(d.Reasons) != 5 {
		t.Error(diff, d.Reasons)
	}
}

func TestBudgets(t *testing.T) {
	p := compile(t, `allow := true
		budget contains object.union({"key": "k", "amount": 1.5, "max": 5, "window": "1h"}, change) if some change in input.args.changes
		budget contains {"key": "tip", "amount": input.args.tip.euros, "max": 5, "window": "1h"} if input.args.tip`)
	for args, want := range map[string]string{
		`{"changes":[{}]}`:                         `[{"amount":1.5,"key":"k","max":5,"window":"1h0m0s"}] [charging 1.5 to "k", of 5 in 1h0m0s]`,
		`{"changes":[{"max":9},{"max":2},{}]}`:     `[charging 1.5 to "k", of 2 in 1h0m0s]`,
		`{"changes":[{},{"window":"2s","max":7}]}`: `of 5 in 1h0m0s charging 1.5 to "k", of 7 in 2s]`,
		`{"changes":[{},{"amount":2}]}`:            "different amounts",
		`{"changes":[{"amount":-1}]}`:              `"amount" must be a number from 0`,
		`{"changes":[{"max":"5"}]}`:                `"max" must be a number from 0`,
		`{"changes":[{"key":""}]}`:                 `"key" is a string that is not empty`,
		`{"changes":[{"window":"0s"}]}`:            `"window" must be a duration`,
		`{"changes":[{"most":1}]}`:                 `unknown key "most"`,
		`{"tip":{}}`:                               "policy.rego:4 applies, but its entry reads a field that this call lacks",
	} {
		d := p.Decide(t.Context(), input(t, args))
		written, _ := json.Marshal(d.Budgets)
		if got := fmt.Sprintf("%s %s %v", describe(d), written, d.Budgets); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", args, got, want)
		}
	}
}

func TestAllowAll(t *testing.T) {
	if d := policy.AllowAll().Decide(t.Context(), policy.Input{Tool: "any"}); d.Class != policy.Allow || d.Version != "allow-all" {
		t.Errorf("got %+v", d)
	}
}

func TestRewrites(t *testing.T) {
	const week = `transform contains {"action": "rewrite", "args": {"days": 7.0}, "reason": "a week"} if input.args.days > 7` + "\n"
	for _, c := range []struct{ rules, args, want string }{
		{week + `allow contains "ok"`, `{"days":7,"id":9007199254740993}`, "allow [a week ok]"},
		{week, `{"days":7,"id":9007199254740993}`, "unknown [a week]"},
		{week + "allow contains \"ok\"\nrequire_approval contains \"long\" if input.args.days > 30", "", "require-approval [a week long]"},
		{week + `require_approval contains "short" if input.args.days == 7`, "", "require-approval [a week short]"},
		{week + `deny contains "never 7" if input.args.days == 7`, "", "deny [never 7]"},
		{week + `transform contains {"action": "rewrite", "args": {"id": null, "o": {"a": [null]}}}`, `{"days":7,"o":{"a":[null]}}`, "transform [a week]"},
		{`transform contains {"action": "rewrite", "args": {"days": input.args.days - 1}}`, "", "policy-error: the rewrites do not end"},
	} {
		const sent = `{"days":90,"id":9007199254740993}`
		p := compile(t, c.rules)
		first := p.Decide(t.Context(), input(t, sent))
		args, err := first.Rewrite([]byte(sent))
		if err != nil || !first.Rewrites() || c.args != "" && string(args) != c.args {
			t.Fatalf("%s: rewritten to %s: %v", c.rules, args, err)
		}
		again := input(t, string(args))
		if got := describe(first.Then(p.Decide(t.Context(), again), again.Args)); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.rules, got, c.want)
		}
	}
}

func TestConcurrentDecisions(t *testing.T) {
	p := compile(t, `allow if input.args.n % 2 == 0`)
	var wg sync.WaitGroup
	for n := range 8 {
		wg.Go(func() {
			for range 40 {
				d := p.Decide(t.Context(), policy.Input{Args: map[string]any{"n": n}})
				if (d.Class == policy.Allow) != (n%2 == 0) || p.Reload() != nil {
					t.Errorf("%d: got %s", n, describe(d))
				}
			}
		})
	}
	wg.Wait()
}

func TestARewriteDoesNotEndOnArgumentsThatAreNotJSON(t *testing.T) {
	d := compile(t, `transform contains {"action": "rewrite", "args": {"n": 1}} if true`).Decide(t.Context(), policy.Input{})
	if then := d.Then(d, `{"n":1}`); then.Err() != nil {
		t.Fatal(then.Err())
	}
	for _, args := range []any{`{"n":1`, map[string]any{"n": 1, "c": make(chan int)}} {
		if then := d.Then(d, args); then.Class != policy.Deny {
			t.Errorf("%v: got %s", args, describe(then))
		}
	}
}
