package policy

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"reflect"
	"testing"
	"testing/fstest"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/ailens/ailens/policy/internal/compiled"
)

var (
	pairs = flag.Int("pairs", 10_000, "how many pairs of a policy and an input TestDifferential compares")
	seed  = flag.Uint64("seed", 1, "the seed of TestDifferential")
)

// twins returns a policy, and the same without its compiled form.
func twins(rego, data string) (ours, reference *Policy, err error) {
	if ours, err = Load(fstest.MapFS{"policy.rego": {Data: []byte(rego)}, "data.json": {Data: []byte(data)}}); err != nil {
		return nil, nil, err
	}
	ours.app.Timeout = time.Minute // so that a busy machine makes no difference
	plain := *ours.current.Load()
	plain.compiled = nil
	reference = &Policy{app: ours.app}
	reference.current.Store(&plain)
	return ours, reference, nil
}

// answers reports whether the compiled form decides an input, without a second try.
func answers(p *Policy, in Input) bool {
	program, now := p.current.Load(), time.Now()
	doc, _, err := documentOf(&in, now)
	rank := func(values compiled.Values) { program.ranking.rank(values) }
	if program.compiled == nil || err != nil {
		return false
	}
	ctx, deadline := context.Background(), now.Add(time.Minute)
	if program.places == nil {
		return program.compiled.Eval(ctx, doc, now, deadline, rank) == nil
	}
	var mixed bool
	err = program.interpret(ctx, doc, program.input.root.View, now, deadline, func(values compiled.Values) { mixed = program.mix(ctx, doc, now, deadline, values, rank) })
	return mixed && err == nil
}

// viewsHold reports whether the interpreter gets by on views of an input, without a second try.
func viewsHold(p *Policy, in Input) bool {
	program, now := p.current.Load(), time.Now()
	doc, _, _ := documentOf(&in, now)
	err := program.interpret(context.Background(), doc, program.input.root.View, now, now.Add(time.Minute),
		func(values compiled.Values) { program.ranking.rank(values) })
	return !errors.Is(err, errAborted)
}

// same compares decisions, and their failures word for word.
func same(a, b Decision) bool { return reflect.DeepEqual(a, b) }

// A ranked is the outcome of ranking the classes, in Go or in Rego. It is empty for a failure.
type ranked struct{ class, reasons, approvals, transforms, budgets string }

func rankedInGo(p *Policy, in Input) ranked {
	m, err := p.current.Load().eval(context.Background(), &in, time.Minute)
	reasons, bad := m.reasons()
	if errors.Join(err, m.err, bad) != nil {
		return ranked{}
	}
	return ranked{m.class.String(), fmt.Sprintf("%q", reasons), fmt.Sprint(m.entries[askRule]), fmt.Sprint(m.entries[transformRule]), fmt.Sprint(m.entries[budgetRule])}
}

// rankedInRego does as stock OPA does with a built bundle: it converts the whole input,
// and asks for the rule "decision" in one query. It is not ok for input that is not JSON.
func rankedInRego(p *Policy, in Input) (_ ranked, ok bool) {
	program := p.current.Load()
	doc, _, err := documentOf(&in, time.Now())
	if err != nil {
		return ranked{}, false
	}
	whole, _ := doc.Whole()
	input, err := ast.InterfaceToValue(whole)
	if err != nil {
		return ranked{}, false
	}
	decision, err := valueOf(context.Background(), program.query(queryFor(ast.MustParseRef("data.lens.act.decision")), topdown.NewCancel()).
		WithInput(ast.NewTerm(input)))
	if err != nil {
		return ranked{}, true
	}
	var reasons []string
	for list, i := decision.Get(ast.StringTerm("reasons")).Value.(*ast.Array), 0; i < list.Len(); i++ {
		reason, ok := list.Elem(i).Value.(ast.String)
		if !ok {
			return ranked{}, true
		}
		reasons = append(reasons, string(reason))
	}
	entries := func(key string) string {
		return fmt.Sprint(cmp.Or(decision.Get(ast.StringTerm(key)), ast.SetTerm()).Value.(ast.Set).Slice())
	}
	return ranked{string(decision.Get(ast.StringTerm("class")).Value.(ast.String)), fmt.Sprintf("%q", reasons), entries("approvals"), entries("transforms"), entries("budgets")}, true
}

// TestDifferential compares whole decisions with the interpreter's, and their ranking
// with the one that ships in bundles. For a long run:
//
//	go test ./policy -run Differential -v -pairs 1000000 -seed 2
func TestDifferential(t *testing.T) {
	t.Parallel()
	const inputsEach = 50
	if testing.Short() {
		*pairs /= 5
	}
	counts := map[string]int{}
	for n := uint64(0); counts["pairs"] < *pairs; n++ {
		g := newGenerator(*seed, n)
		rego := g.policy()
		ours, reference, err := twins(rego, generatedData)
		if err != nil {
			counts["policies that do not load"]++
			continue
		}
		isCompiled := ours.current.Load().compiled != nil
		counts[fmt.Sprintf("policies, compiled: %t", isCompiled)]++
		if isCompiled && ours.current.Load().places != nil {
			counts["policies, compiled in part"]++
		}
		for range inputsEach {
			in := g.input()
			if shipped, ok := rankedInRego(ours, in); ok {
				if got := rankedInGo(ours, in); got != shipped {
					t.Fatalf("seed %d, policy %d:\n%s\ninput %#v\n got %+v\nthe bundle gives %+v", *seed, n, rego, in, got, shipped)
				}
				if !viewsHold(ours, in) {
					t.Fatalf("seed %d, policy %d:\n%s\ninput %#v\nthe interpreter uses a view as a value", *seed, n, rego, in)
				}
				counts["rankings"]++
			}
			if !isCompiled {
				continue
			}
			got, want := ours.Decide(t.Context(), in), reference.Decide(t.Context(), in)
			if !same(got, want) {
				t.Fatalf("seed %d, policy %d:\n%s\ninput %#v\n got %+v: %v\nwant %+v: %v", *seed, n, rego, in, got, got.failure, want, want.failure)
			}
			class := want.Class.String()
			if want.failure != nil {
				class = "policy-error"
			}
			counts["pairs"]++
			counts[fmt.Sprintf("%s, by the compiled form: %t", class, answers(ours, in))]++
		}
	}
	for _, name := range util.KeysSorted(counts) {
		t.Logf("%8d %s", counts[name], name)
	}
	for _, class := range classNames {
		if counts[class+", by the compiled form: true"] < *pairs/200 {
			t.Errorf("the compiled form hardly ever answers %s", class)
		}
	}
	if counts["policy-error, by the compiled form: false"] < *pairs/100 {
		t.Error("hardly any decision fails")
	}
	if counts["policies, compiled in part"] < *pairs/inputsEach/10 {
		t.Error("hardly any policy is shared between the evaluators")
	}
	if counts["rankings"] < *pairs*9/10 { // some inputs are not JSON
		t.Error("too few rankings were compared")
	}
}
