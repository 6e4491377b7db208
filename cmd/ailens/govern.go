package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/internal/origin"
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
	policy, at, url, header, root, outFile string
	signers, stampers, items               []string
	undo, printPolicy                      bool
	maxBytes                               int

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
images, HTML pages, and folders of both. It makes no network request: run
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
	flags.StringVar(&g.root, "root", "", "the `folder` from which a page may read images (default the page's own)")
	flags.StringVar(&g.outFile, "out", "", "write the governed page to this `file`")
	flags.BoolVar(&g.undo, "undo", false, "restore a governed page")
	flags.StringArrayVar(&g.items, "item", nil, "with --undo, restore only the item with this `id`")
	flags.IntVar(&g.maxBytes, "max-bytes", aiorigin.MaxImageBytes, "the largest image to judge")
	return cmd
}

func (g *governor) run(ctx context.Context, files []string) error {
	switch from, _ := origin.Of(g.url); {
	case g.printPolicy:
		text, ok := aiorigin.Rego(g.policy)
		if !ok {
			return errors.New("--print-policy prints standard or strict")
		}
		g.out.row(map[string]string{"rego": text}, "%s", laidOut(text))
		return nil
	case len(files) == 0:
		return errors.New("name an image, a folder or an HTML page")
	case from == origin.Opaque:
		return fmt.Errorf("--url takes a whole address such as https://news.example/, not %q", g.url)
	case g.undo && g.outFile == "" || len(g.items) > 0 && !g.undo:
		return errors.New("--item needs --undo, and --undo needs --out")
	case g.outFile != "" && (len(files) > 1 || !isPage(files[0]) || isFolder(files[0])):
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

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

func sameFile(a, b string) bool {
	first, err1 := os.Stat(a)
	second, err2 := os.Stat(b)
	return err1 == nil && err2 == nil && os.SameFile(first, second)
}

// path takes one argument. Its error ends the command; a bad input only gets a row.
func (g *governor) path(ctx context.Context, name string) error {
	if !isFolder(name) {
		return g.file(ctx, name)
	}
	found := false
	err := fs.WalkDir(os.DirFS(name), ".", func(inside string, entry fs.DirEntry, err error) error {
		// Dot files include the "._" twins that macOS leaves beside photos.
		if err == nil && (entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || !isPage(inside) && !hasExtension(inside, imageExtensions...)) {
			return nil
		}
		found = true
		file := filepath.Join(name, inside)
		if err != nil {
			return g.image(ctx, file, err)
		}
		if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() { // a pipe would never open
			return g.image(ctx, file, errors.New("it is not a regular file"))
		}
		return g.file(ctx, file)
	})
	if err == nil && !found {
		return g.image(ctx, name, errors.New("the folder has no image or page"))
	}
	return err
}

func (g *governor) file(ctx context.Context, name string) error {
	if isPage(name) {
		return g.page(ctx, name)
	}
	return g.image(ctx, name, nil)
}

// image queues a file, or the reason why it cannot be read.
func (g *governor) image(ctx context.Context, name string, unreadable error) error {
	load := func() ([]byte, error) { return readUpTo(name, g.maxBytes) }
	if unreadable != nil {
		load = func() ([]byte, error) { return nil, unreadable }
	}
	if g.waiting = append(g.waiting, aiorigin.Item{ID: name, URL: g.url, Header: g.header, Load: load}); len(g.waiting) < imagesPerRun {
		return nil
	}
	return g.judgeWaiting(ctx)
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
func readUpTo(name string, limit int) ([]byte, error) { return readFrom(os.Open, name, limit) }

func readFrom(open func(string) (*os.File, error), name string, limit int) ([]byte, error) {
	f, err := open(name)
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
