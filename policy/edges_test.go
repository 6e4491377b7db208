package policy_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ailens/ailens/policy"
)

func TestEdgesOfEntries(t *testing.T) {
	for rules, want := range map[string]string{
		`transform contains {"action": "rewrite", "args": {}, "resaon": "x"}`:                                             `unknown key "resaon"`,
		`require_approval contains {"groups": ["finance", 7]}`:                                                            `"groups" must list`,
		"allow := true\n" + `budget contains {"key": "k", "amount": input.args.absent, "max": 1, "window": "1h"}`:         "reads a field that this call lacks",
		`transform contains {"action": "rewrite", "args": {"a": value}} if some value in [1, {"b": 1}]`:                   "two rewrites set a",
		`transform contains {"action": "rewrite", "args": {"a": value}} if some value in [{"b": 1}, {"b": {"c": 1}}, {}]`: "two rewrites set a.b",
		`transform contains {"action": "rewrite", "args": {"a": value}, "reason": reason} if some reason, value in {"a": {}, "b": 1}
		 transform contains {"action": "rewrite", "args": {"": 1, "a": {}}}`: "two rewrites set a",
	} {
		if got := describe(compile(t, rules).Decide(t.Context(), input(t, `{}`))); !strings.Contains(got, want) {
			t.Errorf("%s\ngot %s", rules, got)
		}
	}
}

func TestWhatAsksForAQuorum(t *testing.T) {
	for entry, want := range map[string]string{
		`{"reason": "r"}`: "[]", `{"approvers": 2}`: "[{2 false []}]", `{"groups": ["finance"]}`: "[{1 false [finance]}]",
	} {
		if got := compile(t, "require_approval contains "+entry).Decide(t.Context(), input(t, `{}`)); fmt.Sprint(got.Quorums) != want {
			t.Errorf("%s asks for %v", entry, got.Quorums)
		}
	}
}

func TestAKeyHasABudgetForEachWindow(t *testing.T) {
	p := compile(t, `allow := true
		budget contains {"key": "k", "amount": 1, "max": most, "window": window} if some window, most in {"1h": 5, "24h": 50}`)
	if d := p.Decide(t.Context(), input(t, `{}`)); len(d.Budgets) != 2 {
		t.Errorf("%s, with the budgets %v", describe(d), d.Budgets)
	}
}

func TestCombiningDecisionsOnlyTightens(t *testing.T) {
	const rules = `deny contains "d" if input.args.deny
		require_approval contains "first" if input.args.first
		require_approval contains "second" if input.args.second
		transform contains {"action": "rewrite", "args": {"n": 1}} if input.args.n > 1
		allow contains "a"`
	p := compile(t, rules)
	decide := func(args string) policy.Decision { return p.Decide(t.Context(), input(t, args)) }
	reloaded := compile(t, rules+"\n# changed").Decide(t.Context(), input(t, `{}`))
	failed := decide(`{}`).Failed(errors.New("broken"))
	for want, d := range map[string]policy.Decision{
		"deny [d]":                        decide(`{"deny":true}`).Then(decide(`{}`), nil),
		"require-approval [first second]": decide(`{"first":true,"n":2}`).Then(decide(`{"second":true}`), nil),
		"policy-error: the policy was":    decide(`{"n":2}`).Then(reloaded, nil),
		"deny [d":                         decide(`{"deny":true}`).AtLeast(policy.RequireApproval, "host"),
		"policy-error: broken":            failed.AtLeast(policy.Deny, "host"),
	} {
		if got := describe(d); !strings.HasPrefix(got, want) || strings.Contains(fmt.Sprint(d.Reasons), "host") {
			t.Errorf("got %s %v, want %s", got, d.Reasons, want)
		}
	}
	if d := decide(`{"n":2}`).AtLeast(policy.Deny, "host"); d.Rewrites() || describe(d) != "deny [host]" {
		t.Errorf("%s, and it rewrites: %v", describe(d), d.Rewrites())
	}
	if _, err := decide(`{"n":2}`).Rewrite([]byte(`{`)); err == nil {
		t.Error("half of an object was rewritten")
	}
	if got := policy.Class(200).String(); got != "deny" {
		t.Errorf("an unknown class reads as %s", got)
	}
}
