package retrieval

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

func holding(s string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(s)} }

func link(target string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
}

// locked refuses to open anything named locked.
type locked struct{ fstest.MapFS }

func (l locked) Open(name string) (fs.File, error) {
	if strings.Contains(name, "locked") {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrPermission}
	}
	return l.MapFS.Open(name)
}

func (l locked) ReadDir(name string) ([]fs.DirEntry, error) {
	return fs.ReadDir(struct{ fs.FS }{l}, name)
}

var folder = locked{fstest.MapFS{
	"outside.md":         holding("word"),
	"n/a b.md":           holding("# Title\n\nword"),
	"n/B.TXT":            holding("word"),
	"n/c.html":           holding("<title>Page</title><p>word"),
	"n/d.jsonl":          holding(`{"_id": "row 1", "text": "word"}` + "\n{"),
	"n/.env.txt":         holding("word"),
	"n/.git/notes.md":    holding("word"),
	"n/id_rsa.txt":       holding("word"),
	"n/server.pem":       holding("word"),
	"n/aws-secrets.txt":  holding("word"),
	"n/secrets.md":       holding("word"),
	"n/logo.png":         holding("word"),
	"n/latin1.txt":       holding("word\ncaf\xe9"),
	"n/locked.md":        holding("word"),
	"n/locked/inside.md": holding("word"),
	"n/nul.txt":          holding("w\x00o\x00"),
	"n/pipe.txt":         {Mode: fs.ModeNamedPipe},
	"n/to-dot.txt":       link(".env.txt"),
	"n/to-nothing.md":    link("gone.md"),
	"n/to-outside.md":    link("../outside.md"),
}}

func TestReadFS(t *testing.T) {
	docs, excluded, err := ReadFS(t.Context(), folder, "n", &Options{BaseURL: "https://docs.example/"})
	var got []string
	for _, doc := range docs {
		got = append(got, doc.ID+"|"+doc.Title+"|"+doc.URL)
	}
	want := []string{
		"n/B.TXT|B|https://docs.example/n/B.TXT",
		"n/a b.md|Title|https://docs.example/n/a%20b.md",
		"n/c.html|Page|https://docs.example/n/c.html",
		"row 1||https://docs.example/n/d.jsonl#row%201",
		"n/secrets.md|secrets|https://docs.example/n/secrets.md",
	}
	wantExcluded := `n/.env.txt:dot-file n/.git:dot-file n/aws-secrets.txt:key-file n/d.jsonl:unreadable n/id_rsa.txt:key-file
		n/latin1.txt:unreadable n/locked:unreadable n/locked.md:unreadable n/logo.png:unsupported-format n/nul.txt:unreadable n/pipe.txt:unreadable
		n/server.pem:key-file n/to-dot.txt:duplicate n/to-nothing.md:unreadable n/to-outside.md:outside-link`
	if diff := cmp.Diff(want, got) + cmp.Diff(strings.Fields(wantExcluded), strings.Fields(reasons(sorted(excluded)))); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestReadFSOptions(t *testing.T) {
	for _, test := range []struct {
		opts     Options
		root, id string
		reason   Reason
	}{
		{Options{Include: []Reason{DotFile}}, "n", "n/.git/notes.md", ""},
		{Options{Include: []Reason{DotFile}}, "n", "n/.env.txt", KeyFile},
		{Options{Include: []Reason{KeyFile}}, "n", "n/id_rsa.txt", ""},
		{Options{Include: []Reason{OutsideLink}}, "n", "n/to-outside.md", ""},
		{Options{}, "n/.git", "n/.git/notes.md", ""},
		{Options{}, "outside.md", "outside.md", ""},
		{Options{MaxDocumentBytes: 4}, "n", "n/a b.md", TooLarge},
		{Options{MaxDocumentBytes: 4}, "n", "row 1", ""},
		{Options{MaxCorpusBytes: 20}, "n", "n/c.html", CorpusLimit},
	} {
		docs, excluded, err := ReadFS(t.Context(), folder, test.root, &test.opts)
		read := slices.ContainsFunc(docs, func(d Document) bool { return d.ID == test.id })
		refused := slices.ContainsFunc(excluded, func(e Exclusion) bool { return e.SourceID == test.id && e.Reason == test.reason })
		if err != nil || read != (test.reason == "") || read == refused {
			t.Errorf("%+v: read is %v; %s, %v", test, read, reasons(excluded), err)
		}
	}
}

func TestReadFSFailsOnlyAsAWhole(t *testing.T) {
	if _, _, err := ReadFS(t.Context(), folder, "gone", nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing root: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, _, err := ReadFS(ctx, folder, "n", &Options{Progress: func(int, int) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	saved := map[string]func(string) string{
		"BOM":  func(s string) string { return "\ufeff" + s },
		"CRLF": func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":   func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"UTF-16": func(s string) string {
			var out []byte
			for _, unit := range utf16.Encode([]rune("\ufeff" + s)) {
				out = append(out, byte(unit), byte(unit>>8))
			}
			return string(out)
		},
	}
	read := func(name, content string) []Document {
		docs, excluded, err := ReadFS(t.Context(), fstest.MapFS{name: holding(content)}, ".", nil)
		if len(docs) == 0 || len(excluded) > 0 || err != nil {
			t.Fatalf("%s: %v, %v", name, excluded, err)
		}
		return docs
	}
	noTime := cmp.FilterPath(func(p cmp.Path) bool { return p.Last().String() == ".RetrievedAt" }, cmp.Ignore())
	for name, clean := range map[string]string{
		"a.md":    "---\nprivate: true\n---\n# Café\n\nOne\ntwo.\n",
		"a.txt":   "Café\n\nOne.\n",
		"a.html":  "<title>Café</title>\n<pre>one\ntwo</pre>\n",
		"a.jsonl": `{"_id": 1, "text": "Café"}` + "\n\n" + `{"_id": "2", "text": "two"}`,
	} {
		for how, save := range saved {
			if diff := cmp.Diff(read(name, clean), read(name, save(clean)), noTime); diff != "" {
				t.Errorf("%s with %s:\n%s", name, how, diff)
			}
		}
	}
}

func TestRootAsPeopleWriteIt(t *testing.T) {
	files := fstest.MapFS{"docs/a.md": {Data: []byte("tea")}}
	for _, root := range []string{"docs", "./docs", "docs/"} {
		if docs, _, err := ReadFS(t.Context(), files, root, nil); err != nil || len(docs) != 1 || docs[0].ID != "docs/a.md" {
			t.Errorf("%q gives %v, %v", root, docs, err)
		}
	}
	for _, root := range []string{"", "/docs", "../docs"} {
		if _, _, err := ReadFS(t.Context(), files, root, nil); err == nil || !strings.Contains(err.Error(), "not a path within") {
			t.Errorf("%q gives %v", root, err)
		}
	}
}
