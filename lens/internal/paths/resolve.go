package paths

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	maxLinks  = 40
	maxLength = 4096
)

// readings returns every place that a path argument could mean, with links
// followed, and also as written. It is sure only if there is one meaning.
func readings(text string, bases []string) (resolved, written []string, sure bool) {
	// Some servers strip quotes and spaces, expand variables, or match patterns.
	plain := strings.Trim(text, " \t\r\n\"'")
	expanded, ok := expand(plain)
	sure = ok && plain == text && !strings.HasPrefix(expanded, "$") && !strings.HasPrefix(expanded, "%") &&
		(!strings.Contains(plain, "*") || strings.Contains(plain, " "))
	var spellings []string
	if ok && !isURL(plain) {
		spellings = append(spellings, expanded)
	}
	// Others take any text for a relative path: to them, "file:/x#/../../y" is "y".
	if first, _, _ := strings.Cut(filepath.ToSlash(text), "/"); !slices.Contains(spellings, text) &&
		!within(filepath.Clean(text), first) {
		spellings, sure = append(spellings, text), false
	}
	for _, path := range absolute(spellings, bases) {
		// The system takes link/.. to the parent of the link's target. Most
		// servers tidy the path first, and get the parent of the link.
		written = append(written, filepath.Clean(path))
		for _, spelling := range slices.Compact([]string{filepath.Clean(path), path}) {
			if place, err := resolve(spelling); err != nil || !utf8.ValidString(place) {
				sure = false
			} else if !slices.Contains(resolved, place) {
				resolved = append(resolved, place)
			}
		}
	}
	return resolved, written, sure && (len(resolved) == 1 || isURL(plain))
}

func absolute(spellings, bases []string) (paths []string) {
	for _, spelling := range spellings {
		if filepath.IsAbs(spelling) {
			paths = append(paths, spelling)
			continue
		}
		for _, base := range bases {
			paths = append(paths, base+string(filepath.Separator)+spelling)
		}
	}
	return paths
}

// expand turns a file: URL or a path from the user's home into a plain one.
func expand(text string) (string, bool) {
	if len(text) > 5 && strings.EqualFold(text[:5], "file:") {
		u, err := url.Parse(text)
		if err != nil || u.Path == "" || strings.ContainsAny(text, "?#") || u.Host != "" && u.Host != "localhost" {
			return "", false
		}
		if drive := u.Path[1:]; filepath.VolumeName(drive) != "" {
			return drive, true
		}
		return u.Path, true
	}
	for _, prefix := range []string{"~", "$HOME", "${HOME}"} {
		if rest, ok := strings.CutPrefix(text, prefix); ok && (rest == "" || os.IsPathSeparator(rest[0])) {
			home, err := os.UserHomeDir()
			return home + rest, err == nil
		}
	}
	return text, !strings.HasPrefix(text, "~") // another user's home
}

// resolve follows an absolute path as far as it exists, and keeps the rest. Unlike
// filepath.EvalSymlinks it follows a dangling link, as a write would.
func resolve(path string) (string, error) {
	if len(path) > maxLength {
		return "", errors.New("the path is too long")
	}
	at, todo := split(path)
	for links := 0; len(todo) > 0; {
		name := todo[0]
		if todo = todo[1:]; name == "." || name == ".." {
			at = filepath.Join(at, name)
			continue
		}
		name, info, err := lookup(at, name)
		if err != nil {
			return "", err
		}
		if info == nil || info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) == 0 {
			at = filepath.Join(at, name)
			continue
		}
		target, err := os.Readlink(filepath.Join(at, name))
		if links++; err != nil || links > maxLinks {
			return "", errors.New("a link cannot be followed")
		}
		root, parts := split(target)
		if todo = append(parts, todo...); filepath.IsAbs(target) {
			at = root
		}
	}
	return at, nil
}

func split(path string) (root string, parts []string) {
	volume := filepath.VolumeName(path)
	return volume + string(filepath.Separator),
		strings.FieldsFunc(path[len(volume):], func(r rune) bool { return r < utf8.RuneSelf && os.IsPathSeparator(byte(r)) })
}

// lookup returns the name that a folder has for an entry, which may differ in
// letter case or Unicode form. The info is nil if there is no such entry.
func lookup(dir, name string) (string, fs.FileInfo, error) {
	info, err := os.Lstat(filepath.Join(dir, name))
	missing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	switch {
	case err != nil && !missing:
		return "", nil, err
	case missing && norm.NFC.String(name) == norm.NFD.String(name):
		return name, nil, nil
	case !missing && !answersToOtherSpellings(dir, name, info):
		return name, info, nil
	}
	entries, _ := os.ReadDir(dir)
	wanted, actual := norm.NFC.String(name), name
	for _, entry := range entries {
		have := norm.NFC.String(entry.Name())
		if entry.Name() == name {
			return name, info, nil
		} else if have == wanted || !missing && strings.EqualFold(have, wanted) {
			actual = entry.Name()
		}
	}
	info, _ = os.Lstat(filepath.Join(dir, actual))
	return actual, info, nil
}

// answersToOtherSpellings spares reading the folder on file systems that do not.
func answersToOtherSpellings(dir, name string, info fs.FileInfo) bool {
	for _, other := range []string{strings.Map(unicode.ToUpper, name), strings.ToLower(name), norm.NFC.String(name), norm.NFD.String(name)} {
		if other != name {
			twin, err := os.Lstat(filepath.Join(dir, other))
			return err == nil && os.SameFile(info, twin)
		}
	}
	return false
}
