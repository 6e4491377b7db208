// Explore finds the evidence for a question in a folder of notes, as it would be
// given to a hosted model: within a budget, and with nothing private.
//
//	go run ./examples/explore how long do refunds take
package main

import (
	"context"
	"embed"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/ailens/ailens/retrieval"
)

//go:embed handbook
var files embed.FS

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: explore QUESTION")
	}
	if err := explore(context.Background(), strings.Join(os.Args[1:], " ")); err != nil {
		log.Fatal(err)
	}
}

func explore(ctx context.Context, question string) error {
	docs, unread, err := retrieval.ReadFS(ctx, files, "handbook", nil)
	if err != nil {
		return err
	}
	index := retrieval.NewIndex(nil)
	refused, err := index.Add(ctx, docs...)
	if err != nil {
		return err
	}
	found := index.Search(retrieval.Query{Text: question, Boundary: retrieval.Remote, Top: 2, MaxTokens: 500})

	if len(found.Evidence) == 0 {
		fmt.Println("no evidence")
	}
	for i, r := range found.Evidence {
		fmt.Printf("[%d] %s:%d (%s)\n%q\n", i+1, r.SourceID, r.Position.Line, r.Section, r.Content)
	}
	for _, x := range slices.Concat(unread, refused, found.Excluded) {
		fmt.Println("left out:", x.Count, x.Reason)
	}
	return nil
}
