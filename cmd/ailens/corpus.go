package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/retrieval"
)

var includable = []retrieval.Reason{retrieval.DotFile, retrieval.KeyFile, retrieval.OutsideLink}

// A corpus is the flags that say what to index.
type corpus struct {
	paths, include []string
	opts           retrieval.Options
}

func (c *corpus) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&c.paths, "corpus", nil, "`path` of a file or folder to search")
	flags.StringSliceVar(&c.include, "include", nil, "also read these `kinds`: dot-file, key-file, outside-link")
	flags.IntVar(&c.opts.MaxDocuments, "max-documents", 1_000_000, "the most documents to index")
	flags.IntVar(&c.opts.MaxPassages, "max-passages", 1_000_000, "the most passages to index")
	flags.IntVar(&c.opts.MaxDocumentBytes, "max-document-bytes", 16<<20, "the largest document to index")
	flags.IntVar(&c.opts.MaxCorpusBytes, "max-corpus-bytes", 1<<30, "the most to index in all")
	offer(cmd, "include", includable)
}

// fitTo keeps passages short enough for several to fit a model's context.
func (c *corpus) fitTo(model *modelFlags) {
	if model.address != "" {
		c.opts.MaxPassageBytes = min(4<<10, max(200, model.opts.ContextChars/4))
	}
}

// open reads and indexes the corpus, and returns what it left out.
func (c *corpus) open(ctx context.Context, bar *progress) (*retrieval.Index, []retrieval.Exclusion, error) {
	opts := c.opts
	for _, kind := range c.include {
		reason := retrieval.Reason(kind)
		if !slices.Contains(includable, reason) {
			return nil, nil, fmt.Errorf("--include takes dot-file, key-file or outside-link, not %q", kind)
		}
		opts.Include = append(opts.Include, reason)
	}
	if len(c.paths) > 1 {
		return nil, nil, errors.New("--corpus is given more than once; name a folder that holds them all")
	}
	opts.Progress = func(done, total int) { bar.show("reading", done, total) }
	docs, excluded, err := readCorpus(ctx, c.paths[0], opts)
	if err != nil {
		return nil, nil, fmt.Errorf("--corpus: %w", err)
	}
	opts.Progress = func(done, total int) { bar.show("indexing", done, total) }
	index := retrieval.NewIndex(&opts)
	refused, err := index.Add(ctx, docs...)
	return index, append(excluded, refused...), err
}

func readCorpus(ctx context.Context, name string, opts retrieval.Options) ([]retrieval.Document, []retrieval.Exclusion, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, nil, err
	}
	dir, err := filepath.Abs(name)
	if err != nil {
		return nil, nil, err
	}
	root := "."
	if !info.IsDir() {
		dir, root = filepath.Dir(dir), filepath.Base(dir)
	}
	opts.BaseURL = (&url.URL{Scheme: "file", Path: path.Join("/", filepath.ToSlash(dir))}).String()
	return retrieval.ReadFS(ctx, os.DirFS(dir), root, &opts)
}
