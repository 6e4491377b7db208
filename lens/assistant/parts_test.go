package assistant_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/assistant"
)

func files(pairs ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		fsys[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return fsys
}

func TestReadSkills(t *testing.T) {
	got, err := assistant.ReadSkills(files(
		"README.md", "# Skills",
		"net.MD", "\ufeff\r\n--- \r\nDescription: >\r\n  Read\r\n  requests\r\nallowed_tools: [a, b]\r\n---\r\n\r\nOne.\r\n---\r\nTwo.\r\n",
		"css/SKILL.md", "---\nname: styling\ndescription: Styles\nlicense: MIT\nallowed-tools: Read, Bash(git add:*) style\n---\nUse rem.",
		"css/reference.md", "---\nnot: a skill\n---",
	))
	want := []assistant.Skill{
		{Name: "net", Description: "Read requests", Tools: []string{"a", "b"}, Instructions: "One.\n---\nTwo."},
		{Name: "styling", Description: "Styles", Tools: []string{"Read", "Bash", "style"}, Instructions: "Use rem."},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	const fine = "---\nname: a\ndescription: d\n---"
	for says, fsys := range map[string]fstest.MapFS{
		"a/SKILL.md: it does not start": files("a/SKILL.md", "Hello"),
		"a.md: its front matter is not": files("a.md", "---\ndescription: d"),
		"no description":                files("a.md", "---\n---\n"),
		"line 3":                        files("a.md", "---\ndescription: d\ndescription: e\n---"),
		"b.md: another skill":           files("a.md", fine, "b.md", fine),
	} {
		if _, err := assistant.ReadSkills(fsys); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func FuzzReadSkills(f *testing.F) {
	f.Add("---\nname: a\ndescription: &d d\nallowed-tools: [x(y), *d]\n---\nText")
	f.Fuzz(func(t *testing.T, text string) {
		if skills, err := assistant.ReadSkills(files("a/SKILL.md", text)); err == nil && (len(skills) != 1 || skills[0].Description == "") {
			t.Errorf("got %+v", skills)
		}
	})
}

func TestContextsLeaveOutCredentials(t *testing.T) {
	request := assistant.RequestContext(assistant.Request{
		Method: "GET", URL: "https://u:SECRET@a.test/p;jsessionid=SECRET?token=SECRET&SECRET#SECRET", Status: 302,
		Header:         http.Header{"Cookie": {"SECRET"}, "authorization": {"SECRET"}, "X-Custom-Auth": {"SECRET"}, "Accept": {"text/html"}},
		ResponseHeader: http.Header{"Set-Cookie": {"SECRET"}, "Location": {"/next?code=SECRET"}},
	})
	element := assistant.ElementContext(assistant.Element{
		PageURL: "https://a.test/?s=SECRET", Selector: "input", Attributes: map[string]string{"TYPE": "PASSWORD", "Value": "SECRET", "src": "/a?key=SECRET"},
	})
	for _, c := range []assistant.Context{request, element} {
		if shown := string(must(json.Marshal([]any{c.Title, c.Markdown, c.Details}))); strings.Contains(shown, "SECRET") {
			t.Error(shown)
		}
	}
	for _, kept := range []string{"GET https://a.test/p?token=", "status 302", "accept: text/html", "cookie: [left out]", "location: /next"} {
		if !strings.Contains(request.Markdown, kept) {
			t.Errorf("%q is not in:\n%s", kept, request.Markdown)
		}
	}
}

type styler interface {
	assistant.Target
	assistant.OriginLock
	assistant.StyleMutation
}

type style struct {
	Selector string `json:"selector"`
	Colour   string `json:"colour"`
}

var recolour = assistant.Tool("style", "Change a colour", func(ctx context.Context, page styler, s style) (string, error) {
	url, err := page.URL(ctx)
	if err = errors.Join(err, page.CheckOrigin(ctx, url)); err != nil {
		return "", err
	}
	return "done", page.SetStyle(ctx, s.Selector, "color", s.Colour)
})

type tab struct {
	assistant.Lock
	url, styled string
}

func (t *tab) URL(context.Context) (string, error) { return t.url, nil }

func (t *tab) SetStyle(_ context.Context, selector, property, value string) error {
	t.styled += selector + property + value
	return nil
}

func TestATypedToolChecksWhatItTouches(t *testing.T) {
	w := newWorld(t)
	for url, styled := range map[string]string{"https://a.test/2": "pcolorred", "https://b.test/": "", "about:blank": ""} {
		page := &tab{url: url}
		must(0, w.lens.Add(recolour(page)))
		_, err := w.lens.With(lens.Caller{URL: "https://a.test/1"}).Call(w.ctx, "style", []byte(`{"selector":"p","colour":"red"}`))
		w.equal([]any{page.styled, err == nil}, []any{styled, styled != ""})
	}
}
