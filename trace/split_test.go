package trace

import (
	"bytes"
	"encoding/json/v2"
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Whatever the fast path takes, the decoder must read alike, or both must refuse.
func TestSplittingAgreesWithDecoding(t *testing.T) {
	run, last := NewRun(), new(stamp)
	for range 2 { // the first has no prev
		written, err := run.Append(Draft{Type: "note", Data: map[string]any{"a": `","prev":"`, "b": map[string]int{"data": 1}}})
		line := bytes.TrimSpace(written.AppendLine(nil))
		if _, _, ok := splitLine(line, last); err != nil || !ok {
			t.Fatalf("the fast path does not take %s: %v", line, err)
		}
		for i := range line {
			for _, with := range []string{"", `"`, `\`, "{", "}", ",", " ", "0", "-", "b", "\xff", `\u0061`} {
				for _, cut := range []int{0, 1} {
					changed := slices.Concat(line[:i], []byte(with), line[i+cut:])
					got, body, ok := splitLine(changed, last)
					if !ok {
						continue
					}
					var want Event
					err := json.Unmarshal(changed, &want, json.RejectUnknownMembers(true))
					if err != nil && got.checkData() != nil {
						continue
					}
					if err != nil || !cmp.Equal(got, want) || !bytes.Equal(body, want.appendBody(nil)) {
						t.Fatalf("%s: %v\n%s", changed, err, cmp.Diff(want, got))
					}
				}
			}
		}
	}
}

func TestDataThatIsNotJSONIsRefusedWhateverItsHash(t *testing.T) {
	for _, kind := range []string{"note", PolicyDecided, RequestJoined, CallRefused} {
		for _, data := range []string{`{"a"}`, `{"class":"deny","class":"allow"}`, `{},"more":{}`, "{\"a\":\"\xff\"}"} {
			run := NewRun()
			e, _ := run.Append(Draft{Type: kind})
			e.Data = []byte(data)
			e.Hash = e.sum()
			var file bytes.Buffer
			if err := Export(&file, []Event{e}); err != nil {
				t.Fatal(err)
			}
			_, verifying := Verify(bytes.NewReader(file.Bytes()), VerifyOptions{})
			_, taking := ReadAny(bytes.NewReader(file.Bytes()), nil, func(Event) { t.Errorf("%s with %s is passed on", kind, data) })
			var reading error
			for _, reading = range Read(&file) {
				break
			}
			if !errors.Is(verifying, ErrInvalid) || !errors.Is(taking, ErrInvalid) || !errors.Is(reading, ErrInvalid) {
				t.Errorf("%s with %s: %v; %v; %v", kind, data, verifying, taking, reading)
			}
		}
	}
}

func TestEventsOutliveTheReadersBuffer(t *testing.T) {
	run, written := NewRun(), make([]Event, 1000)
	for i := range written {
		written[i], _ = run.Append(Draft{Type: "note", Data: map[string]int{"n": i}})
	}
	var file bytes.Buffer
	var taken, read []Event
	err := Export(&file, written)
	_, failed := ReadAny(bytes.NewReader(file.Bytes()), nil, func(e Event) { taken = append(taken, e) })
	for e, bad := range Read(&file) {
		read, err = append(read, e), errors.Join(err, bad)
	}
	if err := errors.Join(err, failed); err != nil || !cmp.Equal(taken, written) || !cmp.Equal(read, written) {
		t.Errorf("the events have changed: %v", err)
	}
}
