package lens

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/lens/internal/prompt"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/trace"
)

// A Page is what a person is looking at.
type Page struct {
	URL       string            `json:"url,omitempty"`
	Title     string            `json:"title,omitempty"`
	Text      string            `json:"text,omitempty"`
	Selection string            `json:"selection,omitempty"`
	Metadata  map[string]string `json:"metadata,omitempty"` // such as an author or a date
}

// A Command is something that [Lens.Understand] can do with a text.
type Command string

// The commands.
const (
	Summarize      Command = "summarize"
	Explain        Command = "explain"
	Translate      Command = "translate"
	Compare        Command = "compare"
	ExtractClaims  Command = "extract-claims"
	ChallengeClaim Command = "challenge-claim"
)

var instructions = map[Command]string{
	Summarize:      "Summarize the text in a few sentences, in its own language.",
	Explain:        "Explain in plain words what the text means.",
	Translate:      "Translate the text into %s. Answer with the translation alone.",
	Compare:        "Compare the text with the other text or, if there is none, the things that it describes with each other. Say how they agree and how they differ.",
	ExtractClaims:  "List the claims in the text that could be checked, one a line. Add none of your own.",
	ChallengeClaim: "Challenge the main claim of the text: what it assumes, the best case against it, and what evidence would settle it.",
}

// A Task is a command and what it needs.
type Task struct {
	Command Command `json:"command"`
	// Language is what to translate into. Empty means English.
	Language string `json:"language,omitempty"`
	// Other is what to compare with. Empty means the page around a selection.
	Other string `json:"other,omitempty"`
	// MaxParts bounds the prompts that a long text is worked through in. Zero means 32.
	MaxParts int `json:"maxParts,omitempty"`
	// Chunk, if set, gets the answer as it comes.
	Chunk func(string) `json:"-"`
}

// An Understanding is a model's answer, and exactly what the model had read.
type Understanding struct {
	Text string `json:"text"` // after an error, what had arrived
	// Read covers the selection, or else the page's text, from its start. Beside
	// covers the other text, or else the page around the selection. About covers the
	// title, address and metadata.
	Read   Coverage   `json:"read"`
	Beside Coverage   `json:"beside,omitzero"`
	About  Coverage   `json:"about,omitzero"`
	Parts  int        `json:"parts"`
	Model  model.Info `json:"model"`
	Run    Run        `json:"-"`
}

// A Coverage is the stretch of a text that a model was shown, in code points.
type Coverage struct {
	From  int `json:"from"`
	Chars int `json:"chars"`
	Of    int `json:"of"`
}

// Whole reports whether nothing was left out.
func (c Coverage) Whole() bool { return c.Chars == c.Of }

// Understand has the model do a task on a page's selection, or else on its text. A
// text too long for one prompt is worked through in parts. It uses no retrieval and
// no policy, and has no effect.
func (l *Lens) Understand(ctx context.Context, page Page, task Task) (u Understanding, err error) {
	subject := cmp.Or(strings.TrimSpace(page.Selection), strings.TrimSpace(page.Text))
	switch {
	case instructions[task.Command] == "":
		return u, fmt.Errorf("lens: there is no command %.40q; there are %q", task.Command, slices.Sorted(maps.Keys(instructions)))
	case subject == "":
		return u, fmt.Errorf("lens: there is no text to %s: %w", task.Command, model.ErrEmpty)
	case task.MaxParts < 0:
		return u, errors.New("lens: the most parts to read cannot be negative")
	case prompt.Len(task.Language) > 40 || strings.ContainsAny(task.Language, "\r\n"):
		return u, errors.New("lens: the language is not a short name")
	}
	l = l.on(page.URL)
	from, _ := origin.Of(l.caller.URL)
	intent := trace.Intent{
		Command: string(task.Command), Origin: origin.Public(from),
		TextChars: prompt.Len(page.Text), SelectionChars: prompt.Len(page.Selection),
	}
	named := Page{URL: page.URL, Title: page.Title, Selection: page.Selection}
	u.Run, err = l.Trace(ctx, trace.Draft{Type: trace.UnderstandStarted, Data: intent, Content: named}, func(ctx context.Context) (_ trace.Ending, err error) {
		if u.Model, err = l.Model(ctx); err == nil {
			err = l.read(ctx, &u, subject, page, task)
		}
		return trace.Ending{OutputChars: prompt.Len(u.Text), ReadChars: u.Read.Chars, Parts: u.Parts}, err
	})
	return u, err
}

// read works through the subject, a part at a time.
func (l *Lens) read(ctx context.Context, u *Understanding, subject string, page Page, task Task) error {
	head, room := frame(u, subject, page, task)
	if room.fits(subject) < min(100, prompt.Len(subject)) {
		return fmt.Errorf("lens: prompts of %d characters leave no room for the text", min(u.Model.MaxPromptChars, u.Model.ContextChars))
	}
	ask := func(text string, chunk func(string)) (string, error) {
		return l.Ask(ctx, model.Job{Kind: model.Prompt, Input: head + prompt.Block("text", text)}, chunk)
	}
	var answer strings.Builder
	defer func() { u.Text = answer.String() }()
	say := func(text string) {
		if answer.WriteString(text); task.Chunk != nil {
			task.Chunk(text)
		}
	}
	u.Read.Of = prompt.Len(subject)
	merging := task.Command == Summarize && !room.holds(subject)
	var notes []string
	for rest := subject; rest != "" && u.Parts < cmp.Or(task.MaxParts, 32); {
		var part string
		part, rest = room.cut(rest)
		chunk := say
		if merging {
			chunk = nil
		} else if u.Parts > 0 {
			say("\n\n")
		}
		note, err := ask(part, chunk)
		if err != nil {
			return err
		}
		u.Parts, u.Read.Chars, notes = u.Parts+1, u.Read.Chars+prompt.Len(part), append(notes, note)
	}
	if !merging {
		return nil
	}

	// The parts' summaries are summarized in turn, for as long as that shortens them.
	text := strings.Join(notes, "\n\n")
	for before := u.Read.Chars; !room.holds(text) && prompt.Len(text) <= before/2; text = strings.Join(notes, "\n\n") {
		before, notes = prompt.Len(text), nil
		for part := ""; text != ""; {
			part, text = room.cut(text)
			note, err := ask(part, nil)
			if notes = append(notes, note); err != nil {
				return err
			}
		}
	}
	if !room.holds(text) {
		say(text)
		return nil
	}
	_, err := ask(text, say)
	return err
}

// frame returns what comes before the text in every prompt, and the room that leaves.
func frame(u *Understanding, subject string, page Page, task Task) (head string, room space) {
	head = instructions[task.Command] + "\n" + prompt.Rule
	if task.Command == Translate {
		head = fmt.Sprintf(head, cmp.Or(task.Language, "English"))
	}
	room = space{u.Model.MaxPromptChars, u.Model.ContextChars}.less(head + prompt.Block("text", ""))
	add := func(name, text string, from int, limit space) Coverage {
		skipped, rest := prompt.Cut(text, from)
		shown, _ := limit.less(prompt.Block(name, "")).cut(rest)
		if strings.TrimSpace(shown) == "" {
			return Coverage{Of: prompt.Len(text)}
		}
		block := prompt.Block(name, shown)
		head, room = head+block, room.less(block)
		return Coverage{prompt.Len(skipped), prompt.Len(shown), prompt.Len(text)}
	}
	u.About = add("about-the-page", about(page), 0, space{room.chars / 5, room.bytes / 5})

	spare := room.less(subject)
	atLeastHalf := space{max(room.chars/2, spare.chars), max(room.bytes/2, spare.bytes)}
	switch {
	case task.Command == Compare && task.Other != "":
		u.Beside = add("other-text", task.Other, 0, atLeastHalf)
	case strings.TrimSpace(page.Selection) == "" || task.Command == Translate || task.Command == Summarize:
	case task.Command == Compare:
		u.Beside = add("other-text", page.Text, 0, atLeastHalf)
	default: // centred on the selection
		const name = "page-for-context"
		at, width := max(strings.Index(page.Text, subject), 0), spare.less(prompt.Block(name, "")).fits(page.Text)
		from := min(prompt.Len(page.Text[:at])-width/3, prompt.Len(page.Text)-width)
		u.Beside = add(name, page.Text, max(from, 0), spare)
	}
	return head, room
}

// A space is what a prompt has room for: characters by the worker's bound, and bytes
// by its context.
type space struct{ chars, bytes int }

func (s space) less(text string) space { return space{s.chars - prompt.Len(text), s.bytes - len(text)} }

// fits returns how many characters fit, from the start of text.
func (s space) fits(text string) int { return min(s.chars, prompt.Fit(text, s.bytes)) }

func (s space) holds(text string) bool { return s.fits(text) == prompt.Len(text) }

func (s space) cut(text string) (head, rest string) { return prompt.Cut(text, s.fits(text)) }

// about describes a page. Its address goes without the parts that hold secrets.
func about(page Page) string {
	var lines []string
	if page.Title != "" {
		lines = append(lines, "title: "+page.Title)
	}
	if from, path := origin.Of(page.URL); origin.Comparable(from) && origin.Public(from) == from {
		path, _, _ = strings.Cut(path, ";") // as in ;jsessionid=
		lines = append(lines, "address: "+from+path)
	}
	for _, key := range slices.Sorted(maps.Keys(page.Metadata)) {
		lines = append(lines, key+": "+page.Metadata[key])
	}
	return strings.Join(lines, "\n")
}
