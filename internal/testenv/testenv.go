// Package testenv finds what some tests need beyond Go. A test that lacks it
// is skipped with the reason, or fails if AILENS_TEST_ALL is 1.
package testenv

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path"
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

// Program returns the path of a program that is on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	program, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "needs "+name+" on PATH")
	}
	return program
}

// NodeModules returns the folder of the packages in .ci/package.json.
func NodeModules(t testing.TB) string {
	t.Helper()
	Program(t, "node")
	dir := filepath.Join(Root(t), ".ci", "node_modules")
	if _, err := os.Stat(dir); err != nil {
		Missing(t, "needs npm packages: run npm ci in .ci")
	}
	return dir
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

// Root returns the module's folder, for a test that runs the go command on it. It
// looks at every source file, since only so does the test cache learn that the
// result depends on them.
func Root(t testing.TB) string {
	t.Helper()
	gomod, err := exec.CommandContext(t.Context(), "go", "env", "GOMOD").Output()
	root := filepath.Dir(string(bytes.TrimSpace(gomod)))
	if err == nil {
		err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") {
				return fs.SkipDir
			}
			_, _ = os.Stat(name)
			return err
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return root
}

// Build compiles a command of this module, such as "cmd/ailens", and returns the
// path of the program.
func Build(t testing.TB, command string) string {
	t.Helper()
	Root(t)
	program := filepath.Join(t.TempDir(), path.Base(command)+".exe")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", program, "github.com/ailens/ailens/"+command)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building %s: %v\n%s", command, err, out)
	}
	return program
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

// Recording reports whether tests should write their recordings anew, as they do when
// AILENS_RECORD is 1.
func Recording() bool { return os.Getenv("AILENS_RECORD") == "1" }
