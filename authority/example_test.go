package authority_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/sqlite"
)

func refund(_ context.Context, args json.RawMessage) (json.RawMessage, error) {
	fmt.Printf("refunding %s\n", args)
	return json.RawMessage(`"done"`), nil
}

func guardedRefund(ctx context.Context, store authority.Store, approvers authority.Trust, args json.RawMessage) error {
	gate := authority.New(store, &authority.Options{Approvers: approvers})
	effect := authority.Effect{Tool: "refund", Args: args, Actor: "agent"}
	req, err := gate.Request(ctx, authority.Proposal{Effect: effect})
	if err != nil {
		return err
	}
	if _, err = gate.Wait(ctx, req.ID); err != nil {
		return err
	}
	job, err := gate.Start(ctx, req.ID, effect) // refuses unless approved, and every time after the first
	if err != nil {
		return err
	}
	output, failure := refund(job.Context(), job.Args)
	_, err = job.Finish(ctx, output, failure)
	return err
}

func Example() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "authority")
	defer os.RemoveAll(dir)
	store, err := sqlite.Open(ctx, filepath.Join(dir, "lens.db"))
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()

	// The approver is usually another process. This one says yes to the first request.
	approver := issuer.New(store, issuer.NewKey("ada"))
	go func() {
		inbox := authority.New(store, nil)
		for change, err := range inbox.Follow(ctx, 0) {
			if req, _ := inbox.Get(ctx, change.Request); err != nil || approver.Approve(ctx, req.ID, req.Digest) == nil {
				return
			}
		}
	}()

	fmt.Println(guardedRefund(ctx, store, approver.Public(), json.RawMessage(`{"order": "A7", "cents": 3e2}`)))
	// Output:
	// refunding {"cents":300,"order":"A7"}
	// <nil>
}
