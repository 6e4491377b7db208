package trace_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ailens/ailens/trace"
)

func TestContentIsKeptOnlyWhileCaptured(t *testing.T) {
	r := trace.Run{ID: "r", CaptureUntil: later}
	draft := trace.Draft{Type: trace.PromptStarted, Time: now, Data: trace.PromptStart{InputChars: 3}, Content: trace.Text("a\xffb")}
	during, _ := r.Append(draft)
	draft.Time = later
	after, _ := r.Append(draft)
	if got := fmt.Sprintf("%s %s, %s %s", during.Data, during.Content, after.Data, string(after.Content)); got !=
		`{"capture":true,"inputChars":3} "a`+"\ufffd"+`b", {"capture":false,"inputChars":3} ` {
		t.Error(got)
	}
}

func TestWhatCannotBeRecorded(t *testing.T) {
	r, large := trace.Run{ID: "r", CaptureUntil: later}, strings.Repeat("a", 16<<20)
	for says, d := range map[string]trace.Draft{
		"data of note: json": {Data: make(chan int)}, "content of note": {Content: make(chan int)}, "over the limit": {Data: large},
	} {
		d.Type, d.Time = "note", now
		if _, err := r.Append(d); err == nil || !strings.Contains(err.Error(), says) || r.Seq != 0 {
			t.Errorf("got %v at event %d, want %q", err, r.Seq, says)
		}
	}
	if e, err := r.Append(trace.Draft{Type: "note", Time: now, Content: large}); string(e.Content) != `{"bytes":16777218,"omitted":"too-large"}` {
		t.Errorf("large content becomes %.80s: %v", e.Content, err)
	}
}

func TestRecordReachesTheRunOfItsContext(t *testing.T) {
	var got []trace.Draft
	inside := trace.WithRecorder(t.Context(), func(d trace.Draft) { got = append(got, d) })
	trace.Record(t.Context(), trace.Draft{Type: "outside"})
	trace.Record(inside, trace.Draft{Type: "inside"})
	if len(got) != 1 || got[0].Type != "inside" || got[0].Time.IsZero() || !trace.Recording(inside) || trace.Recording(t.Context()) {
		t.Errorf("recorded %v", got)
	}
}

func TestLogLeavesOutContentAndChunks(t *testing.T) {
	var out bytes.Buffer
	log, r := trace.Log(slog.New(slog.NewTextHandler(&out, nil))), trace.Run{ID: "r", CaptureUntil: later}
	for _, kind := range []string{trace.ProposalReceived, trace.PromptChunk} {
		e, _ := r.Append(trace.Draft{Type: kind, Time: now, Data: trace.Proposal{Bytes: 6}, Content: "secret"})
		log(e)
	}
	if !strings.HasSuffix(out.String(), "msg=proposal.received run=r seq=1 data=map[bytes:6]\n") {
		t.Error(out.String())
	}
}

func TestOutcomeOf(t *testing.T) {
	for err, want := range map[error]string{nil: "completed", fmt.Errorf("model: %w", context.Canceled): "aborted", errors.New("no"): "failed"} {
		if got := trace.OutcomeOf(err); got != want {
			t.Errorf("%v: got %s, want %s", err, got, want)
		}
	}
}

func TestWhatConfersARightIsJudged(t *testing.T) {
	for name, step := range steps {
		if kind, _ := step(trace.Grant{}); trace.Judged(kind) == (kind == trace.CallRefused) {
			t.Errorf("%s: judged is %t", name, trace.Judged(kind))
		}
	}
}

func TestIDsSortByTimeWithinAMillisecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ids []string
		for range 2500 {
			time.Sleep(time.Microsecond)
			ids = append(ids, trace.NewID())
		}
		if !slices.IsSorted(ids) {
			t.Error("IDs made a microsecond apart are out of order")
		}
		if a, b := trace.NewID(), trace.NewID(); a == b {
			t.Errorf("two IDs made at one instant are both %s", a)
		}
	})
}
