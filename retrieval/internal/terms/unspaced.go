package terms

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

var (
	// Hangul has spaces, but its particles cling to the words they follow.
	syllabic   = []*unicode.RangeTable{unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul}
	alphabetic = []*unicode.RangeTable{unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan}
)

// isUnspaced reports whether r is a letter of a script whose words could only
// be found with a dictionary.
func isUnspaced(r rune) bool {
	const firstThai, kanaLengthMarks = '\u0e00', "ーｰﾞﾟ"
	return r >= firstThai && unicode.IsLetter(r) &&
		(unicode.In(r, syllabic...) || unicode.In(r, alphabetic...) || strings.ContainsRune(kanaLengthMarks, r))
}

// cutUnspaced slices text around its first run of unspaced letters.
func cutUnspaced(text string) (before, run, after string) {
	start := strings.IndexFunc(text, isUnspaced)
	if start < 0 {
		return text, "", ""
	}
	before, run = text[:start], text[start:]
	end := strings.IndexFunc(run, func(r rune) bool { return !isUnspaced(r) && !unicode.IsMark(r) && !isInvisible(r) })
	if end < 0 {
		return before, run, ""
	}
	return before, run[:end], run[end:]
}

// grams yields the overlapping pieces of a run: one and two characters where a
// character is a syllable, two and three where it is a letter with its marks.
func grams(run string, yield func(string) bool) bool {
	run = norm.NFKC.String(strings.Map(func(r rune) rune {
		if isInvisible(r) {
			return -1
		}
		return r
	}, run))
	var starts []int
	for i, r := range run {
		if i == 0 || !unicode.IsMark(r) {
			starts = append(starts, i)
		}
	}
	count := len(starts)
	starts = append(starts, len(run))
	for i := range count {
		shortest := 1
		if r, _ := utf8.DecodeRuneInString(run[starts[i]:]); count > 1 && unicode.In(r, alphabetic...) {
			shortest = 2
		}
		for end := i + shortest; end <= min(i+shortest+1, count); end++ {
			if !yield(run[starts[i]:starts[end]]) {
				return false
			}
		}
	}
	return true
}
