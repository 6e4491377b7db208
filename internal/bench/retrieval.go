package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/blevesearch/bleve/v2"
	"github.com/blevesearch/bleve/v2/analysis/lang/en"
	"github.com/blevesearch/bleve/v2/index/scorch"

	"github.com/ailens/ailens/retrieval"
)

// A searcher returns the ids of the best ten passages.
type searcher func(query string) ([]string, error)

// A figure is one measure of both sides; less is better.
type figure struct {
	name, peer, unit string
	ours, theirs     float64
}

func printRetrieval() {
	const passages = 100_000
	corpora := []corpus{madeUpCorpus(passages, 1000)}
	if dir := os.Getenv("AILENS_TESTDATA"); dir != "" {
		c, err := sciFactCorpus(filepath.Join(dir, "retrieval", "scifact"), passages)
		if err != nil {
			log.Fatal(err)
		}
		corpora = append(corpora, c)
	}
	for _, c := range corpora {
		figures, err := c.measure()
		if err != nil {
			log.Fatalf("%s: %v", c.name, err)
		}
		for _, f := range figures {
			fmt.Printf("%-36s %-28s %9.1f %-2s %9.1f %-2s %6.1fx\n", c.name+", "+f.name, f.peer, f.ours, f.unit, f.theirs, f.unit, f.theirs/f.ours)
		}
	}
}

// measure does not fit a comparison: a build happens once, memory is no time,
// and two engines may rank differently and both be right.
func (c corpus) measure() ([]figure, error) {
	const peer = "bleve, scorch in memory"
	sides, err := medianBuild(
		func() (searcher, error) { return buildOurs(c.docs) },
		func() (searcher, error) { return buildBleve(c.docs, false) },
		// Our index shares the caller's strings, and bleve can only quote a copy.
		func() (searcher, error) { return buildBleve(c.docs, true) },
	)
	if err != nil {
		return nil, err
	}
	ours, theirs, storing := sides[0], sides[1], sides[2]
	var text float64
	for _, doc := range c.docs {
		ours.megabytes += float64(len(doc.ID)) / 1e6 // bleve's index has its own copy
		text += float64(len(doc.Text)) / 1e6
	}
	figures := []figure{
		{"build", peer, "s", ours.seconds, theirs.seconds},
		{"index memory", peer, "MB", ours.megabytes, theirs.megabytes},
		{"memory with the text", "bleve, storing it", "MB", ours.megabytes + text, storing.megabytes},
	}
	for _, set := range c.queries {
		medians, err := medianQuery(set.queries, ours.search, theirs.search)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", set.name, err)
		}
		figures = append(figures, figure{set.name, peer, "µs", medians[0], medians[1]})
	}
	return figures, nil
}

type built struct {
	search             searcher
	seconds, megabytes float64
}

// medianBuild builds each index three times, in turns.
func medianBuild(builders ...func() (searcher, error)) ([]built, error) {
	seconds, megabytes := make([][]float64, len(builders)), make([][]float64, len(builders))
	var sides []built
	var all []searcher // kept, so that none is freed while another is weighed
	for range 3 {
		sides = nil
		for i, build := range builders {
			before, start := liveMegabytes(), time.Now()
			search, err := build()
			if err != nil {
				return nil, err
			}
			seconds[i] = append(seconds[i], time.Since(start).Seconds())
			megabytes[i] = append(megabytes[i], liveMegabytes()-before)
			sides, all = append(sides, built{search, median(seconds[i]), median(megabytes[i])}), append(all, search)
		}
	}
	runtime.KeepAlive(all)
	return sides, nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func liveMegabytes() float64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc) / 1e6
}

func buildOurs(docs []retrieval.Document) (searcher, error) {
	index := retrieval.NewIndex(nil)
	excluded, err := index.Add(context.Background(), docs...)
	if len(excluded) > 0 {
		err = fmt.Errorf("the defaults excluded %v", excluded[0])
	}
	return func(query string) (ids []string, _ error) {
		for _, record := range index.Search(retrieval.Query{Text: query}).Evidence {
			ids = append(ids, record.SourceID)
		}
		return ids, nil
	}, err
}

// buildBleve turns off all that a BM25 search of one field does not need.
func buildBleve(docs []retrieval.Document, store bool) (searcher, error) {
	field := bleve.NewTextFieldMapping()
	field.Analyzer, field.Store = en.AnalyzerName, store
	field.IncludeInAll, field.IncludeTermVectors, field.DocValues = false, false, false
	mapping := bleve.NewIndexMapping()
	mapping.ScoringModel = "bm25"
	mapping.DefaultMapping = bleve.NewDocumentStaticMapping()
	mapping.DefaultMapping.AddFieldMappingsAt("text", field)
	index, err := bleve.NewUsing("", mapping, scorch.Name, scorch.Name, nil)
	if err != nil {
		return nil, err
	}
	// In memory, scorch never merges segments, and so does best with large ones.
	for chunk := range slices.Chunk(docs, 25_000) {
		batch := index.NewBatch()
		for _, doc := range chunk {
			err = errors.Join(err, batch.Index(doc.ID, map[string]string{"text": doc.Text}))
		}
		err = errors.Join(err, index.Batch(batch))
	}
	return func(query string) (ids []string, _ error) {
		match := bleve.NewMatchQuery(query)
		match.SetField("text")
		result, err := index.Search(bleve.NewSearchRequest(match))
		if err != nil {
			return nil, err
		}
		for _, hit := range result.Hits {
			ids = append(ids, hit.ID)
		}
		return ids, nil
	}, err
}

// medianQuery times each query once on each side, in microseconds. The sides
// take turns, and each must find an answer to most queries.
func medianQuery(queries []query, sides ...searcher) ([]float64, error) {
	times, found := make([][]float64, len(sides)), make([]int, len(sides))
	for turn := range slices.Chunk(queries, 100) {
		for side, search := range sides {
			runtime.GC()
			for _, q := range turn {
				start := time.Now()
				ids, err := search(q.text)
				times[side] = append(times[side], time.Since(start).Seconds()*1e6)
				if err != nil {
					return nil, err
				}
				if slices.ContainsFunc(ids, q.answers) {
					found[side]++
				}
			}
		}
	}
	var medians []float64
	for side := range sides {
		if found[side] < len(queries)/2 {
			return nil, fmt.Errorf("the sides answered %v of %d queries", found, len(queries))
		}
		medians = append(medians, median(times[side]))
	}
	return medians, nil
}
