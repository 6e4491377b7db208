package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/lens"
)

func TestServeEditsOnlyAsTheHostWould(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	const schema = `{"type":"object","properties":{"cents":{"type":"integer"}}}`
	for name, text := range map[string]string{
		"tools.json": `[{"name":"refund","inputSchema":` + schema + `}]`,
		"loose.json": `[{"name":"refund","inputSchema":{"type":"object"}}]`,
		"host.rego":  "package lens.act\ndeny if input.args.cents > 100",
		"loose.rego": "package lens.act\nallow := true",
	} {
		check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	t.Chdir(dir)
	// serve starts the command, and returns how to answer a request through it.
	serve := func(flags string) func(id, reply, body string) int {
		ctx, stop := context.WithCancel(t.Context())
		r, w := io.Pipe()
		a, done := &app{out: newOutput(w)}, make(chan error)
		root := a.root()
		root.SetArgs(strings.Fields("serve --json --home home " + flags))
		go func() { err := root.ExecuteContext(ctx); w.CloseWithError(err); done <- err }()
		t.Cleanup(func() { stop(); check(<-done); check(a.close()) })
		var printed struct{ URL string }
		check(json.NewDecoder(r).Decode(&printed))
		base, secret, _ := strings.Cut(printed.URL, "#secret=")
		if !strings.HasPrefix(base, "http://127.0.0.1:") {
			t.Fatalf("it listens at %s", base)
		}
		return func(id, reply, body string) int {
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, base+"api/requests/"+id+"/"+reply, strings.NewReader(body))
			check(err)
			req.Header.Set("Authorization", "Bearer "+secret)
			res, err := http.DefaultClient.Do(req)
			check(err)
			defer res.Body.Close()
			return res.StatusCode
		}
	}
	answer := serve("--tools tools.json --policy host.rego")

	h, err := home.Open("home")
	check(err)
	store, err := h.OpenStore(t.Context(), "")
	check(err)
	defer store.Close()
	rules, err := openPolicy("host.rego")
	check(err)
	host, err := lens.New(lens.Config{
		Store: store, Policy: rules, Approvers: h.Trust(), Target: "shop", AuthorityLimits: authority.Limits{GrantTTL: time.Minute},
		Tools: []lens.Tool{{
			Name: "refund", InputSchema: []byte(schema),
			Run: func(_ context.Context, args json.RawMessage) (json.RawMessage, error) { return args, nil },
		}},
	})
	check(err)
	held, err := host.Call(t.Context(), "refund", []byte(`{"cents":90}`))
	check(err)

	edit := func(cents int) string { return fmt.Sprintf(`{"arguments":"{\"cents\":%d}"}`, cents) }
	for _, flags := range []string{"", "--read-only", "--tools tools.json", "--tools loose.json --policy host.rego", "--tools tools.json --policy loose.rego"} {
		if status := serve(flags)(held.Request, "edit", edit(7)); status != http.StatusForbidden {
			t.Errorf("with %q, an edit got %d", flags, status)
		}
	}
	if denied, fine := answer(held.Request, "edit", edit(500)), answer(held.Request, "edit", edit(7)); denied != http.StatusConflict || fine != http.StatusOK {
		t.Fatalf("a denied edit got %d, and a good one %d", denied, fine)
	}
	edited, err := host.Resume(t.Context(), held.Request)
	check(err)
	if req, _ := authority.New(store, nil).Get(t.Context(), edited.Request); req.GrantTTL != time.Minute {
		t.Errorf("the edit's grant would last %v", req.GrantTTL)
	}
	if status := answer(edited.Request, "resolve", `{"outcome":"failed"}`); status != http.StatusConflict {
		t.Errorf("resolving a request that has not run got %d", status)
	}
	answer(edited.Request, "approve", `{"digest":"`+edited.Digest+`"}`)
	if res, err := host.Resume(t.Context(), held.Request); string(res.Output) != `{"cents":7}` {
		t.Errorf("the host ran %s: %v", res.Output, err)
	}
}
