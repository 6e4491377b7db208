package main

import (
	"bytes"
	"encoding/json"
	"math"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ailens/ailens/internal/testenv"
)

func TestExploreRanksPublicData(t *testing.T) {
	for _, set := range []struct {
		name    string
		queries int
		least   float64
	}{{"scifact", 300, 0.68}, {"xquad-en", 1190, 0.96}, {"xquad-zh", 1190, 0.96}} {
		dir := "retrieval/" + set.name + "/"
		relevant := map[string]map[string]bool{}
		for line := range strings.Lines(string(testenv.Read(t, dir+"qrels.tsv"))) {
			if f := strings.Fields(line); relevant[f[0]] == nil {
				relevant[f[0]] = map[string]bool{f[1]: true}
			} else {
				relevant[f[0]][f[1]] = true
			}
		}
		// TestMain has put the command on the path.
		output, err := exec.CommandContext(t.Context(), "ailens", "explore", "--top", "10", "--json",
			"--corpus", testenv.Data(t, dir+"corpus.jsonl"), "--queries", testenv.Data(t, dir+"queries.jsonl")).Output()
		if err != nil {
			t.Fatal(err)
		}
		sum, rows := 0.0, 0
		for line := range bytes.Lines(output) {
			var row exploreRow
			if err := json.Unmarshal(line, &row); err != nil {
				t.Fatal(err)
			}
			sum, rows = sum+nDCG(row, relevant[row.Query]), rows+1
		}
		mean := sum / float64(rows)
		t.Logf("%s: nDCG@10 %.4f", set.name, mean)
		if rows != set.queries || !(mean >= set.least) {
			t.Errorf("%s: nDCG@10 is %.4f over %d queries, want %v", set.name, mean, rows, set.least)
		}
	}
}

// nDCG counts a source once, at its best rank.
func nDCG(row exploreRow, relevant map[string]bool) float64 {
	var gain, ideal float64
	for rank := range min(len(relevant), 10) {
		ideal += 1 / math.Log2(float64(rank+2))
	}
	for rank, record := range row.Evidence {
		if relevant[record.SourceID] {
			gain += 1 / math.Log2(float64(rank+2))
			delete(relevant, record.SourceID)
		}
	}
	return gain / ideal
}

func TestProgressWaitsDrawsAndClears(t *testing.T) {
	var screen strings.Builder
	bar := progress{w: &screen, next: time.Now().Add(time.Hour)}
	bar.show("reading", 1, 4)
	bar.clear()
	bar.next = time.Time{}
	bar.show("indexing", 2, 4)
	bar.clear()
	const line = "indexing  [============            ]  50%"
	if want := "\r" + line + "\r" + strings.Repeat(" ", len(line)) + "\r"; screen.String() != want {
		t.Errorf("got %q", screen.String())
	}
}
