package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/policy/aiorigin"
)

// imagesPerRun keeps the cores busy, and rows coming while a large folder is judged.
const imagesPerRun = 256

// imageExtensions pick a folder's images. Those of other formats are listed so
// that they get a row which says that they were not read.
var imageExtensions = strings.Fields(".jpg .jpeg .jfif .png .webp .avif .bmp .dng .gif .heic .heif .jxl .svg .tif .tiff")

type governor struct {
	*app
	policy, at, url, header, outFile string
	signers, stampers, items         []string
	undo, printPolicy                bool
	maxBytes                         int

	session *lens.Session
	waiting []aiorigin.Item
	code    exitCode
}

func (a *app) governCommand() *cobra.Command {
	g := governor{app: a}
	cmd := &cobra.Command{
		Use:   "govern FILE...",
		Short: "Judge where images and pages came from, and how to show them",
		Long: `Govern checks content credentials and other signs of AI origin in JPEG, PNG and WebP
images, folders of them, and HTML pages. It makes no network request: run
"ailens trust update" first, or no credential is trusted.`,
		Example: `  ailens govern photo.jpg downloads/
  ailens govern page.html --out governed.html
  ailens govern --undo governed.html --out restored.html
  ailens govern --print-policy > mine.rego`,
		RunE: func(cmd *cobra.Command, files []string) error { return g.run(cmd.Context(), files) },
	}
	flags := cmd.Flags()
	flags.StringVar(&g.policy, "policy", "standard", "standard, strict, or the `path` of a Rego file, folder or bundle")
	flags.BoolVar(&g.printPolicy, "print-policy", false, "print the standard or strict policy, to copy and change")
	flags.StringArrayVar(&g.signers, "trust", nil, "`PEM` file of trusted signers, in place of the home's")
	flags.StringArrayVar(&g.stampers, "tsa-trust", nil, "`PEM` file of trusted time stamp authorities, in place of the home's")
	flags.StringVar(&g.at, "at", "", "judge certificates at this RFC 3339 `time` (default now)")
	flags.StringVar(&g.url, "url", "", "the page on which the content is shown")
	flags.StringVar(&g.header, "header", "", "the `value` of that page's AI-Disclosure header")
	flags.StringVar(&g.outFile, "out", "", "write the governed page to this `file`")
	flags.BoolVar(&g.undo, "undo", false, "restore a governed page")
	flags.StringArrayVar(&g.items, "item", nil, "with --undo, restore only the item with this `id`")
	flags.IntVar(&g.maxBytes, "max-bytes", aiorigin.MaxImageBytes, "the largest image to judge")
	return cmd
}

func (g *governor) run(ctx context.Context, files []string) error {
	switch {
	case g.printPolicy:
		text, ok := aiorigin.Rego(g.policy)
		if !ok {
			return errors.New("--print-policy prints standard or strict")
		}
		g.out.row(map[string]string{"rego": text}, "%s", laidOut(text))
		return nil
	case len(files) == 0:
		return errors.New("name an image, a folder or an HTML page")
	case g.undo && g.outFile == "" || len(g.items) > 0 && !g.undo:
		return errors.New("--item needs --undo, and --undo needs --out")
	case g.outFile != "" && (len(files) > 1 || !isPage(files[0])):
		return errors.New("--out takes one .html page")
	case sameFile(files[0], g.outFile):
		return errors.New("--out names the page itself; choose another file")
	case g.undo:
		return g.restore(files[0])
	}
	if err := g.open(ctx); err != nil {
		return err
	}
	for _, name := range files {
		if err := g.path(ctx, name); err != nil {
			return err
		}
	}
	return cmp.Or(g.judgeWaiting(ctx), g.code.orNil())
}

func (g *governor) open(ctx context.Context) (err error) {
	filter := aiorigin.Filter{MaxImageBytes: g.maxBytes}
	if g.at != "" {
		if filter.At, err = time.Parse(time.RFC3339, g.at); err != nil {
			return fmt.Errorf("--at takes a time such as 2026-01-31T12:00:00Z, not %q", g.at)
		}
	}
	switch g.policy {
	case "standard":
		filter.Policy = aiorigin.Standard()
	case "strict":
		filter.Policy = aiorigin.Strict()
	default:
		if filter.Policy, err = aiorigin.Application().Open(g.policy); err != nil {
			return err
		}
	}
	if err := g.openStore(ctx); err != nil {
		return err
	}
	if err := errors.Join(
		g.addLists(filter.Trust.AddSigners, g.signers, home.SignerList),
		g.addLists(filter.Trust.AddTimeStampers, g.stampers, home.TimeStamperList),
	); err != nil {
		return err
	}
	l, err := lens.New(lens.Config{Store: g.store, Filter: filter})
	if err == nil {
		g.session = l.NewSession()
	}
	return err
}

func hasExtension(name string, among ...string) bool {
	return slices.Contains(among, strings.ToLower(filepath.Ext(name)))
}

func isPage(name string) bool { return hasExtension(name, ".html", ".htm") }

func sameFile(a, b string) bool {
	first, err1 := os.Stat(a)
	second, err2 := os.Stat(b)
	return err1 == nil && err2 == nil && os.SameFile(first, second)
}

// path takes one argument. Its error ends the command; a bad input only gets a row.
func (g *governor) path(ctx context.Context, name string) error {
	if info, err := os.Stat(name); err != nil || !info.IsDir() {
		if isPage(name) {
			return g.page(ctx, name)
		}
		return g.image(ctx, name, nil)
	}
	found := false
	err := fs.WalkDir(os.DirFS(name), ".", func(inside string, entry fs.DirEntry, err error) error {
		// Dot files include the "._" twins that macOS leaves beside photos.
		if err == nil && (entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || !hasExtension(inside, imageExtensions...)) {
			return nil
		}
		found = true
		return g.image(ctx, filepath.Join(name, inside), err)
	})
	if err == nil && !found {
		return g.image(ctx, name, errors.New("the folder has no image"))
	}
	return err
}

// image queues a file, or the reason why it cannot be read.
func (g *governor) image(ctx context.Context, name string, unreadable error) error {
	load := g.loader(name)
	if unreadable != nil {
		load = func() ([]byte, error) { return nil, unreadable }
	}
	if g.waiting = append(g.waiting, aiorigin.Item{ID: name, URL: g.url, Header: g.header, Load: load}); len(g.waiting) < imagesPerRun {
		return nil
	}
	return g.judgeWaiting(ctx)
}

func (g *governor) loader(name string) func() ([]byte, error) {
	return func() ([]byte, error) { return readUpTo(name, g.maxBytes) }
}

func (g *governor) judgeWaiting(ctx context.Context) error {
	if len(g.waiting) == 0 {
		return nil
	}
	governed, err := g.session.Govern(ctx, g.waiting...)
	for i, v := range governed.Verdicts {
		g.report(governRow{File: g.waiting[i].ID, Run: governed.Run.ID()}, v)
	}
	g.waiting = nil
	return cmp.Or(err, g.out.flush())
}

func (g *governor) readPage(name string) (*aiorigin.Page, error) {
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
	if err := g.judgeWaiting(ctx); err != nil {
		return err
	}
	items := page.Items()
	for i, item := range items {
		if file, ok := localFile(name, item.Src); ok && item.Kind == aiorigin.KindImage {
			items[i].Load = g.loader(file)
		}
	}
	governed, err := g.session.Govern(ctx, items...)
	for i, v := range governed.Verdicts {
		g.report(governRow{File: name, Item: items[i].ID, Src: items[i].Src, Run: governed.Run.ID()}, v)
	}
	if err != nil || g.outFile == "" {
		return err
	}
	if err := page.Apply(governed.Presentations()...); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return os.WriteFile(g.outFile, page.HTML(), 0o666)
}

// localFile returns the file that a saved page means by src. A path from the
// site's root is looked for beside the page.
func localFile(page, src string) (name string, ok bool) {
	u, err := url.Parse(src)
	if err != nil { // browsers take a stray % as it stands
		u = &url.URL{Path: src}
	}
	name = filepath.Join(filepath.Dir(page), filepath.FromSlash(u.Path))
	if u.Scheme != "" || u.Host != "" {
		return "", false
	}
	info, err := os.Stat(name)
	return name, err == nil && info.Mode().IsRegular()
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

type governRow struct {
	File  string `json:"file"`
	Item  string `json:"item,omitzero"`
	Kind  string `json:"kind,omitzero"`
	Src   string `json:"src,omitzero"`
	Error string `json:"error,omitzero"`

	Level       aiorigin.Level      `json:"level,omitzero"`
	Credential  aiorigin.Credential `json:"credential,omitzero"`
	Signer      string              `json:"signer,omitzero"`
	Class       string              `json:"class,omitzero"`
	Action      string              `json:"action,omitzero"`
	Reasons     []string            `json:"reasons,omitzero"`
	Signals     []aiorigin.Signal   `json:"signals,omitzero"`
	Limitations []string            `json:"limitations,omitzero"`
	Run         string              `json:"run"`
}

func (g *governor) report(row governRow, v aiorigin.Verdict) {
	title := row.File
	if row.Item != "" {
		title = strings.TrimSpace(fmt.Sprintf("%s, item %s: %s %s", row.File, row.Item, v.Kind, row.Src))
	}
	if v.Err != nil {
		row.Error = v.Err.Error()
		warn(errors.New(string(sprintf("%s: %s", title, v.Err))))
		if !errors.Is(v.Err, policy.ErrFailed) {
			g.code = exitBroken
			g.out.row(row, "")
			return
		}
	}
	if v.Decision.Class == policy.Deny {
		g.code = max(g.code, exitRefused)
	}
	row.Kind, row.Level, row.Credential, row.Signer = v.Kind, v.Level, v.Credential, v.Signer
	row.Class, row.Action, row.Reasons = v.Decision.Class.String(), v.Presentation.Action, list(v.Decision.Reasons)
	row.Signals, row.Limitations = v.Signals, v.Limitations
	g.out.row(row, "%s: %s, %s\n", title, row.Level, row.Action)
	detail := func(label string, values ...string) {
		if len(values) > 0 {
			g.out.text("  %-12s %s\n", label, strings.Join(values, ", "))
		}
	}
	if v.Signer != "" {
		detail("credential", string(v.Credential), "signed by "+v.Signer)
	} else if v.Credential != aiorigin.NoCredential {
		detail("credential", string(v.Credential))
	}
	var signals []string
	for _, s := range v.Signals {
		signals = append(signals, s.Source+" "+s.Value)
	}
	detail("signals", signals...)
	detail("reasons", v.Decision.Reasons...)
	detail("limitations", v.Limitations...)
}

// readUpTo reads a file, or refuses it for its size.
func readUpTo(name string, limit int) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() <= int64(limit) { // a pipe claims no size, so the limit holds for reading too
		data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
		if _, err := data.ReadFrom(io.LimitReader(f, int64(limit)+1)); data.Len() <= limit {
			return data.Bytes(), err
		}
	}
	return nil, fmt.Errorf("read %s: it is over the limit of %d bytes", name, limit)
}
