// Embed is a host whose tool writes a real file, but only after you run
// "ailens approve" in another terminal. It holds no private key.
//
//	go run ./examples/embed ['{"name": "write_file", "arguments": {...}}']
//
// Without an argument, a scripted call stands in for a model's.
package main

import (
	"cmp"
	"context"
	_ "embed"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
)

//go:embed policy.rego
var rego string

const scripted = `{"name": "write_file", "arguments": {"name": "hello.txt", "text": "Approved by a person.\n"}}`

type file struct {
	Name string `json:"name" jsonschema:"a file name in the current folder"`
	Text string `json:"text"`
}

func writeFile(_ context.Context, f file) (string, error) {
	return "wrote " + f.Name, os.WriteFile(f.Name, []byte(f.Text), 0o600)
}

func main() {
	config, _ := os.UserConfigDir()
	home := flag.String("home", cmp.Or(os.Getenv("AILENS_HOME"), filepath.Join(config, "ailens")), "the home of the ailens command")
	flag.Parse()
	if err := run(context.Background(), *home, cmp.Or(flag.Arg(0), scripted)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, home, modelOutput string) error {
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	store, err := sqlite.Open(ctx, filepath.Join(home, "lens.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	rules, err := policy.Compile(rego)
	if err != nil {
		return err
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	l, err := lens.New(lens.Config{
		Store:     store,
		Policy:    rules,
		Approvers: authority.TrustFile(filepath.Join(home, "trusted")),
		Tools:     []lens.Tool{lens.Func("write_file", "Write a text file", writeFile)},
		Target:    dir, // an approval to write here is no good in another folder
	})
	if err != nil {
		return err
	}

	// Stop the program and start it again: the same call joins the same request.
	res, err := l.Act(ctx, []byte(modelOutput))
	if res.Status == lens.AwaitingApproval {
		fmt.Printf("Waiting. In another terminal, run: ailens approve %s\n", res.Request)
		res, err = l.Wait(ctx, res.Request)
	}
	fmt.Println("For the model:", res.Text())
	return err
}
