// Site is an assistant for a blog. Some tools work everywhere and some only on a post,
// every answer rests on the posts, and a question about anything else is declined.
//
//	go run ./examples/site                 # replays a recording of a scripted model
//	go run ./examples/site -model http://localhost:11434 "Has the author used Go?"
package main

import (
	"bytes"
	"context"
	"embed"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/assistant"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/retrieval"
)

var (
	//go:embed posts
	files embed.FS
	//go:embed recording.jsonl
	recording []byte
)

var tour = []string{
	"Has the author worked with Go?", "Show me the post on sourdough.", "Summarize it.",
	"What does the author think?", "What should I read next?", "What is the capital of Peru?",
}

func main() {
	url := flag.String("model", "", "URL of an OpenAI-compatible server")
	flag.Parse()
	worker, err := model.Replay(bytes.NewReader(recording))
	questions := tour
	if *url != "" {
		worker, err = model.OpenAI(*url, nil)
	}
	if flag.NArg() > 0 {
		questions = flag.Args()
	}
	if err == nil {
		err = run(context.Background(), lens.Config{Model: worker}, lens.Caller{}, questions)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, cfg lens.Config, caller lens.Caller, questions []string) error {
	dir, err := os.MkdirTemp("", "site")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	store, err := sqlite.Open(ctx, filepath.Join(dir, "lens.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	s := &site{index: retrieval.NewIndex(nil)}
	posts, _, err := retrieval.ReadFS(ctx, files, "posts", nil)
	if err == nil {
		_, err = s.index.Add(ctx, posts...)
	}
	if err == nil {
		cfg.Policy, err = policy.Compile(`package lens.act
			allow contains "the site's tools only read and navigate" if input.origin == "` + home + `"`)
	}
	if cfg.Store, cfg.Corpus = store, s.index; err == nil {
		s.lens, err = lens.New(cfg)
	}
	if err == nil {
		err = s.lens.Add(s.tools()...)
	}
	if err == nil {
		s.conversation, err = assistant.NewConversation().About(assistant.PageContext(lens.Page{URL: home + "/", Title: "A small blog"}))
	}
	if err != nil {
		return err
	}

	helper := assistant.New(s.lens, &assistant.Options{
		Instructions: "You help the readers of one blog, and answer only from its posts.",
		Decline:      "I can only answer from this site, and it says nothing about that.",
		Caller:       caller,
	})
	_, info, err := helper.Status(ctx)
	fmt.Println("Model:", info.Provider)
	for i := 0; i < len(questions) && err == nil; i++ {
		var reply assistant.Reply
		reply, err = helper.Ask(ctx, s.conversation, questions[i], nil)
		fmt.Println(">", questions[i])
		for _, call := range reply.Calls {
			fmt.Printf("(%s: %s)\n", call.Name, call.Status)
		}
		fmt.Println(reply.Text)
	}
	return err
}
