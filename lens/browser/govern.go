package browser

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/ailens/ailens/lens/internal/views"
	"github.com/ailens/ailens/policy/aiorigin"
)

// An outline is a live document cut down to its images and declarations, as HTML, so
// that they are read by the same code as a saved page's. The text of each element, and
// the alt of each image, starts with the extension's name for it.
type outline struct {
	HTML   string
	Header *string // AI-Disclosure; nil if the headers could not be had
	Ended  bool    // Govern has been undone, or begun anew
}

// A judged item is one row of the panel's list.
type judged struct {
	aiorigin.Evidence
	Presentation aiorigin.Presentation `json:"presentation"`
	Src          string                `json:"src,omitempty"`
}

type governed struct {
	Items []judged   `json:"items"`
	Run   *views.Run `json:"run"`
}

// govern judges a page, and then whatever is added to it, until it is undone or left.
// It outlasts the panel that asked for it.
func (h *host) govern(ctx context.Context, in onTab, update func(any)) (none struct{}, _ error) {
	ctx = context.WithoutCancel(ctx)
	p, err := h.open(ctx, in.Tab)
	if err != nil {
		return none, err
	}
	type round struct {
		place
		Round         int                     `json:"round"`
		Presentations []aiorigin.Presentation `json:"presentations,omitempty"`
	}
	now := round{place: p.place}
	if now.Round, err = call[int](ctx, h.peer, "govern.begin", now, nil); err != nil {
		return none, err
	}
	s, seen := p.lens.NewSession(), map[string]declared{}
	for {
		found, err := call[outline](ctx, h.peer, "govern.next", now, nil)
		if _, left := errors.AsType[*fault](err); left && len(seen) > 0 || found.Ended {
			return none, nil
		} else if err != nil {
			return none, err
		}
		items, err := p.news(ctx, found, seen)
		if err != nil {
			return none, err
		} else if len(items) == 0 {
			continue
		}
		g, err := s.Govern(ctx, items...)
		if err != nil {
			return none, err
		}
		if _, err := call[struct{}](ctx, h.peer, "govern.apply", round{now.place, now.Round, g.Presentations()}, nil); err != nil {
			return none, err
		}
		report := governed{Run: h.runOf(g.Run)}
		for i, v := range g.Verdicts {
			report.Items = append(report.Items, judged{v.Evidence, v.Presentation, items[i].Src})
		}
		update(report)
	}
}

type declared struct{ src, attribute, meta, sourceType string }

// news returns the items that are new, or of which something else is now declared.
func (p *page) news(ctx context.Context, found outline, seen map[string]declared) (items []aiorigin.Item, _ error) {
	doc, err := aiorigin.ParsePage([]byte(found.HTML), p.URL, *cmp.Or(found.Header, new("")))
	if err != nil {
		return nil, err
	}
	images := &gallery{page: p, fetched: map[string][]byte{}}
	for _, item := range doc.Items() {
		switch name, alt, _ := strings.Cut(item.Text, " "); item.Kind {
		case aiorigin.KindPage:
			item.ID, item.Text = "page", ""
		case aiorigin.KindImage:
			item.ID, item.Text, item.Image, item.Load = name, alt, nil, func() ([]byte, error) { return images.take(ctx, name) }
		default:
			item.ID, item.Text = name, ""
		}
		item.Partial = item.Partial || found.Header == nil && item.Kind == aiorigin.KindPage
		now := declared{item.Src, item.Attribute, item.Meta, item.SourceType}
		if before, ok := seen[item.ID]; !ok || before != now {
			if seen[item.ID], items = now, append(items, item); item.Kind == aiorigin.KindImage {
				images.wanted = append(images.wanted, item.ID)
			}
		}
	}
	return items, nil
}

// imagesAtOnce are fetched together, which costs the browser a fifth of fetching each alone.
const imagesAtOnce = 16

// A gallery fetches the files of a page's images, a few ahead of their being judged.
type gallery struct {
	page *page

	mu      sync.Mutex
	wanted  []string // in the order in which they will be asked for
	fetched map[string][]byte
}

// take returns nil for a file that the page itself may not read, which its verdict then says.
func (g *gallery) take(ctx context.Context, name string) ([]byte, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(g.wanted) > 0 && g.fetched[name] == nil {
		files, err := call[[][]byte](ctx, g.page.host.peer, "govern.images", struct {
			place
			Items []string `json:"items"`
		}{g.page.place, g.wanted[:min(len(g.wanted), imagesAtOnce)]}, nil)
		if err != nil {
			return nil, err
		} else if len(files) == 0 || len(files) > len(g.wanted) {
			return nil, errors.New("the extension did not send the files that were asked for")
		}
		for _, file := range files {
			g.fetched[g.wanted[0]], g.wanted = file, g.wanted[1:]
		}
	}
	file := g.fetched[name]
	if delete(g.fetched, name); len(file) == 0 {
		return nil, nil
	}
	return file, nil
}

func (h *host) undoGovern(ctx context.Context, in onTab, _ func(any)) (int, error) {
	p, err := h.locate(ctx, in.Tab)
	if err != nil {
		return 0, err
	}
	return call[int](ctx, h.peer, "govern.undo", p.place, nil)
}
