package reach_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/ailens/ailens/policy/internal/reach"
)

const input = `{"a": [{"k": 1}, {"k": 2, "in": [{"k": 3}]}], "b": [{"k": 1}, {"k": 2, "in": [{"k": 3}]}], "o": {"k": 1}, "i": 1}`

// In each of these, a view in the wrong place would be unequal to its value, or be missed in a set.
func TestAViewGivesTheAnswerOfItsValue(t *testing.T) {
	const list = `[{"k": 1}, {"k": 2, "in": [{"k": 3}]}]`
	for _, rules := range []string{
		`p := input.a`,
		`p := input.a[1]["in"][0].k`,
		`p := input.a[input.i].k`,
		`p := input.a[1.0].k`,
		`p := [input.o[k] | some k in ["k"]]`,
		`p := [[k, v] | some k, v in input.o]`,
		`p := count({input.a, input.b, ` + list + `})`,
		`p := count({x | some x in input.a} | {x | some x in input.b})`,
		`p if { x = input.a; x = input.b }`,
		`p if { input.a = x; input.b = x }`,
		`p if { x = input.a; y = input.b; x = y }`,
		`p if { c = ` + list + `; c = x; x = y; y = x; y = input.a }`,
		`p if { [x, 1] = [input.o, 1]; x == {"k": 1} }`,
		`p := k if { {"k": k} = input.o }`,
		`p if { s := {` + list + `}; s[input.a] }`,
		`p if { s := {` + list + `}; x := input.a; s[x] }`,
		`p if { s := {` + list + `}; s[x]; x = input.a }`,
		`p if { every x in input.a { x in ` + list + ` } }`,
		`p if { every x in input.a { x.k > 0 } }`,
		`p if { every k, _ in {{"k": 1}} { k = input.o } }`,
		`p if { every x in [{"k": 1}] { x = input.o } }`,
		`p if { object.get(input, "o", 0, {"k": 1}) }`,
		`p if { object.get(input, "o", 0, x); x = input.a[0] }`,
		`p := object.get(input, "absent", input.a)`,
		`p := object.get(input, ["a", 0], 0)`,
		`p := object.get(input.o, 1, "none")`,
		`p := [count(input.o), count(input.a), type_name(input.o), is_object(input.o), is_array(input.a), is_set(input.a)]`,
		`p if { input.o; input.a; not input.absent }`,
		`p := x if { x := count(input.a) with count as json.marshal }`,
		`p := x if { x := data.copy with data.copy as input.a }`,
		`p := x if { x := input.a[1].k with input.o.k as 5 }`,
		`p := x if { x := input.a with input.a[0].k as 5 }`,
		`p := x if { x := [r.k | some r in input.a] with input.a[0].k as 5 }`,
		`p := x if { x := input.o with input.o as input.a }`,
		`p := n if { x := input.a[0]; n := count([y | some y in input.b; y == x]) }`,
		"p if f(" + list + ")\nf(x) if x = input.a",
		"p := 1 if input.absent\nelse := input.a",
		"p := q\nq[x].y := 1 if x := input.o",
		"p := q\nq contains x if some x in input.a",
		"p := $\"{input.a} {input.o}\"",
	} {
		compiler := ast.MustCompileModules(map[string]string{"test.rego": "package test\n" + rules})
		var root reach.Place
		for _, rule := range compiler.Modules["test.rego"].Rules {
			root.Note(rule)
		}
		answer := func(input ast.Value) any {
			results, err := rego.New(rego.Compiler(compiler), rego.Query("data.test.p"), rego.ParsedInput(input)).Eval(t.Context())
			if err != nil || len(results) == 0 {
				t.Fatalf("%s: no answer for a %T (%v)", rules, input, err)
			}
			return results[0].Expressions[0].Value
		}
		value := util.MustUnmarshalJSON([]byte(input))
		if diff := cmp.Diff(answer(ast.MustInterfaceToValue(value)), answer(root.View(value))); diff != "" {
			t.Errorf("%s: (-value +view)\n%s", rules, diff)
		}
	}
}
