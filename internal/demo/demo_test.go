package demo_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/internal/demo"
	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/lens/model/modeltest"
	"github.com/ailens/ailens/trace"
)

func script(last string) *modeltest.Script {
	return modeltest.Says(
		"That a model has finished answering does not make its answer right.",
		"It checks a call's size, syntax, tool, scope and arguments [2], since mere text proves nothing [1].",
		last)
}

func play(t *testing.T, s demo.Scenario) (steps string, export []byte, err error) {
	store, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "lens.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	s.Store, s.Report = store, func(step demo.Step) { steps += step.Name + " " }
	export, err = s.Run(t.Context())
	return steps, export, err
}

func TestRecord(t *testing.T) {
	_, export, err := play(t, demo.Scenario{Model: script("LENS_GOLDEN_OK"), Caller: lens.Caller{Capture: time.Hour}})
	if err == nil && testenv.Recording() {
		err = os.WriteFile("recording.jsonl", export, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestReplayedAndLive(t *testing.T) {
	server := httptest.NewServer(script("LENS_GOLDEN_OK"))
	defer server.Close()
	live, _ := model.OpenAI(server.URL, nil)
	recorded, err := demo.Recorded()
	if err != nil {
		t.Fatal(err)
	}
	for _, w := range []model.Worker{recorded, live} {
		steps, export, err := play(t, demo.Scenario{Model: w})
		want := "select model understand explore explore explore govern govern proposed held approved run replay mutation trace "
		if err != nil || steps != want || bytes.Contains(export, []byte("GOLDEN")) || bytes.Contains(export, []byte("promise")) {
			t.Fatalf("%s: %v", steps, err)
		}
		if diff := cmp.Diff([]string{
			"understand: intent result runtime trace",
			"explore: evidence intent result runtime trace",
			"govern: decision evidence intent policy result trace",
			"act: authority decision execution intent policy result runtime trace",
		}, sections(t, export)); diff != "" {
			t.Error(diff)
		}
	}
}

func sections(t *testing.T, export []byte) (list []string) {
	var runs [][]trace.Event
	for e, err := range trace.Read(bytes.NewReader(export)) {
		if err != nil {
			t.Fatal(err)
		} else if e.Seq == 1 {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], e)
	}
	for _, run := range runs {
		var view struct {
			Mode     string
			Sections map[string]any
		}
		text, _ := json.Marshal(lens.Inspect(run))
		_ = json.Unmarshal(text, &view)
		list = append(list, view.Mode+": "+strings.Join(slices.Sorted(maps.Keys(view.Sections)), " "))
	}
	return list
}

func TestNoSuccessIsClaimed(t *testing.T) {
	steps, export, err := play(t, demo.Scenario{})
	if !errors.Is(err, authority.ErrWorkerUnavailable) || strings.Contains(steps, "run") || bytes.Count(export, []byte(`"worker-unavailable"`)) != 2 {
		t.Errorf("with no worker: %s: %v", steps, err)
	}
	if _, _, err := play(t, demo.Scenario{Model: script("I would rather not.")}); !errors.Is(err, demo.ErrFailed) {
		t.Errorf("with a wrong answer: %v", err)
	}
}
