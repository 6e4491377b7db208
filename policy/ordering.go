package policy

import (
	_ "embed"
	"errors"
	"path"
	"slices"
	"strings"
	"text/template"

	"github.com/open-policy-agent/opa/v1/ast"
)

// orderingFile is the module that ranks the classes in Rego, as a [ranking] does in
// Go. It is written into built bundles, so that stock OPA decides alike. Every policy
// is also compiled with it, which finds the rules of the wrong type and the unused.
const orderingFile = "lens_decision.rego"

var errShape = errors.New("allow, deny and require_approval must be booleans or sets of reasons, and transform and budget sets of objects")

//go:embed ordering.tmpl
var orderingText string

var orderingTemplate = template.Must(template.New("").Parse(orderingText))

func isOrdering(name string) bool { return path.Base(name) == orderingFile }

// blameRules moves the errors in that module to the rules whose type caused them.
func blameRules(errs ast.Errors, modules map[string]*ast.Module) (moved ast.Errors) {
	rules := rulesOf(modules, modules[orderingFile].Package.Path)
	for _, e := range errs {
		if e.Location != nil && e.Location.File == orderingFile {
			var at *ast.Location
			for _, name := range deciding {
				if len(rules[name]) > 0 && strings.Contains(string(e.Location.Text), name) {
					at = rules[name][0].Location
				}
			}
			e = ast.NewError(e.Code, at, "%v", errShape)
		}
		moved = append(moved, e)
	}
	return slices.CompactFunc(moved, func(a, b *ast.Error) bool { return a.Error() == b.Error() })
}

// ordering writes that module for a policy. It names only the rules that the
// policy has, since Rego refuses a name that nothing defines.
func ordering(pkg string, rules map[string][]*ast.Rule) string {
	type rule struct {
		Set     string // the expression for its entries; empty if it is not defined
		Boolean bool   // it is a single value, so it may be true or false
	}
	shapes := map[string]rule{}
	for _, name := range deciding {
		switch defined := rules[name]; {
		case len(defined) == 0:
		case !isBoolean(defined):
			shapes[name] = rule{Set: name}
		default:
			shapes[name] = rule{Set: "lens_" + name, Boolean: true}
		}
	}
	var text strings.Builder
	err := orderingTemplate.Execute(&text, struct {
		Package string
		Rules   map[string]rule
	}{pkg, shapes})
	if err != nil {
		panic(err) // the template is ours, and a Builder cannot fail
	}
	return text.String()
}
