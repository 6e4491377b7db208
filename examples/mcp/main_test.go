package main

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/policy"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestSavingWaitsForApproval(t *testing.T) {
	ctx, h := t.Context(), home.Home(t.TempDir())
	store := must(h.OpenStore(ctx, ""))
	defer store.Close()
	near, far := sdk.NewInMemoryTransports()
	done := make(chan error)
	go func() { done <- run(ctx, string(h), far) }()
	session := must(sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(ctx, near, nil))
	defer func() { session.Close(); t.Log("the server ended with", <-done) }()
	call := func(tool string, n note) string {
		return must(session.CallTool(ctx, &sdk.CallToolParams{Name: tool, Arguments: n})).Content[0].(*sdk.TextContent).Text
	}

	saved := make(chan string)
	go func() { saved <- call("save_note", note{"a", "milk"}) }()
	inbox := authority.New(store, nil)
	for change, err := range inbox.Follow(ctx, 0) {
		req := must(inbox.Get(ctx, must(change, err).Request))
		if got := call("read_note", note{Title: "a"}); strings.Contains(got, "milk") {
			t.Errorf("saved before approval: %s", got)
		}
		must(0, issuer.New(store, must(h.Key(""))).Approve(ctx, req.ID, req.Digest))
		break
	}
	if <-saved; !strings.Contains(call("read_note", note{Title: "a"}), "milk") {
		t.Error("not saved after approval")
	}
}

func TestPoliciesPassTheirTests(t *testing.T) {
	for _, name := range []string{"filesystem", "github"} {
		notes := must(must(policy.Open("policies/" + name)).Test(t.Context()))
		if len(notes) < 8 {
			t.Errorf("%s has %d tests", name, len(notes))
		}
		for _, note := range notes {
			if note.Problem != "" {
				t.Errorf("%+v", note)
			}
		}
	}
}

// The policy goes by names. The server's own claims say whether that is sound.
func TestGitHubPolicyFitsTheRealTools(t *testing.T) {
	rules, schemas := must(policy.Open("policies/github")), map[string]json.RawMessage{}
	for line := range bytes.Lines(testenv.Read(t, "toolcalls/tools.jsonl")) {
		var tool struct {
			Source, Name string
			InputSchema  json.RawMessage
			Annotations  struct{ ReadOnlyHint bool }
		}
		if must(0, json.Unmarshal(line, &tool)); !strings.HasPrefix(tool.Source, "github/") {
			continue
		}
		schemas[tool.Name] = tool.InputSchema
		allowed := rules.Decide(t.Context(), policy.Input{Tool: tool.Name}).Class == policy.Allow
		if allowed != tool.Annotations.ReadOnlyHint && (allowed || !strings.Contains(tool.Name, "secret")) {
			t.Errorf("%s: allowed anywhere is %v", tool.Name, allowed)
		}
	}
	if notes := must(policy.Lint(rules, schemas)); len(notes) > 0 || len(schemas) < 100 {
		t.Errorf("%d tools: %+v", len(schemas), notes)
	}
}
