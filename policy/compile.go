package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/util"
)

// A program is one compiled policy. It never changes.
type program struct {
	source          source
	version, digest string
	literals        map[string]bool // the reasons that are written out in it
	evaluator
}

// outside are the built-ins that can reach beyond a policy's input and data.
// The last two follow a schema's references to files and hosts.
var outside = []string{"http.send", "net.lookup_ip_addr", "opa.runtime", "json.match_schema", "json.verify_schema"}

var capabilities = sync.OnceValue(func() *ast.Capabilities {
	c := ast.CapabilitiesForThisVersion()
	c.Builtins = slices.DeleteFunc(c.Builtins, func(b *ast.Builtin) bool { return slices.Contains(outside, b.Name) })
	c.AllowNet = []string{}
	return c
})

// applications may share a folder. Each passes over the others' packages.
var applications = []string{"data.lens.act", "data.lens.govern"}

func compile(src source, pkg, inputSchema string) (*program, error) {
	entry, err := ast.ParseRef("data." + pkg)
	if err != nil {
		return nil, fmt.Errorf("the application's package %q is not a name such as lens.act", pkg)
	}
	modules, err := parse(src, entry)
	if err != nil {
		return nil, err
	}
	data, err := src.data()
	if err != nil {
		return nil, err
	}
	rules := rulesOf(modules, entry)
	if err := checkEntry(modules, rules, pkg); err != nil {
		return nil, err
	}
	if modules[orderingFile], err = ast.ParseModule(orderingFile, ordering(pkg, rules)); err != nil {
		return nil, err
	}
	compiler, err := compileModules(modules, inputSchema, data)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(checkUsed(compiler, entry), checkDefined(compiler, data)); err != nil {
		return nil, err
	}
	if guardBudgets(rules["budget"]) { // only now, or a mistake in one would be reported twice
		if compiler, err = compileModules(modules, inputSchema, data); err != nil {
			return nil, err
		}
	}
	p := &program{source: src, version: cmp.Or(versionOf(rules), src.revision()), digest: src.digest(), literals: literalsOf(rules)}
	p.evaluator, err = newEvaluator(compiler, rankingOf(entry, rules), data)
	return p, err
}

func compileModules(modules map[string]*ast.Module, inputSchema string, data map[string]any) (*ast.Compiler, error) {
	compiler, err := newCompiler(inputSchema, data)
	if err != nil {
		return nil, err
	}
	if compiler.Compile(modules); compiler.Failed() {
		return nil, explain(blameRules(compiler.Errors, modules))
	}
	makeIndexesStrict(compiler)
	return compiler, nil
}

func newCompiler(inputSchema string, data map[string]any) (*ast.Compiler, error) {
	schemas := ast.NewSchemaSet()
	if inputSchema != "" {
		var schema any
		if err := util.UnmarshalJSON([]byte(inputSchema), &schema); err != nil {
			return nil, fmt.Errorf("the application's schema: %w", err)
		}
		schemas.Put(ast.SchemaRootRef, schema)
	}
	// Data would silently take the place of a rule with the same path.
	hides := func(path []string) (bool, error) {
		var at any = data
		for _, key := range path {
			object, ok := at.(map[string]any)
			if !ok {
				return true, nil
			}
			if at, ok = object[key]; !ok {
				return false, nil
			}
		}
		return true, nil
	}
	return ast.NewCompiler().WithCapabilities(capabilities()).WithSchemas(schemas).WithPathConflictsCheck(hides), nil
}

// parse returns the modules that can take part in a decision.
func parse(src source, entry ast.Ref) (map[string]*ast.Module, error) {
	modules := map[string]*ast.Module{}
	for _, name := range src.names() {
		if !isRego(name) || isTest(name) || isOrdering(name) {
			continue
		}
		module, err := parseModule(src, name)
		if err != nil {
			return nil, err
		}
		if path := module.Package.Path; path.Equal(entry) || !slices.Contains(applications, path.String()) {
			modules[src.place(name)] = module
		}
	}
	return modules, nil
}

func parseModule(src source, name string) (*ast.Module, error) {
	as := func(version ast.RegoVersion) (*ast.Module, error) {
		return ast.ParseModuleWithOpts(src.place(name), src.text(name), ast.ParserOptions{RegoVersion: version, ProcessAnnotation: true})
	}
	module, err := as(ast.RegoV1)
	if err != nil {
		if _, older := as(ast.RegoV0); older == nil {
			return nil, fmt.Errorf("%w\nThis is Rego v0. Convert it with: opa fmt --write --v0-v1 %s", explain(err), src.place(name))
		}
		return nil, explain(err)
	}
	return module, checkContained(module)
}

// explain lists OPA's errors one to a line, each with its file and line.
func explain(err error) error {
	list, ok := errors.AsType[ast.Errors](err)
	if !ok {
		return err
	}
	errs := make([]error, len(list))
	for i, e := range list {
		errs[i] = e
	}
	return errors.Join(errs...)
}

func errorAt(at *ast.Location, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", at.File, at.Row, fmt.Errorf(format, args...))
}

// rulesOf returns the rules of one package by name, in the order of their files.
func rulesOf(modules map[string]*ast.Module, pkg ast.Ref) map[string][]*ast.Rule {
	rules := map[string][]*ast.Rule{}
	for _, file := range util.KeysSorted(modules) {
		if module := modules[file]; module.Package.Path.Equal(pkg) {
			for _, rule := range module.Rules {
				rules[nameOf(rule)] = append(rules[nameOf(rule)], rule)
			}
		}
	}
	return rules
}

func nameOf(rule *ast.Rule) string { return rule.Head.Ref()[0].String() }

func versionOf(rules map[string][]*ast.Rule) string {
	for _, rule := range rules["version"] {
		if value := rule.Head.Value; value != nil && ast.IsScalar(value.Value) {
			return strings.Trim(value.String(), `"`)
		}
	}
	return ""
}

// literalsOf collects the reasons that are written out: in a deciding rule's
// head, or assigned in its body to the variable that the head names.
func literalsOf(rules map[string][]*ast.Rule) map[string]bool {
	literals := map[string]bool{}
	var collect func(term *ast.Term, body ast.Body)
	collect = func(term *ast.Term, body ast.Body) {
		if term == nil {
			return
		}
		switch value := term.Value.(type) {
		case ast.String:
			literals[string(value)] = true
		case ast.Object:
			collect(value.Get(ast.StringTerm("reason")), body)
			collect(value.Get(ast.StringTerm("groups")), body)
		case *ast.Array:
			value.Foreach(func(member *ast.Term) { collect(member, body) })
		case ast.Set:
			value.Foreach(func(member *ast.Term) { collect(member, body) })
		case ast.Var:
			for i, expr := range body {
				if expr.IsAssignment() && expr.Operand(0).Equal(term) {
					collect(expr.Operand(1), body[:i])
				}
			}
		}
	}
	for _, name := range deciding {
		for _, rule := range rules[name] {
			collect(rule.Head.Key, rule.Body)
			collect(rule.Head.Value, rule.Body)
		}
	}
	return literals
}
