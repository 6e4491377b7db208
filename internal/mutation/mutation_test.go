// Package mutation_test removes each check on the path from a proposal to START, one
// at a time, and expects a test to fail:
//
//	go test ./internal/mutation -v -long -timeout 1h
package mutation_test

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ailens/ailens/internal/testenv"
)

var (
	long = flag.Bool("long", false, "remove every check in turn")
	only = flag.String("only", "", "remove only the checks whose names match")
)

// path has the files that a call goes through before it starts.
var path = strings.Fields(`
	internal/canon/parse.go internal/canon/number.go internal/origin/origin.go
	admission/admission.go admission/case.go admission/limits.go admission/output.go admission/pattern.go
	admission/registry.go admission/schema.go admission/scope.go
	policy/budget.go policy/decision.go policy/eval.go policy/rewrite.go
	lens/act.go lens/check.go lens/screen.go
	authority/answer.go authority/budget.go authority/effect.go authority/grant.go authority/propose.go
	authority/repeat.go authority/start.go authority/trust.go authority/txn.go
	authority/issuer/issuer.go authority/coordinator/coordinator.go`)

// suites are the packages whose tests may notice.
var suites = strings.Fields(`internal/canon internal/origin admission policy lens
	authority authority/issuer authority/coordinator authority/sqlite`)

// A trial is one test, and how long it takes when nothing is removed.
type trial struct {
	suite, test  string
	program, dir string
	took         time.Duration
}

func (tr trial) run(ctx context.Context, env string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second+5*cmp.Or(tr.took, time.Minute))
	defer cancel()
	cmd := exec.CommandContext(ctx, tr.program, "-test.failfast", "-test.run", "^"+tr.test+"$")
	// Without the public data, since the tests must notice on any machine.
	cmd.Dir, cmd.Env = tr.dir, append(os.Environ(), "AILENS_TESTDATA=", "AILENS_TEST_ALL=", env)
	return cmd.Run()
}

func TestRemovingACheckFailsATest(t *testing.T) {
	root, dir := testenv.Root(t), t.TempDir()
	checks, overlay := instrumentPath(t, root, dir)
	if !*long {
		t.Skipf("removing %d checks in turn needs -long", len(checks))
	}
	excused := readExcuses(t, checks)
	reaching, wanted := survey(t, root, dir, overlay), regexp.MustCompile(*only)
	var removed, noticed int
	for i, c := range checks {
		if !wanted.MatchString(c.name) || slices.ContainsFunc(excused, c.is) {
			continue
		}
		removed++
		fails := func(tr trial) bool { return tr.run(t.Context(), fmt.Sprint("AILENS_REMOVED=", i+1)) != nil }
		own := slices.DeleteFunc(slices.Clone(reaching[i+1]), func(tr trial) bool { return !strings.HasPrefix(tr.suite, c.top()) })
		others := slices.DeleteFunc(reaching[i+1], func(tr trial) bool { return slices.Contains(own, tr) })
		if slices.ContainsFunc(append(own, others...), fails) {
			noticed++
		} else {
			t.Errorf("line %d, reached by %d tests, none of which failed: %s", c.line, len(own)+len(others), c.name)
		}
	}
	if t.Logf("%d checks: %d removed, %d noticed", len(checks), removed, noticed); removed == 0 {
		t.Error("no check was removed")
	}
}

// instrumentPath returns the checks, which are numbered from 1, and a build overlay.
func instrumentPath(t *testing.T, root, dir string) (all []check, overlay string) {
	replace := map[string]string{}
	put := func(name string, text []byte) {
		file := filepath.Join(dir, strings.ReplaceAll(filepath.ToSlash(name), "/", "_"))
		replace[filepath.Join(root, name)] = file
		must(t, os.WriteFile(file, text, 0o600))
	}
	for _, name := range path {
		source, err := os.ReadFile(filepath.Join(root, name))
		must(t, err)
		checks, pkg, err := checksIn(name, source)
		must(t, err)
		put(name, instrument(source, checks, len(all)+1))
		put(filepath.Join(filepath.Dir(name), "mutated.go"), []byte("package "+pkg+hook))
		all = append(all, checks...)
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	must(t, err)
	overlay = filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(overlay, text, 0o600))
	return all, overlay
}

// survey runs each test alone, and returns for each check the tests that its removal
// could change, the quickest first.
func survey(t *testing.T, root, dir, overlay string) map[int][]trial {
	reaching, log := map[int][]trial{}, filepath.Join(dir, "reached")
	for i, suite := range suites {
		tr := trial{suite: suite, program: filepath.Join(dir, fmt.Sprint(i, ".exe")), dir: filepath.Join(root, suite)}
		if out, err := exec.CommandContext(t.Context(), "go", "-C", tr.dir, "test", "-c", "-vet=off", "-overlay", overlay, "-o", tr.program).CombinedOutput(); err != nil {
			t.Fatalf("building %s: %v\n%s", suite, err, out)
		}
		names, err := exec.CommandContext(t.Context(), tr.program, "-test.list", "^(Test|Example|Fuzz)").Output()
		must(t, err)
		for tr.test = range strings.FieldsSeq(string(names)) {
			must(t, os.WriteFile(log, nil, 0o600))
			tr.took = 0
			start := time.Now()
			if err := tr.run(t.Context(), "AILENS_REACHED="+log); err != nil {
				t.Fatalf("%s in %s fails with every check in place: %v", tr.test, suite, err)
			}
			tr.took = time.Since(start)
			reached, err := os.ReadFile(log)
			must(t, err)
			for _, id := range slices.Compact(slices.Sorted(strings.FieldsSeq(string(reached)))) {
				n, _ := strconv.Atoi(id)
				reaching[n] = append(reaching[n], tr)
			}
		}
	}
	for _, trials := range reaching {
		slices.SortFunc(trials, func(a, b trial) int { return cmp.Compare(a.took, b.took) })
	}
	return reaching
}

// readExcuses returns the conditions, and whole functions, whose removal lets nothing
// through. The file gives the reasons.
func readExcuses(t *testing.T, checks []check) (excused []string) {
	text, err := os.ReadFile("excused.txt")
	must(t, err)
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if excused = append(excused, line); !slices.ContainsFunc(checks, func(c check) bool { return c.is(line) }) {
			t.Errorf("excused.txt names a condition that is gone: %s", line)
		}
	}
	return excused
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
