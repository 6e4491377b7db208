package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/assistant"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/lens/model/modeltest"
)

// assistantComparisons time a turn with one allowed call and a scripted model that
// answers at once, beside that call by itself.
func assistantComparisons() (list []comparison) {
	for _, n := range []int{10, 1000} {
		list = append(list, comparison{name: fmt.Sprintf("assistant turn, %d tools", n), peer: "its one call alone", setup: func(dir string) (side, side, error) {
			ctx := context.Background()
			store, err := sqlite.Open(ctx, filepath.Join(dir, "lens.db"))
			if err != nil {
				return nil, nil, err
			}
			l, err := newLens(store)
			for i := tools; i < n && err == nil; i++ {
				err = l.Add(lens.Tool{Name: toolName(i), Description: fmt.Sprint("Works on records of kind ", i), InputSchema: []byte(schema)})
			}
			calls := shape{calls: 64, words: 24, allowed: true}.generate()
			ours := func(i int) (string, error) {
				var call struct{ Name string }
				err := json.Unmarshal(calls[i%len(calls)], &call)
				l.UseModel(&modeltest.Script{Answer: func(job model.Job) (string, error) {
					if job.Schema != nil {
						return fmt.Sprintf(`{"calls":[%s]}`, bytes.ReplaceAll(calls[i%len(calls)], []byte(" "), []byte("_"))), nil
					}
					return output, nil
				}})
				reply, failed := assistant.New(l, nil).Ask(ctx, assistant.NewConversation(), "Please use "+call.Name, nil)
				return reply.Text, errors.Join(err, failed)
			}
			alone := func(i int) (string, error) {
				res, err := l.Act(ctx, calls[i%len(calls)])
				return string(res.Output), err
			}
			return ours, alone, err
		}})
	}
	return list
}
