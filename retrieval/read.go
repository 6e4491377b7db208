package retrieval

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// ReadFS reads the Markdown, text, HTML and JSON Lines files at root, which is
// a file or a folder in fsys. A file's path in fsys is its document's id.
//
// Whatever it does not read is an exclusion. It fails only if root cannot be
// opened or ctx ends.
func ReadFS(ctx context.Context, fsys fs.FS, root string, opts *Options) ([]Document, []Exclusion, error) {
	if root == "" || !fs.ValidPath(path.Clean(root)) {
		return nil, nil, fmt.Errorf(`reading the corpus: %q is not a path within the file system; "." is all of it`, root)
	}
	root = path.Clean(root)
	w := walker{Options: opts.orDefaults(), fsys: fsys, root: root}
	err := fs.WalkDir(fsys, root, func(name string, entry fs.DirEntry, err error) error {
		return cmp.Or(ctx.Err(), w.visit(name, entry, err))
	})
	if err != nil {
		return nil, nil, fmt.Errorf("reading the corpus: %w", err)
	}

	// An fs.FS need not be safe for concurrent use, so only parsing is.
	var parsing errgroup.Group
	parsing.SetLimit(runtime.GOMAXPROCS(0))
	done := 0
	for _, f := range w.files {
		if ctx.Err() != nil {
			break
		}
		if data, err := f.read(fsys); err != nil {
			f.excluded = []Exclusion{*unreadable(f.name, err)}
		} else {
			parsing.Go(func() error { f.parse(data, w.BaseURL); return nil })
		}
		done += f.size
		w.Progress(done, w.bytes)
	}
	if err := cmp.Or(parsing.Wait(), ctx.Err()); err != nil {
		return nil, nil, fmt.Errorf("reading the corpus: %w", err)
	}

	var docs []Document
	for _, f := range w.files {
		docs, w.excluded = append(docs, f.docs...), append(w.excluded, f.excluded...)
	}
	return docs, w.excluded, nil
}

// parsers gives the reader for each kind of file that is one document.
var parsers = map[string]func([]byte) (Document, error){
	".md": ParseMarkdown, ".markdown": ParseMarkdown, ".mdx": ParseMarkdown,
	".txt": parseText, ".text": parseText,
	".html": ParseHTML, ".htm": ParseHTML, ".xhtml": ParseHTML,
}

func extension(name string) string { return strings.ToLower(path.Ext(name)) }

func isJSONLines(name string) bool {
	return extension(name) == ".jsonl" || extension(name) == ".ndjson"
}

// keyName matches names, in lower case, that are given to keys and passwords.
// A page such as secrets.md is about secrets; secrets.txt holds them.
var keyName = regexp.MustCompile(`\.(pem|key|p12|pfx|jks|keystore|ppk|kdbx|env)(\.txt)?$` +
	`|^id_(rsa|dsa|ecdsa|ed25519)` +
	`|(^|[._ -])(secrets?|credentials?|passwords?|(api|private|secret|access)[._ -]?(keys?|tokens?)|(recovery|backup)[._ -]codes)(\.txt|\.text)?$` +
	`|^(keys?|tokens?)\.txt$`)

// A walker decides which files to read, before any is opened.
type walker struct {
	Options
	fsys fs.FS
	root string

	files    []*file
	bytes    int
	excluded []Exclusion
}

func (w *walker) visit(name string, entry fs.DirEntry, err error) error {
	var refused *Exclusion
	switch {
	case err != nil && name == w.root:
		return err
	case err != nil:
		refused = unreadable(name, err)
	case name != w.root && strings.HasPrefix(entry.Name(), ".") && w.excludes(DotFile):
		refused = exclude(name, DotFile, "its name starts with a dot")
	case !entry.IsDir():
		refused = w.take(name, entry)
	}
	if refused == nil {
		return nil
	}
	w.excluded = append(w.excluded, *refused)
	if entry.IsDir() {
		return fs.SkipDir
	}
	return nil
}

// take adds a file to those to read, or says why not.
func (w *walker) take(name string, entry fs.DirEntry) *Exclusion {
	if entry.Type()&fs.ModeSymlink != 0 {
		if refused := w.checkLink(name); refused != nil {
			return refused
		}
	}
	if w.excludes(KeyFile) && keyName.MatchString(strings.ToLower(path.Base(name))) {
		return exclude(name, KeyFile, "is named like a file of keys or passwords")
	}
	if parsers[extension(name)] == nil && !isJSONLines(name) {
		return exclude(name, Unsupported, "not .md, .txt, .html or .jsonl")
	}
	info, err := fs.Stat(w.fsys, name)
	switch {
	case err != nil:
		return unreadable(name, err)
	case !info.Mode().IsRegular(): // opening a pipe would block
		return exclude(name, Unreadable, "not a regular file")
	case info.Size() > int64(w.MaxDocumentBytes) && !isJSONLines(name):
		return w.tooLarge(name)
	case info.Size() > int64(w.MaxCorpusBytes-w.bytes):
		return w.pastBytes(name)
	}
	w.files = append(w.files, &file{name: name, size: int(info.Size())})
	w.bytes += int(info.Size())
	return nil
}

// checkLink never follows a link within the folder: its target is read, or
// excluded, under its own name, and a link must not get around that.
func (w *walker) checkLink(name string) *Exclusion {
	target, err := fs.ReadLink(w.fsys, name)
	if err == nil && !filepath.IsAbs(target) && !path.IsAbs(filepath.ToSlash(target)) {
		target = path.Join(path.Dir(name), filepath.ToSlash(target))
		if fs.ValidPath(target) && (w.root == "." || strings.HasPrefix(target+"/", w.root+"/")) {
			if _, err := fs.Lstat(w.fsys, target); err != nil {
				return unreadable(name, err)
			}
			return exclude(name, Duplicate, "a link to %s, which counts under its own name", target)
		}
	}
	if w.excludes(OutsideLink) {
		return exclude(name, OutsideLink, "a link that leaves the folder, or has an absolute path")
	}
	return nil
}

func unreadable(name string, err error) *Exclusion {
	// The path in the error is the host's, and may lie outside the folder.
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return exclude(name, Unreadable, "%v", err)
}

// A file is one to read, and then what came of it.
type file struct {
	name string
	size int

	docs     []Document
	excluded []Exclusion
}

func (f *file) read(fsys fs.FS) ([]byte, error) {
	r, err := fsys.Open(f.name)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data := bytes.NewBuffer(make([]byte, 0, f.size+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(r, int64(f.size)+1)); err != nil {
		return nil, err
	}
	if data.Len() > f.size {
		return nil, errors.New("it grew while the folder was read")
	}
	return data.Bytes(), nil
}

func (f *file) parse(data []byte, baseURL string) {
	now := time.Now().UTC()
	if isJSONLines(f.name) {
		f.docs, f.excluded = ParseJSONLines(f.name, data)
		for i := range f.docs {
			doc := &f.docs[i]
			doc.URL, doc.RetrievedAt = cmp.Or(doc.URL, address(baseURL, f.name, doc.ID)), now
		}
		return
	}
	doc, err := parsers[extension(f.name)](data)
	if err != nil {
		f.excluded = []Exclusion{*unreadable(f.name, err)}
		return
	}
	doc.ID, doc.RetrievedAt = f.name, now
	doc.URL = cmp.Or(doc.URL, address(baseURL, f.name, ""))
	doc.Title = cmp.Or(doc.Title, strings.ToValidUTF8(strings.TrimSuffix(path.Base(f.name), path.Ext(f.name)), "\ufffd"))
	f.docs = []Document{doc}
}
