package main

import "testing"

func TestBothEnginesFindThePassages(t *testing.T) {
	if figures, err := madeUpCorpus(3000, 50).measure(); err != nil || len(figures) != 6 {
		t.Errorf("got %v, %v", figures, err)
	}
}
