package main

import (
	"context"
	"errors"
	"strconv"
)

// checkComparisons go from a model's bytes to a decision and a digest.
func checkComparisons() (list []comparison) {
	for _, s := range []shape{
		{name: "300 B", calls: 4096, words: 24},
		{name: "a 30 KB string", calls: 128, words: 5500},
		{name: "30 KB of records", calls: 128, words: 4, lines: 700},
	} {
		list = append(list, comparison{name: "Check, " + s.name, peer: "the usual stack", inputs: s.calls, setup: func(string) (side, side, error) {
			calls := s.generate()
			l, err1 := newLens(nil)
			usual, err2 := newUsualStack()
			ours := func(i int) (string, error) {
				verdicts, err := l.Check(context.Background(), calls[i%len(calls)])
				v := verdicts[0]
				return v.Decision.Class.String() + v.Decision.Reasons[0] + strconv.Itoa(len(v.Effect.Args)), err
			}
			theirs := func(i int) (string, error) {
				v, err := usual.check(calls[i%len(calls)])
				return v.class + v.reasons[0].(string) + strconv.Itoa(len(v.canonical)), err
			}
			return ours, theirs, errors.Join(err1, err2)
		}})
	}
	return list
}
