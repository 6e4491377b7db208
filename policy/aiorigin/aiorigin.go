// Package aiorigin lets a user decide how AI-made content is shown.
//
// A [Filter] gathers the evidence about an [Item], places it on a ladder of
// levels and asks a Rego policy what to do. The answer is a [Presentation]:
// plain data, which a browser can apply to a live document and a [Page] applies
// to HTML. Either can be undone exactly.
//
// "Verified" means that a signature was checked against the given [Trust].
// Resemblance is never taken for provenance, nor the absence of evidence for a
// human's work, and every [Verdict] says what it could not establish. Nothing
// here makes a network request.
package aiorigin

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/policy/aiorigin/internal/c2pa"
)

// The limits. Past one, the refusal names it.
const (
	MaxImageBytes = 128 << 20 // unless a [Filter] sets its own
	MaxPageBytes  = 16 << 20

	maxPageItems      = 20_000
	maxAddresses      = 200_000 // of media, in a page
	maxRootAttributes = 1000    // on html and body tags, which the parser merges anew at each
)

// The kinds of item.
const (
	KindImage   = "image"
	KindElement = "element" // any other part of a page
	KindPage    = "page"
)

// An Item is a piece of content, with what its surroundings say about it.
type Item struct {
	// ID is the host's name for the item. Its presentation carries the same.
	ID string `json:"id"`
	// Kind is [KindImage], [KindElement] or [KindPage]. Empty means an image.
	Kind string `json:"kind,omitempty"`
	URL  string `json:"url,omitempty"`  // of the page that shows it
	Src  string `json:"src,omitempty"`  // of an image, as the page gives it
	Text string `json:"text,omitempty"` // only a classifier reads it

	// Image is the file. If it is nil, Load is asked for it when the item's turn
	// comes, so that a large batch is never in memory at once.
	Image []byte                 `json:"image,omitempty"`
	Load  func() ([]byte, error) `json:"-"`
	// File, if set, names what Load returns. A batch reads and checks each File once.
	File string `json:"-"`
	// Alternates are the other files that may be shown in its place, as by srcset.
	// Of each, only Src, Image, Load and File count. The strongest sign of AI in
	// any of them decides, and the item is a verified capture only if all are.
	Alternates []Item `json:"-"`

	// The unsigned declarations, each as it was written. Attribute overrides
	// Meta and Header, which speak for the whole page.
	Attribute  string `json:"attribute,omitempty"`  // the nearest ai-disclosure attribute
	Meta       string `json:"meta,omitempty"`       // <meta name="ai-disclosure">
	Header     string `json:"header,omitempty"`     // the AI-Disclosure response header
	SourceType string `json:"sourceType,omitempty"` // schema.org's digitalSourceType
	// Partial is set if some of the declarations could not be read.
	Partial bool `json:"partial,omitempty"`
}

// Trust holds the authorities whose word counts. The zero value trusts no one.
type Trust struct{ anchors c2pa.Trust }

// AddSigners trusts the credentials issued under the certificates of a PEM file.
func (t *Trust) AddSigners(pem []byte) error { return t.anchors.AddSigners(pem) }

// AddTimeStampers trusts the time stamps issued under the certificates of a PEM
// file. Such a stamp keeps a credential good after its certificate expires.
func (t *Trust) AddTimeStampers(pem []byte) error { return t.anchors.AddStampers(pem) }

// A Filter judges content. Its zero value trusts no signer and shows everything.
// It is safe for concurrent use.
type Filter struct {
	Policy *Policy
	Trust  Trust
	// Classify scores, from 0 to 1, how much an item resembles generated content.
	// It is asked only about items with no other evidence, several at a time.
	Classify func(context.Context, Item) (float64, error)
	// Threshold is the lowest score that means [LikelyAI]. Zero means 0.9.
	Threshold float64
	// At is when certificates are judged. Zero means now.
	At time.Time
	// MaxImageBytes is the size of the largest image. Zero means [MaxImageBytes].
	MaxImageBytes int
}

// A Verdict is what a [Filter] makes of one item.
type Verdict struct {
	Evidence
	Credential   Credential
	Signer       string // the organisation behind a trusted credential
	Decision     policy.Decision
	Presentation Presentation
	// Err says why the item could not be judged, if so. It is then hidden.
	Err error
}

// Judge returns a verdict for each item, in order. It uses every core.
func (f Filter) Judge(ctx context.Context, items ...Item) []Verdict {
	verdicts := make([]Verdict, len(items))
	var next atomic.Int64
	var read shelf
	work := func() {
		for i := next.Add(1) - 1; i < int64(len(items)); i = next.Add(1) - 1 {
			verdicts[i] = f.judge(ctx, items[i], &read)
		}
	}
	var others sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(items)) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
	return verdicts
}

func (f Filter) judge(ctx context.Context, item Item, read *shelf) Verdict {
	v := Verdict{Level: Unknown, Signals: []Signal{}, Limitations: []string{}, Credential: NoCredential}
	v.Origin, _ = origin.Of(item.URL)
	var files []*findings
	if files, v.Err = f.prepare(ctx, &item, read); v.Err != nil {
		v.Limitations = append(v.Limitations, "not-judged")
		v.Decision = v.Decision.Failed(v.Err)
	} else {
		v.Kind = item.Kind
		f.weigh(ctx, item, files, &v)
		v.Decision = f.Policy.Decide(ctx, v.Evidence)
		if err := v.Decision.Err(); errors.Is(err, policy.ErrFailed) {
			v.Err = err
		}
	}
	v.Presentation = v.present(item.ID)
	return v
}

func (f Filter) prepare(ctx context.Context, item *Item, read *shelf) ([]*findings, error) {
	switch item.Kind {
	case "":
		item.Kind = KindImage
	case KindImage, KindElement, KindPage:
	default:
		return nil, fmt.Errorf("unknown kind of item %.40q", item.Kind)
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	return f.readFiles(item, read)
}
