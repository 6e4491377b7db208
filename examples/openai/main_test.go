package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

// scriptedModel makes four calls, and then repeats what it was told of them.
func scriptedModel(t *testing.T) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var chat struct {
			Messages []struct{ Role, Content string }
			Tools    []struct {
				Function struct{ Parameters struct{ Required []string } }
			}
		}
		if err := json.NewDecoder(r.Body).Decode(&chat); err != nil || len(chat.Tools) != 1 || len(chat.Tools[0].Function.Parameters.Required) != 2 {
			t.Errorf("the request is %+v: %v", chat, err)
		}
		var told []string
		for _, m := range chat.Messages {
			if m.Role == "tool" {
				told = append(told, m.Content)
			}
		}
		var calls []any
		for i, cents := range []string{`300`, `"many"`, `-1`, `9000`} {
			calls = append(calls, map[string]any{"id": fmt.Sprint(i), "type": "function", "function": map[string]any{
				"name": "refund", "arguments": `{"order": "A7", "cents": ` + cents + `}`,
			}})
		}
		message := map[string]any{"role": "assistant", "tool_calls": calls}
		if told != nil {
			message = map[string]any{"role": "assistant", "content": strings.Join(told, " | ")}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"choices": []any{map[string]any{"message": message}}})
	}))
	t.Cleanup(server.Close)
	return server
}

func TestOnlyAllowedAndApprovedRefundsArePaid(t *testing.T) {
	home := filepath.Join(t.TempDir(), "home")
	ailens := func(args ...string) string {
		cmd := exec.Command("go", append([]string{"-C", "../..", "run", "./cmd/ailens", "--home", home}, args...)...)
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("ailens %s: %v", args, err)
		}
		return string(out)
	}
	printed, out := io.Pipe()
	a := agent{openai.NewClient(option.WithBaseURL(scriptedModel(t).URL), option.WithAPIKey("none")), "scripted", out}
	go func() { out.CloseWithError(a.run(t.Context(), home, "Refund A7")) }()

	var paid []string
	var last string
	lines := bufio.NewScanner(printed)
	for lines.Scan() {
		switch last = lines.Text(); {
		case strings.HasPrefix(last, "Paid"):
			paid = append(paid, last)
		case strings.HasPrefix(last, "Waiting"):
			var held struct{ ID, Digest string }
			if err := json.Unmarshal([]byte(ailens("pending", "--json")), &held); err != nil || len(paid) != 1 {
				t.Fatalf("before the approval, paid %q: %v", paid, err)
			}
			ailens("approve", held.ID, "--digest", held.Digest)
		}
	}
	if got := strings.Join(paid, " "); lines.Err() != nil || got != `Paid back 300 cents on "A7". Paid back 9000 cents on "A7".` {
		t.Errorf("paid %q: %v", got, lines.Err())
	}
	if told := strings.Split(last, " | "); len(told) != 4 || !strings.Contains(told[1], "/cents") || !strings.Contains(told[2], "must be positive") {
		t.Errorf("the model was told %q", told)
	}
}
