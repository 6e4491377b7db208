// Package retrieval finds the evidence for a question, and bounds what a model
// gets to see of it.
//
//	documents → boundary → ranking → packing → records
//
// The boundary comes first. What it keeps out, of the index or of one query, is
// not ranked, changes no score and is quoted nowhere. No budget is exceeded,
// whatever is left out has a [Reason], and the order in which documents are
// given makes no difference. A [Record] is an exact slice of its document.
//
// Read documents with [ReadFS] or make your own, add them to an [Index] and
// search it. To keep another search engine's ranking, give its hits to [Pack].
package retrieval

import (
	"crypto/sha256"
	"encoding/hex"
	"time"
)

// A Document is one source of evidence.
type Document struct {
	ID    string // unique in an index; a record's sourceId
	URL   string
	Title string
	Text  string // UTF-8
	// Headings divide Text into sections. They are in order and do not overlap.
	Headings []Heading
	// Hash, if set, is what [Hash] must give for Text. The "sha256:" is optional.
	Hash string
	// Private keeps the document from every remote provider.
	Private bool
	// Labels are the host's own, such as a tenant, for [Query.Allow] to read.
	Labels map[string]string
	// RetrievedAt is when Text was fetched. Zero means when it is added.
	RetrievedAt time.Time
}

// A Heading opens a section.
type Heading struct {
	Level      int // 1 to 6; a section lies within the last one of a lower level
	Title      string
	Start, End int // the heading's own bytes in the document's text
}

// A Boundary says how far the data given to a provider travels.
type Boundary string

// The boundaries. Any other value, the zero value included, counts as Remote.
const (
	OnDevice    Boundary = "on-device"    // stays in this process or browser
	ThisMachine Boundary = "this-machine" // goes to another process here
	Remote      Boundary = "remote"
)

// Local reports whether data stays on this machine, so that it may be private.
func (b Boundary) Local() bool { return b == OnDevice || b == ThisMachine }

// A Query asks for evidence. A zero budget means its default, and a negative
// one admits nothing. Budgets count each record's title, section and content.
type Query struct {
	Text string
	// Boundary is that of whoever will read the evidence.
	Boundary Boundary
	// Allow, if set, is asked about every document before any is ranked. It must
	// not change the document or call the index.
	Allow func(Document) bool

	Top             int // records: 10
	MaxSectionBytes int // from one section of one document: 8 KiB
	MaxBytes        int // in all: 64 KiB
	MaxTokens       int // in all, by [EstimateTokens]: 16,384
}

// A Result is the evidence for a query, best first, and what was left out.
type Result struct {
	Evidence []Record `json:"evidence"`
	// Excluded holds what this query left out. Documents that the reader may not
	// see are counted there, but not named.
	Excluded []Exclusion `json:"excluded"`
	Counts   Counts      `json:"counts"`
}

// Counts describe a search without any of its content, so a trace can hold them.
type Counts struct {
	Documents int            `json:"documents"` // that passed the boundary
	Passages  int            `json:"passages"`  // in those documents
	Records   int            `json:"records"`
	Bytes     int            `json:"bytes"`           // spent of the budget
	Tokens    int            `json:"estimatedTokens"` // likewise
	Excluded  map[Reason]int `json:"excluded,omitempty"`
}

// A Record is one passage of evidence with its provenance.
type Record struct {
	SourceID  string `json:"sourceId"`
	SourceURL string `json:"sourceUrl"`
	Title     string `json:"title"`
	// Section is the path of headings above the passage: "Refunds > Limits".
	Section     string    `json:"section"`
	Position    Position  `json:"position"`
	Content     string    `json:"content"`
	ContentHash string    `json:"contentHash"` // the [Hash] of Content
	RetrievedAt time.Time `json:"retrievedAt"`
	// Score orders the records of one result. It is not a probability.
	Score float64 `json:"score"`
}

// A Position is a place in a document's text.
type Position struct {
	Start int `json:"start"` // Text[Start:End] is the content
	End   int `json:"end"`
	Line  int `json:"line"` // of Start, from 1
}

// Quotes reports whether doc is the record's source and still has the record's
// content at its position.
func (r Record) Quotes(doc Document) bool {
	at := r.Position
	return r.SourceID == doc.ID && 0 <= at.Start && at.Start < at.End && at.End <= len(doc.Text) &&
		doc.Text[at.Start:at.End] == r.Content && Hash(r.Content) == r.ContentHash
}

// An Exclusion says what was left out and why. It never quotes a document.
type Exclusion struct {
	// SourceID is a document's id, or the path of a file that gave no document.
	SourceID string `json:"sourceId,omitempty"`
	Reason   Reason `json:"reason"`
	Detail   string `json:"detail,omitempty"` // for people: the place, or the limit
	// Count is how many files, documents or passages this stands for.
	Count int `json:"count"`
}

// A Reason is the stable name of a kind of exclusion.
type Reason string

// Why a file or a document was not taken.
const (
	DotFile      Reason = "dot-file"           // its name, or a folder's, starts with a dot
	KeyFile      Reason = "key-file"           // is named like a key, or holds a private key
	OutsideLink  Reason = "outside-link"       // a symbolic link that leaves the folder
	Unsupported  Reason = "unsupported-format" // not Markdown, text, HTML or JSON Lines
	Unreadable   Reason = "unreadable"         // cannot be opened, decoded or parsed
	Empty        Reason = "empty"              // has no text
	TooLarge     Reason = "too-large"          // over [Options.MaxDocumentBytes]
	HashMismatch Reason = "hash-mismatch"      // its text does not have its hash
	DuplicateID  Reason = "duplicate-id"       // different documents claim one id
	CorpusLimit  Reason = "corpus-limit"       // past a limit on documents, passages or bytes
)

// Why a query left out a document or a passage.
const (
	AccessDenied Reason = "access-denied" // by [Query.Allow]
	Private      Reason = "private"       // and the provider is remote
	Duplicate    Reason = "duplicate"     // the same text is there already
	SectionCap   Reason = "section-cap"   // over [Query.MaxSectionBytes]
	ByteBudget   Reason = "byte-budget"   // over [Query.MaxBytes]
	TokenBudget  Reason = "token-budget"  // over [Query.MaxTokens]
)

const hashPrefix = "sha256:"

// Hash returns "sha256:" and the SHA-256 of text in hexadecimal.
func Hash(text string) string { return formatHash(sha256.Sum256([]byte(text))) }

func formatHash(sum [sha256.Size]byte) string {
	return string(hex.AppendEncode(append(make([]byte, 0, 80), hashPrefix...), sum[:]))
}

// EstimateTokens guesses what text costs a model: a token for four ASCII
// characters, for two of other alphabets, or for one of an Asian script.
func EstimateTokens(text string) int {
	quarters := len(text)
	for _, c := range []byte(text) {
		if c >= 0xe0 { // starts a character of three bytes or more
			quarters++
		}
	}
	return (quarters + 3) / 4
}
