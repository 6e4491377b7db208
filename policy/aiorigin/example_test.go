package aiorigin_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ailens/ailens/policy/aiorigin"
)

func Example() {
	const original = `<p>Today's news.</p><p ai-disclosure="ai-generated">A summary.</p>`
	page, err := aiorigin.ParsePage([]byte(original), "https://news.example/today", "")
	if err != nil {
		log.Fatal(err)
	}
	filter := aiorigin.Filter{Policy: aiorigin.Standard()}
	for _, v := range filter.Judge(context.Background(), page.Items()...) {
		fmt.Println(v.Kind, v.Level, v.Presentation.Action)
		if err := page.Apply(v.Presentation); err != nil {
			log.Fatal(err)
		}
	}
	page.Undo("1")
	fmt.Println(string(page.HTML()) == original)
	// Output:
	// page unknown show
	// element declared-ai hide
	// true
}
