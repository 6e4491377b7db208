package lens

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ailens/ailens/retrieval"
)

const numbers = `(\d+(?:\s*[,;–-]\s*\d+)*)`

var (
	// A citation is numbers, a name that is not a link's text, or an address.
	citation = regexp.MustCompile(`[\[【]\^?(?:(?i:sources?)[ =:]*)?` + numbers + `[\]】]|\((?i:sources?)[ =:]*` + numbers + `\)|` +
		`[\[【]([^\n\[\]【】]{2,80})[\]】](\()?|(https?://[^\s<>"')\]]*[\w/])`)
	number    = regexp.MustCompile(`\d+`)
	notProse  = regexp.MustCompile("(?s)```.*?```|`[^`\n]*`|\\[(sic|\\.\\.\\.)\\]")
	wordAtEnd = regexp.MustCompile(`\w*$`)
)

// strayCitations returns the numbers, names and addresses that an answer cites and
// the evidence does not have. What it quotes from the evidence is no citation.
func strayCitations(answer string, evidence []retrieval.Record) (stray []string) {
	answer = notProse.ReplaceAllString(answer, " ")
	for _, at := range citation.FindAllStringSubmatchIndex(answer, -1) {
		group := func(n int) string { return answer[max(at[2*n], 0):max(at[2*n+1], 0)] }
		cited, named, known := group(0), group(3)+group(5), true
		if named != "" {
			known = group(4) != "" || slices.ContainsFunc(evidence, func(r retrieval.Record) bool {
				return slices.Contains([]string{r.SourceID, r.SourceURL, r.Title}, named) || strings.Contains(r.Content, cited)
			})
		}
		for _, digits := range number.FindAllString(group(1)+group(2), -1) {
			n, _ := strconv.Atoi(digits)
			known = known && 1 <= n && n <= len(evidence)
		}
		if word := wordAtEnd.FindString(answer[max(0, at[0]-40):at[0]]); !known && word != "" { // as in a[0]
			known = slices.ContainsFunc(evidence, func(r retrieval.Record) bool { return strings.Contains(r.Content, word+cited) })
		}
		if !known && !slices.Contains(stray, cited) {
			stray = append(stray, cited)
		}
	}
	return stray
}
