// Package authoring has what "ailens policy" needs beyond package policy: a first
// draft, and the replay of recorded calls.
package authoring

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/internal/visible"
)

//go:embed starter.tmpl
var starterText string

var starter = template.Must(template.New("").Parse(starterText))

// Starter returns a policy that asks about every tool, laid out for allowing them
// one by one. It allows none itself, since all it has to go on is the server's word.
func Starter(tools []admission.Tool) string {
	var lines struct{ ReadOnly, Others []string }
	for _, tool := range tools {
		var claims struct{ ReadOnlyHint bool }
		var schema struct{ Properties map[string]json.RawMessage }
		_, _ = json.Unmarshal(tool.Annotations, &claims), json.Unmarshal(tool.InputSchema, &schema)
		about, _, _ := strings.Cut(strings.Join(strings.Fields(tool.Description), " "), ". ")
		// On one line, so that nothing the server wrote can become a rule.
		line := visible.Text(fmt.Sprintf("%s, # (%s) %.80s", canon.AppendString(nil, tool.Name),
			strings.Join(slices.Sorted(maps.Keys(schema.Properties)), ", "), about))
		if line = strings.TrimSpace(line); claims.ReadOnlyHint {
			lines.ReadOnly = append(lines.ReadOnly, line)
		} else {
			lines.Others = append(lines.Others, line)
		}
	}
	var text strings.Builder
	if err := starter.Execute(&text, lines); err != nil {
		panic(err) // the template is ours, and a Builder cannot fail
	}
	return text.String()
}
