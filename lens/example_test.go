package lens_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}

// shop has one tool, and a policy that asks about refunds over 50 euros.
func shop() (l *lens.Lens, store *sqlite.Store, approver *issuer.Issuer, cleanUp func()) {
	dir := must(os.MkdirTemp("", "lens"))
	store = must(sqlite.Open(context.Background(), filepath.Join(dir, "lens.db")))
	approver = issuer.New(store, issuer.NewKey("ada"))
	type refund struct {
		Cents int `json:"cents"`
	}
	l = must(lens.New(lens.Config{
		Store: store, Approvers: approver.Public(),
		Policy: must(policy.Compile("package lens.act\nallow if input.args.cents <= 5000")),
		Tools: []lens.Tool{lens.Func("refund", "Refund an order", func(_ context.Context, r refund) (int, error) {
			return r.Cents, nil
		})},
	}))
	return l, store, approver, func() { store.Close(); os.RemoveAll(dir) }
}

func reply(callID, text string) { fmt.Println(callID, text) }

func ExampleLens_ActAll() {
	l, store, approver, cleanUp := shop()
	defer cleanUp()
	ctx, responseID := context.Background(), "msg_1"
	modelMessage := []byte(`{"role": "assistant", "content": [
		{"type": "tool_use", "id": "a", "name": "refund", "input": {"cents": 300}},
		{"type": "tool_use", "id": "b", "name": "refund", "input": {"cents": 9000}}]}`)
	go func() { // a person who says no
		for change, err := range authority.New(store, nil).Follow(ctx, 0) {
			if err != nil || change.State == authority.Pending && approver.Reject(ctx, change.Request, "too much") == nil {
				return
			}
		}
	}()

	l = l.With(lens.Caller{Actor: "user-17", IdempotencyKey: responseID})
	for _, res := range l.ActAll(ctx, modelMessage) {
		if res.Status == lens.AwaitingApproval {
			done, _ := l.Wait(ctx, res.Request)
			reply(res.CallID, done.Text())
		} else {
			reply(res.CallID, res.Text())
		}
	}
	// Output:
	// a 300
	// b The call was refused and has not run (rejected: too much)
}

func ExampleLens_Resume() {
	l, store, approver, cleanUp := shop()
	defer cleanUp()
	ctx, stop := context.WithCancel(context.Background())
	held := must(l.Act(ctx, []byte(`{"id": "a", "name": "refund", "arguments": {"cents": 9000}}`)))
	if err := approver.Approve(ctx, held.Request, held.Digest); err != nil {
		log.Panic(err)
	}

	// After a restart, the host catches up from the last change that it handled.
	catchUp := func(cursor int64, save func(int64)) error {
		answered := []authority.State{authority.Approved, authority.Rejected, authority.Expired}
		for change, err := range authority.New(store, nil).Follow(ctx, cursor) {
			if err != nil {
				return err
			}
			if slices.Contains(answered, change.State) {
				res, err := l.Resume(ctx, change.Request)
				if res.Status == lens.Failed && !res.Ran() {
					return err // an outage: come back to this change
				}
				reply(res.CallID, res.Text())
			}
			save(change.Cursor)
		}
		return nil
	}
	fmt.Println(catchUp(0, func(cursor int64) {
		if cursor > 1 {
			stop()
		}
	}))
	// Output:
	// a 9000
	// context canceled
}
