package admission

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/ailens/ailens/internal/origin"
)

// A scope is the set of pages on which a tool is offered. The zero value is all
// of them.
type scope struct {
	origins []string
	routes  [][]string
}

func newScope(origins, routes []string) (scope, error) {
	var s scope
	for _, text := range origins {
		o, path := origin.Of(text)
		switch {
		case !origin.Comparable(o) || strings.Contains(text, "*"):
			return scope{}, fmt.Errorf("%.80q is not an origin such as https://example.com", text)
		case path != "/" && origin.Public(o) == o:
			return scope{}, fmt.Errorf("the origin %.80q has a path, which belongs in routes", text)
		}
		s.origins = append(s.origins, o)
	}
	for _, text := range routes {
		route := segments(text)
		if !strings.HasPrefix(text, "/") || strings.ContainsAny(text, "?#") {
			return scope{}, fmt.Errorf("the route %.80q is not a path that starts with /", text)
		}
		for i, part := range route {
			if strings.Contains(part, "*") && part != "*" && (part != "**" || i < len(route)-1) {
				return scope{}, fmt.Errorf("in the route %.80q, * must be a whole segment and ** the last", text)
			}
		}
		s.routes = append(s.routes, route)
	}
	return s, nil
}

func (s scope) holds(at page) bool {
	if s.origins == nil && s.routes == nil {
		return true
	}
	if s.origins != nil && !slices.Contains(s.origins, at.origin) {
		return false
	}
	path := segments(at.path) // an opaque page has none
	return s.routes == nil || at.path != "" && slices.ContainsFunc(s.routes, func(route []string) bool { return matches(route, path) })
}

func matches(route, path []string) bool {
	for i, want := range route {
		switch {
		case want == "**":
			return true
		case i == len(path):
			return false
		case want == "*" || strings.HasPrefix(want, ":") || strings.HasPrefix(want, "{"):
			if path[i] == "" {
				return false
			}
		case want != path[i]:
			return false
		}
	}
	return len(route) == len(path)
}

// segments splits a path before decoding it, so that %2F divides nothing.
func segments(path string) []string {
	parts := strings.Split(strings.TrimSuffix(path, "/"), "/")[1:]
	for i, part := range parts {
		if decoded, err := url.PathUnescape(part); err == nil {
			parts[i] = decoded
		}
	}
	return parts
}
