package main

import (
	"errors"
	"testing"

	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/internal/testenv/pgtest"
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
