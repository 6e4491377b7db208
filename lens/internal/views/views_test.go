package views_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens/internal/views"
	"github.com/ailens/ailens/trace"
)

func arguments(text string) []views.Field {
	return views.CardOf(authority.Request{Args: []byte(text)}).Arguments
}

func TestArgumentsKeepTheirTypesAndDigits(t *testing.T) {
	want := []views.Field{
		{Name: "", Kind: "json", Text: "{}"},
		{Name: "id", Kind: "json", Text: "9007199254740993"},
		{Name: "list", Kind: "array", Fields: []views.Field{{Name: "0", Kind: "string", Text: "null"}, {Name: "1", Kind: "json", Text: "null"}}},
	}
	if diff := cmp.Diff(want, arguments(`{"":{},"id":9007199254740993,"list":["null",null]}`)); diff != "" {
		t.Error(diff)
	}
}

func TestLargeArgumentsAreWhole(t *testing.T) {
	got := arguments(`{"a":[` + strings.Repeat("7,", 50_000) + `7],"z":"last"}`)
	if len(got) != 1 || strings.Count(got[0].Text, "7") != 50_001 || !strings.Contains(got[0].Text, "last") {
		t.Errorf("want all of it as one text, got %d fields", len(got))
	}
}

func TestARefusedCallIsListedWithItsActor(t *testing.T) {
	run := trace.NewRun()
	e, err := run.Append(trace.Draft{Type: trace.ProposalReceived, Data: trace.Proposal{Actor: "bot", Origin: "https://a.example"}})
	if row := views.RowOf([]trace.Event{e}); err != nil || row.Actor != "bot" || row.Origin != "https://a.example" {
		t.Errorf("got %+v, %v", row, err)
	}
}

func TestAChangedRunIsInvalid(t *testing.T) {
	run := trace.NewRun()
	e, err := run.Append(trace.Draft{Type: trace.ProposalReceived, Data: trace.Proposal{Bytes: 1}})
	if got := views.RunOf([]trace.Event{e}, nil).Verification; err != nil || got.Status != "consistent" {
		t.Fatal(got, err)
	}
	e.Data = []byte(`{"bytes":2}`)
	if got := views.RunOf([]trace.Event{e}, nil).Verification; got.Status != "invalid" {
		t.Error(got)
	}
}

func TestOnlyTimesByOneClockAreCompared(t *testing.T) {
	for _, c := range [][3]string{
		{`"at":1800000000000`, `"at":1800000000250`, "250"},
		{`"at":5`, `"at":255`, "250"},
		{`"at":5`, `"at":1800000000250`, "null"},
		{`"at":null`, `"at":1800000000250`, "null"},
		{`"at":1800000000000`, `"at":null`, "null"},
	} {
		var events []trace.Event
		file := `[{"type":"prompt.started",` + c[0] + `},{"type":"prompt.finished",` + c[1] + `}]`
		_, err := trace.ReadAny(strings.NewReader(file), nil, func(e trace.Event) { events = append(events, e) })
		run := views.RunOf(events, nil)
		if got, _ := json.Marshal([]*float64{run.DurationMs, run.Steps[1].OffsetMs}); err != nil || string(got) != "["+c[2]+","+c[2]+"]" {
			t.Errorf("%s: %s, %v", file, got, err)
		}
	}
}
