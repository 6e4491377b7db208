package retrieval_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ailens/ailens/retrieval"
)

func Example() {
	index := retrieval.NewIndex(nil)
	excluded, err := index.Add(context.Background(),
		retrieval.Document{ID: "refunds", Text: "Refunds reach the card in five days."},
		retrieval.Document{ID: "shipping", Text: "Parcels leave within two days."},
		retrieval.Document{ID: "fraud", Text: "We delay refunding new cards.", Private: true},
	)
	if err != nil || len(excluded) > 0 {
		log.Fatal(err, excluded)
	}

	found := index.Search(retrieval.Query{Text: "when is my card refunded?", Boundary: retrieval.Remote})
	for _, record := range found.Evidence {
		fmt.Printf("%s: %s\n", record.SourceID, record.Content)
	}
	fmt.Println(found.Counts.Excluded)
	// Output:
	// refunds: Refunds reach the card in five days.
	// map[private:1]
}

func ExamplePack() {
	hits := []retrieval.Candidate{
		{ID: "b1", Text: "Bolt's invoice.", Labels: map[string]string{"tenant": "bolt"}, Score: 0.9},
		{ID: "a7", Text: "Acme's invoice.", Labels: map[string]string{"tenant": "acme"}, Score: 0.8},
	}
	query := retrieval.Query{
		Text:  "invoice",
		Allow: func(doc retrieval.Document) bool { return doc.Labels["tenant"] == "acme" },
	}
	found := retrieval.Pack(query, hits, nil)
	fmt.Println(found.Evidence[0].Content, found.Counts.Excluded)
	// Output: Acme's invoice. map[access-denied:1]
}
