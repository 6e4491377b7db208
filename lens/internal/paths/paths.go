// Package paths finds the files that a call's arguments lead to, so that policy
// can judge places rather than strings.
package paths

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

// A Finding is what a Screen makes of a call. It converts to a lens.Screening.
type Finding struct {
	Paths     []string
	Ask, Deny string
}

// A Screen looks at the calls to one local server.
type Screen struct {
	protected []string

	mu       sync.Mutex
	bases    []string
	secrets  []string // where protected leads
	followed time.Time
}

// NewScreen returns a Screen that denies calls which lead to protected files or
// folders. Bases are the folders against which the server may read a relative path.
func NewScreen(bases, protected []string) *Screen {
	s := new(Screen)
	s.AddBases(bases...)
	for _, path := range protected {
		if path, err := filepath.Abs(path); err == nil {
			s.protected = append(s.protected, path)
		}
	}
	return s
}

// AddBases adds folders, given as paths or file: URLs.
func (s *Screen) AddBases(bases ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, base := range bases {
		if base, ok := expand(base); ok {
			if base, err := filepath.Abs(base); err == nil && !slices.Contains(s.bases, base) {
				s.bases = append(s.bases, base)
			}
		}
	}
}

// A schema does not say which strings are paths, so names must.
var (
	pathKeys = strings.Fields("path paths filepath file files filename filenames dir dirs directory directories " +
		"folder folders cwd workdir root source sources src destination dest dst")
	commandKeys = strings.Fields("command cmd script args argv")
	textKeys    = strings.Fields("content contents text body message description title pattern patterns query prompt")

	looking = strings.Fields("get read list ls tree info stat search find status log diff create mkdir")
	moving  = strings.Fields("move mv rename delete remove rm rmdir copy cp link symlink archive zip")
)

// maxPaths bounds the work that one call can cause.
const maxPaths = 10_000

// Call screens one call.
func (s *Screen) Call(tool string, args any) Finding {
	var found arguments
	if found.collect("", args); len(found.paths)+len(found.words) == 0 {
		return Finding{}
	} else if len(found.paths) > maxPaths {
		return Finding{Deny: "the call names more than the limit of 10000 paths"}
	}
	s.mu.Lock()
	bases := s.bases
	s.mu.Unlock()

	var result Finding
	var places []string
	for _, text := range found.paths {
		resolved, written, sure := readings(text, bases)
		if result.Paths, places = append(result.Paths, resolved...), append(places, written...); !sure {
			result.Ask = "a path cannot be resolved to one place; an absolute one may be"
		}
	}
	slices.Sort(result.Paths)
	result.Paths = slices.Compact(result.Paths)
	var maybe []string
	for _, word := range found.words {
		if startsSomewhere(word, bases) {
			resolved, written, _ := readings(word, bases)
			maybe = append(append(maybe, resolved...), written...)
		}
	}
	s.guard(tool, append(places, result.Paths...), maybe, &result)
	return result
}

// startsSomewhere spares resolving the many strings that only look like paths.
func startsSomewhere(word string, bases []string) bool {
	first, _, _ := strings.Cut(filepath.ToSlash(filepath.Clean(word)), "/")
	return looksAbsolute(word) || slices.ContainsFunc(bases, func(base string) bool {
		_, err := os.Lstat(filepath.Join(base, first))
		return err == nil
	})
}

// guard keeps the model from the approver's key, the store and its own policy.
// A folder above them gives the same access to a tool that moves or reads it whole.
func (s *Screen) guard(tool string, places, maybe []string, result *Finding) {
	protected := s.protectedPlaces()
	named := func(verbs []string) bool {
		return slices.ContainsFunc(words(tool), func(word string) bool { return slices.Contains(verbs, word) })
	}
	for i, place := range slices.Concat(places, maybe) {
		for _, secret := range protected {
			switch above := i < len(places) && within(secret, place); {
			case within(place, secret) || above && named(moving):
				result.Deny = "the call leads to the gate's own files"
			case above && !named(looking):
				result.Ask = "the call names a folder that holds the gate's own files"
			}
		}
	}
}

// protectedPlaces follows the links to the protected files, which costs more than the
// rest of a call's screening. So a burst of calls shares one answer: a link may as well
// move just after a call was screened as just before.
func (s *Screen) protectedPlaces() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.followed) > 10*time.Millisecond {
		s.secrets, s.followed = nil, time.Now()
		for _, path := range s.protected {
			resolved, written, _ := readings(path, nil)
			s.secrets = slices.Concat(s.secrets, resolved, written)
		}
	}
	return s.secrets
}

// within ignores letter case, since the file system may.
func within(path, folder string) bool {
	folder = strings.TrimRight(folder, string(filepath.Separator))
	return len(path) >= len(folder) && strings.EqualFold(path[:len(folder)], folder) &&
		(len(path) == len(folder) || os.IsPathSeparator(path[len(folder)]))
}

// arguments are the strings of a call that name files.
type arguments struct {
	paths []string
	words []string // other strings that could be paths, which are guarded but not reported
}

// collect goes by the last word of a value's key, and failing that by its looks.
func (a *arguments) collect(key string, value any) {
	switch v := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			last := append([]string{""}, words(name)...)
			if n := len(last); n > 2 && last[n-1] == "name" { // file_name
				last = last[:n-1]
			}
			a.collect(last[len(last)-1], v[name])
		}
	case []any:
		for _, item := range v {
			a.collect(key, item)
		}
	case string:
		switch {
		case slices.Contains(textKeys, key):
		case slices.Contains(commandKeys, key):
			for word := range strings.FieldsFuncSeq(v, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"'=<>|;&()`, r) }) {
				if strings.ContainsAny(word, `/\.`) {
					a.words = append(a.words, word)
				}
			}
		case slices.Contains(pathKeys, key), len(v) > 1 && looksAbsolute(v):
			a.paths = append(a.paths, v)
		case strings.ContainsAny(v, `/\.`) && !strings.Contains(v, "\n"):
			a.words = append(a.words, v)
		}
	}
}

func isURL(text string) bool {
	return strings.HasPrefix(text, "https://") || strings.HasPrefix(text, "http://")
}

func looksAbsolute(text string) bool {
	expanded, ok := expand(text)
	return ok && filepath.IsAbs(expanded) && len(text) <= maxLength && !strings.Contains(text, "\n")
}

// words splits snake_case, kebab-case and camelCase, into lower case.
func words(name string) []string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range name {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}
