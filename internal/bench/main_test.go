package main

import "testing"

func TestMain(m *testing.M) {
	serveIfAsked()
	standInIfAsked()
	m.Run()
}

// A ratio means nothing unless both sides do the same job.
func TestSidesAgree(t *testing.T) {
	for _, c := range comparisons() {
		if _, _, err := c.measure(1, 0); err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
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
