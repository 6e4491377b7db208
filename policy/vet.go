package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/util"
)

// Rego treats what is misspelt as undefined, and an undefined deny lets a call
// through. The checks here make such a policy fail to load instead.

// checkContained refuses a module that reaches outside its input and data.
func checkContained(module *ast.Module) error {
	var errs []error
	ast.WalkTerms(module, func(term *ast.Term) bool {
		if ref, ok := term.Value.(ast.Ref); ok && slices.Contains(outside, ref.String()) {
			errs = append(errs, errorAt(term.Location, "%v is not available: a policy cannot reach the network, files or the environment", ref))
		}
		return false
	})
	for _, annotations := range module.Annotations {
		for _, schema := range annotations.Schemas {
			if schema.Definition == nil {
				continue
			}
			ast.WalkTerms(ast.NewTerm(ast.MustInterfaceToValue(*schema.Definition)), func(term *ast.Term) bool {
				object, _ := term.Value.(ast.Object)
				if object == nil {
					return false
				}
				if ref := object.Get(ast.StringTerm("$ref")); ref != nil && !strings.HasPrefix(ref.String(), `"#`) {
					errs = append(errs, errorAt(annotations.Location, "the schema reference %v is not available: a policy cannot reach the network or files", ref))
				}
				return false
			})
		}
	}
	return errors.Join(errs...)
}

// ErrNoRules is why a policy does not load if it has nothing in the application's
// package. A folder may still hold rules for another application.
var ErrNoRules = errors.New("no rule decides")

// checkEntry looks at the rules of the application's package.
func checkEntry(modules map[string]*ast.Module, rules map[string][]*ast.Rule, pkg string) error {
	for _, name := range util.KeysSorted(rules) {
		head := rules[name][0].Head
		switch {
		case name == "decision" || strings.HasPrefix(name, "lens_"):
			return errorAt(head.Location, "the name %s is reserved for the rules that rank the classes", name)
		case slices.Contains(deciding, name) && (len(head.Ref()) > 1 || len(head.Args) > 0):
			return errorAt(head.Location, "%s must be a boolean or a set: write %[1]s contains <reason> if { ... }", name)
		}
	}
	if slices.ContainsFunc(deciding, func(name string) bool { return rules[name] != nil }) {
		return nil
	}
	needs := fmt.Sprintf("package %s needs one of %s", pkg, strings.Join(deciding, ", "))
	if names := util.KeysSorted(rules); len(names) > 0 {
		return errorAt(rules[names[0]][0].Location, "no rule decides: %s, but has %s", needs, strings.Join(names, ", "))
	}
	if files := util.KeysSorted(modules); len(files) > 0 {
		found := modules[files[0]].Package
		return errorAt(found.Location, "%w: %s, and this is %v", ErrNoRules, needs, found)
	}
	return fmt.Errorf("%w: %s, and no .rego file has that package", ErrNoRules, needs)
}

// checkUsed refuses a rule that no decision can reach. A library package may
// have spare helpers, as long as it is used and they are not named like a verdict.
func checkUsed(c *ast.Compiler, entry ast.Ref) error {
	used, usedPackages := map[*ast.Rule]bool{}, map[string]bool{}
	var reach func(rule *ast.Rule)
	reach = func(rule *ast.Rule) {
		if rule == nil || used[rule] {
			return
		}
		used[rule], usedPackages[rule.Module.Package.Path.String()] = true, true
		reach(rule.Else)
		for dependency := range c.Graph.Dependencies(rule) {
			reach(dependency.(*ast.Rule))
		}
	}
	for _, rule := range c.Modules[orderingFile].Rules {
		reach(rule)
	}
	var errs []error
	for _, file := range util.KeysSorted(c.Modules) {
		pkg := c.Modules[file].Package
		for _, rule := range c.Modules[file].Rules {
			name, own := nameOf(rule), pkg.Path.Equal(entry)
			switch {
			case used[rule] || name == "version" || strings.HasPrefix(name, "test_"):
			case own && name == "budget":
				errs = append(errs, errorAt(rule.Location, "a budget limits what allow or transform lets run, and the policy has neither"))
			case own:
				errs = append(errs, errorAt(rule.Location, "nothing uses the rule %s; the rules that decide are %s", name, strings.Join(deciding, ", ")))
			case slices.Contains(deciding, name) || !usedPackages[pkg.Path.String()]:
				errs = append(errs, errorAt(rule.Location, "nothing uses the rule %s in %v; only %v decides", name, pkg, &ast.Package{Path: entry}))
			}
		}
	}
	return errors.Join(errs...)
}

// checkDefined refuses a reference to a part of data that is neither a rule nor
// in a data file.
func checkDefined(c *ast.Compiler, data map[string]any) error {
	document, err := ast.InterfaceToValue(data)
	if err != nil {
		return err
	}
	var errs []error
	for _, file := range util.KeysSorted(c.Modules) {
		for _, rule := range c.Modules[file].Rules {
			ast.WalkRefs(rule, func(ref ast.Ref) bool {
				if !ref.HasPrefix(ast.DefaultRootRef) || len(c.GetRulesDynamicWithOpts(ref, ast.RulesOptions{})) > 0 {
					return false
				}
				if _, err := document.Find(ref.GroundPrefix()[1:]); err != nil {
					errs = append(errs, errorAt(rule.Location, "%v is neither a rule nor in the policy's data "+
						"(data.json and data.yaml are read when the policy is a folder; for an optional key use object.get)", ref.GroundPrefix()))
				}
				return false
			})
		}
	}
	return errors.Join(errs...)
}
