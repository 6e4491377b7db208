package console_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/coordinator"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/console"
	"github.com/ailens/ailens/policy"
)

const (
	secret = "a secret + of 20% or more characters"
	markup = `</script><img src=x onerror="window.injected=1"><b>bold</b>`
)

const rules = `package lens.act
allow contains "reading is harmless" if input.tool == "search"
allow contains "a small refund" if input.tool == "refund"
require_approval contains "refunds over 50 euros need a person" if input.args.cents > 5000
require_approval contains {"reason": "a very large refund", "approvers": 2} if input.args.cents > 500000
require_approval contains "mail to someone outside the company" if input.tool == "send_email"
require_approval contains input.args.why
transform contains {"action": "rewrite", "args": {"days": 7}, "reason": "a week at most"} if input.args.days > 7
allow contains "it may go silent" if input.tool == "silent"
budget contains {"key": "searches", "amount": input.args.pages, "max": 10, "window": "1h"} if input.args.pages
deny contains "no refund is that large" if input.args.cents > 9000000`

// A rig is a host with a few tools, and its console mounted under /lens/.
type rig struct {
	testing.TB
	store    *sqlite.Store
	approver *issuer.Issuer
	lens     *lens.Lens
	console  *console.Console
	base     string

	mu   sync.Mutex
	ran  []string                           // the arguments of each effect
	late func(json.RawMessage, error) error // tells the outcome of the last silent call
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRig(t testing.TB, adjust ...func(*console.Config)) *rig {
	r := &rig{TB: t, store: must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "lens.db")))}
	t.Cleanup(func() { _ = r.store.Close() })
	r.approver = issuer.New(r.store, issuer.NewKey("ada"))
	r.lens = must(lens.New(lens.Config{
		Store: r.store, Policy: must(policy.Compile(rules)), Approvers: r.approver.Public(),
		Tools: []lens.Tool{
			r.tool("refund", `{"type":"object","required":["cents"],"properties":{"cents":{"type":"integer"},"notify":{"default":true}}}`),
			r.tool("send_email", `{"type":"object"}`), r.tool("search", `{"type":"object"}`), r.tool("crash", `{"type":"object"}`),
			r.tool("silent", `{"type":"object"}`),
		},
	})).With(lens.Caller{Actor: "support-agent", URL: "https://shop.example/orders/A7"})
	cfg := console.Config{Store: r.store, Approver: r.approver, Editor: r.lens, Approvers: r.approver.Public(), Secret: secret}
	for _, change := range adjust {
		change(&cfg)
	}
	r.console = must(console.New(cfg))
	mux := http.NewServeMux()
	mux.Handle("/lens/", http.StripPrefix("/lens/", r.console))
	server := httptest.NewServer(mux)
	t.Cleanup(func() { _ = server.Config.Close(); server.Close() }) // which does not wait for a page that polls
	r.base = server.URL + "/lens/"
	return r
}

func (r *rig) tool(name, schema string) lens.Tool {
	return lens.Tool{
		Name: name, InputSchema: json.RawMessage(schema),
		Run: func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
			if name == "crash" {
				return nil, errors.New(markup)
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			if name == "silent" {
				r.late = coordinator.Late(ctx)
				return nil, authority.ErrOutcomeUnknown
			}
			r.ran = append(r.ran, string(args))
			return json.RawMessage(`"done"`), nil
		},
	}
}

func (r *rig) effects() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.ran, " ")
}

func (r *rig) call(tool, args string) lens.Result {
	res, _ := r.lens.Call(r.Context(), tool, []byte(args))
	return res
}

func (r *rig) get(id string) authority.Request {
	return must(authority.New(r.store, nil).Get(r.Context(), id))
}

// send calls the console as its page does, but for any headers given as name and value.
func (r *rig) send(path, body string, headers ...string) (status int, text string) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	req := must(http.NewRequestWithContext(r.Context(), method, r.base+path, strings.NewReader(body)))
	_, given, _ := strings.Cut(r.console.Link(r.base), "#secret=")
	req.Header.Set("Authorization", "Bearer "+given)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		r.Fatal(err)
	}
	defer res.Body.Close()
	return res.StatusCode, string(must(io.ReadAll(res.Body)))
}

func fetch[T any](r *rig, path, body string) (value T) {
	r.Helper()
	status, text := r.send(path, body)
	if err := json.Unmarshal([]byte(text), &value); status != http.StatusOK || err != nil {
		r.Fatalf("%s: %d %.300s: %v", path, status, text, err)
	}
	return value
}

// fill makes n runs of allowed calls.
func (r *rig) fill(n int) {
	const callers = 100
	var all sync.WaitGroup
	for first := range callers {
		all.Go(func() {
			for i := first; i < n; i += callers {
				if res := r.call("search", `{"for":"order"}`); res.Status != lens.Completed {
					r.Error(res.Err)
				}
			}
		})
	}
	all.Wait()
}
