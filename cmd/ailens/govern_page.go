package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/ailens/ailens/policy/aiorigin"
)

func isPage(name string) bool { return hasExtension(name, ".html", ".htm", ".xhtml") }

func (g *governor) readPage(name string) (*aiorigin.Page, error) {
	if hasExtension(name, ".xhtml") { // read as HTML, a <script/> would hide the rest
		return nil, errors.New("XHTML is not supported; save the page as HTML")
	}
	text, err := readUpTo(name, 2*aiorigin.MaxPageBytes) // a governed page has grown
	if err != nil {
		return nil, err
	}
	return aiorigin.ParsePage(text, g.url, g.header)
}

func (g *governor) page(ctx context.Context, name string) error {
	page, err := g.readPage(name)
	if err != nil {
		return g.image(ctx, name, err)
	}
	site, err := g.siteOf(name)
	if err != nil {
		return g.image(ctx, name, err)
	}
	defer site.Close()
	if err := g.judgeWaiting(ctx); err != nil {
		return err
	}
	items := page.Items()
	for i, item := range items {
		if item.Kind == aiorigin.KindImage {
			site.supply(&items[i])
		}
		for j := range item.Alternates {
			site.supply(&item.Alternates[j])
		}
	}
	governed, err := g.session.Govern(ctx, items...)
	for i, v := range governed.Verdicts {
		g.report(governRow{File: name, Item: items[i].ID, Src: items[i].Src, Run: governed.Run.ID()}, v)
	}
	if err != nil || g.outFile == "" {
		return err
	}
	for _, p := range governed.Presentations() {
		if err := page.Apply(p); err != nil {
			warn(errors.New(string(sprintf("%s: %s, so it is still shown", name, err))))
			g.code = max(g.code, exitRefused)
		}
	}
	return os.WriteFile(g.outFile, page.HTML(), 0o666)
}

// A site is the folder that a saved page may read images from.
type site struct {
	*os.Root
	folder   string // the page's, inside it
	maxBytes int
}

func (g *governor) siteOf(page string) (site, error) {
	top, topErr := filepath.Abs(cmp.Or(g.root, filepath.Dir(page)))
	folder, err := filepath.Abs(filepath.Dir(page))
	if err = cmp.Or(topErr, err); err != nil {
		return site{}, err
	}
	if folder, err = filepath.Rel(top, folder); err != nil || !filepath.IsLocal(folder) {
		return site{}, fmt.Errorf("the page is not inside --root %s", g.root)
	}
	root, err := os.OpenRoot(top)
	return site{root, folder, g.maxBytes}, err
}

// percent matches an escape, or a stray %, which browsers take as it stands.
var percent = regexp.MustCompile(`%([[:xdigit:]]{2})?`)

// supply lets an image be loaded, if its address is that of a file in the site.
func (s site) supply(image *aiorigin.Item) {
	u, err := url.Parse(percent.ReplaceAllStringFunc(image.Src, func(escape string) string {
		if escape == "%" {
			return "%25"
		}
		return escape
	}))
	if err != nil || u.Scheme != "" || u.Host != "" {
		return
	}
	if strings.HasPrefix(u.Path, "/") {
		s.folder = "."
	}
	name := filepath.Join(s.folder, filepath.FromSlash(u.Path))
	if info, err := s.Stat(name); err == nil && info.Mode().IsRegular() {
		image.File, image.Load = name, func() ([]byte, error) { return readFrom(s.Open, name, s.maxBytes) }
	}
}

func (g *governor) restore(name string) error {
	page, err := g.readPage(name)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if len(g.items) == 0 {
		for _, p := range page.Applied() {
			g.items = append(g.items, p.Item)
		}
	}
	for _, item := range g.items {
		if !page.Undo(item) {
			return fmt.Errorf("%s: item %q has nothing to undo", name, item)
		}
	}
	if err := os.WriteFile(g.outFile, page.HTML(), 0o666); err != nil {
		return err
	}
	g.out.row(struct {
		File   string   `json:"file"`
		Undone []string `json:"undone"`
	}{g.outFile, list(g.items)}, "%s: items restored: %d\n", g.outFile, len(g.items))
	return nil
}
