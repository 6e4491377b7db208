package aiorigin

import (
	_ "embed"
	"sync"

	"github.com/ailens/ailens/policy"
)

// A Policy decides how content is shown.
type Policy = policy.Engine[Evidence]

// Application returns what loads a user's own policy: package lens.govern.
func Application() policy.Application[Evidence] {
	return policy.Application[Evidence]{Package: "lens.govern", Schema: schema, Actions: []string{Hide, Blur, Label}}
}

var (
	//go:embed standard.rego
	standardRego string
	//go:embed strict.rego
	strictRego string

	standard, strict = builtIn(standardRego), builtIn(strictRego)
)

func builtIn(rego string) func() *Policy {
	return sync.OnceValue(func() *Policy {
		p, err := Application().Compile(rego)
		if err != nil {
			panic(err) // the text is ours, and tested
		}
		return p
	})
}

// Standard returns the policy that hides verified and declared AI content, and
// blurs what resembles it.
func Standard() *Policy { return standard() }

// Strict returns the policy that acts on provenance alone: it is [Standard], but
// shows what only resembles AI content.
func Strict() *Policy { return strict() }

// Rego returns the text of the policy named "standard" or "strict", to copy and change.
func Rego(name string) (text string, ok bool) {
	text, ok = map[string]string{"standard": standardRego, "strict": strictRego}[name]
	return text, ok
}

const schema = `{
	"type": "object",
	"additionalProperties": false,
	"properties": {
		"level": {"type": "string"},
		"signals": {"type": "array", "items": {
			"type": "object",
			"additionalProperties": false,
			"properties": {
				"source": {"type": "string"},
				"value": {"type": "string"},
				"verified": {"type": "boolean"},
				"score": {"type": "number"}
			}
		}},
		"limitations": {"type": "array", "items": {"type": "string"}},
		"kind": {"type": "string"},
		"origin": {"type": "string"}
	}
}`
