package trace

import (
	"bytes"
	"encoding/json/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Whatever the fast path takes, the decoder must take too, and read alike.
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
					if err := json.Unmarshal(changed, &want, json.RejectUnknownMembers(true)); err != nil || !cmp.Equal(got, want) || !bytes.Equal(body, want.appendBody(nil)) {
						t.Fatalf("%s: %v\n%s", changed, err, cmp.Diff(want, got))
					}
				}
			}
		}
	}
}
