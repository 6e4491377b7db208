package trace_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/ailens/ailens/trace"
)

func TestReadAnyVerifiesAnExport(t *testing.T) {
	var file bytes.Buffer
	if err := trace.Export(&file, sample(t)); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{file.String(): true, strings.Replace(file.String(), "ada", "eve", 1): false} {
		var s trace.Summary
		if verified, err := trace.ReadAny(strings.NewReader(text), checkGrant, s.Add); verified != want || (err == nil) != want || want && s.Events != 11 {
			t.Errorf("%d events, verified: %t: %v", s.Events, verified, err)
		}
	}
}

func TestSummaryOfAPanelsArray(t *testing.T) {
	const (
		session = `{"type":"session.create.started"},{"type":"session.create.finished","detail":{"durationMs":5}},`
		prompt  = `{"type":"prompt.started"},{"type":"prompt.chunk","data":{"elapsedMs":7}},{"type":"prompt.chunk","data":{"elapsedMs":8}},`
	)
	for events, want := range map[string]string{
		``:                           `"events":0,"outcome":null,"sessionCreateMs":null`,
		`{"type":"note","at":61000}`: `"started":"1970-01-01T00:01:01Z"`,
		session + prompt + `{"type":"prompt.finished","data":{"outcome":"aborted","totalMs":9}}`: `"aborted","sessionCreateMs":5,"firstChunkMs":7,"totalPromptMs":9`,
		prompt + `{"type":"prompt.finished","data":{"totalMs":"slow","outcome":"failed"}}`:       `"failed","sessionCreateMs":null,"firstChunkMs":7,"totalPromptMs":null`,
		prompt + `{"type":"prompt.started"}`:                                                     `"running","sessionCreateMs":null,"firstChunkMs":null`,
		session + `{"type":"session.create.failed"}`:                                             `"failed","sessionCreateMs":null`,
		session + prompt + `{"type":"trace.cleared"}`:                                            `"events":1,"outcome":null,"sessionCreateMs":null,"firstChunkMs":null`,
		`{"type":"admission.refused","data":{"tool":"pay"}}`:                                     `"tool":"pay","outcome":"not-admitted"`,
		`{"type":"run.finished","data":{"outcome":"completed"}}`:                                 `"outcome":"completed"`,
	} {
		var s trace.Summary
		verified, err := trace.ReadAny(strings.NewReader("\ufeff\r\n["+events+"]\n"), nil, s.Add)
		if got, _ := json.Marshal(s); verified || err != nil || !strings.Contains(string(got), want) {
			t.Errorf("%s: got %s, verified: %t: %v", events, got, verified, err)
		}
	}
}

func TestMalformedArrays(t *testing.T) {
	for text, says := range map[string]string{
		`[{"type":"a"},{}]`: `event 2: it has no "type"`, `[{"type":"a","at":-1}]`: "not milliseconds", `[{"type":"a"}`: "event 2", `[] []`: "more follows",
	} {
		if _, err := trace.ReadAny(strings.NewReader(text), nil, func(trace.Event) {}); !errors.Is(err, trace.ErrInvalid) || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want %q", text, err, says)
		}
	}
}

func TestVerifySaysWhyNotAnArray(t *testing.T) {
	_, err := trace.Verify(strings.NewReader("[\n{\"type\":\"a\"}\n]"), trace.VerifyOptions{})
	if !errors.Is(err, trace.ErrInvalid) || !strings.Contains(err.Error(), "line 1: a JSON array has no hashes") {
		t.Error(err)
	}
}
