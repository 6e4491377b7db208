package policy

import (
	"context"
	"flag"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/open-policy-agent/opa/v1/util"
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
	plain := *ours.current.Load()
	plain.compiled = nil
	reference = &Policy{app: ours.app}
	reference.current.Store(&plain)
	return ours, reference, nil
}

// answers reports whether the compiled form decides an input by itself.
func answers(p *Policy, in Input) bool {
	program, now := p.current.Load().compiled, time.Now()
	if program == nil {
		return false
	}
	_, err := program.Eval(context.Background(), (*callDocument)(&in), now, now.Add(time.Minute))
	return err == nil
}

// same compares decisions, and their failures word for word. Only which of several
// conflicts between rewrites is named may differ from one decision to the next.
func same(a, b Decision) bool {
	conflict := func(d Decision) bool { return d.failure != nil && strings.Contains(d.failure.Error(), "two rewrites") }
	return reflect.DeepEqual(a, b) || conflict(a) && conflict(b)
}

// TestDifferential compares whole decisions with the interpreter's. For a long run:
//
//	go test ./policy -run Differential -v -pairs 1000000 -seed 2
func TestDifferential(t *testing.T) {
	t.Parallel()
	const inputsEach = 50
	counts := map[string]int{}
	for n := uint64(0); counts["pairs"] < *pairs; n++ {
		g := newGenerator(*seed, n)
		rego := g.policy()
		ours, reference, err := twins(rego, generatedData)
		switch {
		case err != nil:
			counts["policies that do not load"]++
			continue
		case ours.current.Load().compiled == nil:
			counts["policies for the interpreter"]++
			continue
		}
		counts["policies compiled"]++
		for range inputsEach {
			in := g.input()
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
		if counts[class+", by the compiled form: true"] < *pairs/100 {
			t.Errorf("the compiled form hardly ever answers %s", class)
		}
	}
	if counts["policy-error, by the compiled form: false"] < *pairs/100 {
		t.Error("hardly any decision fails")
	}
}
