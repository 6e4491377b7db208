package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/policy"
)

func TestWritesOnlyAfterApprovalInAnotherProcess(t *testing.T) {
	program, home := testenv.Build(t, "cmd/ailens"), t.TempDir()
	ailens := func(args ...string) []byte {
		out, err := exec.Command(program, append(args, "--home", home, "--json")...).Output()
		if err != nil {
			t.Fatalf("ailens %v: %v", args, err)
		}
		return out
	}
	t.Chdir(t.TempDir())
	done := make(chan error, 1)
	go func() { done <- run(t.Context(), home, scripted) }()

	var pending struct{ ID, Digest string }
	for pending.ID == "" {
		if len(done) > 0 {
			t.Fatal("the host did not wait: ", <-done)
		}
		_ = json.Unmarshal(ailens("pending"), &pending)
	}
	if _, err := os.Stat("hello.txt"); err == nil {
		t.Fatal("the file was written before approval")
	}
	ailens("approve", pending.ID, "--digest", pending.Digest)
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	if text, _ := os.ReadFile("hello.txt"); string(text) != "Approved by a person.\n" {
		t.Errorf("the file holds %q", text)
	}

	err := run(t.Context(), home, `{"name": "write_file", "arguments": {"name": "../up.txt", "text": ""}}`)
	if !errors.Is(err, policy.ErrDenied) {
		t.Errorf("a path out of the folder: %v", err)
	}
}
