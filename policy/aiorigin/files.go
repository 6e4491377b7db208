package aiorigin

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
)

// A shelf holds, by [Item.File], how to get what a batch has found in each file.
type shelf struct{ readers sync.Map }

// readFiles returns the findings in each file that an item may show.
func (f Filter) readFiles(item *Item, s *shelf) (files []*findings, _ error) {
	if item.Kind != KindImage && item.Image == nil && item.Load == nil && len(item.Alternates) == 0 {
		return nil, nil
	}
	for i := range 1 + len(item.Alternates) {
		source := item
		if i > 0 {
			source = new(item.Alternates[i-1]) // a copy, so that its bytes are not kept
		}
		read := func() (*findings, error) { return f.readFile(source) }
		if source.File != "" {
			first, _ := s.readers.LoadOrStore(source.File, sync.OnceValues(read))
			read = first.(func() (*findings, error))
		}
		found, err := read()
		if err != nil {
			return nil, err
		}
		files = append(files, found)
	}
	return files, nil
}

func (f Filter) readFile(item *Item) (*findings, error) {
	if err := f.load(item); err != nil {
		return nil, err
	}
	e := &findings{Verdict: &Verdict{Credential: NoCredential}}
	f.readImage(item.Image, e)
	return e, nil
}

func (f Filter) load(item *Item) (err error) {
	if item.Image == nil && item.Load != nil {
		item.Image, err = item.Load()
	}
	if limit := cmp.Or(f.MaxImageBytes, MaxImageBytes); len(item.Image) > limit {
		return fmt.Errorf("the image is over the limit of %d bytes", limit)
	}
	return err
}

// merge takes in all that was found in an item's files. The browser may show any
// of them, so the one most like AI decides, and a capture only if all are.
func (e *findings) merge(files []*findings) {
	if len(files) == 0 {
		return
	}
	order := []Level{VerifiedAI, DeclaredAI, LikelyAI, Unknown, VerifiedNonGenerative}
	deciding := slices.MinFunc(files, func(a, b *findings) int {
		return slices.Index(order, a.level()) - slices.Index(order, b.level())
	})
	e.Credential, e.Signer = deciding.Credential, deciding.Signer
	e.reached, e.absent = slices.Clone(deciding.reached), slices.Clone(deciding.absent)
	for _, file := range files {
		e.limit(file.Limitations...)
		for _, s := range file.Signals {
			e.signal(s)
		}
	}
}
