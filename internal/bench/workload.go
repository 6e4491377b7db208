package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
)

// The workload is ten tools under thirty rules, and calls that vary.
const tools = 10

const schema = `{
	"type": "object", "additionalProperties": false, "required": ["path", "cents", "note"],
	"properties": {
		"path": {"type": "string", "minLength": 1},
		"cents": {"type": "integer", "minimum": 0},
		"currency": {"enum": ["EUR", "USD", "NOK"]},
		"notify": {"type": "boolean"},
		"note": {"type": "string"},
		"tags": {"type": "array", "items": {"type": "string"}},
		"lines": {"type": "array", "items": {
			"type": "object", "required": ["sku", "qty"],
			"properties": {"sku": {"type": "string"}, "qty": {"type": "integer"}, "price": {"type": "number"}}
		}}
	}
}`

func toolName(i int) string { return fmt.Sprintf("tool_%d", i) }

func rules() string { return rulesFor(tools) }

// rulesFor returns three rules for each of some tools.
func rulesFor(tools int) string {
	var text strings.Builder
	text.WriteString("package lens.act\n")
	for i := range tools {
		fmt.Fprintf(&text, `
allow contains "%[1]s is routine" if input.tool == %[1]q

require_approval contains "%[1]s moves a lot" if {
	input.tool == %[1]q
	input.args.cents > 9000
}

deny contains "%[1]s stays out of /etc" if {
	input.tool == %[1]q
	startswith(input.args.path, "/etc/")
}
`, toolName(i))
	}
	return text.String()
}

// toolList is the tools as an MCP server lists them.
func toolList() []byte {
	var list []map[string]any
	for i := range tools {
		list = append(list, map[string]any{"name": toolName(i), "inputSchema": json.RawMessage(schema)})
	}
	listed, _ := json.Marshal(map[string]any{"tools": list})
	return listed
}

// A shape is a kind of call.
type shape struct {
	name         string
	calls        int
	words, lines int
	allowed      bool // every call is one that the rules allow
}

func (s shape) generate() [][]byte {
	random := rand.New(rand.NewPCG(1, uint64(s.words)))
	words := strings.Fields("the refund for order was asked by a customer whose parcel never came café naïve")
	calls := make([][]byte, s.calls)
	for i := range calls {
		var note strings.Builder
		for range s.words {
			note.WriteString(words[random.IntN(len(words))] + " ")
		}
		folder, cents := []string{"etc", "srv", "home", "var"}[random.IntN(4)], random.IntN(12000)
		if s.allowed {
			folder, cents = "srv", cents%9000
		}
		args := map[string]any{
			"path": fmt.Sprintf("/%s/orders/%d.json", folder, random.Int32()), "cents": cents, "currency": "EUR",
			"notify": i%2 == 0, "note": note.String(), "tags": words[i%8:][:3],
		}
		var lines []any
		for range s.lines {
			lines = append(lines, map[string]any{"sku": fmt.Sprintf("SKU-%06d", random.IntN(1e6)), "qty": random.IntN(50), "price": float64(random.IntN(1e4)) / 100})
			args["lines"] = lines
		}
		calls[i], _ = json.Marshal(map[string]any{"name": toolName(random.IntN(tools)), "arguments": args})
	}
	return calls
}

const output = `"done"`

func newLens(store authority.Store) (*lens.Lens, error) {
	p, err := policy.Compile(rules())
	if err != nil {
		return nil, err
	}
	cfg := lens.Config{Store: store, Policy: p}
	for i := range tools {
		cfg.Tools = append(cfg.Tools, lens.Tool{
			Name: toolName(i), InputSchema: []byte(schema),
			Run: func(context.Context, json.RawMessage) (json.RawMessage, error) { return []byte(output), nil },
		})
	}
	return lens.New(cfg)
}
