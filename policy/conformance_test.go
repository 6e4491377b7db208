package policy

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/test/cases"
	"github.com/open-policy-agent/opa/v1/test/cases/testdata"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/ailens/ailens/policy/internal/compiled"
	"github.com/ailens/ailens/policy/internal/reach"
)

// What can become of one of OPA's cases.
const (
	answered    = "the compiled form gives the expected answer"
	bothFail    = "the compiled form gives up, and the interpreter fails"
	handedOver  = "the compiled form gives up, and the interpreter answers"
	interpreted = "given to the interpreter at load"
	contained   = "refused at load, and never run: it reaches outside"
	unloadable  = "not a policy: it needs a built-in of OPA's tests, or reads its own answer"
)

// TestOPACases runs the cases by which OPA tests its own evaluators.
func TestOPACases(t *testing.T) {
	t.Parallel()
	counts, total := map[string]int{}, 0
	err := fs.WalkDir(testdata.V1, ".", func(path string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return err
		}
		var set cases.Set
		text, err := testdata.V1.ReadFile(path)
		if err == nil {
			err = util.Unmarshal(text, &set)
		}
		for _, c := range set.Cases {
			outcome, detail := runCase(t, c)
			counts[outcome]++
			if detail != "" {
				counts[outcome+": "+detail]++
			}
			total++
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, outcome := range util.KeysSorted(counts) {
		t.Logf("%5d %s", counts[outcome], outcome)
	}
	// The interpreter is always right, so handing it everything would pass too.
	if total < 2400 || counts[answered] < 1600 || counts[bothFail] < 200 || counts[contained] == 0 {
		t.Errorf("too few of %d cases were put to the test", total)
	}
}

var reachesOut = regexp.MustCompile(`(http\.send|net\.lookup_ip_addr)\(`)

func runCase(t *testing.T, c cases.TestCase) (outcome, detail string) {
	modules := modulesOf(t, c)
	for _, module := range modules {
		if checkContained(module) != nil {
			return contained, ""
		}
	}
	if reachesOut.MatchString(c.Query + strings.Join(c.Modules, "")) {
		t.Fatalf("%s would reach the network, and was not refused", c.Note)
	}
	compiler := ast.NewCompiler().WithCapabilities(capabilities())
	if compiler.Compile(modules); compiler.Failed() {
		if text := compiler.Errors.Error(); !strings.Contains(text, "undefined function test.") && !strings.Contains(text, "data.harness.decision is recursive") {
			t.Errorf("%s: %s", c.Note, text)
		}
		return unloadable, ""
	}
	data := map[string]any{}
	if c.Data != nil {
		data = *c.Data
	}
	rules := []ast.Ref{ast.MustParseRef("data.harness.decision")}
	reference, err := newInterpreter(compiler, rules, data)
	if err != nil {
		t.Fatal(err)
	}
	now, input := time.Now(), inputOf(c)
	interpret := func(convert conversion) (value *ast.Term, err error) {
		err = reference.interpret(context.Background(), input, convert, now, now.Add(time.Minute), func(values compiled.Values) { value = values(0) })
		return value, err
	}
	want, failure := interpret(reach.Whole)
	if c.Input != nil {
		if viewed, err := interpret(reference.input.root.View); fmt.Sprint(viewed, err) != fmt.Sprint(want, failure) {
			t.Errorf("%s: on a view of the input, got %v (%v), want %v (%v)", c.Note, viewed, err, want, failure)
		}
	}
	program, err := compiled.Compile(compiler, rules, ast.MustInterfaceToValue(data))
	if err != nil {
		return interpreted, regexp.MustCompile(`the (number|built-in) [^ ,]+`).ReplaceAllString(err.Error(), "a $1")
	}
	var got *ast.Term
	err = program.Eval(context.Background(), input, now, now.Add(time.Minute), func(values compiled.Values) { got = values(0) })
	switch {
	case err != nil && failure != nil:
		return bothFail, ""
	case err != nil:
		return handedOver, fmt.Sprintf("%.70s", err)
	case failure != nil || c.WantError != nil || c.WantErrorCode != nil:
		t.Errorf("%s: got %v, want an error; the interpreter's is %v", c.Note, got, failure)
	case fmt.Sprint(got) != fmt.Sprint(want):
		t.Errorf("%s: got %v, and the interpreter %v", c.Note, got, want)
	case c.WantResult != nil && !slices.Equal(results(t, got.Get(ast.StringTerm("results")).Value, c.SortBindings), results(t, ast.MustInterfaceToValue(*c.WantResult), c.SortBindings)):
		t.Errorf("%s: got %v, want %v", c.Note, got, *c.WantResult)
	}
	return answered, ""
}

// modulesOf returns a case's modules, and one whose decision lists the query's results.
func modulesOf(t *testing.T, c cases.TestCase) map[string]*ast.Module {
	options := ast.ParserOptions{Capabilities: ast.CapabilitiesForThisVersion(ast.CapabilitiesExperimentalKeywords(c.ExperimentalKeywords))}
	var bindings []string
	for _, name := range ast.MustParseBody(c.Query).Vars(ast.VarVisitorParams{SkipRefCallHead: true, SkipClosures: true}).Diff(ast.ReservedVars).Sorted() {
		if !name.IsWildcard() {
			bindings = append(bindings, fmt.Sprintf("%q: %[1]s", string(name)))
		}
	}
	harness := fmt.Sprintf("package harness\ndecision := {\"results\": [{%s} |\n%s\n]}", strings.Join(bindings, ", "), c.Query)
	modules := map[string]*ast.Module{}
	for i, text := range append(c.Modules, harness) {
		name := fmt.Sprintf("test-%d.rego", i)
		module, err := ast.ParseModuleWithOpts(name, text, options)
		if err != nil {
			t.Fatalf("%s: %v", c.Note, err)
		}
		modules[name] = module
	}
	return modules
}

// results returns a list of results as the cases compare them: as JSON, in any order.
func results(t *testing.T, list ast.Value, sortBindings bool) (texts []string) {
	plain, err := ast.JSONWithOpt(list, ast.JSONOpt{SortSets: true})
	if err != nil {
		t.Fatal(err)
	}
	for _, result := range plain.([]any) {
		for _, value := range result.(map[string]any) {
			if items, ok := value.([]any); ok && sortBindings {
				slices.SortFunc(items, util.Compare)
			}
		}
		text, _ := json.Marshal(result)
		var rounded any // so that 1.0 is 1
		_ = json.Unmarshal(text, &rounded)
		texts = append(texts, fmt.Sprintf("%#v", rounded))
	}
	slices.Sort(texts)
	return texts
}

// A termDocument is an input that may hold sets, or be absent.
type termDocument struct{ value ast.Value }

func inputOf(c cases.TestCase) compiled.Input {
	switch {
	case c.InputTerm != nil:
		return termDocument{ast.MustParseTerm(*c.InputTerm).Value}
	case c.Input != nil:
		return jsonDocument{*c.Input}
	}
	return termDocument{}
}

func (d termDocument) Whole() (any, bool) { return d.value, d.value != nil }

func (d termDocument) Field(name string) (any, bool) {
	if d.value == nil {
		return nil, false
	}
	member, err := d.value.Find(ast.Ref{ast.StringTerm(name)})
	return member, err == nil
}
