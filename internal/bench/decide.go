package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/cedar-policy/cedar-go"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/ailens/ailens/policy"
)

// A ruleShape is a kind of policy, with calls that vary.
type ruleShape struct {
	name, rules, data string
	tools             int
	records           int  // in each call
	converts          bool // the interpreter converts its input on the clock, as we do
	alsoConverting    bool // it is timed that way too, since converting is most of our time
}

func ruleShapes() []ruleShape {
	const others = `
		allow contains "routine" if input.tool != ""
		require_approval contains "large" if input.args.cents > 9000
	`
	return []ruleShape{
		{name: "30 rules", rules: rulesFor(tools), tools: tools},
		{name: "1,000 rules", rules: rulesFor(334), tools: 334},
		{name: "1,000 prefix-only rules", rules: others + repeat(1000, "\n", `deny contains "area %[1]d" if startswith(input.args.path, "/srv/%[1]d/")`)},
		{name: "1,000 membership rules", tools: 2000, rules: others +
			repeat(1000, "\n", `deny contains "group %[1]d" if input.tool in {"tool_%[1]d", "old_%[1]d", "new_%[1]d"}`)},
		{name: "group-by, 200 records", records: 200, rules: others + `
			deny contains sku if {
				some line in input.args.lines
				sku := line.sku
				sum([other.qty | some other in input.args.lines; other.sku == sku]) > 200
			}`},
		{name: "large groups, 2,000 records", records: 2000, rules: others + `
			deny contains sku if {
				some line in input.args.lines
				sku := line.sku
				count([other | some other in input.args.lines; other.sku == sku]) > 55
			}`},
		{name: "a function in a loop", records: 200, rules: others + `
			family(sku) := upper(substring(sku, 0, 5))
			deny contains line.sku if {
				some line in input.args.lines
				family(line.sku) == "SKU-7"
			}`},
		{name: "a loop over 200 records", records: 200, rules: others + `
			deny contains line.sku if {
				some line in input.args.lines
				line.qty > 48
			}`},
		{name: "the last of 200 records", records: 200, rules: others + `
			deny contains "a large last line" if input.args.lines[count(input.args.lines) - 1].qty > 40`},
		{name: "every one of 200 records", records: 200, rules: others + `
			modest if every line in object.get(input.args, "lines", []) { line.price < 9990 }
			deny contains "a costly line" if not modest`},
		{name: "200 records to a function", records: 200, rules: others + `
			opening(lines) := lines[0].qty
			deny contains "a large first line" if opening(input.args.lines) > 40`},
		{name: "200 records as a rule's value", records: 200, rules: others + `
			lines := object.get(input.args, "lines", [])
			deny contains "a long order" if { lines; count(lines) > input.args.cents }`},
		{name: "a lookup in 1,000 rows of data", data: `{"users": [` + repeat(1000, ",", `{"id": "user_%[1]d", "limit": 1%[1]d}`) + `]}`, rules: others + `
			deny contains "over the limit" if {
				some user in data.users
				user.id == input.actor.id
				input.args.cents > user.limit
			}`},
		{name: "a loop over 1,000 rows of data", data: `{"closed": [` + repeat(1000, ",", `"/srv/%d/"`) + `]}`, rules: others + `
			closed if {
				some folder in data.closed
				startswith(input.args.path, folder)
			}
			deny contains "closed" if closed`},
		{name: "30 patterns", rules: others + repeat(30, "\n", `deny contains "pattern %[1]d" if regex.match("^/srv/%[1]d[0-9]/", input.args.path)`)},
		{name: "a walk over the arguments", rules: others + `
			deny contains "a system path" if {
				walk(input.args, [_, value])
				is_string(value)
				startswith(value, "/etc/")
			}`},
		{name: "deny not compiled (nested head)", rules: others + `
			closed[folder] contains "a system path" if some folder in {"etc", "root"}
			deny contains reason if some reason in closed[split(input.args.path, "/")[1]]`},
		{name: "deny not compiled (with)", rules: others + `
			closed if startswith(input.args.path, "/etc/")
			deny contains "a system path" if closed with input.args.path as lower(input.args.path)`},
		{name: "30 rules, 1 not compiled", tools: tools, rules: rulesFor(tools) + `
			require_approval contains "a round sum" if input.args.cents in {10.0, 20.0}`},
		{name: "nothing compiled", rules: `
			round_sum if input.args.cents in {10.0, 20.0}
			allow contains "routine" if not round_sum
			require_approval contains "a round sum" if round_sum
			deny contains "a system path" if { startswith(input.args.path, "/etc/"); not round_sum }`},
		{name: "not compiled, 1 record of 200", records: 200, rules: others + `
			deny contains "a rounded line" if input.args.lines[199].qty in {10.0, 20.0}`},
		{name: "not compiled, a loop over 200", records: 200, rules: others + `
			deny contains line.sku if {
				some line in input.args.lines
				line.qty in {10.0, 20.0}
			}`},
		{name: "not compiled (with), 200 records", records: 200, rules: others + `
			long if count(input.args.lines) > input.args.cents
			deny contains "a long order" if long with input.args.cents as input.args.cents / 10`},
		{name: "a walk over 200 records", records: 200, alsoConverting: true, rules: others + `
			deny contains "a withdrawn product" if walk(input.args, [_, "SKU-7"])`},
		{name: "200 records to a built-in", records: 200, alsoConverting: true, rules: others + `
			deny contains line.sku if {
				some line in array.slice(input.args.lines, 0, 3)
				line.qty > 48
			}`},
	}
}

func repeat(n int, separator, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, separator)
}

func (s ruleShape) calls() int { return 4096 / (1 + s.records/8) }

func (s ruleShape) inputs() []policy.Input {
	random := rand.New(rand.NewPCG(2, uint64(len(s.name))))
	number := func(below int) json.Number { return json.Number(fmt.Sprint(random.IntN(below))) }
	inputs := make([]policy.Input, s.calls())
	for i := range inputs {
		args := map[string]any{
			"path":  fmt.Sprintf("/%s/%s/%d.json", []string{"etc", "srv", "srv", "var"}[random.IntN(4)], number(1000), random.Int32()),
			"cents": number(12000), "currency": "EUR", "notify": i%2 == 0,
		}
		var lines []any
		for range s.records {
			lines = append(lines, map[string]any{"sku": fmt.Sprint("SKU-", number(50)), "qty": number(50), "price": number(1e4)})
			args["lines"] = lines
		}
		inputs[i] = policy.Input{
			Tool: toolName(random.IntN(max(s.tools, tools))), Args: args, Actor: policy.Actor{ID: fmt.Sprint("user_", number(1200))},
		}
	}
	return inputs
}

// decideComparisons time one decision. Each peer gets its input in its own types,
// converted beforehand. We get Go values, and convert them on the clock.
func decideComparisons() (list []comparison) {
	against := func(s ruleShape, peer string, prepare func(ruleShape, []policy.Input) (side, error)) {
		list = append(list, comparison{name: "Decide, " + s.name, peer: peer, inputs: s.calls(), setup: func(string) (side, side, error) {
			if !strings.HasPrefix(s.rules, "package") {
				s.rules = "package lens.act\n" + s.rules
			}
			files := fstest.MapFS{"policy.rego": {Data: []byte(s.rules)}}
			if s.data != "" {
				files["data.json"] = &fstest.MapFile{Data: []byte(s.data)}
			}
			inputs := s.inputs()
			p, err1 := policy.Load(files)
			theirs, err2 := prepare(s, inputs)
			ours := func(i int) (string, error) {
				d := p.Decide(context.Background(), inputs[i%len(inputs)])
				return decisionText(d.Class.String(), d.Reasons), nil
			}
			return ours, theirs, errors.Join(err1, err2)
		}})
	}
	shapes := ruleShapes()
	against(shapes[0], "cedar-go", cedarRules)
	for _, s := range shapes {
		against(s, "OPA's interpreter, tuned", tunedOPA)
		if s.converts = s.alsoConverting; s.converts {
			against(s, "the same, converting too", tunedOPA)
		}
	}
	return list
}

func decisionText(class string, reasons []string) string { return class + strings.Join(reasons, ";") }

// tunedOPA is OPA's interpreter, with everything done beforehand that can be: the query
// compiled, input and data parsed, one transaction, no metrics, no deadline. It ranks
// the classes in the least Rego that will do, and neither checks nor sorts the reasons.
func tunedOPA(s ruleShape, inputs []policy.Input) (side, error) {
	ctx, data := context.Background(), map[string]any{}
	if s.data != "" {
		if err := util.UnmarshalJSON([]byte(s.data), &data); err != nil {
			return nil, err
		}
	}
	compiler, err := ast.CompileModules(map[string]string{"policy.rego": s.rules + usualOrdering})
	if err != nil {
		return nil, err
	}
	query, err1 := compiler.QueryCompiler().Compile(ast.MustParseBody("data.lens.act.decision = result"))
	store := inmem.NewFromObjectWithOpts(data, inmem.OptReturnASTValuesOnRead(true))
	txn, err2 := store.NewTransaction(ctx)
	parse := func(in policy.Input) *ast.Term {
		return ast.NewTerm(ast.MustInterfaceToValue(map[string]any{"tool": in.Tool, "args": in.Args, "actor": map[string]any{"id": in.Actor.ID}}))
	}
	parsed := make([]*ast.Term, len(inputs))
	for i, in := range inputs {
		parsed[i] = parse(in)
	}
	stop, classKey, reasonsKey := topdown.NewCancel(), ast.StringTerm("class"), ast.StringTerm("reasons")
	return func(i int) (text string, err error) {
		input := parsed[i%len(parsed)]
		if s.converts {
			input = parse(inputs[i%len(inputs)])
		}
		err = topdown.NewQuery(query).WithCompiler(compiler).WithStore(store).WithTransaction(txn).WithInput(input).
			WithMetrics(metrics.NoOp()).WithStrictBuiltinErrors(true).WithCancel(stop).
			Iter(ctx, func(bindings topdown.QueryResult) error {
				decision := bindings["result"].Value.(ast.Object)
				var reasons []string
				decision.Get(reasonsKey).Value.(interface{ Foreach(func(*ast.Term)) }).Foreach(func(reason *ast.Term) {
					reasons = append(reasons, string(reason.Value.(ast.String)))
				})
				text = decisionText(string(decision.Get(classKey).Value.(ast.String)), reasons)
				return nil
			})
		return text, err
	}, errors.Join(err1, err2)
}

// cedarRules are the thirty rules in Cedar. It has two effects only, so each rule
// is a permit, and the host ranks the classes of those that match.
func cedarRules(s ruleShape, inputs []policy.Input) (side, error) {
	classes := []struct{ name, reason, condition string }{
		{"deny", " stays out of /etc", ` when { context.path like "/etc/*" }`},
		{"require-approval", " moves a lot", " when { context.cents > 9000 }"},
		{"allow", " is routine", ""},
	}
	set, ranks := cedar.NewPolicySet(), map[cedar.PolicyID]int{}
	for i := range s.tools {
		for rank, class := range classes {
			var rule cedar.Policy
			if err := rule.UnmarshalCedar(fmt.Appendf(nil, "permit (principal, action == Action::%q, resource)%s;", toolName(i), class.condition)); err != nil {
				return nil, err
			}
			id := cedar.PolicyID(toolName(i) + class.reason)
			set.Add(id, &rule)
			ranks[id] = rank
		}
	}
	requests := make([]cedar.Request, len(inputs))
	for i, in := range inputs {
		args := in.Args.(map[string]any)
		cents, _ := args["cents"].(json.Number).Int64()
		requests[i] = cedar.Request{
			Principal: cedar.NewEntityUID("User", cedar.String(in.Actor.ID)), Action: cedar.NewEntityUID("Action", cedar.String(in.Tool)),
			Resource: cedar.NewEntityUID("Host", "here"),
			Context:  cedar.NewRecord(cedar.RecordMap{"path": cedar.String(args["path"].(string)), "cents": cedar.Long(cents)}),
		}
	}
	entities := cedar.EntityMap{}
	return func(i int) (string, error) {
		_, found := cedar.Authorize(set, entities, requests[i%len(requests)])
		if len(found.Errors) > 0 {
			return "", errors.New(found.Errors[0].Message)
		}
		first := slices.MinFunc(found.Reasons, func(a, b cedar.DiagnosticReason) int { return ranks[a.PolicyID] - ranks[b.PolicyID] })
		return decisionText(classes[ranks[first.PolicyID]].name, []string{string(first.PolicyID)}), nil
	}, nil
}
