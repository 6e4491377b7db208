package trace_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/trace"
)

var (
	now   = time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
	later = now.Add(time.Minute)
)

func checkGrant(g trace.Grant) error {
	if g.Signature != "good" {
		return errors.New("bad signature")
	}
	return nil
}

// steps are the events that the cases below are spelt with.
var steps = map[string]func(g trace.Grant) (string, any){
	"allow":       fixed(trace.PolicyDecided, trace.Decision{Class: "allow", Digest: "d"}),
	"allow-other": fixed(trace.PolicyDecided, trace.Decision{Class: "allow", Digest: "e"}),
	"ask":         fixed(trace.PolicyDecided, trace.Decision{Class: "require-approval", Digest: "d"}),
	"deny":        fixed(trace.PolicyDecided, trace.Decision{Class: "deny", Digest: "d"}),
	"open":        fixed(trace.RequestOpened, trace.Request{Tool: "pay", Digest: "d", Expires: later}),
	"open-held":   fixed(trace.RequestOpened, trace.Request{Digest: "d", Expires: later, Held: true}),
	"open-late":   fixed(trace.RequestOpened, trace.Request{Digest: "d", Expires: now}),
	"join-held":   fixed(trace.RequestJoined, trace.Request{Held: true}),
	"hold":        fixed(trace.RequestHeld, trace.Request{Expires: later}),
	"join-two":    fixed(trace.RequestJoined, trace.Request{Quorums: []trace.Quorum{{Approvers: 2}}}),
	"grant":       grant(func(*trace.Grant) {}),
	"forged":      grant(func(g *trace.Grant) { g.Signature = "bad" }),
	"stale":       grant(func(g *trace.Grant) { g.Expires = now }),
	"foreign":     grant(func(g *trace.Grant) { g.Request = "another" }),
	"misdirected": grant(func(g *trace.Grant) { g.Digest = "e" }),
	"rewritten":   grant(func(g *trace.Grant) { g.Opened = "another" }),
	"discard":     fixed(trace.GrantDiscarded, trace.Grants{IDs: []string{"g"}}),
	"close":       fixed(trace.RequestClosed, trace.Refusal{Name: "revoked"}),
	"lease":       fixed(trace.JobLeased, trace.Job{Attempt: 1}),
	"lease2":      fixed(trace.JobLeased, trace.Job{Attempt: 2}),
	"release":     fixed(trace.JobReleased, trace.Job{Attempt: 1}),
	"consume":     fixed(trace.GrantConsumed, trace.Grants{IDs: []string{"g"}}),
	"start":       fixed(trace.JobStarted, trace.Job{Attempt: 1, Digest: "d"}),
	"start-other": fixed(trace.JobStarted, trace.Job{Attempt: 1, Digest: "e"}),
	"finish":      fixed(trace.JobFinished, trace.Job{Outcome: "completed"}),
	"silent":      fixed(trace.JobFinished, trace.Job{Outcome: "outcome-unknown"}),
	"odd":         fixed(trace.JobFinished, trace.Job{Outcome: "fine"}),
	"refuse":      fixed(trace.CallRefused, trace.Refusal{Name: "policy-denied"}),
}

func fixed(kind string, data any) func(trace.Grant) (string, any) {
	return func(trace.Grant) (string, any) { return kind, data }
}

func grant(change func(*trace.Grant)) func(trace.Grant) (string, any) {
	return func(g trace.Grant) (string, any) {
		change(&g)
		return trace.RequestGranted, g
	}
}

// run returns a soundly chained run, whatever story it tells.
func run(t testing.TB, story string) (events []trace.Event) {
	r := trace.NewRun()
	g := trace.Grant{ID: "g", Request: r.ID, Digest: "d", Expires: later, Subject: "ada", Signature: "good"}
	for step := range strings.FieldsSeq(story) {
		kind, data := steps[step](g)
		r.CaptureUntil = []time.Time{now, later}[r.Seq%2] // lines with content are read another way
		e, err := r.Append(trace.Draft{Type: kind, Time: now, Cause: r.Seq, Data: data, Content: map[string]any{"é": []any{1.5, nil}}})
		if err != nil {
			t.Fatal(err)
		}
		if events = append(events, e); kind == trace.RequestOpened {
			g.Opened = e.Hash
		}
	}
	return events
}

func export(events []trace.Event) (file []byte, head string) {
	var buffer bytes.Buffer
	w := trace.NewWriter(&buffer)
	for _, e := range events {
		_ = w.Write(e)
	}
	head, _ = w.End()
	return buffer.Bytes(), head
}

func verify(file []byte) error {
	_, err := trace.Verify(bytes.NewReader(file), trace.VerifyOptions{CheckGrant: checkGrant})
	return err
}

func TestMeaning(t *testing.T) {
	for story, says := range map[string]string{
		"allow open lease start finish":                  "",
		"ask open grant lease consume start finish":      "",
		"ask open forged discard grant lease consume":    "",
		"allow open lease start silent finish refuse":    "",
		"ask open grant deny refuse ask lease consume":   "",
		"open lease start":                               "neither a grant nor an allow",
		"allow-other open lease start":                   "neither a grant nor an allow",
		"ask open lease start":                           "neither a grant nor an allow",
		"ask open allow lease start":                     "neither a grant nor an allow",
		"ask open grant lease start":                     "neither a grant nor an allow",
		"allow open-held lease start":                    "neither a grant nor an allow",
		"allow open join-held lease start":               "neither a grant nor an allow",
		"allow open hold lease start":                    "neither a grant nor an allow",
		"allow open-late hold grant lease consume start": "",
		"ask open hold":                                  "needs approval already",
		"ask open lease consume":                         "never given",
		"ask open grant discard lease consume":           "never given",
		"ask open forged lease consume":                  "bad signature",
		"ask open stale lease consume":                   "had expired",
		"ask open foreign":                               "another request",
		"ask open misdirected":                           "another request",
		"ask open rewritten":                             "another request",
		"ask open grant join-two lease consume":          "too few",
		"ask open grant lease consume consume":           "already spent",
		"ask open grant lease consume start-other":       "not the one requested",
		"ask open grant deny lease consume start":        "denied",
		"ask open grant close lease":                     "after the run ended",
		"allow open start":                               "lease",
		"allow open lease release start":                 "lease",
		"allow open lease lease2 start":                  "lease",
		"allow open lease2":                              "lease 2, not 1",
		"allow open-late lease start":                    "had expired",
		"allow open lease start start":                   "while its job runs",
		"allow open lease start silent start":            "went silent",
		"allow open lease start finish finish":           "after the run ended",
		"allow open lease start finish allow open lease": "after the run ended",
		"allow open lease start odd":                     "unknown outcome",
		"deny refuse allow open":                         "after the run ended",
		"allow start":                                    "before any request",
		"allow open finish":                              "while the request is open",
	} {
		err := trace.VerifyEvents(run(t, story), checkGrant)
		if says == "" && err != nil || says != "" && (!errors.Is(err, trace.ErrInvalid) || !strings.Contains(err.Error(), says)) {
			t.Errorf("%s: got %v, want %q", story, err, says)
		}
	}
	if trace.VerifyEvents(run(t, "ask open grant lease consume"), nil) == nil {
		t.Error("a grant passed with nothing to check it")
	}
}

func sample(t testing.TB) []trace.Event {
	return slices.Concat(run(t, "ask open grant lease consume start finish"), run(t, "deny refuse"), run(t, "ask open"))
}

func TestAnyChangedByteFails(t *testing.T) {
	file, _ := export(sample(t))
	for i := range len(file) - 1 {
		damaged := slices.Clone(file)
		if damaged[i]++; !errors.Is(verify(damaged), trace.ErrInvalid) {
			t.Fatalf("a change at byte %d went unnoticed: %s", i, damaged[max(0, i-30):i+1])
		}
	}
}

func TestAnyMovedLineFails(t *testing.T) {
	file, _ := export(sample(t))
	lines := slices.Collect(bytes.Lines(file))
	for i := range lines {
		changes := map[string][][]byte{
			"dropping":  slices.Delete(slices.Clone(lines), i, i+1),
			"repeating": slices.Insert(slices.Clone(lines), i, lines[i]),
			"cutting":   lines[:i],
			"extending": slices.Replace(slices.Clone(lines), i, i+1, append([]byte(`{"note":1,`), lines[i][1:]...)),
		}
		for j := range i {
			swapped := slices.Clone(lines)
			swapped[i], swapped[j] = lines[j], lines[i]
			changes["swapping with "+string(rune('a'+j))] = swapped
		}
		for change, lines := range changes {
			if verify(bytes.Join(lines, nil)) == nil {
				t.Errorf("%s line %d went unnoticed", change, i+1)
			}
		}
	}
}

// A new closing line mends the count, but not the chain or the saved head.
func TestRewrittenExports(t *testing.T) {
	events := sample(t)
	file, head := export(events)
	report, err := trace.Verify(bytes.NewReader(file), trace.VerifyOptions{CheckGrant: checkGrant, Head: head})
	if want := (trace.Report{Events: 11, Runs: 3, Unfinished: 1, Granted: 1, Head: head}); err != nil || report != want {
		t.Errorf("got %+v: %v", report, err)
	}
	if gap, _ := export(slices.Delete(slices.Clone(events), 8, 10)); verify(gap) == nil {
		t.Error("a run without its first event verifies")
	}
	spliced := trace.Run{ID: events[9].Run, Seq: 1, Head: "elsewhere"}
	e, _ := spliced.Append(trace.Draft{Type: "note"})
	if trace.VerifyEvents([]trace.Event{events[9], e}, nil) == nil {
		t.Error("an event from another chain verifies")
	}
	shorter, _ := export(events[:len(events)-2])
	if _, err := trace.Verify(bytes.NewReader(shorter), trace.VerifyOptions{CheckGrant: checkGrant, Head: head}); err == nil || verify(shorter) != nil {
		t.Errorf("a consistent rewrite, against the saved head: %v", err)
	}
}

// Little is kept of a run that has ended, and it must still be enough.
func TestEndedRuns(t *testing.T) {
	for _, story := range []string{"ask open grant lease consume start finish", "ask open close", "deny refuse"} {
		events, other := run(t, story), run(t, "allow open")
		last := events[len(events)-1]
		after := func(seq int, head string) []trace.Event {
			e, _ := (&trace.Run{ID: last.Run, Seq: seq, Head: head}).Append(trace.Draft{Type: trace.CallRefused})
			return []trace.Event{e}
		}
		late := after(last.Seq, last.Hash)
		file, head := export(slices.Concat(events, other, late, after(late[0].Seq, late[0].Hash)))
		report, err := trace.Verify(bytes.NewReader(file), trace.VerifyOptions{CheckGrant: checkGrant})
		if want := (trace.Report{Events: len(events) + 4, Runs: 2, Unfinished: 1, Granted: strings.Count(story, "consume"), Head: head}); err != nil || report != want {
			t.Errorf("%s, with late events: got %+v: %v", story, report, err)
		}
		for name, more := range map[string][]trace.Event{
			"the run again":        events,
			"a late event twice":   slices.Concat(late, late),
			"a fork":               after(last.Seq-1, last.Prev),
			"a gap":                after(last.Seq+1, last.Hash),
			"a link to other hash": after(last.Seq, last.Hash[:63]+"x"),
		} {
			if file, _ := export(slices.Concat(events, other, more)); !errors.Is(verify(file), trace.ErrInvalid) {
				t.Errorf("%s: %s went unnoticed", story, name)
			}
		}
	}
}

func TestResavedFilesVerify(t *testing.T) {
	file, _ := export(sample(t))
	resaved := "\ufeff"
	for line := range bytes.Lines(file) {
		var members map[string]any
		_ = json.Unmarshal(line, &members)
		sorted, _ := json.Marshal(members)
		resaved += strings.NewReplacer(`":`, `": `, "é", `\u00e9`, "1.5,", "1.50,").Replace(string(sorted)) + " \r\n\r\n"
	}
	if err := verify([]byte(resaved)); err != nil {
		t.Error(err)
	}
	events := func(file string) (all []trace.Event) {
		if _, err := trace.ReadAny(strings.NewReader(file), checkGrant, func(e trace.Event) { all = append(all, e) }); err != nil {
			t.Error(err)
		}
		return all
	}
	spaced := strings.ReplaceAll(string(file), `,"content":`, `, "content":`)
	for _, other := range []string{resaved, spaced} {
		if diff := cmp.Diff(events(string(file)), events(other)); diff != "" || other == string(file) {
			t.Errorf("it is not read as the clean file is:\n%s", diff)
		}
	}
	if err := verify(bytes.Replace(file, []byte(`"pay"`), []byte("\"pa\xeb\""), 1)); !strings.Contains(err.Error(), "the text is not UTF-8") {
		t.Error(err)
	}
	if err := verify(bytes.ReplaceAll(file, []byte("{"), []byte("{\n  "))); !strings.Contains(err.Error(), "line 1: an export has one event a line") {
		t.Error(err)
	}
	if err := verify(bytes.ReplaceAll(file, []byte(`"v":1`), []byte(`"v":2,"new":1`))); !strings.Contains(err.Error(), "line 1: format version 2") {
		t.Error(err)
	}
	if err := verify([]byte("\xff\xfe{\x00}\x00")); !strings.Contains(err.Error(), "line 1: the text is not UTF-8") {
		t.Error(err)
	}
}

func TestSummaryOutcome(t *testing.T) {
	for story, want := range map[string]string{
		"": "", "deny refuse": "policy-denied", "allow open": "allowed", "open-held": "awaiting-approval",
		"open-held grant": "approved", "open-held grant discard": "awaiting-approval", "open-held close": "revoked",
		"allow open lease start": "running", "allow open lease start finish refuse": "completed",
	} {
		var s trace.Summary
		file, _ := export(run(t, story))
		for e, err := range trace.Read(bytes.NewReader(file)) {
			if err != nil {
				t.Fatal(err)
			}
			s.Add(e)
		}
		if string(s.Outcome) != want || s.Events != len(strings.Fields(story)) {
			t.Errorf("%s: got %+v, want %s", story, s, want)
		}
	}
}

func FuzzVerify(f *testing.F) {
	file, _ := export(sample(f))
	f.Add(file)
	f.Fuzz(func(t *testing.T, file []byte) {
		if err := verify(file); err != nil && !errors.Is(err, trace.ErrInvalid) {
			t.Error(err)
		}
	})
}

// A line is either cut up or decoded, and a space after its first brace decides which.
func FuzzBothWaysOfReadingAgree(f *testing.F) {
	file, _ := export(sample(f))
	for line := range strings.Lines(string(file)) {
		f.Add(line)
		for _, change := range [][2]string{
			{`"v":1`, `"v":2`}, {`"seq":`, `"seq":0`}, {`"id":"`, `"id":"\u0041`}, {`"run":"`, "\"run\":\"\xff"}, {`05Z`, `05+01:00`},
			{`"data":{`, `"data":{"a":1,"a":1,`}, {`"data":{`, `"data":{},"data":{`}, {`"data":{`, `"data":{{`}, {`policy.decided`, `trace.end`},
		} {
			f.Add(strings.Replace(line, change[0], change[1], 1))
		}
	}
	f.Fuzz(func(t *testing.T, line string) {
		first := func(text string) (trace.Event, bool) {
			for e, err := range trace.Read(strings.NewReader(text)) {
				return e, err == nil
			}
			return trace.Event{}, false
		}
		got, read := first(line)
		want, decoded := first(strings.Replace(line, `{"v"`, `{ "v"`, 1))
		if strings.HasPrefix(line, `{"v"`) && (read != decoded || !cmp.Equal(got, want)) {
			t.Errorf("%q: got %+v, want %+v", line, got, want)
		}
	})
}
