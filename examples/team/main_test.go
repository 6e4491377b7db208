package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/postgres"
	"github.com/ailens/ailens/internal/testenv/pgtest"
)

func TestMain(m *testing.M) {
	if os.Getenv("AILENS_EXAMPLE") != "" {
		main()
		return
	}
	m.Run()
}

// An approver can sit at one question for as long as it takes to prune the next.
func TestAPrunedRequestIsPassedOver(t *testing.T) {
	ctx := t.Context()
	store, err := postgres.Open(ctx, pgtest.Use(t, pgtest.Find).Empty(t))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	requests, ids := authority.New(store, nil), map[string]string{}
	for _, tool := range []string{"first", "pruned", "last"} {
		req, err := requests.Request(ctx, authority.Proposal{Effect: authority.Effect{Tool: tool}})
		if ids[tool] = req.ID; err != nil {
			t.Fatal(err)
		}
	}
	err = each(ctx, store, authority.Pending, func(req authority.Request) error {
		if req.Tool != "first" {
			return errors.New("reached " + req.Tool)
		}
		rejecting := requests.Reject(ctx, ids["pruned"], "bo", "")
		_, waiting := requests.Wait(ctx, ids["pruned"])
		_, pruning := requests.Prune(ctx, 0)
		return errors.Join(rejecting, waiting, pruning)
	})
	if err.Error() != "reached last" {
		t.Error(err)
	}
}

func TestTwoApproversAndTwoWorkersRefundOnce(t *testing.T) {
	url, dir := pgtest.Use(t, pgtest.Find).Empty(t), t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	start := func(role, arg, input string) (*exec.Cmd, *bytes.Buffer) {
		cmd, out := exec.CommandContext(t.Context(), os.Args[0], role, arg), new(bytes.Buffer)
		cmd.Env, cmd.Dir = append(os.Environ(), "AILENS_EXAMPLE=1", "AILENS_STORE="+url), dir
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), out, out
		must(cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
		return cmd, out
	}
	var trusted strings.Builder
	for _, name := range []string{"ada", "bo"} {
		key := issuer.NewKey(name)
		trusted.WriteString(key.Public().String() + " groups=finance\n")
		must(os.WriteFile(filepath.Join(dir, name), key.Secret(), 0o600))
		start("approver", name, "y\n")
	}
	must(os.WriteFile(filepath.Join(dir, "trusted"), []byte(trusted.String()), 0o600))
	first, said1 := start("worker", "trusted", "")
	second, said2 := start("worker", "trusted", "")
	agent, answer := start("agent", `{"name": "refund", "arguments": {"order": "A7", "euros": 900}}`, "")

	if err := agent.Wait(); err != nil || answer.String() != "The request is completed: \"refunded\"\n" {
		t.Fatalf("the agent said %q: %v", answer, err)
	}
	must(errors.Join(first.Process.Signal(os.Interrupt), second.Process.Signal(os.Interrupt)))
	_, _ = first.Wait(), second.Wait()
	if said := said1.String() + said2.String(); strings.Count(said, "Refunding 900 euros") != 1 {
		t.Errorf("the workers said %q", said)
	}
}
