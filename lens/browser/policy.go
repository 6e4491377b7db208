package browser

import _ "embed"

//go:embed policy.rego
var standardRego string

// Rego returns the text of the policies for page tools that come with the package, for
// [Config].Policies. The first allows reading and asks about all else.
func Rego() []Choice[string] {
	const head = "package lens.act\n\n"
	return []Choice[string]{
		{"standard", standardRego},
		{"always-ask", head + `require_approval contains "you chose to be asked every time"`},
		{"read-only", head + `allow contains "it only reads the page" if input.annotations.readOnlyHint == true

deny contains "you chose to allow reading only" if not input.annotations.readOnlyHint`},
	}
}
