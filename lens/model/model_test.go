package model_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/lens/internal/lifecycle"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/lens/model/modeltest"
	"github.com/ailens/ailens/trace"
)

const key = "sk-0123456789abcdef0123456789"

var hello = model.Job{Kind: model.Prompt, Input: "Say hello"}

// record returns a context whose run is captured, and the events of that run.
func record(t *testing.T) (context.Context, *[]trace.Event) {
	run, events := trace.NewRun(), new([]trace.Event)
	run.CaptureUntil = time.Now().Add(time.Hour)
	return trace.WithRecorder(t.Context(), func(d trace.Draft) {
		e, err := run.Append(d)
		if *events = append(*events, e); err != nil {
			t.Error(err)
		}
	}), events
}

func export(events []trace.Event) *bytes.Buffer {
	var file bytes.Buffer
	_ = trace.Export(&file, events)
	return &file
}

func summary(events []trace.Event) (s trace.Summary) {
	for _, e := range events {
		s.Add(e)
	}
	return s
}

func serve(t *testing.T, completions http.HandlerFunc) model.Worker {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", completions)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	w, err := model.OpenAI(server.URL+"?token=query-secret", &model.OpenAIOptions{Key: key, Model: "m", Timeout: time.Second})
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func delta(text string) string {
	return `data: {"choices":[{"delta":{"content":` + text + `}}]}` + "\r\n\r\n"
}

func finish(reason string) string {
	return `data:{"choices":[{"delta":{},"finish_reason":"` + reason + `"}]}` + "\n\n"
}

func TestServerAnswers(t *testing.T) {
	start := ": a comment\n\n" + delta("null") + delta(`"Hel"`) + delta(`"lo"`)
	for name, c := range map[string]struct {
		status           int
		body, text, says string
	}{
		"a stream":            {200, start + finish("stop") + `data: {"choices":[],"usage":{}}` + "\n\ndata: [DONE]\n\n", "Hello", ""},
		"no [DONE]":           {200, start + finish("stop"), "Hello", ""},
		"no finish reason":    {200, start + "data: [DONE]", "Hello", ""},
		"no streaming":        {200, `{"choices":[{"message":{"content":"Hello"},"finish_reason":"stop"}]}`, "Hello", ""},
		"a cut":               {200, start, "Hello", "cut before the answer ended"},
		"a cut in a chunk":    {200, start + `data: {"choi`, "Hello", "cut before the answer ended"},
		"a stall":             {200, start + "STALL", "Hello", "silent for 1s"},
		"out of tokens":       {200, start + finish("length") + "data: [DONE]\n\n", "Hello", "cut off (length)"},
		"an error mid-stream": {200, start + `data: {"error":{"message":"overloaded"}}` + "\n\ndata: [DONE]\n\n", "Hello", "overloaded"},
		"a web page":          {200, "<html>", "", "a web page"},
		"too long a prompt":   {400, `{"error":{"code":400,"message":"too long","type":"exceed_context_size_error"}}`, "", "400 Bad Request: too long"},
		"a quoted key":        {401, `{"error":"bad key ` + key + ` or ` + key[:12] + `… at query-secret"}`, "", "401"},
		"a redirect":          {307, "", "", "307"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := serve(t, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				w.Header().Set("Location", "/elsewhere")
				if strings.HasPrefix(c.body, "{") {
					w.Header().Set("Content-Type", "application/json")
				}
				w.WriteHeader(c.status)
				body, stall := strings.CutSuffix(c.body, "STALL")
				if fmt.Fprint(w, body); stall {
					w.(http.Flusher).Flush()
					<-r.Context().Done()
				}
			})
			ctx, events := record(t)
			text, err := lifecycle.Do(ctx, w, hello, nil)
			outcome := map[bool]trace.Outcome{true: "completed", false: "failed"}[c.says == ""]
			if text != c.text || !strings.Contains(fmt.Sprint(err), c.says) || summary(*events).Outcome != outcome {
				t.Errorf("got %q, %v, %s", text, err, summary(*events).Outcome)
			}
			if all := fmt.Sprint(err, export(*events)); strings.Contains(all, key[:8]) || strings.Contains(all, "query-secret") {
				t.Errorf("a secret leaked: %s", all)
			}
		})
	}
}

func TestRequests(t *testing.T) {
	var got []string
	w := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got = append(got, r.Header.Get("Authorization")+string(body))
		fmt.Fprint(w, delta(`"x"`)+finish("stop"))
	})
	for _, job := range []model.Job{
		{Kind: model.Prompt, Input: "p", Schema: json.RawMessage(`{"type":"object"}`)},
		{Kind: model.Translate, Input: "p", To: "nb"},
	} {
		if _, err := lifecycle.Do(t.Context(), w, job, nil); err != nil {
			t.Fatal(err)
		}
	}
	for job, want := range map[*model.Job]error{
		{Kind: model.Prompt, Input: " \n"}: model.ErrEmpty,
		{Kind: "paint", Input: "p"}:        model.ErrUnavailable,
	} {
		if _, err := lifecycle.Do(t.Context(), w, *job, nil); !errors.Is(err, want) {
			t.Errorf("%+v: got %v", job, err)
		}
	}
	if _, err := lifecycle.Do(t.Context(), w, model.Job{Kind: model.Prompt, Input: strings.Repeat("é", 8001)}, nil); err == nil {
		t.Error("a prompt over the limit was sent")
	}
	want := "Bearer " + key + `{"model":"m","messages":[{"role":"user","content":"p"}],"stream":true,` +
		`"response_format":{"type":"json_schema","json_schema":{"name":"answer","schema":{"type":"object"}}}}`
	if len(got) != 2 || got[0] != want || !strings.Contains(got[1], `language \"nb\"`) {
		t.Errorf("the server got %q", got)
	}
}

func TestInspect(t *testing.T) {
	server := httptest.NewServer(modeltest.Says("hi"))
	w, _ := model.OpenAI(server.URL+"/v1/chat/completions", nil)
	if info, err := lifecycle.Inspect(t.Context(), w); err != nil || info.Boundary != model.ThisMachine || info.Model != "scripted" || !info.Can(model.Summarize) {
		t.Errorf("got %+v, %v", info, err)
	}
	forwarding, _ := model.OpenAI(server.URL, &model.OpenAIOptions{Boundary: model.Remote})
	if _, err := lifecycle.Do(t.Context(), forwarding, model.Job{Kind: model.Prompt, Input: "p", Private: true}, nil); !errors.Is(err, model.ErrUnavailable) {
		t.Errorf("a private job went to a remote worker: %v", err)
	}
	server.Close()
	w, _ = model.OpenAI(server.URL, nil)
	ctx, events := record(t)
	if _, err := lifecycle.Inspect(ctx, w); !errors.Is(err, model.ErrUnavailable) || (*events)[1].Type != "capability.inspect.failed" {
		t.Errorf("with the server gone: %v", err)
	}
}

type withSessions struct{ *modeltest.Script }

func (w withSessions) Open(_ context.Context, _ model.Job, progress func(float64)) (model.Streamer, func(), error) {
	progress(1)
	return w.Script, func() {}, nil
}

func TestLifecycle(t *testing.T) {
	w := withSessions{modeltest.Says("één twee drie")}
	ctx, events := record(t)
	if _, _, err := lifecycle.Open(ctx, w, hello); err != nil {
		t.Fatal(err)
	}
	if s := summary(*events); s.SessionCreateMs == nil || s.FirstChunkMs != nil || s.TotalPromptMs != nil || s.Outcome != "" {
		t.Errorf("a session and no prompt: %+v", s)
	}

	ctx, events = record(t)
	ctx, stop := context.WithCancel(ctx)
	text, err := lifecycle.Do(ctx, w, hello, func(string) { stop() })
	var got []string
	for _, e := range *events {
		var data map[string]any
		_ = json.Unmarshal(e.Data, &data)
		for key := range data {
			if strings.HasSuffix(key, "Ms") {
				data[key] = "*"
			}
		}
		got = append(got, fmt.Sprint(e.Type, " ", data))
	}
	want := []string{
		"session.create.started map[]", "model.download.progress map[loaded:1]", "session.create.finished map[durationMs:*]",
		"prompt.started map[capture:true inputChars:9]", "prompt.chunk map[chars:4 elapsedMs:* index:0]",
		"prompt.finished map[chunks:1 outcome:aborted outputChars:4 timeToFirstChunkMs:* totalMs:*]",
	}
	if diff := cmp.Diff(want, got); diff != "" || text != "één " || !errors.Is(err, context.Canceled) {
		t.Error(text, err, diff)
	}
}

func TestReplay(t *testing.T) {
	script := modeltest.Says("first answer", "second answer")
	ctx, events := record(t)
	_, _ = lifecycle.Inspect(ctx, script)
	_, _ = lifecycle.Do(ctx, script, hello, nil)
	_, _ = lifecycle.Do(ctx, script, hello, nil)
	script.Answer = func(model.Job) (string, error) { return "half", io.ErrUnexpectedEOF }
	cut := model.Job{Kind: model.Summarize, Input: hello.Input}
	_, _ = lifecycle.Do(ctx, script, cut, nil)

	w, err := model.Replay(export(*events))
	if err != nil {
		t.Fatal(err)
	}
	if info, _ := w.Inspect(t.Context()); info.Provider != "replay of scripted model" {
		t.Errorf("the provider is %q", info.Provider)
	}
	for _, want := range []string{"first answer", "second answer", "second answer"} {
		if got, err := lifecycle.Do(t.Context(), w, hello, nil); got != want || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	}
	if got, err := lifecycle.Do(t.Context(), w, cut, nil); got != "half" || err == nil {
		t.Errorf("a recorded failure gave %q, %v", got, err)
	}
	if _, err := lifecycle.Do(t.Context(), w, model.Job{Kind: model.Prompt, Input: "Other"}, nil); !errors.Is(err, model.ErrNotRecorded) {
		t.Errorf("got %v", err)
	}
	changed := slices.Clone(*events)
	changed[1].Data = []byte(`{"provider":"another"}`)
	if _, err := model.Replay(export(changed)); !errors.Is(err, trace.ErrInvalid) {
		t.Errorf("a changed recording gave %v", err)
	}
	if _, err := model.Replay(export((*events)[:2])); err == nil {
		t.Error("a trace without prompts replays")
	}
}

// Chunks do not name their prompt, so those of two at once cannot be told apart.
func TestPromptsThatOverlapAreNotReplayed(t *testing.T) {
	script := modeltest.Says("outer reply", "inner answer", "later answer")
	inner, later := model.Job{Kind: model.Prompt, Input: "Inner"}, model.Job{Kind: model.Prompt, Input: "Later"}
	ctx, events := record(t)
	_, _ = lifecycle.Inspect(ctx, script)
	var wg sync.WaitGroup
	innerStarted, outerDone := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() { close(innerStarted); <-outerDone })
	_, _ = lifecycle.Do(ctx, script, hello, func(text string) {
		if text == "outer " {
			wg.Go(func() { _, _ = lifecycle.Do(ctx, script, inner, func(string) { pause() }) })
			<-innerStarted
		}
	})
	close(outerDone)
	wg.Wait()
	_, _ = lifecycle.Do(ctx, script, later, nil)

	w, err := model.Replay(export(*events))
	if err != nil {
		t.Fatal(err)
	}
	for _, job := range []model.Job{hello, inner} {
		if got, err := lifecycle.Do(t.Context(), w, job, nil); got != "" || !errors.Is(err, model.ErrNotRecorded) {
			t.Errorf("%s gave %q, %v", job.Input, got, err)
		}
	}
	if got, err := lifecycle.Do(t.Context(), w, later, nil); got != "later answer" {
		t.Errorf("the prompt after them gave %q, %v", got, err)
	}
}

func TestAModelInstalledLaterIsFound(t *testing.T) {
	var installed atomic.Bool
	script := modeltest.Says("hi")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !installed.Load() {
			http.NotFound(w, r)
			return
		}
		script.ServeHTTP(w, r)
	}))
	defer server.Close()
	w, _ := model.OpenAI(server.URL, nil)
	if _, err := lifecycle.Do(t.Context(), w, hello, nil); err == nil {
		t.Fatal("a server with no model answered")
	}
	installed.Store(true)
	if info, err := w.Inspect(t.Context()); info.Model != "scripted" {
		t.Errorf("got %+v, %v", info, err)
	}
}

func TestBadOptionsAndJobs(t *testing.T) {
	for _, opts := range []model.OpenAIOptions{{Timeout: -1}, {ContextChars: -1}, {Boundary: "Remote"}} {
		if _, err := model.OpenAI("http://localhost", &opts); err == nil {
			t.Errorf("%+v is taken", opts)
		}
	}
	if got, err := lifecycle.Do(t.Context(), modeltest.Says("hola"), model.Job{Kind: model.Translate, Input: "hi"}, nil); err == nil {
		t.Errorf("a translation into no language gave %q", got)
	}
}
