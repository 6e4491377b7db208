package assistant

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/lens"
)

// A Skill is instructions and tools that the model sees only once it asks for them.
// It can hide a tool, but never offer one that scope or policy would not.
type Skill struct {
	Name         string
	Description  string
	Tools        []string
	Instructions string
}

const (
	learnSkill  = "learnSkill"
	learnSchema = `{"type":"object","properties":{"name":{"type":"string"}},"required":["name"],"additionalProperties":false}`

	maxSkillBytes = 1 << 20
)

func (t *turn) skill(name string) (Skill, bool) {
	if i := slices.IndexFunc(t.Skills, func(s Skill) bool { return s.Name == name }); i >= 0 {
		return t.Skills[i], true
	}
	return Skill{}, false
}

// learn is the one call that does not go through Act: it changes only the prompt.
func (t *turn) learn(args json.RawMessage) lens.Result {
	var in struct{ Name string }
	_ = json.Unmarshal(args, &in)
	switch skill, ok := t.skill(in.Name); {
	case !ok:
		return lens.Result{Status: lens.Refused, Err: fmt.Errorf("there is no skill %.80q", in.Name)}
	case len(skill.Instructions) > t.info.ContextChars*2/5:
		return lens.Result{Status: lens.Refused, Err: errors.New("the skill's instructions are too long for this model's context")}
	}
	if !slices.Contains(t.Learned, in.Name) {
		t.Learned = append(t.Learned, in.Name)
	}
	return lens.Result{Status: lens.Completed, Output: json.RawMessage(`"learned"`)}
}

// ReadSkills reads the skills in fsys: each SKILL.md, at the top or in a folder of its
// own, and any other Markdown file at the top that has front matter. One that is
// unreadable fails them all, since its tools would otherwise be offered without it,
// and so does finding none.
func ReadSkills(fsys fs.FS) ([]Skill, error) {
	if _, err := fs.ReadDir(fsys, "."); err != nil {
		return nil, err
	}
	top, _ := fs.Glob(fsys, "[^.]*.[mM][dD]")
	nested, _ := fs.Glob(fsys, "[^.]*/[sS][kK][iI][lL][lL].[mM][dD]")
	var skills []Skill
	for _, file := range append(top, nested...) {
		text, err := fs.ReadFile(fsys, file)
		skill, malformed := parseSkill(text)
		name := strings.TrimSuffix(file, path.Ext(file))
		if strings.EqualFold(path.Base(name), "skill") {
			name = path.Dir(file)
		} else if err == nil && errors.Is(malformed, errNoFrontMatter) { // such as a README
			continue
		}
		skill.Name = cmp.Or(skill.Name, name)
		if err = cmp.Or(err, malformed); err == nil && slices.ContainsFunc(skills, func(s Skill) bool { return s.Name == skill.Name }) {
			err = fmt.Errorf("another skill is named %q too", skill.Name)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		skills = append(skills, skill)
	}
	if skills == nil {
		return nil, errors.New("it holds no NAME/SKILL.md, and no Markdown file with front matter")
	}
	return skills, nil
}

var (
	errNoFrontMatter = errors.New("it does not start with front matter between two lines of ---")

	frontMatter = regexp.MustCompile(`(?s)\A\s*---[ \t]*\n(.*?\n)?---[ \t]*(?:\n|\z)`)
	// A name may be followed by a pattern, as in Bash(git *), which is policy's business.
	toolName = regexp.MustCompile(`([^\s\pZ,()]+)(?:\([^)]*\))?`)
)

func parseSkill(file []byte) (Skill, error) {
	if len(file) > maxSkillBytes {
		return Skill{}, fmt.Errorf("it is over the limit of %d bytes", maxSkillBytes)
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(canon.TrimBOM(file)))
	match := frontMatter.FindStringSubmatch(text)
	if match == nil && (strings.HasPrefix(strings.TrimSpace(text), "---") || !utf8.ValidString(text)) {
		return Skill{}, errors.New("its front matter is not closed by a line of ---, or it is not UTF-8")
	} else if match == nil {
		return Skill{}, errNoFrontMatter
	}
	var fields map[string]yaml.Node
	if err := yaml.Unmarshal([]byte("\n"+match[1]), &fields); err != nil { // so that its lines are the file's
		return Skill{}, err
	}
	skill := Skill{Instructions: strings.TrimSpace(text[len(match[0]):])}
	for key, node := range fields {
		switch strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(key)) {
		case "name":
			skill.Name = oneLine(node.Value)
		case "description":
			skill.Description = oneLine(node.Value)
		case "allowedtools":
			for _, item := range append(node.Content, &node) {
				for _, name := range toolName.FindAllStringSubmatch(item.Value, -1) {
					skill.Tools = append(skill.Tools, name[1])
				}
			}
		}
	}
	if skill.Description == "" {
		return skill, errors.New("its front matter has no description")
	}
	return skill, nil
}
