package compiled

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// tidy reports whether v is JSON, or a Rego value, in which every number has
// its shortest spelling without an exponent.
//
// A program holds only tidy values. To Rego, 1 and 1.0 are equal but print
// differently, and which of the two comes out of a set or a function depends on
// the interpreter's caches. Equal tidy values cannot be told apart, and scalars
// can be compared and hashed by Go.
func tidy(v any) bool {
	switch v := v.(type) {
	case nil, bool, string, int, int64, ast.Null, ast.Boolean, ast.String:
		return true
	case json.Number:
		return tidyNumber(string(v))
	case ast.Number:
		return tidyNumber(string(v))
	case float64:
		return tidy(ast.MustInterfaceToValue(v))
	case []string: // a nil one is written as null or as [], by whether it was converted yet
		return v != nil
	case []any:
		return v != nil && !slices.ContainsFunc(v, func(item any) bool { return !tidy(item) })
	case map[string]any:
		for _, member := range v {
			if !tidy(member) {
				return false
			}
		}
		return v != nil
	case *ast.Array, ast.Object, ast.Set:
		for row := range rowsOf(v.(ast.Value)) {
			if row.key != nil && row.key != row.member && !tidy(row.key.Value) || !tidy(row.member.Value) {
				return false
			}
		}
		return true
	}
	return false
}

func tidyNumber(text string) bool {
	whole, fraction, pointed := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	return digits(whole) && (whole == "0" || whole[0] != '0') && text != "-0" &&
		(!pointed || digits(fraction) && !strings.HasSuffix(fraction, "0"))
}

func digits(text string) bool {
	for _, b := range []byte(text) {
		if b < '0' || b > '9' {
			return false
		}
	}
	return text != ""
}
