package policy

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
)

// A generator writes policies and inputs. Its vocabulary is small, so that rules
// match, collide and meet values of the wrong type often.
type generator struct {
	*rand.Rand
	fresh   int      // variables made so far
	bound   []string // those in scope
	helpers map[string][]string
}

func newGenerator(seed, n uint64) *generator { return &generator{Rand: rand.New(rand.NewPCG(seed, n))} }

func (g *generator) pick(options ...string) string { return options[g.IntN(len(options))] }

// grammar gives the choices for each <name>. Repeating one makes it likelier.
var grammar = map[string][]string{
	"tool":   {`"read"`, `"write"`, `"pay"`},
	"string": {`"a"`, `"b"`, `"/etc/"`, `"/etc/x"`, `"/"`, `""`, `"0"`, `"a:b"`},
	"number": {`0`, `1`, `2`, `-1`, `100`, `0.5`},
	"scalar": {`<string>`, `<string>`, `<number>`, `<number>`, `true`, `false`, `null`},
	"field": {
		`input.args.s`, `input.args.n`, `input.args.v`, `input.args.o.k`, `input.args.o`, `input.args.list[0]`,
		`input.context.v`, `input.args[input.args.s]`, `input.args.rows[1].k`, `input.args.absent`,
	},
	"any":  {`<field>`, `<field>`, `<var>`, `<var>`, `<var>.k`, `<value>`, `data.limits[input.tool]`, `data.list[input.args.n]`},
	"text": {`input.args.s`, `input.args.s`, `input.args.s`, `input.tool`, `input.actor.id`, `<any>`},
	"num":  {`input.args.n`, `input.args.n`, `input.args.n`, `count(<items>)`, `<any>`},
	"items": {
		`input.args.list`, `input.args.list`, `input.args.rows`, `input.args.o`, `input.paths`, `data.list`, `data.rows`,
		`data.limits`, `<set>`, `<object>`, `[<term>, <term>]`, `{<scalar>, <scalar>}`, `({<term>, <term>} | set())`, `{<any>: <term>}`, `<any>`,
		`<optional>`, `<optional>`, `<value>`, `<var>`, `<function>(<items>)`,
	},
	"rows": {`input.args.rows`, `data.rows`},
	"optional": {
		`object.get(input.args, "list", [])`, `object.get(input.args, "rows", <items>)`, `object.get(input.args, "o", {"k": <term>})`,
		`object.get(<var>, "k", <items>)`, `object.get(<optional>, "k", [<scalar>])`, `object.get(input, "args", {}).rows`,
	},
	"term": {
		`<any>`, `<any>`, `<any>`, `<scalar>`, `<scalar>`, `lower(<text>)`, `(<num> + <number>)`, `(100 / <num>)`, `[<any>, <scalar>]`,
		`{"k": <any>}`, `<function>(<any>)`, `sort(<items>)`, `object.get(input.args, <string>, <scalar>)`, `object.get(input.args.o, "k", <any>)`,
		`object.get(input.args, "v", <scalar>)`, `sprintf("%v", [<any>])`, `<comprehension>`, `to_number(<text>)`, `<items>`,
		`<merged>.o.k`, `object.get(input, "tool", <scalar>)`, `(<any> == <any>)`, `max(<items>)`, `<pair>(<any>, <any>)`,
	},
	"merged": { // none may change the input
		`object.union_n([input.args, {"o": {"k": <scalar>}}])`, `object.union_n([{}, input.args, {"o": {"k": <scalar>}}])`,
		`object.union(input.args, {"o": {"k": <scalar>}})`, `json.patch(input.args, [{"op": "add", "path": "/o/k", "value": <scalar>}])`,
	},
	"compare": {`==`, `==`, `!=`, `<`, `>`, `<=`, `>=`},
	"test": {
		`input.tool == <tool>`, `input.tool == <tool>`, `input.tool in {<tool>, <tool>}`, `<any> == <scalar>`, `<any> = <any>`,
		`<any> <compare> <term>`, `<num> <compare> <number>`, `<num> > 0.50`, `<any>`, `<any> in [<scalar>, <scalar>]`, `<any> in {<term>, <term>}`, `<any> in <items>`,
		`<scalar> in <items>`, `startswith(<text>, <string>)`, `startswith(<text>, <string>)`, `endswith(<text>, <string>)`,
		`contains(<text>, <text>)`, `glob.match("*:*", [":"], <text>)`, `glob.match("\\a:*", [":"], <text>)`, `regex.match("^/e", <text>)`,
		`strings.any_prefix_match(<text>, [<string>, <string>])`, `is_string(<any>)`, `is_number(<any>)`, `<function>(<any>)`, `<function>(<any>)`,
		`<function>(<any>, <field>)`, `<flag>`, `<flag>`, `<set>[<any>]`, `<object>[<any>] == <term>`, `data.limits[<any>]`, `[<any>, <any>] == [<term>, <scalar>]`,
		`input.args.o == {"k": <term>}`, `time.now_ns() > 0`,
		`is_array(<items>)`, `is_object(<items>)`, `type_name(<items>) == "array"`, `<optional>.k == <any>`, `<optional>[0].k == <scalar>`,
		`input.args.rows in [[{"k": <scalar>}], []]`, `{"k": <scalar>} in input.args.rows`, `input.args.rows[0].k == <scalar>`,
		`<items>`, `<items> != null`, `<items> > <scalar>`, `<var> = <items>`, `<items> = <var>`, `<value>[0].k == <scalar>`, `<var>[1] == <any>`,
		`<function>(<items>)`, `<function>(input)`, `<function>(input.args).o.k == <any>`, `<pair>(<items>, <any>)`, `<pair>(<var>, <items>)`,
		`{<scalar>, <scalar>}[<any>]`, `<pair>(<any>, <scalar>)`, `<pair>(<any>, <any>) == <term>`,
	},
	"condition": {
		`<test>`, `<test>`, `<test>`, `<test>`, `<test>`, `not <test>`, `not <test>`, `<new> := <term>`, `<new> := <any>`,
		`some <new> in <items>`, `some <new> in <items>`, `some <new>, <new> in <items>`, `<new> := <rows>[_].k`,
		`some <new> in <rows>; <last>.k == <any>`, `some <new> in <rows>; <any> == <last>.n`, `some <new> in <items>; <last> == <any>`,
		`some <new> in <rows>; <last>.k == <outer>.k`, `some <new> in <rows>; <last>.k[<new>]`,
		`input.args.list[_] == <scalar>`, `[<new>, <new>] := input.args.list`, `{"k": <new>} := input.args.o`,
		`<new> := <items>`, `<new> = <items>`, `walk(<items>, [_, <new>])`, `walk(<items>, [_, <scalar>])`,
		`is_object(<function>(input.args.v)); <new> := <function>(input.args.o).k`, `some <new> in <rows>; count(<last>.k) > 0`,
		`walk(<items>, [<new>, <new>])`, `some <new> in <items>; <new> := <comprehension>`, `<every>`, `<set>[<new>]`,
		`<new> := <rows>[_].k; <grouped>`, `some <new> in <items>; <grouped>`,
		`some <new> in <rows>; <last>.n == <number>; <last>.k == <any>`, `some <new> in <items>; <function>(<last>)`,
		`some <new> in object.get(input.args, "rows", data.rows); <last>.k == <any>`,
	},
	"group": {
		`[g | some g in <rows>; g.k == <last>]`, `{g.n | some g in <rows>; g.k == <last>; g.n > <number>}`,
		`[g.n | some g in <rows>; g.n == <number>; <last> == g.k]`, `[i | some i, g in input.args.list; g == <last>]`,
	},
	"with": {
		`input.args.s as <string>`, `input.args.o.k as <scalar>`, `input.args.rows[0].k as <scalar>`, `input.args.list as input.args.rows`,
		`input as {"args": input.args.o}`, `data.list as input.args.list`, `count as json.marshal`,
	},
	"grouped": {`count(<group>) <compare> <number>`, `<group> != <items>`, `<any> in <group>`},
	"reason":  {`"r1"`, `"r2"`, `"r3"`, `"r1"`, `"r2"`, `sprintf("%v", [<term>])`, `json.marshal(<term>)`, `<any>`, `json.marshal(<listed>)`, `json.marshal(<listed>)`},
	"listed": { // these show the order of a loop, and any repeats
		`[[k, v] | some k, v in <items>]`, `[v | some v in <term>]`, `[v | <set>[v]]`, `[[k, v] | v := <object>[k]]`,
		`[pair | walk(<items>, pair)]`, `[v | walk(<items>, [_, v])]`, `[v | some k in <items>; some v in k]`, `[v | v := <function>(<items>)[_]]`,
	},
}

// scoped are the parts whose variables end with them.
var scoped = map[string][]string{
	"every": {`every <new> in <items> { <last> != <scalar>; <body> }`, `every <new>, <new> in <items> { <outer> != <last>; <test> }`},
	"comprehension": {
		`[<later> | some <new> in <items>; <body>]`, `{<later> | some <new> in <items>; <body>}`,
		`{<later>: <later> | some <new> in <items>}`, `[<later> | some <new> in <rows>; <last>.k == <outer>]`,
		`[<later> | some <new> in <rows>; <last>.k == <outer>; <test>]`,
	},
}

// definitions are the ways to define each kind of helper, whose name is NAME.
var definitions = map[string][]string{
	"flag": {`NAME if { <body> }`, `NAME if { <body> }`, "NAME if { <body> } else := false"},
	"value": {
		`NAME := <later> if { <body> }`, `NAME := input.args.v if { <body> }`, `NAME := <items>`, `NAME := <items> if { <test> }`,
		"NAME := input.args.v if { <body> } else := input.args.n if { <test> }",
	},
	"set":    {`NAME contains <later> if { <body> }`},
	"object": {`NAME[<later>] := <later> if { <body> }`},
	"function": {
		`NAME(<new>) if { <body> }`, `NAME(<new>) if { <last> == <scalar>; <body> }`, `NAME(<new>) := <later> if { <body> }`,
		`NAME(<new>) := <later> if { <test> } else := input.args.v`, `NAME([<new>, <scalar>]) if { <test> }`,
		`NAME(<new>) := <last>`, `NAME(<new>) := <last>.rows`, `NAME(<new>) if { some <new> in <outer>; <test> }`, `NAME({"k": <new>}) := <later>`,
		`NAME(<new>) := object.get(<last>, "k", <items>)`,
	},
	"pair": {`NAME(<new>, <new>) if { <body> }`, `NAME(<new>, <new>) := <later> if { <test> } else := <scalar>`},
}

var hole = regexp.MustCompile(`<[a-z]+>`)

// expand fills the holes of a template. Variables come into scope after the
// condition that makes them, and <later> is filled last, to see them all.
func (g *generator) expand(template string, depth int) string {
	var conditions []string
	for condition := range strings.SplitAfterSeq(template, ";") {
		var made []string
		conditions = append(conditions, hole.ReplaceAllStringFunc(condition, func(h string) string {
			switch name := h[1 : len(h)-1]; name {
			case "later":
				return h
			case "new":
				g.fresh++
				made = append(made, fmt.Sprint("x", g.fresh))
				return made[len(made)-1]
			case "body", "test", "last", "outer": // these follow what makes a variable
				g.bound, made = append(g.bound, made...), nil
				return g.fill(name, depth)
			default:
				return g.fill(name, depth)
			}
		}))
		g.bound = append(g.bound, made...)
	}
	return strings.Join(conditions, "")
}

func (g *generator) fill(name string, depth int) string {
	switch {
	case name == "last":
		return g.bound[len(g.bound)-1]
	case name == "outer" && len(g.bound) > 1:
		return g.bound[len(g.bound)-2]
	case name == "var" && len(g.bound) > 0:
		return g.pick(g.bound...)
	case name == "body":
		return g.expand(strings.Repeat("<condition>; ", g.IntN(3))+"<condition>", depth+1)
	case grammar[name] != nil && (depth < 9 || name != "any" && name != "term" && name != "items"):
		return g.expand(g.pick(grammar[name]...), depth+1)
	case scoped[name] != nil && depth < 7:
		return g.scope(g.pick(scoped[name]...), "<any>", depth)
	case g.helpers[name] != nil:
		return g.pick(g.helpers[name]...)
	case name == "function":
		return "is_null"
	case name == "pair":
		return "neq"
	}
	return g.pick("input.args.v", "input.args.o")
}

func (g *generator) scope(template, later string, depth int) string {
	outer := len(g.bound)
	defer func() { g.bound = g.bound[:outer] }()
	return g.expand(strings.ReplaceAll(g.expand(template, depth+1), "<later>", later), depth+1)
}

// policy returns a module in which every helper is used. It may not compile.
func (g *generator) policy() string {
	g.helpers = map[string][]string{}
	type helper struct{ name, text string }
	var helpers []helper
	for i := range g.IntN(7) {
		kind := g.pick("flag", "flag", "value", "set", "object", "function", "function", "pair")
		h := helper{name: fmt.Sprintf("%s_%d", kind, i)}
		for range 1 + g.IntN(3) {
			h.text += g.scope(g.pick(definitions[kind]...), "<any>", 0) + "\n"
		}
		if g.IntN(4) == 0 {
			h.text += map[string]string{"flag": "default NAME := false\n", "value": "default NAME := 1\n", "function": "default NAME(_) := false\n"}[kind]
		}
		h.text = strings.ReplaceAll(h.text, "NAME", h.name)
		helpers, g.helpers[kind] = append(helpers, h), append(g.helpers[kind], h.name)
	}
	text := ""
	for _, class := range deciding {
		rule, later := class+` contains <later> if { <body> }`, "<reason>"
		switch {
		case class == "transform":
			later = `{"action": "rewrite", "args": {"n": <any>}, "reason": "t"}`
		case class == "budget":
			later = `{"key": "k", "amount": <num>, "max": 5, "window": "1h"}`
		case class == "require_approval" && g.IntN(4) == 0:
			later = `{"reason": <reason>, "approvers": <num>}`
		case g.IntN(20) == 0:
			rule = class + ` contains <later> if { <body>; <test> with <with> }`
		case g.IntN(3) == 0:
			rule = class + ` if { <body> }`
		}
		for range g.IntN(map[string]int{"deny": 3, "require_approval": 3, "transform": 2, "allow": 6, "budget": 2}[class]) {
			text += g.scope(rule, later, 0) + "\n"
		}
	}
	for i := range helpers {
		if h := helpers[len(helpers)-1-i]; strings.Contains(text, h.name) {
			text += h.text
		}
	}
	return "package lens.act\n" + text
}

const generatedData = `{
	"limits": {"read": 1, "pay": 100, "1": "a", "true": 2},
	"list": ["a", 1, "/etc/", null, [1, "a"]],
	"rows": [{"k": "a", "n": 1}, {"k": "b", "n": 0}, {"k": "a", "n": 2}, {"k": 1, "n": "a"}, {"k": {"k": 1}}, {"n": 1}, "a"]
}`

// input returns a call whose fields mostly have the types that policies expect.
func (g *generator) input() Input {
	field := func(object map[string]any, key string, usual func() any) {
		switch g.IntN(12) {
		case 0: // absent
		case 1:
			object[key] = g.value(2)
		default:
			object[key] = usual()
		}
	}
	scalar := func() any { return g.value(0) }
	row := func() any {
		members := map[string]any{}
		field(members, "k", scalar)
		if g.IntN(2) == 0 {
			field(members, "n", g.number)
		}
		return members
	}
	args := map[string]any{}
	field(args, "s", g.text)
	field(args, "n", g.number)
	field(args, "v", func() any { return g.value(1) })
	field(args, "o", row)
	field(args, "list", func() any { return g.list(scalar) })
	field(args, "rows", func() any { return g.list(row) })
	in := Input{Tool: g.pick("read", "write", "pay"), Args: args, Actor: Actor{ID: g.pick("a", "")}, Context: map[string]any{}}
	field(in.Context, "v", scalar)
	switch g.IntN(40) { // what only a host's own Go values can hold
	case 0:
		in.Args, _ = json.Marshal(args)
		in.Args = json.RawMessage(in.Args.([]byte))
	case 1:
		args[g.pick("v", "n", "s")] = g.odd()
	case 2:
		in.Args, in.Paths = g.value(2), []string{"/etc/x", "a"}
	case 3, 4:
		records := []any{row(), row(), map[string]any{"k": scalar(), g.pick("k", "n", "unread"): g.odd()}}
		if g.IntN(3) == 0 {
			records[2] = map[string]any{g.pick("k", "n"): []any{row(), records[2]}}
		}
		g.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
		args[g.pick("rows", "rows", "list", "v")] = records
	case 5: // equal, and spelled differently
		spellings := []any{json.Number("1"), json.Number("1.0")}
		first := g.IntN(2)
		args["o"], args["v"] = map[string]any{"k": spellings[first]}, map[string]any{"k": spellings[1-first]}
	}
	return in
}

func (g *generator) odd() any {
	return []any{1, 0.5, 1e21, json.Number("1.0"), json.Number("1e999999"), []string(nil), make(chan int), struct{ K int }{}}[g.IntN(8)]
}

func (g *generator) text() any {
	return g.pick("a", "b", "/etc/", "/etc/x", "/", "", "0", "1", "1.0", "a:b", `a\:b`, "n", "v", "read")
}

func (g *generator) number() any { return json.Number(g.pick("0", "1", "1", "2", "-1", "100", "0.5")) }

func (g *generator) list(item func() any) any {
	items := make([]any, g.IntN(5))
	for i := range items {
		items[i] = item()
	}
	return items
}

func (g *generator) value(depth int) any {
	switch n := g.IntN(8 + 2*depth); {
	case n < 3:
		return g.text()
	case n < 6:
		return g.number()
	case n < 8:
		return []any{true, false, nil}[g.IntN(3)]
	case n%2 == 0:
		return g.list(func() any { return g.value(depth - 1) })
	}
	return map[string]any{g.pick("k", "k", "n"): g.value(depth - 1)}
}
