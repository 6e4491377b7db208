package console_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/console"
	"github.com/ailens/ailens/lens/internal/views"
	"github.com/ailens/ailens/trace"
)

type (
	item struct {
		Card     views.Card
		Stamp    string
		Editable bool
	}
	news struct {
		Items          []item
		Gone           []string
		More, ReadOnly bool
	}
	page struct {
		Rows     []views.Row
		Searched int
		Next     string
	}
)

func TestOnlyThePageWithTheSecretGetsIn(t *testing.T) {
	r := newRig(t)
	held := r.call("refund", `{"cents":9000}`)
	_, export := r.send("api/export", "")
	calls := [][2]string{
		{"api/inbox", "{}"}, {"api/runs", ""}, {"api/runs/" + held.Request, ""}, {"api/export", ""}, {"api/open", export},
		{"api/requests/" + held.Request + "/approve", `{"digest":"` + held.Digest + `"}`},
	}
	for _, tc := range []struct {
		name, value string
		want        int
	}{
		{"Authorization", "", 401},
		{"Authorization", "Bearer ", 401},
		{"Authorization", "Bearer " + strings.Repeat("x", len(secret)), 401},
		{"Origin", "https://other.example", 403},
		{"Origin", "http://127.0.0.1:1", 403},
		{"Origin", "null", 403},
		{"Sec-Fetch-Site", "same-site", 403},
		{"Host", "other.example", 403},
		{"Host", "localhost.other.example:80", 403},
	} {
		for _, call := range calls {
			if status, text := r.send(call[0], call[1], tc.name, tc.value); status != tc.want || strings.Contains(text, held.Request) {
				t.Errorf("%s with %s %q: %d %s", call[0], tc.name, tc.value, status, text)
			}
		}
	}
	if state := r.get(held.Request).State; state != authority.Pending {
		t.Fatalf("the request is %s", state)
	}
	for _, call := range calls { // the control
		if status, text := r.send(call[0], call[1], "Origin", strings.TrimSuffix(r.base, "/lens/")); status != http.StatusOK {
			t.Errorf("%s from the page: %d %s", call[0], status, text)
		}
	}
}

func TestConfig(t *testing.T) {
	r := newRig(t, func(cfg *console.Config) { cfg.Hosts = []string{"Lens.example"} })
	for host, want := range map[string]int{"lens.example:8443": 200, "localhost": 403} {
		w := httptest.NewRecorder()
		r.console.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://"+host+"/", nil))
		if csp := w.Header().Get("Content-Security-Policy"); w.Code != want || !strings.Contains(csp, "frame-ancestors 'none'") || strings.Contains(csp, "unsafe") {
			t.Errorf("%s: %d, with the policy %q", host, w.Code, csp)
		}
	}
	for _, cfg := range []console.Config{{}, {Store: r.store, Secret: "short"}} {
		if _, err := console.New(cfg); err == nil {
			t.Errorf("took %+v", cfg)
		}
	}
	first, second := must(console.New(console.Config{Store: r.store})), must(console.New(console.Config{Store: r.store}))
	if first.Link("") == second.Link("") {
		t.Error("two consoles made the same secret")
	}
}

func TestWithoutAnApproverNothingChanges(t *testing.T) {
	r := newRig(t, func(cfg *console.Config) { cfg.Approver = nil })
	held := r.call("refund", `{"cents":9000}`)
	for _, reply := range []string{"approve", "reject", "revoke", "edit", "resolve"} {
		if status, _ := r.send("api/requests/"+held.Request+"/"+reply, `{"digest":"`+held.Digest+`","arguments":"{\"cents\":1}"}`); status != 403 {
			t.Errorf("%s: %d", reply, status)
		}
	}
	if got := fetch[news](r, "api/inbox", "{}"); !got.ReadOnly || got.Items[0].Editable || got.Items[0].Card.State != authority.Pending {
		t.Errorf("the inbox is %+v", got)
	}
}

func TestRefusedAnswersLeaveTheRequest(t *testing.T) {
	r := newRig(t)
	held := r.call("refund", `{"cents":9000}`)
	foreign := must(authority.New(r.store, nil).Request(t.Context(), authority.Proposal{Effect: authority.Effect{Tool: "refund"}}))
	for _, tc := range [][4]string{
		{held.Request, "approve", `{"digest":"00"}`, "409 digest-mismatch"},
		{held.Request, "approve", `{}`, "409 digest-mismatch"},
		{held.Request, "approve", `{`, "400"},
		{held.Request, "edit", `{"arguments":"{\"cents\":\"many\"}"}`, "409 not-admitted"},
		{held.Request, "edit", `{"arguments":"{\"cents\":1,\"cents\":2}"}`, "409 not-admitted"},
		{held.Request, "edit", `{"arguments":"{\"cents\":9000001}"}`, "409 policy-denied"},
		{held.Request, "resolve", `{"outcome":"completed"}`, "409"},
		{held.Request, "resolve", `{"outcome":"approved"}`, "400"},
		{held.Request, "run", `{}`, "404"},
		{foreign.ID, "edit", `{"arguments":"{\"cents\":1}"}`, "403"},
		{"nothing", "reject", `{}`, "404 unknown-request"},
	} {
		status, text := r.send("api/requests/"+tc[0]+"/"+tc[1], tc[2])
		if got := fmt.Sprint(status, " ", text); !strings.HasPrefix(got, tc[3]) {
			t.Errorf("%s %s: %s, want %s", tc[1], tc[2], got, tc[3])
		}
	}
	items := fetch[news](r, "api/inbox", "{}").Items
	if len(items) != 2 || items[0].Editable == items[1].Editable {
		t.Errorf("want both pending, and only the Lens's own editable: %+v", items)
	}
}

func TestInboxSendsOnlyNews(t *testing.T) {
	r := newRig(t)
	held := r.call("refund", `{"cents":600000}`)
	stamp := fetch[news](r, "api/inbox", "{}").Items[0].Stamp
	known := fmt.Sprintf(`{"known":{%q:%q,"pruned":"x"}}`, held.Request, stamp)
	if got := fetch[news](r, "api/inbox", known); got.Items != nil || !slices.Equal(got.Gone, []string{"pruned"}) {
		t.Errorf("with nothing changed: %+v", got)
	}
	// One grant of two changes no state, so no store signals it.
	time.AfterFunc(50*time.Millisecond, func() { _ = r.approver.Approve(t.Context(), held.Request, held.Digest) })
	got := fetch[news](r, "api/inbox", fmt.Sprintf(`{"wait":true,"known":{%q:%q}}`, held.Request, stamp))
	if len(got.Items) != 1 || !slices.Equal(got.Items[0].Card.Approvers, []string{"ada"}) {
		t.Errorf("after one grant: %+v", got)
	}
	for i := range 100 {
		r.call("refund", fmt.Sprintf(`{"cents":%d}`, 6000+i))
	}
	if got := fetch[news](r, "api/inbox", "{}"); len(got.Items) != 100 || !got.More {
		t.Errorf("of 101 requests it sent %d, and more is %v", len(got.Items), got.More)
	}
}

func TestPagesAreBoundedAndMissNothing(t *testing.T) {
	r := newRig(t)
	rare := r.call("refund", `{"cents":9000}`).Request
	r.fill(1300)
	for filter, want := range map[string]int{
		"": 1301, "outcome=awaiting-approval": 1, "q=+REFUND": 1, "q=shop.example&outcome=completed&mode=act": 1300,
		"mode=govern": 0, "q=" + strings.ToLower(rare): 1,
	} {
		var ids []string
		for p := (page{}); ; {
			if p = fetch[page](r, "api/runs?"+filter+"&before="+p.Next, ""); len(p.Rows) > 50 || p.Searched > 1000 {
				t.Fatalf("%s: one page has %d rows of %d", filter, len(p.Rows), p.Searched)
			}
			for _, row := range p.Rows {
				ids = append(ids, row.ID)
			}
			if p.Next == "" {
				break
			}
		}
		if slices.Reverse(ids); !slices.IsSorted(ids) || len(ids) != want || len(slices.Compact(ids)) != want {
			t.Errorf("%s: %d runs, want %d, each once and newest first", filter, len(ids), want)
		}
	}
}

func TestTraceFiles(t *testing.T) {
	r := newRig(t)
	held := r.call("refund", `{"cents":9000}`)
	r.send("api/requests/"+held.Request+"/approve", `{"digest":"`+held.Digest+`"}`)
	if res := must(r.lens.Resume(t.Context(), held.Request)); res.Status != lens.Completed {
		t.Fatal(res.Status)
	}
	_, export := r.send("api/export?run="+held.Request, "")
	for file, want := range map[string]string{
		export: "anchored",
		"\ufeff" + strings.ReplaceAll(export, "\n", "\r\n\r\n"): "anchored",
		`[{"type":"prompt.started","at":1,"data":null}]`:        "unverified",
	} {
		if runs := fetch[[]views.Run](r, "api/open", file); len(runs) != 1 || runs[0].Verification.Status != want {
			t.Errorf("%.40q: got %+v, want one run that is %s", file, runs, want)
		}
	}
	if got := fetch[[]views.Run](newRig(t), "api/open", export)[0].Verification; got.Status != "untrusted" || !strings.Contains(got.Detail, "not from a key") {
		t.Errorf("under other keys it is %+v", got)
	}
	for _, damaged := range []string{strings.Replace(export, "refund", "reward", 1), export[:len(export)/2], "hello"} {
		var out bytes.Buffer
		if err := console.Report(&out, strings.NewReader(damaged), nil); !errors.Is(err, trace.ErrInvalid) || out.Len() > 0 {
			t.Errorf("a report of a damaged trace: %v, and %d bytes", err, out.Len())
		}
		if status, text := r.send("api/open", damaged); status != 422 || !strings.Contains(text, "line ") {
			t.Errorf("opening a damaged trace: %d %s", status, text)
		}
	}
	endless := strings.NewReader(strings.Repeat(strings.Repeat(" ", 1<<20)+"\n", 65))
	if err := console.Report(io.Discard, endless, nil); err == nil || !strings.Contains(err.Error(), "limit of 64 MiB") {
		t.Errorf("past the limit: %v", err)
	}
	if status, _ := r.send("api/export?run=nothing", ""); status != 404 {
		t.Errorf("exporting no run: %d", status)
	}
}

// BenchmarkPages asks a store of 1,000 runs and one of 100,000 in turns, over HTTP.
func BenchmarkPages(b *testing.B) {
	var rigs [2]*rig
	var middle [2]string
	for i, n := range []int{1000, 100_000} {
		rigs[i] = newRig(b)
		rigs[i].fill(n / 2)
		middle[i] = rigs[i].call("refund", `{"cents":9000}`).Request
		rigs[i].fill(n/2 - 1)
	}
	for _, tc := range [][3]string{
		{"list", "api/runs"}, {"middle", "api/runs?before=ID"}, {"rare", "api/runs?outcome=failed"},
		{"run", "api/runs/ID"}, {"inbox", "api/inbox", "{}"},
	} {
		b.Run(tc[0], func(b *testing.B) {
			var times [2][]float64
			for b.Loop() {
				for i, r := range rigs {
					start := time.Now()
					if status, text := r.send(strings.Replace(tc[1], "ID", middle[i], 1), tc[2]); status != http.StatusOK {
						b.Fatal(text)
					}
					times[i] = append(times[i], time.Since(start).Seconds()*1000)
				}
			}
			for i, unit := range []string{"ms/1k", "ms/100k"} {
				b.ReportMetric(slices.Min(times[i]), unit) // which other work on the machine disturbs least
			}
		})
	}
}
