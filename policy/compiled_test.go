package policy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ailens/ailens/internal/canon"
)

func mustTwins(t *testing.T, rules string) (ours, reference *Policy) {
	t.Helper()
	ours, reference, err := twins("package lens.act\n"+rules, generatedData)
	if err != nil {
		t.Fatal(err)
	}
	return ours, reference
}

func callWith(t *testing.T, args string) Input {
	t.Helper()
	value, err := canon.Parse([]byte(args), canon.AnyDepth)
	if err != nil {
		t.Fatal(err)
	}
	return Input{Tool: "t", Args: value}
}

// Who decides a call.
const (
	byClosures  = "the compiled form"
	onSecondTry = "the interpreter, after the compiled form"
	fromLoad    = "the interpreter, from load"
)

// TestWhoDecides goes through the places where a plan, run plainly, would part from
// the interpreter, and through the shapes that must not lose their compiled form.
func TestWhoDecides(t *testing.T) {
	const fails = "fails"
	const budget = `budget contains {"key": "k", "amount": input.args.n, "max": 5, "window": "1h"} if input.tool == "t"`
	for _, c := range []struct{ name, rules, args, want, by string }{
		{"the index skips a rule that would fail", `allow := true
			deny if { lower(input.args.s) == "a"; input.tool == "other" }`, `{"s":1}`, "allow", byClosures},
		{"a wrong type leaves the rest of the index", `allow := true
			deny if { startswith(input.args.s, "/etc"); input.tool == "other" }`, `{"s":1}`, "allow", byClosures},
		{"the index keeps a rule that fails", `allow := true
			deny if startswith(input.args.s, "/etc")`, `{"s":["/etc"]}`, fails, onSecondTry},
		{"the first match comes before an error", `allow if { some n in input.args; 1 / n }`, `[1,0]`, "allow", byClosures},
		{"an error comes before the first match", `allow if { some n in input.args; 1 / n }`, `[0,1]`, fails, onSecondTry},
		{"a set has no first match", `allow contains "r" if { some n in input.args; 1 / n }`, `[1,0]`, fails, onSecondTry},
		{"a later body conflicts", "allow := true\nallow := false if input.args.a", `{"a":1}`, fails, onSecondTry},
		{"a join skips no error", `allow if { some r in input.args.rows; some s in input.args.rows; 1 / s.n; s.k == r.want }`,
			`{"rows":[{"want":"none"},{"want":"b"},{"k":"c","n":0},{"k":"b","n":1}]}`, fails, onSecondTry},
		{"a join on a collection", `allow if { some r in data.rows; r.k == input.args }`, `{"k":1}`, "allow", byClosures},
		{"a grouping", `allow if { some r in input.args; k := r.k; count([s | some s in input.args; s.k == k]) == 2 }`,
			`[{"k":1},{"k":2},{"k":3},{"k":3}]`, "allow", byClosures},
		{"a grouping by a collection", `allow if { some r in input.args; k := r.k; count([s | some s in input.args; s.k == k]) == 2 }`,
			`[{"k":[1]},{"k":[1]}]`, "allow", onSecondTry},
		{"a grouping by two keys", `allow if { some r in input.args; k := r.k; n := r.n; count([s | some s in input.args; s.k == k; s.n == n]) == 2 }`,
			`[{"k":1,"n":1},{"k":1,"n":1}]`, "allow", fromLoad},
		{"a group that nobody asks for fails", `allow if { k := input.tool; count([n | some s in input.args; s.k == k; n := 1 / s.n]) > 0 }`,
			`[{"k":"t","n":1},{"k":"other","n":0}]`, fails, fromLoad},
		{"a number as a key into data", `allow if data.limits[input.args.n]`, `{"n":1}`, "allow", onSecondTry},
		{"a string as an index into data", `allow if data.list[input.args.s]`, `{"s":"0"}`, "allow", onSecondTry},
		{"a function's cache changes a spelling", `show(x) := json.marshal(x)
			allow if show(1) == show(to_number(input.args.s))`, `{"s":"1.0"}`, "allow", onSecondTry},
		{"a long spelling in a comparison", `allow if input.args.n > 1e3 * 0.50`, `{"n":501}`, "allow", byClosures},
		{"a long spelling elsewhere", `allow if input.args.n in {1.0}`, `{"n":1}`, "allow", fromLoad},
		{"a variable that leaks out of every", `allow if {
			every x in [1] { input.args.a[i] == x }
			every y in [1] { input.args.b[i] == y } }`, `{"a":[1],"b":[0,1]}`, "allow", fromLoad},
		{"a result among the arguments", "f(x) := 1 if x\nelse := 2\nallow if f(true, 2)", `{}`, "allow", fromLoad},
		{"a result from the input", "f(x) := 1 if x\nelse := 2\nallow if f(true, input.args.n)", `{"n":2}`, "allow", fromLoad},
		{"members that coincide", `allow if count([x | some x in {input.args.a, input.args.b}]) == 1`, `{"a":1,"b":1}`, "unknown", fromLoad},
		{"members out of order", `allow if { some x in {input.args.a, input.args.b}; 1 / x }`, `{"a":0,"b":-1}`, fails, fromLoad},
		{"computed members, for a built-in", `allow if input.tool in {input.args.a, "b"}`, `{"a":"t"}`, "allow", byClosures},
		{"keys that coincide", `allow if { k := input.args.s; {k: 1, "s": 1} = input.args.o }`, `{"s":"s","o":{"s":1}}`, "", fromLoad},
		{"a lookup in a rule that loops", "known contains n if some n in data.list\nallow if known[input.args.n]", `{"n":1}`, "allow", fromLoad},
		{"a function that is given the input", "f(args, k) := args[k]\nallow if f(input.args, \"a\") < f(input.args, \"b\")", `{"a":1,"b":2}`, "allow", byClosures},
		{"a value in the input conflicts", "v := input.args.a\nv := input.args.b\nallow if v", `{"a":[1],"b":[2]}`, fails, onSecondTry},
		{"a value in the input is repeated", "v := input.args.a\nv := [1]\nallow if v[0] == 1", `{"a":[1]}`, "allow", byClosures},
		{"a walk without paths", `allow if [v | walk(input.args, [_, v])] == [[1, [2]], 1, [2], 2]`, `[1,[2]]`, "allow", byClosures},
		{"a walk to a path", `allow if walk(input.args, [["a"], 1])`, `{"a":1}`, "allow", fromLoad},
		{"a walk to a path in a variable", `allow if { path := ["a"]; walk(input.args, [path, 1]) }`, `{"a":1}`, "allow", fromLoad},
		{"walks that name their paths alike", "allow if walk(input.args, [path, 1])\ndeny if walk(input.args, [path, 2])", `{"a":1}`, "allow", byClosures},
		{"a walk for its paths", `allow if {path | walk(input.args, [path, 1])} == {["a"]}`, `{"a":1}`, "allow", byClosures},
		{"a walk in a budget", "allow := true\n" + strings.Replace(budget, `input.tool == "t"`, "walk(input.args, [_, 1])", 1), `{"n":1}`, "allow", byClosures},
		{"a walk ends before an error", `allow if { walk(input.args, [_, n]); is_number(n); 1 / n }`, `[1,0]`, "allow", byClosures},
		{"with", "mine if input.tool == \"a\"\nallow if mine with input.tool as \"a\"", `{}`, "allow", fromLoad},
		{"with, in a test only", "allow if input.tool == \"t\"\ntest_it if allow with input.tool as \"t\"", `{}`, "allow", byClosures},
		{"chance", `allow if rand.intn("a", 2) < 2`, `{}`, "allow", fromLoad},
		{"a template string", `deny contains $"no {input.tool} with {input.args.absent}"`, `{}`, "deny", byClosures},
		{"a budget", "allow := true\n" + budget, `{"n":1}`, "allow", byClosures},
		{"a budget without its amount", "allow := true\n" + budget, `{}`, fails, byClosures},
		{"a quorum and a rewrite", `require_approval contains {"reason": "r", "approvers": 2}
			transform contains {"action": "rewrite", "args": {"n": 7}}`, `{}`, "require-approval", byClosures},
	} {
		ours, reference := mustTwins(t, c.rules)
		in := callWith(t, c.args)
		got, want := ours.Decide(t.Context(), in), reference.Decide(t.Context(), in)
		class, by := got.Class.String(), onSecondTry
		if got.failure != nil {
			class = fails
		}
		if ours.current.Load().compiled == nil {
			by = fromLoad
		} else if answers(ours, in) {
			by = byClosures
		}
		if !same(got, want) || class != c.want && c.want != "" || by != c.by {
			t.Errorf("%s: %s (%v) by %s; want %s by %s, as the interpreter's %v (%v)", c.name, class, got.failure, by, c.want, c.by, want.Class, want.failure)
		}
	}
}

func TestWhichClassesAreCompiled(t *testing.T) {
	helpers := map[string]string{
		"slow":    `slow if input.args.n in {7.0}`,
		"shared":  `shared if input.tool == "t"`,
		"apart":   `apart if input.tool == "t"`,
		"further": `further := false if { input.tool == "u" } else := shared`,
	}
	for _, c := range []struct{ name, rules, compiled, want string }{
		{"all but one", "deny if slow\nrequire_approval if shared\nallow if shared", "require_approval allow", "require-approval"},
		{"one that the interpreter settles", "deny if not shared\nrequire_approval if not slow\nallow if apart", "deny allow", "require-approval"},
		{"a rule in common", "deny if { slow; shared }\nrequire_approval if not apart\nallow if further", "require_approval", "allow"},
		{"rules in common, in a chain", "deny if not apart\nrequire_approval if { shared; not apart }\nallow if { shared; not slow }", "", "allow"},
		{"one class that reads another", "deny if slow\nallow if not deny", "", "allow"},
		{"a failure in the interpreted", "deny if lower(input.args.n) == \"a\" with input.tool as 1\nallow if apart", "allow", "deny"},
		{"a failure in the compiled", "deny if slow\nallow if lower(input.args.n) != \"a\"", "allow", "deny"},
	} {
		for name, helper := range helpers {
			if strings.Contains(c.rules, name) {
				c.rules += "\n" + helper
			}
		}
		ours, reference := mustTwins(t, c.rules)
		program, in := ours.current.Load(), callWith(t, `{"n":1}`)
		var names []string
		for i, name := range deciding {
			if rule := program.ranking.rules[i]; rule.defined && program.compiled != nil && program.places[rule.ref] >= 0 {
				names = append(names, name)
			}
		}
		got := ours.Decide(t.Context(), in)
		if strings.Join(names, " ") != c.compiled || got.Class.String() != c.want || !same(got, reference.Decide(t.Context(), in)) {
			t.Errorf("%s: %v are compiled, and give %v (%v)", c.name, names, got.Class, got.failure)
		}
	}
}

// Both evaluators give the same answers, so only its cost shows which one a decision took.
func TestDecideTakesWhatIsCompiled(t *testing.T) {
	const loop = `allow if { some row in input.args.rows; row.k == null }`
	in := callWith(t, `{"rows":[`+strings.Repeat(`{"a":1,"b":2},`, 200)+`{"k":null}]}`)
	for _, rules := range []string{loop, loop + "\ndeny if input.args.n == 7.0"} {
		allocations := func(p *Policy) float64 { return testing.AllocsPerRun(20, func() { p.Decide(t.Context(), in) }) }
		ours, reference := mustTwins(t, rules)
		if got, slow := allocations(ours), allocations(reference); got > slow/2 {
			t.Errorf("%s: %v allocations, and the interpreter's %v", rules, got, slow)
		}
	}
}

func TestWhatIsInterpretedIsComputedOnce(t *testing.T) {
	ours, reference := mustTwins(t, `
		deny contains n if { some n in numbers.range(1, 1000); n * n in {2.0} }
		allow if to_number(input.args.price) < 100`)
	in := callWith(t, `{"price":"2.50"}`)
	allocations := func(p *Policy) float64 { return testing.AllocsPerRun(5, func() { p.Decide(t.Context(), in) }) }
	if got, once := allocations(ours), allocations(reference); answers(ours, in) || got > 1.5*once {
		t.Errorf("after giving up: %v allocations, and the interpreter's %v", got, once)
	}

	// With a second draw, only a quarter would fail.
	ours, _ = mustTwins(t, `deny if 1 / rand.intn("a", 2) > 5`+"\nallow := true")
	failed := 0
	for range 2000 {
		if ours.Decide(t.Context(), in).failure != nil {
			failed++
		}
	}
	if failed < 750 { // eleven standard deviations from either
		t.Errorf("%d of 2,000 decisions fail, not half", failed)
	}
}

func TestRecordsAreNotConvertedWithoutNeed(t *testing.T) {
	const records = 1000
	in := callWith(t, `{"rows":[`+strings.Repeat(`{"a":1,"b":2},`, records)+`{}]}`)
	for _, test := range []string{
		`every row in input.args.rows { not row.k }`, `is_array(input.args.rows)`, `count(object.get(input.args, "rows", [])) > 1`,
		`every row in object.get(input.args, "rows", []) { is_object(row) }`, `input.args.rows[7].a == 1`,
		`input.args.rows`, `input.args.rows != null`, `{ some row in input.args.rows; row.a == 1 }`,
		"first(input.args.rows) == 1\nfirst(rows) := rows[0].a",
		"at(input, 1) == at(input, 2)\nat(call, i) := item(call.args.rows, i)\nitem(rows, i) := rows[i].a",
		"count(rows) > 1\ndefault rows := []\nrows := input.args.rows",
		// These are for the interpreter.
		`input.args.rows[7].a == 1.0`, `count(object.get(input.args, "rows", [])) != 1.0`, `count(input.args.rows) > 1 with input.args.n as 1`,
	} {
		p, _ := mustTwins(t, "allow if "+test)
		var d Decision
		if n := testing.AllocsPerRun(20, func() { d = p.Decide(t.Context(), in) }); d.Class != Allow || n > records/2 {
			t.Errorf("%s: %v, after %v allocations", test, d.Class, n)
		}
	}
}

// The interpreter remembers a function's value for equal arguments, however they are spelled.
func TestAValueLeftInTheInputHidesNoSpelling(t *testing.T) {
	ours, reference := mustTwins(t, `id(x) := x
		deny contains json.marshal(id(input.args.b).n) if is_object(id(input.args.a))`)
	in := Input{Args: map[string]any{"a": map[string]any{"n": json.Number("1.0")}, "b": map[string]any{"n": json.Number("1")}}}
	if got, want := ours.Decide(t.Context(), in), reference.Decide(t.Context(), in); !same(got, want) {
		t.Errorf("got %v, want %v", got.Reasons, want.Reasons)
	}
}

func TestAnIndexIsShownAListOnce(t *testing.T) {
	p, _ := mustTwins(t, "past(i) if i >= count(input.args.rows)\nallow if { some i, _ in input.args.rows; past(i + 1) }")
	const records = 2000
	in := callWith(t, `{"rows":[`+strings.Repeat(`{},`, records-1)+`{}]}`)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	d := p.Decide(t.Context(), in)
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / records; d.Class != Allow || each > 8*records { // the list takes 16 bytes a record
		t.Errorf("%v (%v), after %d bytes for each record", d.Class, d.failure, each)
	}
}

// Compiling each function for each of its places would take 2^40 steps.
func TestFunctionsAreCompiledForFewPlaces(t *testing.T) {
	rules := "allow if f0(input.args) == 1\nf40(x) := x"
	for i := range 40 {
		rules += fmt.Sprintf("\nf%d(x) := f%d(x.a) if not x.b\nelse := f%[2]d(x.b)", i, i+1)
	}
	ours, _ := mustTwins(t, rules)
	in := callWith(t, strings.Repeat(`{"a":{"b":`, 20)+"1"+strings.Repeat("}", 40))
	if d := ours.Decide(t.Context(), in); d.Class != Allow || !answers(ours, in) {
		t.Errorf("%v (%v)", d.Class, d.failure)
	}
}

func TestInputThatIsNotJSONFailsAlike(t *testing.T) {
	for _, rules := range []string{
		`allow if { _ := input.context.bad }`,
		`allow if 2 in input.context.list`,
		`allow if { k := input.tool; _ := [r | some r in data.rows; r.k == k; input.context.bad] }`,
		`allow if { some x in input.context.list; x == 1 }`,
		`allow := true` + "\n" + `deny if { some r in data.rows; input.context.bad; r.k == "none" }`,
		`allow := true` + "\n" + `deny if { k := lower("BAD"); some r in data.rows; input.context[k]; r.k == "none" }`,
	} {
		ours, reference := mustTwins(t, rules)
		for _, bad := range []any{make(chan int), json.Number("1e999999999")} {
			in := Input{Context: map[string]any{"bad": bad, "list": []any{1, bad}}}
			if got := ours.Decide(t.Context(), in); got.failure == nil || !same(got, reference.Decide(t.Context(), in)) {
				t.Errorf("%s, on a %T: %v (%v)", rules, bad, got.Class, got.failure)
			}
		}
	}
}

func TestRecordsThatOnlyTheInterpreterReads(t *testing.T) {
	in := Input{Args: map[string]any{"rows": []any{map[string]any{"k": 1, "n": make(chan int)}}}}
	for by, body := range map[string]string{
		"a join":     `some second in [false, true]; some x in input.args.rows; second; x.n; x.k == second`,
		"a default":  `some x in input.args.rows; object.get(input.args, "rows", [x])`,
		"its index":  `some x in input.args.rows; x.k == input.args.absent; data.limits[x]`,
		"a grouping": `k := input.tool; group := [x | some x in input.args.rows; x.k == k]; count(group) == 0`,
	} {
		ours, reference := mustTwins(t, `allow contains "r" if { `+body+` }`)
		if got := ours.Decide(t.Context(), in); got.failure == nil || !same(got, reference.Decide(t.Context(), in)) {
			t.Errorf("by %s: %v (%v)", by, got.Class, got.failure)
		}
	}
}

func TestABadRecordFailsOnlyItsReader(t *testing.T) {
	in := Input{Args: map[string]any{"rows": []any{map[string]any{"n": 1}, map[string]any{"n": make(chan int)}}}}
	for rules, want := range map[string]Class{
		`allow if input.args.rows[0].n == 1`:                     Allow,
		`allow if count(input.args.rows) == 2`:                   Allow,
		`allow if not input.args.rows[1].n == 1`:                 Deny,
		"allow if f(input.args) == 1\nf(args) := args.rows[0].n": Allow,
		`allow if { some r in input.args.rows; r.n == 1 }`:       Allow,
		`allow if json.marshal(input.args.rows)`:                 Deny,
		`allow if { every r in input.args.rows { r.n != 2 } }`:   Deny,
	} {
		ours, reference := mustTwins(t, rules)
		if got := ours.Decide(t.Context(), in); got.Class != want || !same(got, reference.Decide(t.Context(), in)) || answers(ours, in) != (want == Allow) {
			t.Errorf("%s: %v (%v)", rules, got.Class, got.failure)
		}
	}
}

func TestWhatIsNotJSONMayBePassedOn(t *testing.T) {
	bad := map[string]any{"n": make(chan int)}
	in := Input{Args: map[string]any{"bad": bad, "rows": []any{map[string]any{"rows": []any{bad}}}}}
	for _, rules := range []string{
		"rows := input.args.rows\nallow if { some r in rows; count(r.rows) == 1 }",
		"plain(record) if not record.urgent\nallow if plain(input.args.bad)",
	} {
		ours, reference := mustTwins(t, rules)
		if got := ours.Decide(t.Context(), in); got.Class != Allow || !same(got, reference.Decide(t.Context(), in)) {
			t.Errorf("%s: %v (%v)", rules, got.Class, got.failure)
		}
	}
}

func TestARecordInAListIsWrittenAsItIsCompared(t *testing.T) {
	p, _ := mustTwins(t, `deny contains json.marshal(r.o) if { some r in input.args.rows; r.o.k == [] }`)
	in := Input{Args: map[string]any{"rows": []any{map[string]any{"o": map[string]any{"k": []string(nil)}}}}}
	if d := p.Decide(t.Context(), in); fmt.Sprint(d.Reasons) != `[{"k":[]}]` {
		t.Errorf("%v (%v)", d.Reasons, d.failure)
	}
}

func TestABadRecordLeavesOtherListsAsTheyAre(t *testing.T) {
	in := Input{Args: map[string]any{
		"good": map[string]any{"list": []any{"a"}},
		"bad":  map[string]any{"rows": []any{map[string]any{"n": 1}, map[string]any{"n": make(chan int)}}},
	}}
	for rules, want := range map[string]string{
		`deny contains json.marshal(input.args.good)`:                         `deny [{"list":["a"]}] map[]`,
		`transform contains {"action": "rewrite", "args": input.args.good}`:   `transform [] map[list:[a]]`,
		`deny contains json.marshal(input.args.bad)`:                          `fails`,
		`transform contains {"action": "rewrite", "args": input.args.bad}`:    `fails`,
		`require_approval contains {"reason": "r", "groups": input.args.bad}`: `fails`,
	} {
		ours, reference := mustTwins(t, rules+` if input.args.bad.rows[0].n == 1`)
		for _, p := range []*Policy{ours, reference} {
			d, got := p.Decide(t.Context(), in), "fails"
			if d.failure == nil {
				got = fmt.Sprint(d.Class, " ", d.Reasons, " ", d.patch)
			}
			if got != want {
				t.Errorf("%s: %s (%v)", rules, got, d.failure)
			}
		}
	}
}

// Each of these would run for hours, so the test ends only if they are stopped.
func TestBothEvaluatorsStop(t *testing.T) {
	in := callWith(t, "["+strings.Repeat("1,", 9999)+"1]")
	for _, rules := range []string{
		`allow if { some a in input.args; some b in input.args; some c in input.args; a + b < c }`,
		`allow if { some a in input.args; some b in input.args; count(numbers.range(a, b * 1000000)) < 0 }`,
		"deny if input.args.n == 7.0\nallow if { some a in input.args; some b in input.args; some c in input.args; a + b < c }",
		"allow := true\ndeny if { some a in input.args; some b in input.args; some c in input.args; a + b + c == 7.0 }",
	} {
		ours, reference := mustTwins(t, rules)
		if ours.current.Load().compiled == nil {
			t.Fatalf("%s is not compiled", rules)
		}
		for _, p := range []*Policy{ours, reference} {
			p.app.Timeout = 5 * time.Millisecond
			if d := p.Decide(t.Context(), in); d.Class != Deny || !strings.Contains(d.Err().Error(), "longer than the limit of 5ms") {
				t.Errorf("%s, past its deadline: %v", rules, d.Err())
			}
			p.app.Timeout = time.Hour
			ctx, cancel := context.WithCancelCause(t.Context())
			time.AfterFunc(5*time.Millisecond, func() { cancel(errors.New("the caller left")) })
			if d := p.Decide(ctx, in); d.Class != Deny || !strings.Contains(d.Err().Error(), "the caller left") {
				t.Errorf("%s, cancelled: %v", rules, d.Err())
			}
		}
	}
}

// A pollCounter counts how often a run asks whether to stop, which it does every few steps.
type pollCounter struct {
	context.Context
	polls int
}

func (c *pollCounter) Err() error {
	c.polls++
	return nil
}

// The interpreter's caches make each of these linear. Without them a long list would
// run into the deadline, and a call that the policy allows would be denied.
func TestWhatTheInterpreterComputesOnceIsComputedOnce(t *testing.T) {
	const n = 1000
	rows := make([]any, n)
	for i := range rows {
		rows[i] = map[string]any{"id": i, "kind": i % 3, "open": true}
	}
	in := Input{Tool: "t", Args: rows}
	for _, rules := range []string{
		`deny if { some r in input.args; k := r.kind; count([s | some s in input.args; s.kind == k]) > 500 }`,
		`deny if { some r in input.args; id := r.id; count([s | some s in input.args; s.open == true; s.id == id]) > 1 }`,
		`deny if { some r in input.args; r.id == words(input.tool) }` + "\n" + `words(text) := split(text, " ")`,
		`deny if { some r in input.args; size([r.kind]) > 1000 }` + "\n" + `size(kinds) := count([s | some s in input.args; s.kind > kinds[0]])`,
	} {
		ours, _ := mustTwins(t, "allow := true\n"+rules)
		ctx := &pollCounter{Context: t.Context()}
		if ours.app.Timeout = time.Hour; ours.Decide(ctx, in).Class != Allow || !answers(ours, in) || ctx.polls > n/2 {
			t.Errorf("%s: %d polls for %d records", rules, ctx.polls, n)
		}
	}
}

// One pass over a list of long numbers can take a good part of the deadline.
func TestTheClockIsReadAfterEveryPassOverAList(t *testing.T) {
	in := callWith(t, "["+strings.Repeat("1,", 99)+"1]")
	for _, test := range []string{`n + 1 in input.args`, `sum(input.args) < n`} {
		ours, _ := mustTwins(t, "allow if { some n in input.args; "+test+" }")
		ctx := &pollCounter{Context: t.Context()}
		if d := ours.Decide(ctx, in); d.Class != Unknown || ctx.polls < 100 {
			t.Errorf("%s: %v after %d polls", test, d.Class, ctx.polls)
		}
	}
}

// Runs share constants and tables, and are used again. The race detector watches too.
func TestRunsShareNothingOfTheirInputs(t *testing.T) {
	ours, reference := mustTwins(t, `
		allow contains "always"
		allow contains sprintf("%v", [r.n]) if { some r in data.rows; r.k == input.args.s }
		allow contains json.marshal(sort({x | some x in input.args.list; x in data.list}))`)
	var wg sync.WaitGroup
	for n := range uint64(4) {
		wg.Go(func() {
			for g, i := newGenerator(1, n), 0; i < 300; i++ {
				in := g.input()
				if got, want := ours.Decide(t.Context(), in), reference.Decide(t.Context(), in); !same(got, want) {
					t.Errorf("%v: got %v, want %v", in.Args, got.Reasons, want.Reasons)
				}
			}
		})
	}
	wg.Wait()
}

func TestTheIndexSilencesNoTypeError(t *testing.T) {
	for _, rule := range []string{
		`deny if startswith(input.args.path, "/etc")`,
		`deny if startswith(input.args.paths[0], "/etc")`,
		`deny if { args := input.args; path := args.path; endswith(path, "/x") }`,
		`deny if { input.args.path = path; startswith(path, "/etc") }`,
		`deny if { key := "path"; startswith(input.args[key], "/etc") }`,
		`deny if strings.any_prefix_match(input.args.path, ["/etc", "/root"])`,
		`deny if glob.match("/etc/*", ["/"], input.args.path)`,
		`deny if { input.tool == "other" } else if glob.match("/etc/*", ["/"], input.args.path)`,
		"deny if under(input.args.path)\nunder(path) if glob.match(`/etc/*`, [`/`], path)",
		"deny if under(input.args.path)\nunder(path) if startswith(path, `/etc`)\nunder(path) if startswith(path, `/root`)",
		"deny if startswith(path, `/etc`)\npath := input.args.path",
	} {
		ours, reference := mustTwins(t, "allow := true\n"+rule)
		for _, path := range []string{`3`, `null`, `true`, `{"is":"/etc/x"}`, `["/etc/x"]`, `[["/etc/x"]]`, `["/var",3]`, `"/var"`} {
			for _, p := range []*Policy{ours, reference} {
				if d := p.Decide(t.Context(), callWith(t, `{"path":`+path+`,"paths":[`+path+`]}`)); (d.Class == Allow) != (path == `"/var"`) {
					t.Errorf("%s, on %s: %v (%v)", rule, path, d.Class, d.Err())
				}
			}
		}
	}
}

// To glob.match, a backslash is text in a value and an escape in a pattern. The index must agree.
func TestTheIndexMissesNoGlob(t *testing.T) {
	for pattern, path := range map[string]string{`/home/*/.ssh`: `/home/x\/.ssh`, `/home/*/\.ssh`: `/home/x/.ssh`, `C:\\secret`: `C:\secret`} {
		ours, reference := mustTwins(t, "allow := true\ndeny if glob.match(`"+pattern+"`, [`/`], input.args.path)")
		for _, p := range []*Policy{ours, reference} {
			if d := p.Decide(t.Context(), Input{Args: map[string]any{"path": path}}); !errors.Is(d.Err(), ErrDenied) {
				t.Errorf("%s, on %s: %v (%v)", pattern, path, d.Class, d.Err())
			}
		}
	}
}
