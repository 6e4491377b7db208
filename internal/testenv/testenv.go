// Package testenv finds what some tests need beyond Go. A test that lacks it
// is skipped with the reason, or fails if AILENS_TEST_ALL is 1.
package testenv

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// Missing ends a test that cannot run here.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("AILENS_TEST_ALL") == "1" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Data returns the path of a file or folder in the public test data.
func Data(t testing.TB, name string) string {
	t.Helper()
	root := os.Getenv("AILENS_TESTDATA")
	if root == "" {
		Missing(t, "needs the public test data: set AILENS_TESTDATA")
	}
	return filepath.Join(root, filepath.FromSlash(name))
}

// Read returns a file of the public test data.
func Read(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(Data(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// A ToolCall is a recorded call with its tool and a reference validator's verdict.
type ToolCall struct {
	ID        string
	Tool      json.RawMessage
	Arguments json.RawMessage
	Valid     bool
	Errors    []struct{ Path, Keyword string }
}

// ToolCalls returns the recorded calls of the public test data.
func ToolCalls(t testing.TB) []ToolCall {
	t.Helper()
	var calls []ToolCall
	for line := range bytes.Lines(Read(t, "toolcalls/calls.jsonl")) {
		var call ToolCall
		if err := json.Unmarshal(line, &call); err != nil {
			t.Fatal(err)
		}
		calls = append(calls, call)
	}
	if len(calls) != 3706 {
		t.Fatalf("read %d calls, want 3706", len(calls))
	}
	return calls
}
