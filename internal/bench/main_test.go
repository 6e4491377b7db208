package main

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/internal/testenv/pgtest"
	"github.com/ailens/ailens/trace"
)

func TestMain(m *testing.M) {
	serveIfAsked()
	standInIfAsked()
	m.Run()
}

// A ratio means nothing unless both sides do the same job.
func TestSidesAgree(t *testing.T) {
	for _, c := range comparisons() {
		t.Run(c.name, func(t *testing.T) {
			if _, _, err := c.measure(1, 0); errors.Is(err, pgtest.ErrMissing) {
				testenv.Missing(t, err.Error())
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestCommandsAgree(t *testing.T) {
	for _, c := range commands {
		c.size = 500
		if _, _, err := c.measure(1); err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}

func TestTheUsualLedgerWritesOurEvents(t *testing.T) {
	store, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "lens.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	call := shape{calls: 1, words: 24, allowed: true}.generate()[0]
	l, err1 := newLens(store)
	usual, err2 := newUsualStack()
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	var ours, theirs []string
	res, err1 := l.Act(t.Context(), call)
	events, err2 := l.Events(t.Context(), res.Request)
	for _, e := range events {
		ours = append(ours, e.Type)
	}
	verdict, err3 := usual.check(call)
	err = runUsual(verdict, func(s usualStep) error {
		for _, line := range s.lines {
			var e trace.Event
			if err := json.Unmarshal(line, &e); err != nil {
				return err
			}
			theirs = append(theirs, e.Type)
		}
		return nil
	})
	if err := errors.Join(err, err1, err2, err3); err != nil || !slices.Equal(ours, theirs) {
		t.Errorf("we write %q, the peer %q: %v", ours, theirs, err)
	}
}
