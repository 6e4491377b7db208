package main

import (
	"bytes"
	"context"
	"log"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/lens/model/modeltest"
	"github.com/ailens/ailens/trace"
)

func plan(tool, args string) string {
	return `{"message":"","calls":[{"name":"` + tool + `","arguments":` + args + `}],"then":"answer"}`
}

func script() *modeltest.Script {
	return modeltest.Says(
		plan("find_experience", `{"query":"Go"}`), "Yes, for four years, on a payment service.",
		plan("open_post", `{"name":"sourdough"}`), "Here it is.",
		plan("summarize_post", `{}`), "A year of baking.", "It tells of a year of baking.",
		plan("author_perspective", `{}`), "That recipes make too much of timing.",
		plan("recommend", `{"query":"baked bread"}`), "Try the one on cycling the coast.",
		plan("search", `{"query":"the capital of Peru"}`), "Lima.",
	)
}

func Example_recorded() {
	worker, err := model.Replay(bytes.NewReader(recording))
	if err == nil {
		err = run(context.Background(), lens.Config{Model: worker}, lens.Caller{}, tour)
	}
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// Model: replay of scripted model
	// > Has the author worked with Go?
	// (find_experience: completed)
	// Yes, for four years, on a payment service.
	// > Show me the post on sourdough.
	// (open_post: completed)
	// Here it is.
	// > Summarize it.
	// (summarize_post: completed)
	// It tells of a year of baking.
	// > What does the author think?
	// (author_perspective: completed)
	// That recipes make too much of timing.
	// > What should I read next?
	// (recommend: completed)
	// Try the one on cycling the coast.
	// > What is the capital of Peru?
	// (search: failed)
	// I can only answer from this site, and it says nothing about that.
}

func TestAgainstAServer(t *testing.T) {
	scripted := script()
	server := httptest.NewServer(scripted)
	defer server.Close()
	worker, _ := model.OpenAI(server.URL, nil)
	if err := run(t.Context(), lens.Config{Model: worker}, lens.Caller{}, tour); err != nil {
		t.Fatal(err)
	}
	jobs := scripted.Jobs()
	if len(jobs) != 12 || strings.Contains(jobs[0].Input, "summarize_post") || !strings.Contains(jobs[4].Input, "summarize_post") ||
		!strings.Contains(jobs[1].Input, "For four years") {
		t.Errorf("the model was asked %+v", jobs)
	}
}

func TestWithoutASummarizerAnExtractIsLabelled(t *testing.T) {
	scripted := modeltest.Says(plan("open_post", `{"name":"queues"}`), "Here.", plan("summarize_post", `{}`), "It opens so.")
	scripted.Info.Capabilities = map[model.Kind]model.State{model.Prompt: model.Available}
	err := run(t.Context(), lens.Config{Model: scripted}, lens.Caller{}, tour[1:3])
	if last := scripted.Jobs()[3].Input; err != nil || !strings.Contains(last, `"extract":"For four years`) || !strings.Contains(last, "not a summary") {
		t.Error(last, err)
	}
}

func TestRecord(t *testing.T) {
	var events []trace.Event
	var file bytes.Buffer
	err := run(t.Context(), lens.Config{Model: script(), OnEvent: func(e trace.Event) { events = append(events, e) }}, lens.Caller{Capture: time.Minute}, tour)
	if err == nil {
		err = trace.Export(&file, events)
	}
	if err == nil && testenv.Recording() {
		err = os.WriteFile("recording.jsonl", file.Bytes(), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}
