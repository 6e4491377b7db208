package retrieval

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/arabic"
	"github.com/blevesearch/snowballstem/english"
	"github.com/blevesearch/snowballstem/russian"
	"github.com/blevesearch/snowballstem/tamil"
	"golang.org/x/text/unicode/norm"
)

// A reference is the plain method that our ranking must equal in every language:
// BM25 over stems chosen by script, and over pairs of characters where a script
// has no spaces. It shares no code with the index.
type reference struct {
	counts  map[string]map[int]float64 // by term, then by text
	lengths []float64
	total   float64
}

const unspaced = `\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}`

var (
	referenceWord = regexp.MustCompile(`([` + unspaced + `]+)|[^` + unspaced + `\pP\pS\pZ\pC]+`)
	stemmers      = map[*unicode.RangeTable]func(*snowballstem.Env) bool{
		unicode.Latin: english.Stem, unicode.Cyrillic: russian.Stem, unicode.Arabic: arabic.Stem, unicode.Tamil: tamil.Stem,
	}
)

func referenceTerms(text string) (terms []string) {
	for _, match := range referenceWord.FindAllStringSubmatch(strings.ToLower(norm.NFKC.String(text)), -1) {
		letters := []rune(match[0])
		if match[1] != "" && len(letters) > 1 {
			for i := range len(letters) - 1 {
				terms = append(terms, string(letters[i:i+2]))
			}
			continue
		}
		word := snowballstem.NewEnv(match[0])
		for script, stem := range stemmers {
			if unicode.Is(script, letters[0]) {
				stem(word)
			}
		}
		terms = append(terms, word.Current())
	}
	return terms
}

func newReference(texts []string) *reference {
	r := &reference{counts: map[string]map[int]float64{}}
	for i, text := range texts {
		terms := referenceTerms(text)
		for _, term := range terms {
			if r.counts[term] == nil {
				r.counts[term] = map[int]float64{}
			}
			r.counts[term][i]++
		}
		r.lengths, r.total = append(r.lengths, float64(len(terms))), r.total+float64(len(terms))
	}
	return r
}

// search returns the numbers of the best ten texts.
func (r *reference) search(query string) (best []int) {
	scores, n := make([]float64, len(r.lengths)), float64(len(r.lengths))
	for _, term := range referenceTerms(query) {
		holders := float64(len(r.counts[term]))
		idf := math.Log(1 + (n-holders+0.5)/(holders+0.5))
		for i, count := range r.counts[term] {
			scores[i] += idf * count * 2.2 / (count + 1.2*(0.25+0.75*r.lengths[i]*n/r.total))
		}
	}
	for i, score := range scores {
		if score > 0 {
			best = append(best, i)
		}
	}
	slices.SortStableFunc(best, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	return best[:min(10, len(best))]
}

// gain is the nDCG of a ranking for a question with one answer.
func gain[T comparable](ranking []T, answer T) float64 {
	if rank := slices.Index(ranking, answer); rank >= 0 {
		return 1 / math.Log2(float64(rank+2))
	}
	return 0
}
