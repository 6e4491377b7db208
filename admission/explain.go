package admission

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/ailens/ailens/internal/canon"
)

// maxFaults is how many faults one refusal spells out: enough for a model to
// mend a call in one go.
const maxFaults = 5

// A fault is one way in which a value breaks its schema.
type fault struct{ pointer, problem string }

func (f fault) at(whole string) string {
	return fmt.Sprintf("%.200s %.1000s", cmp.Or(f.pointer, whole), f.problem)
}

func explain(invalid *jsonschema.ValidationError) *Refusal {
	faults := faultsOf(invalid)
	return refuse(StageSchema, faults[0].pointer, "The arguments do not match the schema: %s.", list(faults, "; "))
}

func list(faults []fault, separator string) string {
	var parts []string
	for _, f := range faults[:min(len(faults), maxFaults)] {
		parts = append(parts, f.at("the arguments"))
	}
	if len(faults) > maxFaults {
		parts = append(parts, "and more")
	}
	return strings.Join(parts, separator)
}

// faultsOf returns at least one fault, in an order that does not vary.
func faultsOf(e *jsonschema.ValidationError) []fault {
	faults := appendFaults(nil, e)
	slices.SortFunc(faults, func(a, b fault) int {
		return cmp.Or(cmp.Compare(a.pointer, b.pointer), cmp.Compare(a.problem, b.problem))
	})
	return slices.Compact(faults)
}

func appendFaults(faults []fault, e *jsonschema.ValidationError) []fault {
	pointer := pointerTo(e.InstanceLocation...)
	each := func(keys []string, problem string) []fault {
		for _, key := range keys {
			faults = append(faults, fault{pointer + pointerTo(key), problem})
		}
		return faults
	}
	switch k := e.ErrorKind.(type) {
	case *kind.Required:
		return each(k.Missing, "is required")
	case *kind.AdditionalProperties:
		return each(k.Properties, "is not a known field")
	case *kind.AnyOf, *kind.OneOf:
		if len(e.Causes) > 0 {
			return append(faults, alternatives(pointer, e.Causes))
		}
	case *kind.Schema, *kind.Group, *kind.AllOf, *kind.Reference:
		for i := 0; i < len(e.Causes) && len(faults) < 20*maxFaults; i++ { // enough to choose from
			faults = appendFaults(faults, e.Causes[i])
		}
		if len(e.Causes) > 0 {
			return faults
		}
	}
	return append(faults, fault{pointer, problem(e.ErrorKind)})
}

// alternatives gives the first fault of each branch, any one of which would do.
func alternatives(pointer string, branches []*jsonschema.ValidationError) fault {
	var firsts []fault
	for _, branch := range branches {
		if first := faultsOf(branch)[0]; !slices.Contains(firsts, first) {
			firsts = append(firsts, first)
		}
	}
	if len(firsts) == 1 {
		return firsts[0]
	}
	return fault{pointer, "fits none of its alternatives (" + list(firsts, ", or ") + ")"}
}

var english = message.NewPrinter(language.English)

func problem(k jsonschema.ErrorKind) string {
	exact := func(n *big.Rat) string {
		places, _ := n.FloatPrec()
		return n.FloatString(places)
	}
	switch k := k.(type) {
	case *kind.Type:
		return fmt.Sprintf("must be of type %s, not %s", strings.Join(k.Want, " or "), k.Got)
	case *kind.Enum:
		return fmt.Sprintf("must be one of %s", canon.Append(nil, k.Want))
	case *kind.Const:
		return fmt.Sprintf("must be %s", canon.Append(nil, k.Want))
	case *kind.Pattern:
		return "must match the pattern " + k.Want
	case *kind.Minimum:
		return "must be at least " + exact(k.Want)
	case *kind.Maximum:
		return "must be at most " + exact(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be more than " + exact(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be less than " + exact(k.Want)
	case *kind.FalseSchema:
		return "is not allowed"
	case *kind.Not:
		return "has a form that the schema rules out"
	}
	return "fails a rule (" + k.LocalizedString(english) + ")"
}
