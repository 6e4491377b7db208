package policy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/ailens/ailens/policy"
)

func Example() {
	rules, err := policy.Compile(`package lens.act

allow contains "a refund" if input.tool == "refund"

require_approval contains "a large refund" if input.args.cents > 5000
`)
	if err != nil {
		log.Fatal(err)
	}
	for _, cents := range []int{300, 9000} {
		d := rules.Decide(context.Background(), policy.Input{Tool: "refund", Args: map[string]any{"cents": cents}})
		fmt.Println(d.Class, d.Reasons)
	}
	// Output:
	// allow [a refund]
	// require-approval [a large refund]
}

func ExampleDecision_Rewrites() {
	rules, err := policy.Compile(`package lens.act

allow contains "sharing" if input.tool == "share"

transform contains {"action": "rewrite", "args": {"days": 7}, "reason": "a week at most"} if input.args.days > 7
`)
	if err != nil {
		log.Fatal(err)
	}
	ctx, args := context.Background(), json.RawMessage(`{"days":90,"file":"plan.txt"}`)
	d := rules.Decide(ctx, policy.Input{Tool: "share", Args: args})
	if d.Rewrites() {
		if args, err = d.Rewrite(args); err != nil {
			log.Fatal(err)
		}
		// Here the host checks args against the tool's schema once more.
		d = d.Then(rules.Decide(ctx, policy.Input{Tool: "share", Args: args}), args)
	}
	fmt.Println(d.Class, d.Reasons, string(args))
	// Output: allow [a week at most sharing] {"days":7,"file":"plan.txt"}
}

func ExampleApplication() {
	type comment struct {
		Links int `json:"links"`
	}
	moderation := policy.Application[comment]{
		Package: "forum.comments",
		Schema:  `{"type": "object", "properties": {"links": {"type": "integer"}}}`,
		Actions: []string{"hide", "fold"},
	}
	rules, err := moderation.Compile(`package forum.comments

transform contains {"action": "fold", "reason": "has a link"} if input.links > 0

transform contains {"action": "hide", "reason": "many links"} if input.links > 5
`)
	if err != nil {
		log.Fatal(err)
	}
	d := rules.Decide(context.Background(), comment{Links: 9})
	fmt.Println(d.Class, d.Action, d.Reasons)
	// Output: transform hide [has a link many links]
}
