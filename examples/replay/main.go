// Replay runs Understand with no model at all: a recorded trace answers in its place.
// The recording is of a scripted model, and was made by this example's test.
//
//	go run ./examples/replay
package main

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"log"

	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/model"
)

//go:embed recording.jsonl
var recording []byte

var page = lens.Page{
	Title:     "Tea",
	Text:      "Green tea is picked young and heated at once. It has no caffeine, so drink it at bedtime.",
	Selection: "It has no caffeine",
}

func main() {
	worker, err := model.Replay(bytes.NewReader(recording))
	if err != nil {
		log.Fatal(err)
	}
	l, err := lens.New(lens.Config{Model: worker})
	if err != nil {
		log.Fatal(err)
	}
	for _, command := range []lens.Command{lens.ChallengeClaim, lens.Translate} {
		u, err := l.Understand(context.Background(), page, lens.Task{Command: command})
		if err != nil {
			fmt.Println(command, "fails:", err)
			continue
		}
		fmt.Printf("%s by %s: %s\n", command, u.Model.Provider, u.Text)
	}
}
