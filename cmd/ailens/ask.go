package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/assistant"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/retrieval"
)

type asker struct {
	*app
	model              modelFlags
	corpus             corpus
	servers            []string
	policyPath, skills string
	file               string
	timeout            time.Duration

	requests     *authority.Authority
	assistant    *assistant.Assistant
	conversation *assistant.Conversation
	input        *bufio.Scanner
	closers      []func() error
}

// searchPolicy is the policy when none is named. The search is the command's own, so
// no server can pass a tool off as it: a server's tools have that server as target.
const searchPolicy = `package lens.act
allow contains "searching the corpus" if [input.tool, input.target] == ["search", "ailens ask"]`

func (a *app) askCommand() *cobra.Command {
	k := asker{app: a}
	cmd := &cobra.Command{
		Use:   "ask --model URL [QUESTION]",
		Short: "Talk to the assistant, over your files and MCP servers",
		Long: `With no question, ask reads one a line from standard input. A call that needs approval
is shown and asked about at a terminal; otherwise it waits for "ailens approve".
With no policy, searching the corpus is allowed and every other call needs approval.`,
		Example: `  ailens ask --model http://localhost:11434 --corpus docs how long does a grant last
  ailens ask --model http://localhost:11434 --mcp "npx -y @modelcontextprotocol/server-filesystem ."`,
		RunE: func(cmd *cobra.Command, words []string) error {
			ctx := cmd.Context()
			if k.timeout <= 0 {
				return errors.New("--mcp-timeout must be above zero, such as 2m")
			}
			if len(words) == 0 || k.out.interactive() { // otherwise the input is someone else's
				in, err := openInput(ctx, "-")
				if err != nil {
					return err
				}
				defer in.Close()
				k.input = bufio.NewScanner(in)
				k.input.Buffer(nil, 16<<20)
			}
			defer k.disconnect()
			if err := k.setUp(ctx); err != nil {
				return err
			}
			if len(words) > 0 {
				return k.model.finish(k.turn(ctx, strings.Join(words, " ")))
			}
			return k.model.finish(k.chat(ctx))
		},
	}
	k.model.addTo(cmd)
	k.model.addRecordTo(cmd)
	k.corpus.addFlags(cmd)
	cmd.Flags().StringArrayVar(&k.servers, "mcp", nil, "the `command` of an MCP server, or its URL; may be repeated")
	cmd.Flags().DurationVar(&k.timeout, "mcp-timeout", serverTimeout, "how long a server may take to start, or to answer a call")
	policyFlag(cmd, &k.policyPath)
	cmd.Flags().StringVar(&k.skills, "skills", "", "`folder` of skills")
	cmd.Flags().StringVar(&k.file, "file", "", "a `file` for the conversation to be about")
	cobra.CheckErr(cmd.MarkFlagRequired("model"))
	return cmd
}

func (k *asker) setUp(ctx context.Context) (err error) {
	cfg := lens.Config{Target: "ailens ask"}
	opts := assistant.Options{Caller: lens.Caller{Actor: "assistant"}}
	if cfg.Model, err = k.model.recordedWorker(); err != nil {
		return err
	}
	if k.requests, err = k.openAuthority(ctx); err != nil {
		return err
	}
	if err := k.readInputs(ctx, &cfg, &opts); err != nil {
		return err
	}
	tools, err := k.connect(ctx, &cfg)
	if err != nil {
		return err
	}
	cfg.Store, cfg.Approvers = k.store, k.home.Trust()
	l, err := lens.New(cfg)
	if err != nil {
		return err
	}
	if cfg.Corpus != nil {
		tools = append(tools, l.SearchTool("Search the user's files", retrieval.Query{}))
	}
	if err := l.Add(tools...); err != nil {
		warn(err)
	}
	for _, skill := range opts.Skills {
		for _, name := range skill.Tools {
			if !slices.ContainsFunc(tools, func(tool lens.Tool) bool { return tool.Name == name }) {
				warn(fmt.Errorf("the skill %s lists %q, which is no tool here", skill.Name, name))
			}
		}
	}
	k.assistant = assistant.New(l, &opts)
	return nil
}

// readInputs reads the policy, the corpus, the skills and the file.
func (k *asker) readInputs(ctx context.Context, cfg *lens.Config, opts *assistant.Options) (err error) {
	if cfg.Policy, err = openPolicy(k.policyPath); k.policyPath == "" {
		cfg.Policy, err = policy.Compile(searchPolicy)
	}
	if err == nil && k.corpus.paths != nil {
		var excluded []retrieval.Exclusion
		bar := newProgress()
		k.corpus.fitTo(&k.model)
		cfg.Corpus, excluded, err = k.corpus.open(ctx, bar)
		if bar.clear(); len(excluded) > 0 {
			warn(fmt.Errorf("%d parts of the corpus were left out; ailens explore says which", len(excluded)))
		}
	}
	if err == nil && k.skills != "" {
		if opts.Skills, err = assistant.ReadSkills(os.DirFS(k.skills)); err != nil {
			return fmt.Errorf("--skills %s: %w", k.skills, err)
		}
	}
	if k.conversation = assistant.NewConversation(); err != nil || k.file == "" {
		return err
	}
	page, err := k.model.readPage(ctx, k.file, false)
	thing, bad := assistant.FileContext(k.file, page.Text)
	if err = cmp.Or(err, bad); err == nil {
		k.conversation, err = k.conversation.About(thing)
	}
	return err
}

// connect starts the servers. A tool whose name is taken gets its server's number.
func (k *asker) connect(ctx context.Context, cfg *lens.Config) (all []lens.Tool, _ error) {
	var folders []string
	taken := map[string]bool{"search": cfg.Corpus != nil}
	for i, address := range k.servers {
		flags, command := serverFlags{url: address}, []string(nil)
		if !strings.HasPrefix(address, "http://") && !strings.HasPrefix(address, "https://") {
			flags.url, command = "", splitCommand(address)
		}
		s, err := flags.server(command)
		if err != nil {
			return nil, err
		}
		tools, disconnect, err := s.connect(ctx, k.timeout)
		if err != nil {
			return nil, fmt.Errorf("--mcp %s: %w", s.target, err)
		}
		for _, tool := range tools {
			if tool.Target = s.target; taken[tool.Name] {
				tool.Name = fmt.Sprint(tool.Name, "_", i+1)
			}
			all, taken[tool.Name] = append(all, tool), true
		}
		folders, k.closers = append(folders, s.folders...), append(k.closers, disconnect)
	}
	if folders != nil {
		cfg.Screen = lens.ScreenPaths(folders, k.protected(k.policyPath))
	}
	return all, nil
}

func (k *asker) disconnect() {
	for _, end := range k.closers {
		_ = end() // the conversation is over either way
	}
}

var commandWord = regexp.MustCompile(`"([^"]*)"|'([^']*)'|(\S+)`)

// splitCommand splits at spaces outside quotes. No shell is involved.
func splitCommand(line string) (words []string) {
	for _, match := range commandWord.FindAllStringSubmatch(line, -1) {
		words = append(words, match[1]+match[2]+match[3])
	}
	return words
}

func (k *asker) chat(ctx context.Context) error {
	var code exitCode
	for k.prompt("> "); k.input.Scan(); k.prompt("> ") {
		if question := strings.TrimSpace(k.input.Text()); question != "" {
			if err := k.turn(ctx, question); ctx.Err() != nil {
				return err
			} else if err != nil {
				code = max(code, k.exit(err))
			}
		}
	}
	return cmp.Or(k.input.Err(), code.orNil())
}

func (k *asker) prompt(text string) {
	if k.out.interactive() {
		k.out.stream(text)
	}
}

func (k *asker) turn(ctx context.Context, question string) error {
	watch := func(u assistant.Update) {
		if u.State == assistant.Streaming {
			k.out.stream(u.Text)
		} else if u.State == assistant.Acting && !k.out.json {
			fmt.Fprint(os.Stderr, sprintf("(%s)\n", u.Text))
		}
	}
	reply, err := k.assistant.Ask(ctx, k.conversation, question, watch)
	for err == nil && reply.State == assistant.AwaitingApproval {
		if err = k.decide(ctx, reply.Waiting.Request); err != nil {
			return errors.Join(err, k.assistant.Stop(context.WithoutCancel(ctx), k.conversation))
		}
		reply, err = k.assistant.Continue(ctx, k.conversation, watch)
	}
	if reply.Text != "" {
		k.out.stream("\n")
	}
	k.report(reply, err)
	if errors.Is(err, assistant.ErrLimit) || errors.Is(err, assistant.ErrPlanRefused) {
		return failedCheck{err}
	}
	return err
}

// report says what the model did not see and, if the turn failed, what had run.
func (k *asker) report(reply assistant.Reply, err error) {
	if k.out.row(reply, ""); k.out.json {
		return
	}
	for _, part := range slices.Sorted(maps.Keys(reply.Omitted)) {
		what := cmp.Or(map[string]string{"context": "characters of the file", "result": "characters of results", "history": "earlier exchanges"}[part], part)
		fmt.Fprintf(os.Stderr, "The model was not shown %d %s (see --model-context).\n", reply.Omitted[part], what)
	}
	for _, call := range reply.Calls {
		if err != nil && call.Status == lens.Completed {
			fmt.Fprint(os.Stderr, sprintf("This call had run: %s %s\n", call.Name, call.Arguments))
		}
	}
}

// decide returns when a person has answered a request, here or elsewhere.
func (k *asker) decide(ctx context.Context, id string) error {
	req, err := k.requests.Get(ctx, id)
	if err != nil {
		return err
	}
	if k.out.interactive() && req.Grants == nil {
		approver, err := k.issuer(req)
		if err != nil {
			return err
		}
		k.out.stream(string(describe(req)) + "Approve exactly this, to run once? [y/N] ")
		if k.input.Scan() && isYes(k.input.Text()) {
			return approver.Approve(ctx, id, req.Digest)
		}
		return cmp.Or(ctx.Err(), approver.Reject(ctx, id, ""))
	}
	fmt.Fprint(os.Stderr, sprintf("A call to %s awaits: ailens approve %s\n", req.Tool, id))
	_, err = k.requests.Wait(ctx, id)
	return err
}
