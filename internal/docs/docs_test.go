// Package docs_test keeps the manual true: code in it is code that is built.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ailens/ailens/policy"
)

var root = os.DirFS("../..")

// read returns the files with an extension, by path.
func read(t *testing.T, extension string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Name() == "node_modules" || entry.Name() == ".git" && entry.IsDir()) {
			return fs.SkipDir
		}
		if err == nil && path.Ext(name) == extension {
			var text []byte
			text, err = fs.ReadFile(root, name)
			files[name] = string(text)
		}
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d %s files: %v", len(files), extension, err)
	}
	return files
}

// eachBlock calls check for every fenced block of a language.
func eachBlock(t *testing.T, language string, check func(page, code string)) {
	t.Helper()
	count := 0
	for page, text := range read(t, ".md") {
		for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
			check(page, match[1])
			count++
		}
	}
	if count == 0 {
		t.Errorf("the docs have no %s block", language)
	}
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

// A Go block must be a passage of some Go file, such as an Example, spacing aside.
func TestGoBlocksAreCompiledCode(t *testing.T) {
	var all strings.Builder
	for _, text := range read(t, ".go") {
		all.WriteString(squeeze(text) + "\n")
	}
	eachBlock(t, "go", func(page, code string) {
		if !strings.Contains(all.String(), squeeze(code)) {
			t.Errorf("%s shows Go that is in no source file:\n%s", page, code)
		}
	})
}

func TestReadmeProgramIsTheQuickstart(t *testing.T) {
	_, block, _ := strings.Cut(read(t, ".md")["README.md"], "```go\n")
	if !strings.HasPrefix(block, read(t, ".go")["examples/quickstart/main.go"]+"```") {
		t.Error("the README's first Go block is not examples/quickstart/main.go")
	}
}

// A Rego block must load as a policy for tool calls, or be a passage of a shipped one.
func TestRegoBlocksLoad(t *testing.T) {
	var shipped strings.Builder
	for _, text := range read(t, ".rego") {
		shipped.WriteString(squeeze(text) + "\n")
	}
	eachBlock(t, "rego", func(page, code string) {
		if strings.Contains(shipped.String(), squeeze(code)) {
			return
		}
		if !strings.HasPrefix(code, "package ") {
			code = "package lens.act\n" + code
		}
		if _, err := policy.Compile(code); err != nil {
			t.Errorf("%s: %v", page, err)
		}
	})
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := read(t, ".md")
	for page, text := range pages {
		for _, match := range regexp.MustCompile(`\]\(([^):# ]*)(?:#([^) ]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := page
			if match[1] != "" {
				target = path.Join(path.Dir(page), match[1])
			}
			if _, err := fs.Stat(root, target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if match[2] != "" && !slices.Contains(anchors(pages[target]), match[2]) {
				t.Errorf("%s: %s has no heading #%s", page, target, match[2])
			}
		}
	}
}

func anchors(page string) (names []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		name := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}

func TestReadmeListsEveryPage(t *testing.T) {
	pages := read(t, ".md")
	for page := range pages {
		if path.Dir(page) == "docs" && !strings.Contains(pages["README.md"], "]("+page+") |") {
			t.Errorf("the README's table lacks %s", page)
		}
	}
}

// The lines are those of the quickstart's main, less its error check and its printing.
func TestGuardingOneToolTakesAtMost15Lines(t *testing.T) {
	_, body, _ := strings.Cut(read(t, ".go")["examples/quickstart/main.go"], "func main() {\n")
	body, _, _ = strings.Cut(body, "\n}\n")
	body = regexp.MustCompile(`\s+log\.Panic\(err\)\s+}|\s+fmt\.Println.*`).ReplaceAllString(body, "")
	lines := regexp.MustCompile(`\S.*`).FindAllString(body, -1)
	if len(lines) > 15 || !strings.Contains(body, "sqlite.Open") || !strings.Contains(body, "l.Resume") {
		t.Errorf("it takes %d lines:\n%s", len(lines), body)
	}
}

func TestEveryExampleHasATest(t *testing.T) {
	programs, err := fs.Glob(root, "examples/*/main.go")
	if err != nil || len(programs) == 0 {
		t.Fatal("found no example", err)
	}
	for _, program := range programs {
		if _, err := fs.Stat(root, path.Join(path.Dir(program), "main_test.go")); err != nil {
			t.Error(err)
		}
	}
}
