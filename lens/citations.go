package lens

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ailens/ailens/retrieval"
)

const (
	sourceWord = `(?:sources?[ =:]*)`
	numberList = `\d+(?:(?:[ ,;&–-]|and)+` + sourceWord + `?\d+)*`
	linkTarget = `\(((?:[^\s()]|\([^\s()]*\))+)(?: "[^"\n]*")?\)`
)

var (
	// A citation is a label in brackets, which may be a link's; "(source 1)"; or an address.
	citation = regexp.MustCompile(`(?i)([\[【]([^\n\[\]【】]*)[\]】])(?:` + linkTarget + `)?` +
		`|(\((` + sourceWord + numberList + `)\))` +
		`|((?:https?|file)://[^\s<>"')\]]*[\w/])`)
	onlyNumbers = regexp.MustCompile(`(?i)^\^?` + sourceWord + `?` + numberList + `$`)
	number      = regexp.MustCompile(`\d+`)
	notProse    = regexp.MustCompile("(?s)```.*?```|`[^`\n]*`|\\[(sic|\\.\\.\\.)\\]")
	nameGoesOn  = regexp.MustCompile(`^[.-]?\w`)
	wordAtEnd   = regexp.MustCompile(`\w*$`)
)

// strayCitations returns the numbers, names and addresses that an answer cites and
// the evidence does not have. What it quotes from the evidence is no citation.
func strayCitations(answer string, evidence []retrieval.Record) (stray []string) {
	flagged := map[string]bool{}
	flag := func(cited string) {
		if !flagged[cited] {
			flagged[cited], stray = true, append(stray, cited)
		}
	}
	quoted := func(text string) bool {
		return slices.ContainsFunc(evidence, func(r retrieval.Record) bool { return strings.Contains(r.Content, text) })
	}
	quotedAddress := func(address string) bool { // and not just as the start of another
		return slices.ContainsFunc(evidence, func(r retrieval.Record) bool {
			return slices.ContainsFunc(strings.Split(r.Content, address)[1:], func(after string) bool {
				return strings.HasSuffix(address, "/") || !nameGoesOn.MatchString(after)
			})
		})
	}
	named := func(name string) bool {
		return slices.ContainsFunc(evidence, func(r retrieval.Record) bool {
			return slices.Contains([]string{r.SourceID, r.SourceURL, r.Title, r.Section}, name)
		})
	}
	unlisted := func(digits string) bool {
		n, _ := strconv.Atoi(digits)
		return n < 1 || n > len(evidence)
	}

	answer = notProse.ReplaceAllString(answer, " ")
	for _, at := range citation.FindAllStringSubmatchIndex(answer, -1) {
		group := func(n int) string { return answer[max(at[2*n], 0):max(at[2*n+1], 0)] }
		cited, label, address := group(1)+group(4), group(2)+group(5), group(3)+group(6)
		if onlyNumbers.MatchString(label) {
			word := wordAtEnd.FindString(answer[max(0, at[0]-40):at[0]]) // as in a[0]
			if slices.ContainsFunc(number.FindAllString(label, -1), unlisted) && (word == "" || !quoted(word+cited)) {
				flag(cited)
			}
		} else if address == "" && utf8.RuneCountInString(label) > 1 && !named(label) && !quoted(cited) {
			flag(cited)
		}
		if page, _, _ := strings.Cut(address, "#"); page != "" && !named(address) && !named(page) && !quotedAddress(page) {
			flag(address)
		}
	}
	return stray
}
