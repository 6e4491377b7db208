// Openai guards a refund tool in an agent loop written on OpenAI's SDK. Small refunds
// run at once; a large one waits for "ailens approve" in another terminal. It is a
// module of its own, so that the library does not require the SDK.
//
//	OPENAI_BASE_URL=http://localhost:11434/v1 go -C examples/openai run . -model qwen3 "Refund 90 euros on order A7"
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/openai/openai-go/v3"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
)

const rego = `package lens.act

allow contains "a refund" if input.tool == "refund"

require_approval contains "over 50 euros" if input.args.cents > 5000

deny contains "the amount must be positive" if input.args.cents <= 0
`

type Refund struct {
	Order string `json:"order"`
	Cents int    `json:"cents" jsonschema:"the amount in euro cents"`
}

type agent struct {
	client openai.Client
	model  string
	out    io.Writer
}

// refund stands in for a payment provider.
func (a agent) refund(_ context.Context, r Refund) (string, error) {
	_, err := fmt.Fprintf(a.out, "Paid back %d cents on %q.\n", r.Cents, r.Order)
	return "refunded", err
}

func main() {
	config, _ := os.UserConfigDir()
	home := flag.String("home", cmp.Or(os.Getenv("AILENS_HOME"), filepath.Join(config, "ailens")), "the home of the ailens command")
	model := flag.String("model", "", "the model's name")
	flag.Parse()
	if *model == "" || flag.NArg() != 1 {
		log.Fatal("give -model and one request")
	}
	if err := (agent{openai.NewClient(), *model, os.Stdout}).run(context.Background(), *home, flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func (a agent) run(ctx context.Context, home, request string) error {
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
	l, err := lens.New(lens.Config{
		Store: store, Policy: rules, Approvers: authority.TrustFile(filepath.Join(home, "trusted")),
		Tools:  []lens.Tool{lens.Func("refund", "Refund an order", a.refund)},
		Target: "refund agent", // other programs on this home cannot use its approvals
	})
	if err != nil {
		return err
	}
	return a.converse(ctx, l, request)
}

func (a agent) converse(ctx context.Context, l *lens.Lens, request string) error {
	chat := openai.ChatCompletionNewParams{Model: a.model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(request)}}
	tools, err := admission.OpenAIChat.Marshal(l.Tools())
	if err := cmp.Or(err, json.Unmarshal(tools, &chat.Tools)); err != nil {
		return err
	}
	for range 8 {
		reply, err := a.client.Chat.Completions.New(ctx, chat)
		if err != nil || len(reply.Choices) == 0 {
			return cmp.Or(err, errors.New("the model gave no reply"))
		}
		message := reply.Choices[0].Message
		if len(message.ToolCalls) == 0 {
			_, err := fmt.Fprintf(a.out, "The model says %q.\n", message.Content)
			return err
		}
		chat.Messages = append(chat.Messages, message.ToParam())

		// Give the gate the bytes that came, not the SDK's reading of them.
		for _, call := range message.ToolCalls {
			res, err := l.Act(ctx, []byte(call.RawJSON()))
			if res.Status == lens.AwaitingApproval {
				fmt.Fprintf(a.out, "Waiting. In another terminal, run: ailens approve %s\n", res.Request)
				res, err = l.Wait(ctx, res.Request)
			}
			// A refusal or a tool's failure is for the model to hear. An outage is not.
			if err != nil && !errors.Is(err, lens.ErrRefused) && !res.Ran() {
				return err
			}
			chat.Messages = append(chat.Messages, openai.ToolMessage(res.Text(), call.ID))
		}
	}
	return errors.New("the model did not finish in eight turns")
}
