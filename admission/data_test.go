package admission

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/internal/testenv"
)

func registryOf(t *testing.T, definition []byte) (*Registry, string) {
	t.Helper()
	r := NewRegistry(nil)
	tools, err := ParseTools(fmt.Appendf(nil, "[%s]", definition))
	if err == nil {
		err = r.Add(tools...)
	}
	if err != nil {
		t.Fatal(err)
	}
	return r, tools[0].Name
}

func TestRealToolsRegister(t *testing.T) {
	count := 0
	for line := range bytes.Lines(testenv.Read(t, "toolcalls/tools.jsonl")) {
		r, _ := registryOf(t, line)
		count += len(r.List(""))
	}
	if count != 297 {
		t.Errorf("%d tools registered, want 297", count)
	}
}

func TestRecordedCallsGetTheirVerdicts(t *testing.T) {
	for _, c := range testenv.ToolCalls(t) {
		r, name := registryOf(t, c.Tool)
		refused := r.Admit(fmt.Appendf(nil, `{"name":%q,"arguments":%s}`, name, c.Arguments), "")[0].Refusal
		if c.Valid != (refused == nil) {
			t.Errorf("%s: valid is %v, but got %v", c.ID, c.Valid, refused)
		}
		if refused != nil && (refused.Stage != StageSchema ||
			!slices.ContainsFunc(c.Errors, func(e struct{ Path, Keyword string }) bool { return strings.HasPrefix(refused.Pointer, e.Path) })) {
			t.Errorf("%s: refused at %s %q, want one of %v", c.ID, refused.Stage, refused.Pointer, c.Errors)
		}
	}
}

// remotes serves the suite's http://localhost:1234/ from its folder.
type remotes struct{ dir, dialect string }

func (r remotes) Load(url string) (any, error) {
	data, err := os.ReadFile(filepath.Join(r.dir, strings.TrimPrefix(url, "http://localhost:1234/")))
	return r.decode(data), err
}

// decode names the dialect, which the suite leaves to the folder's name.
func (r remotes) decode(schema []byte) any {
	doc, _ := canon.Parse(schema, canon.AnyDepth)
	if object, ok := doc.(map[string]any); ok && r.dialect != "" && object["$schema"] == nil {
		object["$schema"] = r.dialect
	}
	return doc
}

func TestJSONSchemaSuite(t *testing.T) {
	for _, suite := range []struct {
		files, dialect string
		cases          int
	}{
		{"draft2020-12/*.json", "", 1299},
		{"draft7/*.json", "http://json-schema.org/draft-07/schema#", 927},
		{"draft2020-12/optional/*.json", "", 83},
		{"draft7/optional/*.json", "http://json-schema.org/draft-07/schema#", 83},
	} {
		files, _ := filepath.Glob(testenv.Data(t, "jsonschema/tests/"+suite.files))
		count := 0
		for _, file := range files {
			count += runSuiteFile(t, file, suite.dialect)
		}
		if count != suite.cases {
			t.Errorf("%s: ran %d cases, want %d", suite.files, count, suite.cases)
		}
	}
}

func runSuiteFile(t *testing.T, file, dialect string) (count int) {
	var groups []struct {
		Description string
		Schema      json.RawMessage
		Tests       []struct {
			Description string
			Data        json.RawMessage
			Valid       bool
		}
	}
	data, _ := os.ReadFile(file)
	if err := json.Unmarshal(data, &groups); err != nil {
		t.Fatal(err)
	}
	loader := remotes{testenv.Data(t, "jsonschema/remotes"), dialect}
	for _, group := range groups {
		s, err := compileSchema(loader.decode(group.Schema), Limits{}.orDefaults(), loader)
		if err != nil {
			t.Errorf("%s: %s: %v", filepath.Base(file), group.Description, err)
			continue
		}
		for _, c := range group.Tests {
			count++
			value, err := canon.Parse(c.Data, canon.AnyDepth)
			if err == nil {
				err = s.guard(0, func() error { return s.validate(value) })
			}
			if c.Valid != (err == nil) {
				t.Errorf("%s: %s: %s: valid is %v, but got %v", filepath.Base(file), group.Description, c.Description, c.Valid, err)
			}
		}
	}
	return count
}
