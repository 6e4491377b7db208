// Package terms turns text into the terms that are indexed and searched.
//
// It takes no language setting and detects no language. Each word is treated
// according to its script alone, so it gives the same terms in a query as in
// any document.
package terms

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/arabic"
	"github.com/blevesearch/snowballstem/english"
	"github.com/blevesearch/snowballstem/russian"
	"github.com/blevesearch/snowballstem/tamil"
	"github.com/clipperhouse/uax29/v2/words"
	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// prefixMark starts a term that is only the first letters of a word. Those stand
// in for the stemmers that a script cannot choose between: German from Turkish,
// or Russian from Ukrainian. No word has the mark.
const prefixMark = "*"

// terminalColor is left in saved logs, where it would cling to the next word.
var terminalColor = regexp.MustCompile(`\x1b\[[0-9;]*[mK]`)

var syllable = regexp.MustCompile(`^[b-df-hj-np-tv-xz]*[aeiouy]+[b-df-hj-np-tv-xz]*$`)

// maxStemBytes keeps hashes and encoded data from the stemmers, which copy the
// word at every step.
const maxStemBytes = 64

// Tokens yields the words of text, by Unicode's word breaks, and short runs of
// characters where a script has no spaces. [Append] gives each one's terms.
func Tokens(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		text := text
		if strings.Contains(text, "\x1b[") {
			text = terminalColor.ReplaceAllString(text, "")
		}
		for text != "" {
			var spaced, run string
			spaced, run, text = cutUnspaced(text)
			for it := words.FromString(spaced); it.Next(); {
				if word := it.Value(); strings.ContainsFunc(word, isAlphanumeric) && !yield(word) {
					return
				}
			}
			if run != "" && !grams(run, yield) {
				return
			}
		}
	}
}

// A Term is a form of a word, with its weight in a query.
type Term struct {
	Text   string
	Weight float32
}

// Append adds the terms of a token to dst.
func Append(dst []Term, token string) []Term {
	first, _ := utf8.DecodeRuneInString(token)
	if isUnspaced(first) {
		return append(dst, Term{token, 1})
	}
	if strings.ContainsRune(token, nonJoiner) && unicode.Is(unicode.Arabic, first) {
		return appendPersian(dst, token)
	}
	word := normalize(token)
	if !strings.ContainsFunc(word, unicode.IsLetter) {
		return append(dst, Term{word, 1}) // 3.14 stays whole
	}
	// Unicode keeps l'eau, max_size and os.Open together; people search for
	// their parts.
	for part := range strings.FieldsFuncSeq(strings.TrimSuffix(word, "'s"), unicode.IsPunct) {
		dst = appendWord(dst, part)
	}
	return dst
}

// appendPersian adds the parts of a word that has non-joiners, and with less
// weight the whole, as some people type it.
func appendPersian(dst []Term, token string) []Term {
	parts := strings.FieldsFunc(token, func(r rune) bool { return r == nonJoiner })
	for _, part := range parts {
		dst = Append(dst, part)
	}
	for _, whole := range Append(nil, strings.Join(parts, "")) {
		dst = append(dst, Term{whole.Text, whole.Weight / 4})
	}
	return dst
}

func appendWord(dst []Term, word string) []Term {
	if len(word) > maxStemBytes {
		return append(dst, Term{word, 1})
	}
	bare := withoutAccents(word)
	letters := []rune(bare)
	if len(letters) == 0 {
		return dst
	}
	if bare != word && syllable.MatchString(bare) {
		// In a word of one syllable, as in Vietnamese, accents carry the meaning.
		return append(dst, Term{stem(word), 0.75}, Term{stem(bare), 0.25})
	}
	dst = append(dst, Term{stem(bare), 1})

	const prefixLetters, indicLetters = 5, 4
	switch {
	case strings.ContainsFunc(bare, unicode.IsDigit), unicode.In(letters[0], unicode.Arabic, unicode.Hebrew):
		// A code has no endings, and in these scripts a word starts with its particles.
	case isIndic(letters[0]):
		// Endings are vowel signs, which are marks.
		prefix := strings.TrimRightFunc(string(letters[:min(len(letters), indicLetters)]), unicode.IsMark)
		dst = append(dst, Term{prefixMark + prefix, 1})
	case len(letters) < prefixLetters:
	case unicode.In(letters[0], unicode.Latin, unicode.Cyrillic):
		// At full weight it would undo what the stemmer tells apart.
		dst = append(dst, Term{prefixMark + string(letters[:prefixLetters]), 0.5})
	default:
		dst = append(dst, Term{prefixMark + string(letters[:prefixLetters]), 1})
	}
	return dst
}

// Query returns the terms of a question with their weights. English function
// words count only if there is nothing else: sharing "the" with a question
// does not make a passage evidence.
func Query(text string) []Term {
	content := make([]Term, 0, 16)
	var function []string
	for token := range Tokens(text) {
		if isFunctionWord(token) {
			function = append(function, token)
		} else {
			content = Append(content, token)
		}
	}
	if len(content) == 0 {
		for _, token := range function {
			content = Append(content, token)
		}
	}
	slices.SortStableFunc(content, func(a, b Term) int { return strings.Compare(a.Text, b.Text) })
	merged := content[:0]
	for _, term := range content {
		if last := len(merged) - 1; last >= 0 && merged[last].Text == term.Text {
			merged[last].Weight += term.Weight
		} else {
			merged = append(merged, term)
		}
	}
	return merged
}

func stem(word string) string {
	var stemmer func(*snowballstem.Env) bool
	switch first, _ := utf8.DecodeRuneInString(word); {
	case unicode.Is(unicode.Latin, first):
		stemmer = english.Stem
	case unicode.Is(unicode.Cyrillic, first):
		stemmer = russian.Stem
	case unicode.Is(unicode.Arabic, first):
		stemmer = arabic.Stem
	case unicode.Is(unicode.Tamil, first):
		stemmer = tamil.Stem
	default:
		return word
	}
	env := snowballstem.NewEnv(word)
	stemmer(env)
	return env.Current()
}

// normalize removes the differences that a reader does not see or mean: case,
// width, ligatures, soft hyphens, vowel points and the script of digits.
func normalize(word string) string {
	if isASCII(word) {
		return strings.ToLower(word)
	}
	return strings.Map(func(r rune) rune {
		switch {
		case r == '’':
			return '\''
		case r == '\u0307': // left over from folding İ
			return -1
		case unicode.IsDigit(r):
			return asciiDigit(r)
		case isInvisible(r), unicode.Is(vowelPoints, r), r == tatweel:
			return -1
		}
		return r
	}, cases.Fold().String(norm.NFKC.String(word)))
}

// withoutAccents folds what people leave out or spell in two ways. It keeps
// the marks that Indic scripts write their vowels with.
func withoutAccents(word string) string {
	if isASCII(word) {
		return word
	}
	return strings.Map(func(r rune) rune {
		if plain, ok := plainLetters[r]; ok {
			return plain
		}
		if unicode.In(r, unicode.Latin, unicode.Greek) {
			r, _ = utf8.DecodeRuneInString(norm.NFD.String(string(r)))
		}
		if r >= '\u0300' && r <= '\u036f' { // an accent that no letter absorbed
			return -1
		}
		return r
	}, word)
}

// asciiDigit relies on Unicode encoding each script's digits in runs of ten.
func asciiDigit(r rune) rune {
	zero := r
	for unicode.IsDigit(zero - 1) {
		zero--
	}
	return '0' + (r-zero)%10
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }

func isIndic(r rune) bool { return r >= '\u0900' && r <= '\u0dff' } // Devanagari to Sinhala

func isInvisible(r rune) bool { return unicode.In(r, unicode.Cf, unicode.Variation_Selector) }

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII })
}
