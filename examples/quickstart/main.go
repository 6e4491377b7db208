package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
)

const rego = `package lens.act
allow contains "a refund" if input.tool == "refund"
require_approval contains "over 50 euros" if input.args.cents > 5000`

type Refund struct {
	Order string `json:"order"`
	Cents int    `json:"cents"`
}

func refund(_ context.Context, r Refund) (string, error) {
	return fmt.Sprintf("refunded %d cents on %s", r.Cents, r.Order), nil
}

func main() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "lens"))
	defer os.RemoveAll(dir)
	store := must(sqlite.Open(ctx, filepath.Join(dir, "lens.db")))
	defer store.Close()

	approver := issuer.New(store, issuer.NewKey("ada")) // belongs in your approval UI
	rules := must(policy.Compile(rego))
	l := must(lens.New(lens.Config{
		Store: store, Policy: rules, Approvers: approver.Public(),
		Tools: []lens.Tool{lens.Func("refund", "Refund an order", refund)},
	}))

	res := must(l.Act(ctx, []byte(`{"name": "refund", "arguments": {"order": "A7", "cents": 9000}}`)))
	fmt.Println(res.Status, res.Reasons) // awaiting-approval [over 50 euros]

	if err := approver.Approve(ctx, res.Request, res.Digest); err != nil {
		log.Panic(err)
	}
	res = must(l.Resume(ctx, res.Request))
	fmt.Println(res.Status, res.Text()) // completed "refunded 9000 cents on A7"

	res, _ = l.Resume(ctx, res.Request)
	fmt.Println(res.Refusal) // already-consumed
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}
