package main

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ailens/ailens/retrieval"
)

// A corpus is passages to index and what to ask of them.
type corpus struct {
	name    string
	docs    []retrieval.Document
	queries []querySet
}

type querySet struct {
	name    string
	queries []query
}

type query struct {
	text    string
	answers func(id string) bool
}

// madeUpCorpus asks for each passage with some of its own words.
func madeUpCorpus(passages, queries int) corpus {
	r := rand.New(rand.NewPCG(1, 2))
	docs, rank := generateCorpus(r, passages)
	c := corpus{name: "Made-up text", docs: docs}
	for _, kind := range []struct {
		name         string
		words, avoid int // how many words, and how many of the commonest are not used
	}{
		{"8 words as they come", 8, 0},
		{"4 uncommon words", 4, 100},
		{"3 rare words", 3, 1000},
	} {
		set := querySet{name: kind.name}
		for range queries {
			doc := docs[r.IntN(len(docs))]
			words := strings.Fields(strings.ReplaceAll(strings.ToLower(doc.Text), ".", ""))
			words = slices.DeleteFunc(words, func(word string) bool { return rank[word] < kind.avoid })
			r.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
			text := strings.Join(words[:min(kind.words, len(words))], " ")
			set.queries = append(set.queries, query{text, func(id string) bool { return id == doc.ID }})
		}
		c.queries = append(c.queries, set)
	}
	return c
}

// sciFactCorpus draws passages of three sentences from SciFact's abstracts, and
// asks its claims. A passage with a sentence of the right abstract answers one.
func sciFactCorpus(dir string, passages int) (corpus, error) {
	abstractLines, err1 := os.ReadFile(filepath.Join(dir, "corpus.jsonl"))
	claimLines, err2 := os.ReadFile(filepath.Join(dir, "queries.jsonl"))
	judgments, err3 := os.ReadFile(filepath.Join(dir, "qrels.tsv"))
	if err := errors.Join(err1, err2, err3); err != nil {
		return corpus{}, err
	}
	abstracts, _ := retrieval.ParseJSONLines("", abstractLines)
	claims, _ := retrieval.ParseJSONLines("", claimLines)

	r := rand.New(rand.NewPCG(1, 2))
	c, sources := corpus{name: "SciFact text"}, map[string][]string{}
	for i := range passages {
		doc := retrieval.Document{ID: strconv.Itoa(i)}
		for range 3 {
			from := abstracts[r.IntN(len(abstracts))]
			sentences := strings.Split(from.Text, ". ")
			doc.Text += sentences[r.IntN(len(sentences))] + ". "
			sources[doc.ID] = append(sources[doc.ID], from.ID)
		}
		c.docs = append(c.docs, doc)
	}
	set := querySet{name: "its claims"}
	for _, claim := range claims {
		set.queries = append(set.queries, query{claim.Text, func(id string) bool {
			return slices.ContainsFunc(sources[id], func(abstract string) bool {
				return strings.Contains(string(judgments), "\n"+claim.ID+"\t"+abstract+"\t")
			})
		}})
	}
	c.queries = []querySet{set}
	return c, nil
}

// generateCorpus writes passages of 40 to 120 words with Zipf's frequencies:
// English function words, then made-up ones. It returns each word's rank too.
func generateCorpus(r *rand.Rand, passages int) ([]retrieval.Document, map[string]int) {
	vocabulary := strings.Fields("the of and to a in is that for it as was with be by on not this are or at an but they")
	rank := map[string]int{}
	for i, word := range vocabulary {
		rank[word] = i
	}
	const consonants, vowels = "bcdfghklmnprstvw", "aeiou"
	endings := []string{"", "", "", "n", "r", "s", "ed", "ing", "tion", "ly"}
	for len(vocabulary) < passages {
		var word []byte
		for range 2 + r.IntN(2) {
			word = append(word, consonants[r.IntN(len(consonants))], vowels[r.IntN(len(vowels))])
		}
		word = append(word, endings[r.IntN(len(endings))]...)
		if _, taken := rank[string(word)]; !taken {
			rank[string(word)] = len(vocabulary)
			vocabulary = append(vocabulary, string(word))
		}
	}
	zipf := rand.NewZipf(r, 1.07, 2, uint64(len(vocabulary)-1))
	docs := make([]retrieval.Document, passages)
	for i := range docs {
		words := make([]string, 40+r.IntN(81))
		for j := range words {
			switch words[j] = vocabulary[zipf.Uint64()]; j % 16 {
			case 0:
				words[j] = strings.ToUpper(words[j][:1]) + words[j][1:]
			case 15:
				words[j] += "."
			}
		}
		docs[i] = retrieval.Document{ID: strconv.Itoa(i), Text: strings.Join(words, " ")}
	}
	return docs, rank
}
