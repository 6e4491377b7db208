package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/internal/textfile"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/retrieval"
)

func (a *app) understandCommand() *cobra.Command {
	var flags modelFlags
	var task lens.Task
	var selection, url, otherFile string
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
			page, err := readPage(ctx, args[1])
			if err == nil && otherFile != "" {
				var other lens.Page
				other, err = readPage(ctx, otherFile)
				task.Other = other.Text
			}
			if err != nil {
				return err
			}
			session, err := a.session(ctx, &flags, lens.Config{})
			if err != nil {
				return err
			}
			page.Selection, page.URL = selection, url
			task.Command, task.Chunk = lens.Command(strings.NewReplacer(" ", "-", "_", "-").Replace(strings.ToLower(args[0]))), a.out.stream
			session.Select(page)
			u, err := session.Understand(ctx, task)
			if u.Text != "" {
				a.out.stream("\n")
			}
			if err == nil {
				a.printUnderstanding(u)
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

// readPage reads a text file, or the readable part of an HTML one.
func readPage(ctx context.Context, name string) (page lens.Page, err error) {
	const limit = 16 << 20
	f, err := openInput(ctx, name)
	if err != nil {
		return page, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	switch extension := strings.ToLower(filepath.Ext(name)); {
	case err != nil:
	case len(data) > limit:
		err = fmt.Errorf("it is over the limit of %d bytes", limit)
	case extension == ".html" || extension == ".htm":
		var doc retrieval.Document
		doc, err = retrieval.ParseHTML(data)
		page.Title, page.Text = doc.Title, doc.Text
	default:
		page.Text, err = textfile.Decode(data)
	}
	if err != nil {
		return page, fmt.Errorf("%s: %w", name, err)
	}
	return page, nil
}
