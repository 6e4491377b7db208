// Govern hides and blurs the AI-made parts of a page, and then undoes that.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"log"
	"slices"

	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy/aiorigin"
)

//go:embed page.html
var html []byte

func main() {
	// For credentials to be verified, add C2PA's lists to the filter's Trust.
	l := must(lens.New(lens.Config{Filter: aiorigin.Filter{Policy: aiorigin.Standard()}}))

	page := must(aiorigin.ParsePage(html, "https://news.example/ducks", ""))
	governed := must(l.Govern(context.Background(), page.Items()...))
	if err := page.Apply(governed.Presentations()...); err != nil {
		log.Panic(err)
	}
	for _, v := range governed.Verdicts {
		fmt.Println(v.Kind, v.Level, v.Presentation.Action)
	}
	fmt.Println("changed:", !slices.Equal(page.HTML(), html))

	page.UndoPolicy(governed.Verdicts[0].Decision.Digest)
	fmt.Println("restored:", slices.Equal(page.HTML(), html))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}
