package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/bundle"
	"github.com/open-policy-agent/opa/v1/util"
	"go.yaml.in/yaml/v3"

	"github.com/ailens/ailens/internal/canon"
)

// A source is the files of a policy, as read at one moment.
type source struct {
	root  string            // where they are, for messages
	files map[string][]byte // by slash-separated path under root
}

const manifestFile = ".manifest"

func isRego(name string) bool { return strings.EqualFold(path.Ext(name), ".rego") }
func isTest(name string) bool { return strings.HasSuffix(strings.ToLower(name), "_test.rego") }

func isData(name string) bool {
	return slices.Contains([]string{"data.json", "data.yaml", "data.yml"}, strings.ToLower(path.Base(name)))
}

// wanted leaves out dot files, among them the lock and sidecar files of editors and macOS.
func wanted(name string) bool {
	return name == manifestFile || (isRego(name) || isData(name)) && !strings.HasPrefix(path.Base(name), ".")
}

func readPath(name string) (source, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return source{}, err
	case info.IsDir():
		return readFS(os.DirFS(name), name)
	case !isRego(name):
		return readBundle(name)
	}
	text, err := os.ReadFile(name)
	return source{filepath.Dir(name), map[string][]byte{filepath.Base(name): text}}, err
}

func readFS(fsys fs.FS, root string) (source, error) {
	src := source{root, map[string][]byte{}}
	return src, src.addFolder(fsys, ".")
}

// addFolder follows links, unlike fs.WalkDir: skipping one could drop a deny rule.
func (s source) addFolder(fsys fs.FS, dir string) error {
	entries, err := fs.ReadDir(fsys, dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if wanted(name) {
			s.files[name], err = fs.ReadFile(fsys, name)
		} else if !strings.HasPrefix(entry.Name(), ".") {
			var info fs.FileInfo
			if info, err = fs.Stat(fsys, name); err == nil && info.IsDir() {
				err = s.addFolder(fsys, name)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func readBundle(name string) (source, error) {
	f, err := os.Open(name)
	if err != nil {
		return source{}, err
	}
	defer f.Close()
	src := source{name, map[string][]byte{}}
	archive := bundle.NewTarballLoaderWithBaseURL(f, name).WithSizeLimitBytes(bundle.DefaultSizeLimitBytes)
	for {
		file, err := archive.NextFile()
		if errors.Is(err, io.EOF) {
			return src, nil
		} else if err != nil {
			return source{}, fmt.Errorf("%s is not a .rego file, a folder or a bundle: %w", name, err)
		}
		if inside := strings.TrimPrefix(path.Clean("/"+filepath.ToSlash(file.Path())), "/"); wanted(inside) {
			var text strings.Builder
			if _, err := file.Read(&text, bundle.DefaultSizeLimitBytes); err != nil && !errors.Is(err, io.EOF) {
				return source{}, err
			}
			src.files[inside] = []byte(text.String())
		}
	}
}

func (s source) names() []string { return slices.Sorted(maps.Keys(s.files)) }

// place returns a file's name as its author knows it.
func (s source) place(name string) string { return filepath.Join(s.root, filepath.FromSlash(name)) }

// text returns a file without what differs between systems and editors.
func (s source) text(name string) string {
	text := strings.ReplaceAll(string(canon.TrimBOM(s.files[name])), "\r\n", "\n")
	if isRego(name) { // or a comment would run on, over rules that an editor shows below it
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	return text
}

func (s source) digest() string {
	var parts [][]byte
	for _, name := range s.names() {
		if !isTest(name) {
			parts = append(parts, []byte(name), []byte(s.text(name)))
		}
	}
	return canon.Sum("ailens policy v1", parts...)
}

// revision returns the revision in a bundle's manifest, if there is one.
func (s source) revision() string {
	var manifest struct{ Revision string }
	_ = util.UnmarshalJSON(s.files[manifestFile], &manifest) // it is only a label
	return manifest.Revision
}

// data merges the data files, each under the path of its folder.
func (s source) data() (map[string]any, error) {
	all := map[string]any{}
	for _, name := range s.names() {
		if !isData(name) {
			continue
		}
		value, err := parseData(name, []byte(s.text(name)))
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			value = map[string]any{path.Base(dir): value}
		}
		object, ok := value.(map[string]any)
		switch {
		case err != nil:
		case !ok && value != nil:
			err = errors.New("the data at the top of a policy must be an object")
		case combine(all, object, "") != nil:
			err = errors.New("it sets a value that another data file sets differently")
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.place(name), err)
		}
	}
	return all, nil
}

func parseData(name string, text []byte) (value any, err error) {
	if strings.EqualFold(path.Ext(name), ".json") {
		return canon.Parse(text, canon.AnyDepth)
	}
	// OPA's reader would let a repeated key, or a second document, drop data.
	strict := yaml.NewDecoder(bytes.NewReader(text))
	var second yaml.Node
	if err := strict.Decode(new(any)); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if strict.Decode(&second) == nil && second.Content[0].Tag != "!!null" {
		return nil, fmt.Errorf("line %d: a second document; a data file holds one", second.Line)
	}
	err = util.Unmarshal(text, &value)
	return value, err
}
