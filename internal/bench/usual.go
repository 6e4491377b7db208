package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/gowebpki/jcs"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// usualStack is what one would write from each library's documentation: parse,
// validate, canonicalise, hash, and ask a prepared query.
type usualStack struct {
	schemas map[string]*jsonschema.Schema
	query   rego.PreparedEvalQuery
}

const usualOrdering = `
decision := {"class": "deny", "reasons": deny} if count(deny) > 0
else := {"class": "require-approval", "reasons": require_approval} if count(require_approval) > 0
else := {"class": "allow", "reasons": allow} if count(allow) > 0
else := {"class": "unknown", "reasons": []}
`

func newUsualStack() (*usualStack, error) {
	u := &usualStack{schemas: map[string]*jsonschema.Schema{}}
	doc, err := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", doc); err != nil {
		return nil, err
	}
	for i := range tools {
		u.schemas[toolName(i)] = compiler.MustCompile("schema.json")
	}
	u.query, err = rego.New(rego.Query("data.lens.act.decision"), rego.Module("policy.rego", rules()+usualOrdering),
		rego.StrictBuiltinErrors(true)).PrepareForEval(context.Background())
	return u, err
}

type usualVerdict struct {
	tool, class string
	reasons     []any
	canonical   []byte
	digest      [sha256.Size]byte
}

func (u *usualStack) check(output []byte) (v usualVerdict, err error) {
	var call struct {
		Name      string
		Arguments json.RawMessage
	}
	if err := json.Unmarshal(output, &call); err != nil {
		return v, err
	}
	args, err := jsonschema.UnmarshalJSON(bytes.NewReader(call.Arguments))
	if err != nil {
		return v, err
	}
	if err := u.schemas[call.Name].Validate(args); err != nil {
		return v, err
	}
	if v.canonical, err = jcs.Transform(call.Arguments); err != nil {
		return v, err
	}
	v.tool, v.digest = call.Name, sha256.Sum256(v.canonical)
	results, err := u.query.Eval(context.Background(), rego.EvalInput(map[string]any{"tool": call.Name, "args": args}))
	if err != nil || len(results) != 1 {
		return v, fmt.Errorf("no decision: %w", err)
	}
	decision := results[0].Expressions[0].Value.(map[string]any)
	v.class, v.reasons = decision["class"].(string), decision["reasons"].([]any)
	return v, nil
}
