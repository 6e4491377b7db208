// Team is three programs that share only a PostgreSQL database, and so can be on
// three machines. The agent proposes, and has neither a key nor the tool. The worker
// has the tool and the approvers' public keys. An approver has one private key.
//
//	export AILENS_STORE=postgres://localhost/lens
//	ailens key show --home ada --name ada > ada.pub
//	ailens key trust --home worker --groups finance ada.pub
//
//	go run ./examples/team worker worker/trusted
//	go run ./examples/team approver ada/approver.key
//	go run ./examples/team agent '{"name": "refund", "arguments": {"order": "A7", "euros": 90}}'
//
// The agent's argument stands in for a model's output.
package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/postgres"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
)

//go:embed policy.rego
var rego string

type order struct {
	Order string  `json:"order"`
	Euros float64 `json:"euros"`
}

var refund = lens.Func("refund", "Refund an order", func(_ context.Context, o order) (string, error) {
	fmt.Printf("Refunding %v euros on %q\n", o.Euros, o.Order)
	return "refunded", nil
})

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	if stop(); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	roles := map[string]func(context.Context, authority.Store, string) error{"agent": agent, "worker": worker, "approver": approver}
	if len(args) != 2 || roles[args[0]] == nil || os.Getenv("AILENS_STORE") == "" {
		return errors.New("set AILENS_STORE, and run: team agent CALL | worker TRUSTED-KEYS | approver PRIVATE-KEY")
	}
	store, err := postgres.Open(ctx, os.Getenv("AILENS_STORE"))
	if err != nil {
		return err
	}
	defer store.Close()
	return roles[args[0]](ctx, store, args[1])
}

func newLens(store authority.Store, tool lens.Tool, trust authority.Trust) (*lens.Lens, error) {
	rules, err := policy.Compile(rego)
	if err != nil {
		return nil, err
	}
	return lens.New(lens.Config{Store: store, Policy: rules, Approvers: trust, Tools: []lens.Tool{tool}, Target: "payments"})
}

func agent(ctx context.Context, store authority.Store, modelOutput string) error {
	l, err := newLens(store, lens.Tool{Tool: refund.Tool}, nil) // the definition, without the code
	if err != nil {
		return err
	}
	res, err := l.With(lens.Caller{Actor: "support-agent"}).Act(ctx, []byte(modelOutput))
	if err != nil {
		return err
	}
	for requests := authority.New(store, nil); ; time.Sleep(100 * time.Millisecond) {
		req, err := requests.Wait(ctx, res.Request)
		if err != nil {
			return err
		}
		if req.State != authority.Approved { // else no worker has taken it yet
			fmt.Printf("The request is %s: %s\n", req.State, req.Output)
			return req.Err()
		}
	}
}

// worker may run on any number of machines: one of them gets each job.
func worker(ctx context.Context, store authority.Store, trusted string) error {
	l, err := newLens(store, refund, authority.TrustFile(trusted))
	if err != nil {
		return err
	}
	defer l.Shutdown(context.Background()) //nolint:errcheck // it fails only if its context ends
	return each(ctx, store, authority.Approved, func(req authority.Request) error {
		go func() {
			if _, err := l.Resume(context.WithoutCancel(ctx), req.ID); err != nil {
				log.Printf("request %s: %v", req.ID, err)
			}
		}()
		return nil
	})
}

func approver(ctx context.Context, store authority.Store, keyFile string) error {
	secret, err := os.ReadFile(keyFile)
	if err != nil {
		return err
	}
	key, err := issuer.ParseKey(secret)
	if err != nil {
		return err
	}
	me, answers := issuer.New(store, key).In("finance"), bufio.NewScanner(os.Stdin)
	signal.Reset() // it has nothing to finish, and may be waiting for a line
	return each(ctx, store, authority.Pending, func(req authority.Request) (err error) {
		fmt.Printf("%+q asks for %+q %+q, which is %+q. Approve? [y/N] ", req.Actor, req.Tool, req.Args, req.Reasons)
		switch {
		case !answers.Scan():
			return context.Canceled
		case answers.Text() == "y":
			err = me.Approve(ctx, req.ID, req.Digest)
		default:
			err = me.Reject(ctx, req.ID, "")
		}
		if errors.Is(err, authority.ErrRefused) { // someone else was quicker
			fmt.Println(err)
			return nil
		}
		return err
	})
}

// each calls do for every request that is in a state, or comes to be. A real service
// would save the cursor, rather than begin at zero.
func each(ctx context.Context, store authority.Store, state authority.State, do func(authority.Request) error) error {
	requests := authority.New(store, nil)
	for change, err := range requests.Follow(ctx, 0) {
		var req authority.Request
		if err == nil && change.State == state {
			req, err = requests.Get(ctx, change.Request)
		}
		if req.State == state {
			err = do(req)
		}
		if err != nil && !errors.Is(err, authority.ErrUnknownRequest) { // it was pruned meanwhile
			return err
		}
	}
	return nil
}
