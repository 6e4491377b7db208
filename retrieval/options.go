package retrieval

import (
	"cmp"
	"math"
	"slices"

	"github.com/ailens/ailens/retrieval/internal/bm25"
)

// Options bound what is read and indexed. A zero field means its default, and
// so does a nil *Options.
type Options struct {
	MaxDocumentBytes int // of one file or document: 16 MiB, and under 2 GiB
	MaxDocuments     int // in all: 1,000,000
	MaxPassages      int // in all: 1,000,000, and at most 8,388,608
	MaxCorpusBytes   int // in all: 1 GiB
	// MaxPassageBytes is the longest passage: 4 KiB, and at least 16 bytes.
	// Short paragraphs are joined up to a quarter of it.
	MaxPassageBytes int

	// Include lifts the default exclusions that it names: [DotFile], [KeyFile]
	// and [OutsideLink].
	Include []Reason
	// BaseURL is the address of the file system that [ReadFS] reads. Without it,
	// documents get relative addresses.
	BaseURL string
	// Progress, if set, is told how many bytes are done, out of how many, as
	// [ReadFS] and [Index.Add] work. It must not call the index.
	Progress func(done, total int)
}

// maxLabelBytes bounds a title and a section's path, which are repeated for
// each of their passages.
const maxLabelBytes = 512

func (o *Options) orDefaults() Options {
	out := *cmp.Or(o, new(Options))
	out.MaxDocumentBytes = min(cmp.Or(out.MaxDocumentBytes, 16<<20), math.MaxInt32)
	out.MaxDocuments = cmp.Or(out.MaxDocuments, 1_000_000)
	// Removed passages keep their numbers until the index is compacted.
	out.MaxPassages = min(cmp.Or(out.MaxPassages, 1_000_000), bm25.MaxPassages/2)
	out.MaxCorpusBytes = cmp.Or(out.MaxCorpusBytes, 1<<30)
	out.MaxPassageBytes = max(cmp.Or(out.MaxPassageBytes, 4<<10), 16)
	out.Include = slices.Clone(out.Include)
	if out.Progress == nil {
		out.Progress = func(int, int) {}
	}
	return out
}

func (o *Options) excludes(reason Reason) bool { return !slices.Contains(o.Include, reason) }

func (q Query) orDefaults() Query {
	q.Top = cmp.Or(q.Top, 10)
	q.MaxSectionBytes = cmp.Or(q.MaxSectionBytes, 8<<10)
	q.MaxBytes = cmp.Or(q.MaxBytes, 64<<10)
	q.MaxTokens = cmp.Or(q.MaxTokens, 16<<10)
	return q
}
