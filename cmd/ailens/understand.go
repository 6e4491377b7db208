package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/retrieval"
)

func (a *app) understandCommand() *cobra.Command {
	var flags modelFlags
	var task lens.Task
	var selection, url, otherFile string
	var html bool
	cmd := &cobra.Command{
		Use:   "understand COMMAND FILE --model URL",
		Short: "Have a model summarize, explain, translate, compare or question a text",
		Long: `COMMAND is summarize, explain, translate, compare, extract-claims or challenge-claim.
FILE is text, Markdown or HTML, or - for standard input. A long one is read in parts,
and whatever the model did not see is reported.`,
		Example:   "  ailens understand summarize post.html --model http://localhost:11434\n  ailens understand translate notes.md --to Norwegian --model http://localhost:8080",
		Args:      cobra.ExactArgs(2),
		ValidArgs: []string{"summarize", "explain", "translate", "compare", "extract-claims", "challenge-claim"},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			task.Command = lens.Command(strings.NewReplacer(" ", "-", "_", "-").Replace(strings.ToLower(args[0])))
			if otherFile != "" && task.Command != lens.Compare {
				return errors.New("--with is for compare")
			}
			if cmd.Flags().Changed("to") && task.Command != lens.Translate {
				return errors.New("--to is for translate")
			}
			page, err := flags.readPage(ctx, args[1], html)
			if err == nil && page.Text == "" && selection == "" {
				err = fmt.Errorf("%s: it holds no text", args[1])
			}
			if err == nil && otherFile != "" {
				var other lens.Page
				other, err = flags.readPage(ctx, otherFile, html)
				if task.Other = other.Text; err == nil && other.Text == "" {
					err = fmt.Errorf("--with %s: it holds no text", otherFile)
				}
			}
			if err != nil {
				return err
			}
			session, err := a.session(ctx, &flags, lens.Config{})
			if err != nil {
				return err
			}
			page.Selection, page.URL, task.Chunk = selection, url, a.out.stream
			session.Select(page)
			u, err := session.Understand(ctx, task)
			if u.Text != "" {
				a.out.stream("\n")
			}
			if err == nil {
				a.printUnderstanding(u)
			} else if u.Run != nil {
				a.out.row(map[string]string{"text": u.Text, "run": u.Run.ID(), "error": err.Error()}, "")
			}
			return flags.finish(err)
		},
	}
	flags.addTo(cmd)
	flags.addRecordTo(cmd)
	cmd.Flags().StringVar(&selection, "selection", "", "work on this `text`, with the file as its context")
	cmd.Flags().StringVar(&url, "url", "", "where the text is from")
	cmd.Flags().StringVar(&task.Language, "to", "English", "the `language` to translate into")
	cmd.Flags().StringVar(&otherFile, "with", "", "the `file` to compare with")
	cmd.Flags().BoolVar(&html, "html", false, "read the file as HTML, whatever its name")
	cmd.Flags().IntVar(&task.MaxParts, "max-parts", 32, "the most parts to read a long text in")
	cobra.CheckErr(cmd.MarkFlagRequired("model"))
	return cmd
}

func (a *app) printUnderstanding(u lens.Understanding) {
	a.out.row(struct {
		lens.Understanding
		Run string `json:"run"`
	}{u, u.Run.ID()}, "")
	if a.out.json {
		return
	}
	fmt.Fprint(os.Stderr, sprintf("By %s, which read %d of %d characters", describeModel(u.Model), u.Read.Chars, u.Read.Of))
	if u.Parts > 1 {
		fmt.Fprintf(os.Stderr, " in %d parts", u.Parts)
	}
	if !u.Read.Whole() {
		fmt.Fprint(os.Stderr, " (see --max-parts)")
	}
	if u.Beside.Of > 0 {
		fmt.Fprintf(os.Stderr, ", and %d of the %d beside them", u.Beside.Chars, u.Beside.Of)
	}
	fmt.Fprintln(os.Stderr, ".")
}

// readPage reads for the model a text file, or the readable part of an HTML one.
func (f *modelFlags) readPage(ctx context.Context, name string, html bool) (lens.Page, error) {
	const limit = 16 << 20
	var doc retrieval.Document
	err := readInput(ctx, name, func(r io.Reader) error {
		data, err := io.ReadAll(io.LimitReader(r, limit+1))
		switch {
		case err != nil:
		case len(data) > limit:
			err = fmt.Errorf("it is over the limit of %d bytes", limit)
		case html || isPage(name):
			doc, err = retrieval.ParseHTML(data)
		default:
			doc, err = retrieval.ParseMarkdown(data)
			lines, _ := retrieval.ParseJSONLines(name, data) // if it is a corpus, each has its own mark
			doc.Private = doc.Private || slices.ContainsFunc(lines, func(line retrieval.Document) bool { return line.Private })
		}
		return err
	})
	if err != nil {
		return lens.Page{}, err
	}
	return lens.Page{Title: doc.Title, Text: strings.TrimSpace(doc.Text)}, f.mayRead(ctx, name, doc.Private)
}
