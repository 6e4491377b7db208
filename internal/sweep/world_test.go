package sweep_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/retrieval"
)

// A world is a home with a SQLite store, which the library and the command share.
type world struct {
	*testing.T
	ctx          context.Context
	dir, program string
	store        authority.Store
	approver     *issuer.Issuer
	random       *rand.Rand
	calls        int
}

func newWorld(t *testing.T, program string) *world {
	w := &world{T: t, ctx: t.Context(), dir: t.TempDir(), program: program, random: rand.New(rand.NewPCG(1, 2))}
	h := must(home.Open(w.home()))
	store := must(h.OpenStore(w.ctx, ""))
	t.Cleanup(func() { _ = store.Close() })
	w.store, w.approver = store, issuer.New(store, must(h.Key("")))
	return w
}

func (w *world) home() string { return filepath.Join(w.dir, "home") }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) check(err error) {
	if w.Helper(); err != nil {
		w.Fatal(err)
	}
}

func (w *world) equal(got, want any) {
	if w.Helper(); got != want {
		w.Fatalf("got %.300v, want %v", got, want)
	}
}

func (w *world) file(name string, text []byte) string {
	name = filepath.Join(w.dir, name)
	w.check(os.MkdirAll(filepath.Dir(name), 0o700))
	w.check(os.WriteFile(name, text, 0o600))
	return name
}

// definitions returns tools whose schemas all differ.
func definitions(n int) (tools []admission.Tool) {
	for i := range n {
		tools = append(tools, admission.Tool{Name: fmt.Sprint("tool_", i), Description: fmt.Sprint("Works on records of kind ", i), InputSchema: fmt.Appendf(nil,
			`{"type":"object","required":["cents"],"additionalProperties":false,"properties":{"cents":{"type":"integer","minimum":0},`+
				`"note":{"type":"string"},"currency":{"enum":["EUR","USD"]},"tag_%d":{"type":"array","items":{"type":"string"}}}}`, i)})
	}
	return tools
}

// large is the least amount that needs approval.
const large = 1_000_000

// rules returns n rules, of which the first allows every tool's small amounts.
func rules(n int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "package lens.act\n\nallow contains \"small\" if input.args.cents < %d\n", large)
	for i := range n - 1 {
		fmt.Fprintf(&text, "\nrequire_approval contains \"large %[1]d\" if {\n\tinput.tool == \"tool_%[1]d\"\n\tinput.args.cents >= %d\n}\n", i, large)
	}
	return text.String()
}

func (w *world) config(tools int) lens.Config {
	cfg := lens.Config{Store: w.store, Policy: must(policy.Compile(rules(30))), Approvers: w.approver.Public(), AuthorityLimits: authority.Limits{MaxOpen: large}}
	for _, tool := range definitions(tools) {
		cfg.Tools = append(cfg.Tools, lens.Tool{Tool: tool, Run: func(context.Context, json.RawMessage) (json.RawMessage, error) { return []byte(`"done"`), nil }})
	}
	return cfg
}

func (w *world) lens(tools int) *lens.Lens { return must(lens.New(w.config(tools))) }

// call returns a call that has not been made before, for at least some amount.
func (w *world) call(cents int, note string) []byte {
	w.calls++
	return fmt.Appendf(nil, `{"name":"tool_1","arguments":{"cents":%d,"note":%q}}`, cents+w.calls, note)
}

// fill makes n calls, many at a time so that they share their syncs.
func (w *world) fill(l *lens.Lens, n, cents int) {
	calls := make(chan []byte)
	var callers sync.WaitGroup
	for range 64 {
		callers.Go(func() {
			for call := range calls {
				must(l.Act(w.ctx, call))
			}
		})
	}
	for range n {
		calls <- w.call(cents, "")
	}
	close(calls)
	callers.Wait()
}

// prose returns sentences of made-up words with Zipf's frequencies.
func (w *world) prose(size int) string {
	var text strings.Builder
	words := rand.NewZipf(w.random, 1.1, 2, 50_000)
	for i := 1; text.Len() < size; i++ {
		for n := words.Uint64() + 12; n > 0; n /= 12 {
			text.WriteString("kamiroteluzanoshipudevog"[n%12*2:][:2])
		}
		if i%14 == 0 {
			text.WriteByte('.')
		}
		text.WriteByte(' ')
	}
	return text.String()
}

func (w *world) documents(n int) (docs []retrieval.Document) {
	for i := range n {
		docs = append(docs, retrieval.Document{ID: fmt.Sprint("doc", i), Text: w.prose(500)})
	}
	return docs
}

// page returns HTML of some kilobytes, with one paragraph in ten declared as AI-made.
func (w *world) page(kb int) []byte {
	page := []byte("<!doctype html><title>Page</title><article>")
	for i := range 2 * kb {
		declared := ""
		if i%10 == 0 {
			declared = ` ai-disclosure="ai-generated"`
		}
		page = fmt.Appendf(page, "<p%s>%s</p>\n", declared, w.prose(490))
	}
	return page
}
