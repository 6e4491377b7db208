package main

import (
	"context"
	"log"
)

func Example() {
	for _, question := range []string{"how long do refunds take", "what is the dress code"} {
		if err := explore(context.Background(), question); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// [1] handbook/refunds.md:1 (Refunds > Timing)
	// "# Refunds\n\n## Timing\n\nA refund takes five working days to reach the card."
	// [2] handbook/refunds.md:7 (Refunds > Limits)
	// "## Limits\n\nAnything over 50 euros needs a second approver."
	// left out: 1 private
	// no evidence
	// left out: 1 private
}
