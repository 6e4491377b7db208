package origin_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/nlnwa/whatwg-url/url"

	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/internal/testenv"
)

func TestOf(t *testing.T) {
	for in, want := range map[string]string{
		"HTTPS://user@Example.COM:443/a?b#c": "https://example.com",
		`https://good.test\@evil.test/`:      "https://good.test",
		"http://0x7f.1:8080":                 "http://127.0.0.1:8080",
		"blob:https://example.com/id":        "https://example.com",
		"blob:http://example.com/id":         "http://example.com",
		"blob:id":                            origin.Opaque,
		"http://XN--a.test/":                 "http://xn--a.test",
		"http://é.xn--a.test/":               origin.Opaque,
		"file:///a/../b.html?q#f":            "file:///b.html",
		"data:text/html,hi":                  origin.Opaque,
		"about:blank":                        origin.Opaque,
		"not a url":                          origin.Opaque,
		"":                                   "",
	} {
		if got, _ := origin.Of(in); got != want {
			t.Errorf("%q: got %q, want %q", in, got, want)
		}
	}
	if origin.Comparable(origin.Opaque) || origin.Comparable("") {
		t.Error("an opaque origin can be compared")
	}
}

func TestWebPlatformVectors(t *testing.T) {
	var cases []struct{ Input, Base, Href, Origin string }
	if err := json.Unmarshal(testenv.Read(t, "origin/urltestdata-origin.json"), &cases); err != nil || len(cases) != 411 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		inputs := []string{c.Href, c.Input}
		if c.Base != "" {
			resolved, err := url.ParseRef(c.Base, c.Input)
			if err != nil {
				t.Errorf("%q against %q: %v", c.Input, c.Base, err)
				continue
			}
			inputs[1] = resolved.Href(false)
		}
		for _, in := range inputs {
			if got, _ := origin.Of(in); got != c.Origin && !strings.HasPrefix(c.Href, "file:") {
				t.Errorf("%q: got %q, want %q", in, got, c.Origin)
			}
		}
	}
}
