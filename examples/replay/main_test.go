package main

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/model/modeltest"
	"github.com/ailens/ailens/trace"
)

func Example() {
	main()
	// Output:
	// challenge-claim by replay of scripted model: It assumes that heat removes caffeine. A measurement would settle it.
	// translate fails: the recorded trace has no answer to this prompt
}

func TestRecord(t *testing.T) {
	l, _ := lens.New(lens.Config{Model: modeltest.Says("It assumes that heat removes caffeine. A measurement would settle it.")})
	u, err := l.With(lens.Caller{Capture: time.Minute}).Understand(t.Context(), page, lens.Task{Command: lens.ChallengeClaim})
	var file bytes.Buffer
	if err == nil {
		err = trace.Export(&file, u.Run)
	}
	if err == nil && testenv.Recording() {
		err = os.WriteFile("recording.jsonl", file.Bytes(), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}
