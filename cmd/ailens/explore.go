package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/ailens/ailens/internal/textfile"
	"github.com/ailens/ailens/internal/visible"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/retrieval"
)

type explorer struct {
	out    *output
	corpus corpus
	model  modelFlags
	query  retrieval.Query // all but its text
}

// A question is one query to run, or why its line could not be read.
type question struct {
	name, text string
	err        error
}

func (a *app) exploreCommand() *cobra.Command {
	e := explorer{out: a.out}
	var queriesFile string
	cmd := &cobra.Command{
		Use:   "explore --corpus PATH [--top N] QUERY",
		Short: "Find the evidence for a question in your files",
		Long: `Explore searches a file or a folder of Markdown, text, HTML and JSON Lines. It prints
the best passages with their sources, and what it left out with the reason. With
--model it also answers from them, and flags any citation of something else.`,
		Example: `  ailens explore --corpus docs how long does a grant last
  ailens explore --corpus corpus.jsonl --queries queries.jsonl --top 10 --json`,
		RunE: func(cmd *cobra.Command, words []string) error {
			if err := checkExploreFlags(cmd, e.query.Boundary); err != nil {
				return err
			}
			if e.model.address != "" && !cmd.Flags().Changed("boundary") {
				e.query.Boundary = "" // the model's
			}
			questions, err := readQuestions(cmd.Context(), strings.Join(words, " "), queriesFile)
			if err != nil {
				return err
			}
			return e.model.finish(e.run(cmd.Context(), a, questions))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&queriesFile, "queries", "", "`file` of JSON Lines with _id and text, or - for standard input")
	flags.IntVar(&e.query.Top, "top", 10, "the most passages for a query")
	flags.IntVar(&e.query.MaxBytes, "max-bytes", 64<<10, "budget of evidence for a query")
	flags.IntVar(&e.query.MaxTokens, "max-tokens", 16<<10, "the same in estimated tokens")
	flags.IntVar(&e.query.MaxSectionBytes, "max-section-bytes", 8<<10, "the most evidence from one section")
	flags.StringVar((*string)(&e.query.Boundary), "boundary", string(retrieval.Remote),
		"`where` the evidence will be read: on-device, this-machine, or remote, which gets nothing private; with --model, by default where that is")
	offer(cmd, "boundary", boundaries)
	e.corpus.addFlags(cmd)
	cobra.CheckErr(cmd.MarkFlagRequired("corpus"))
	e.model.addTo(cmd)
	e.model.addRecordTo(cmd)
	return cmd
}

func checkExploreFlags(cmd *cobra.Command, boundary retrieval.Boundary) error {
	for _, name := range []string{
		"top", "max-bytes", "max-tokens", "max-section-bytes",
		"max-documents", "max-passages", "max-document-bytes", "max-corpus-bytes",
	} {
		if n, err := cmd.Flags().GetInt(name); err != nil || n < 1 {
			return fmt.Errorf("--%s must be 1 or more", name)
		}
	}
	if !slices.Contains(boundaries, boundary) {
		return fmt.Errorf("--boundary is on-device, this-machine or remote, not %q", boundary)
	}
	return nil
}

func readQuestions(ctx context.Context, text, file string) ([]question, error) {
	if (strings.TrimSpace(text) == "") == (file == "") {
		return nil, errors.New("give either a query or --queries FILE")
	}
	if file == "" {
		return []question{{name: text, text: text}}, nil
	}
	var data []byte
	if err := readInput(ctx, file, func(r io.Reader) (err error) { data, err = io.ReadAll(r); return err }); err != nil {
		return nil, err
	}
	var questions []question
	for row, err := range textfile.Rows(data) {
		if err == nil && strings.TrimSpace(row.Text) == "" {
			err = fmt.Errorf(`line %d: no "text"`, row.Line)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", file, err)
		}
		questions = append(questions, question{cmp.Or(row.ID, row.Text), row.Text, err})
	}
	if len(questions) == 0 {
		return nil, fmt.Errorf("%s holds no queries", file)
	}
	return questions, nil
}

type exploreRow struct {
	Query    string                `json:"query"`
	Evidence []retrieval.Record    `json:"evidence"`
	Excluded []retrieval.Exclusion `json:"excluded"`
	Answer   string                `json:"answer,omitzero"`
	Flagged  []string              `json:"flagged,omitzero"`
	Error    string                `json:"error,omitzero"`
}

func (e *explorer) run(ctx context.Context, a *app, questions []question) error {
	bar := newProgress()
	defer bar.clear()
	e.corpus.fitTo(&e.model)
	index, unindexed, err := e.corpus.open(ctx, bar)
	if err != nil {
		return err
	}
	session, err := a.session(ctx, &e.model, lens.Config{Corpus: index})
	if err != nil {
		return err
	}
	if bar.clear(); term.IsTerminal(int(os.Stdout.Fd())) {
		bar = nil // the rows show the progress themselves
	}
	var code exitCode
	for i, q := range questions {
		if err := ctx.Err(); err != nil {
			return err
		}
		bar.show("searching", i, len(questions))
		if len(questions) > 1 && q.err == nil {
			e.out.text("== %s\n\n", q.name)
		}
		var found lens.Exploration
		row := exploreRow{Query: q.name}
		if q.err != nil {
			code, row.Error = exitRefused, q.err.Error()
			e.out.text("not searched: %s\n\n", q.err)
		} else {
			e.query.Text = q.text
			found, err = session.Explore(ctx, lens.Question{Query: e.query})
			e.printEvidence(found.Evidence)
			e.printExcluded("Left out of the evidence", found.Excluded)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			code = max(code, e.printAnswer(found, err, &row))
		}
		if e.out.json {
			row.Evidence, row.Excluded = list(found.Evidence), append(list(unindexed), found.Excluded...)
			e.out.row(row, "")
		}
	}
	e.printExcluded("Left out of the corpus", unindexed)
	return code.orNil()
}

func (e *explorer) printAnswer(found lens.Exploration, err error, row *exploreRow) exitCode {
	if err != nil {
		row.Error = err.Error()
		warn(err)
		return exitBroken
	}
	if row.Answer, row.Flagged = found.Answer, found.Flagged; row.Answer != "" && len(found.Evidence) > 0 {
		e.out.text("Answer by %s:\n%s\n\n", describeModel(found.Model), laidOut(visible.Lines(found.Answer)))
	}
	if len(found.Flagged) > 0 {
		e.out.text("Flagged: it cites %s, which is not in the evidence.\n\n", strings.Join(found.Flagged, " "))
		return exitRefused
	}
	return 0
}

// plainSpaces keeps everyday spacing from being shown as escapes.
var plainSpaces = strings.NewReplacer("\t", "    ", "\u00a0", " ", "\u3000", "  ")

func (e *explorer) printEvidence(evidence []retrieval.Record) {
	if e.out.json {
		return
	}
	if len(evidence) == 0 {
		e.out.text("No evidence was found.\n\n")
	}
	for i, r := range evidence {
		e.out.text("[%d] %s, line %d (score %.2f)\n", i+1, r.SourceID, r.Position.Line, r.Score)
		if label := cmp.Or(r.Section, r.Title); label != "" {
			e.out.text("    %s\n", label)
		}
		for line := range strings.SplitSeq(r.Content, "\n") {
			e.out.text("    | %s\n", plainSpaces.Replace(line))
		}
		e.out.text("\n")
	}
}

// printExcluded lists the first few exclusions for each reason.
func (e *explorer) printExcluded(heading string, excluded []retrieval.Exclusion) {
	const listed = 5
	if len(excluded) == 0 || e.out.json {
		return
	}
	e.out.text("%s:\n", heading)
	seen, more := map[retrieval.Reason]int{}, 0
	for _, x := range excluded {
		if seen[x.Reason]++; seen[x.Reason] > listed {
			more++
			continue
		}
		what := fmt.Sprintf("%s: %s", x.SourceID, x.Detail)
		if x.Reason == retrieval.Private {
			what = "kept from a remote reader; to see it here, add --boundary this-machine"
		}
		if x.Count > 1 {
			what += fmt.Sprintf(" (%d times)", x.Count)
		}
		e.out.text("  %-18s %s\n", string(x.Reason), what)
	}
	if more > 0 {
		e.out.text("  and %d more, which --json lists\n", more)
	}
	e.out.text("\n")
}
