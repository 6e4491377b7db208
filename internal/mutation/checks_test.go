package mutation_test

import (
	"bytes"
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"slices"
	"strings"
	"testing"
)

// A check is one operand of a condition, or of a boolean expression that is returned
// or assigned. Removing it gives it the value with which the rest decides alone.
type check struct {
	name     string // "file function: text"
	line     int
	from, to int
	neutral  bool
}

// is reports whether a name is the check's, or that of its function.
func (c check) is(name string) bool { return c.name == name || strings.HasPrefix(c.name, name+": ") }

// top returns the top folder of the check's file, whose tests are the likeliest to notice.
func (c check) top() string {
	top, _, _ := strings.Cut(c.name, "/")
	return top
}

// checksIn returns the checks of a source file, in order, and its package's name.
func checksIn(file string, source []byte) (checks []check, pkg string, err error) {
	files := token.NewFileSet()
	parsed, err := parser.ParseFile(files, file, source, 0)
	if err != nil {
		return nil, "", err
	}
	for _, decl := range parsed.Decls {
		function, ok := decl.(*ast.FuncDecl)
		if !ok {
			continue
		}
		var split func(e ast.Expr, neutral bool)
		split = func(e ast.Expr, neutral bool) {
			if both := logical(e); both != nil {
				split(both.X, both.Op == token.LAND)
				split(both.Y, both.Op == token.LAND)
				return
			}
			var text strings.Builder
			_ = printer.Fprint(&text, token.NewFileSet(), e)
			start := files.Position(e.Pos())
			name := fmt.Sprintf("%s %s: %s", file, function.Name, strings.Join(strings.Fields(text.String()), " "))
			checks = append(checks, check{name, start.Line, start.Offset, files.Position(e.End()).Offset, neutral})
		}
		conditions := map[ast.Expr]bool{}
		ast.Inspect(function, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.IfStmt:
				conditions[node.Cond] = true
			case *ast.SwitchStmt:
				for _, clause := range node.Body.List {
					for _, e := range clause.(*ast.CaseClause).List {
						conditions[e] = node.Tag == nil
					}
				}
			case ast.Expr:
				if conditions[node] || logical(node) != nil {
					split(node, false)
					return false
				}
			}
			return true
		})
	}
	slices.SortFunc(checks, func(a, b check) int { return cmp.Compare(a.from, b.from) })
	return checks, parsed.Name.Name, nil
}

func logical(e ast.Expr) *ast.BinaryExpr {
	if both, ok := ast.Unparen(e).(*ast.BinaryExpr); ok && (both.Op == token.LAND || both.Op == token.LOR) {
		return both
	}
	return nil
}

// instrument wraps each check in a call of [hook], numbered from first.
func instrument(source []byte, checks []check, first int) []byte {
	var out bytes.Buffer
	at := 0
	for i, c := range checks {
		fmt.Fprintf(&out, "%smutated(%d, %t, %s)", source[at:c.from], first+i, c.neutral, source[c.from:c.to])
		at = c.to
	}
	return append(out.Bytes(), source[at:]...)
}

// hook is added to each instrumented package, so that one build serves every removal.
// It notes the checks whose removal would have changed something.
const hook = `
import ("fmt"; "os"; "strconv"; "sync")

var mutationRemoved, _ = strconv.Atoi(os.Getenv("AILENS_REMOVED"))
var mutationLog = os.Getenv("AILENS_REACHED")
var mutationSeen sync.Map

func mutated(id int, neutral, value bool) bool {
	if id == mutationRemoved {
		return neutral
	}
	if mutationLog != "" && value != neutral {
		if _, seen := mutationSeen.LoadOrStore(id, true); !seen {
			log, _ := os.OpenFile(mutationLog, os.O_APPEND|os.O_WRONLY, 0)
			fmt.Fprintln(log, id)
			log.Close()
		}
	}
	return value
}
`

func TestInstrument(t *testing.T) {
	const source = `package p
func f() bool {
	if a || (b && !c) { return x == 1 }
	switch { case d: }
	switch x { case 2: }
	return e && g()
}`
	const want = `package p
func f() bool {
	if mutated(1, false, a) || (mutated(2, true, b) && mutated(3, true, !c)) { return x == 1 }
	switch { case mutated(4, false, d): }
	switch x { case 2: }
	return mutated(5, true, e) && mutated(6, true, g())
}`
	checks, _, err := checksIn("p.go", []byte(source))
	if got := instrument([]byte(source), checks, 1); err != nil || string(got) != want {
		t.Fatalf("got %s (%v)", got, err)
	}
}
