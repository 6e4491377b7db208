package lens_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/authority/storetest"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/trace"
)

// A world is a host with tools that log their calls, on a real store. Its trace
// must verify when the test ends.
type world struct {
	*testing.T
	*lens.Lens
	ctx      context.Context
	dir      string
	key      issuer.Key
	skew     atomic.Int64
	file     *sqlite.Store
	config   lens.Config
	approver *issuer.Issuer

	mu      sync.Mutex
	effects []string
}

var schemas = map[string]string{
	"share":  `{"properties":{"days":{"type":"integer"},"public":{"default":true}}}`,
	"invite": `{"properties":{"role":{"type":"string"}}}`,
	"pay":    `{}`, "read": `{}`, "wipe": `{}`,
}

func newWorld(t *testing.T, rules string) *world {
	w := &world{T: t, ctx: t.Context(), dir: t.TempDir(), key: issuer.NewKey("ada")}
	for name, schema := range schemas {
		w.config.Tools = append(w.config.Tools, w.tool(admission.Tool{Name: name, InputSchema: []byte(schema)}))
	}
	w.setPolicy(rules)
	w.restart()
	t.Cleanup(func() {
		if _, err := trace.Verify(strings.NewReader(w.export()), trace.VerifyOptions{CheckGrant: w.approver.Public().Check}); err != nil {
			t.Error(err)
		}
		w.file.Close()
	})
	return w
}

func (w *world) tool(definition admission.Tool) lens.Tool {
	return lens.Tool{Tool: definition, Run: func(_ context.Context, args json.RawMessage) (json.RawMessage, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.effects = append(w.effects, definition.Name+" "+string(args))
		return fmt.Appendf(nil, `"effect %d"`, len(w.effects)), nil
	}}
}

func (w *world) restart() {
	if w.file != nil {
		w.file.Close()
	}
	w.file = must(sqlite.Open(w.ctx, filepath.Join(w.dir, "lens.db")))
	w.config.Store = storetest.Skew(w.file, &w.skew)
	w.approver = issuer.New(w.config.Store, w.key)
	w.config.Approvers = w.approver.Public()
	w.Lens = must(lens.New(w.config))
}

// variant returns a second host on the same store.
func (w *world) variant(change func(*lens.Config)) *lens.Lens {
	config := w.config
	change(&config)
	return must(lens.New(config))
}

func (w *world) setPolicy(rules string) {
	if rules == "" {
		return
	}
	file := filepath.Join(w.dir, "policy.rego")
	w.is(os.WriteFile(file, []byte("package lens.act\n"+rules), 0o600), nil)
	if w.config.Policy == nil {
		w.config.Policy = must(policy.Open(file))
	}
	w.is(w.config.Policy.Reload(), nil)
}

func (w *world) pass(d time.Duration) { w.skew.Add(int64(d)) }

func (w *world) authority() *authority.Authority {
	return authority.New(w.config.Store, &authority.Options{Approvers: w.config.Approvers})
}

func (w *world) export() string {
	var export bytes.Buffer
	must(w.authority().Export(context.Background(), &export, ""))
	return export.String()
}

func (w *world) is(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got error %v, want %v", err, want)
	}
}

func (w *world) equal(got, want any) {
	w.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.Fatal(diff)
	}
}

// ran checks all the effects so far.
func (w *world) ran(want ...string) {
	w.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.effects, want) {
		w.Fatalf("ran %q, want %q", w.effects, want)
	}
}

// gives returns a check that a result has a status and an error, which may be nil.
func (w *world) gives(status lens.Status, want error) func(lens.Result, error) lens.Result {
	return func(res lens.Result, err error) lens.Result {
		w.Helper()
		w.is(err, want)
		w.equal(res.Status, status)
		return res
	}
}

func (w *world) call(name, args string) (lens.Result, error) {
	return w.Act(w.ctx, fmt.Appendf(nil, `{"id":"c0","name":%q,"arguments":%s}`, name, args))
}

func (w *world) held(name, args string) lens.Result {
	w.Helper()
	return w.gives(lens.AwaitingApproval, nil)(w.call(name, args))
}

func (w *world) approve(res lens.Result) lens.Result {
	w.Helper()
	w.is(w.approver.Approve(w.ctx, res.Request, res.Digest), nil)
	return res
}

func (w *world) resume(res lens.Result, status lens.Status, want error) lens.Result {
	w.Helper()
	return w.gives(status, want)(w.Resume(w.ctx, res.Request))
}
