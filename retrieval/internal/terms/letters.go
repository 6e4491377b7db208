package terms

import (
	"strings"
	"unicode"
)

// tatweel only stretches an Arabic word.
const tatweel = '\u0640'

// nonJoiner stands between a Persian word and its prefix or ending.
const nonJoiner = '\u200c'

// vowelPoints are optional in Hebrew and Arabic, and usually left out.
var vowelPoints = &unicode.RangeTable{R16: []unicode.Range16{
	{Lo: 0x0591, Hi: 0x05bd, Stride: 1},
	{Lo: 0x05bf, Hi: 0x05c7, Stride: 1},
	{Lo: 0x064b, Hi: 0x065f, Stride: 1},
	{Lo: 0x0670, Hi: 0x0670, Stride: 1},
}}

// plainLetters holds the folds that Unicode's decompositions do not give.
var plainLetters = map[rune]rune{
	'ı': 'i', 'ł': 'l', 'đ': 'd', 'ø': 'o',
	'ё':      'е',
	'\u06cc': '\u064a', '\u06a9': '\u0643', // Persian yeh and kaf
	'\u093c': -1,       // the Devanagari nukta
	'\u0901': '\u0902', // two signs for one nasal sound
}

var functionWords = func() map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(`a an the and or but if of in on at to by for from with as into
		is are was were be been do does did has have had it its this that these there their they i
		what what's which who whom when where why how`) {
		set[word] = true
	}
	return set
}()

// isFunctionWord spares words in capitals, such as WHO and IT.
func isFunctionWord(token string) bool {
	return functionWords[normalize(token)] && (len(token) == 1 || token != strings.ToUpper(token))
}
