package assistant

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ailens/ailens/admission"
	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/lens/internal/prompt"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/retrieval"
	"github.com/ailens/ailens/trace"
)

const (
	planTask = `Decide which tools, if any, the question needs. Reply with JSON alone:
{"message": "...", "calls": [{"name": "...", "arguments": {...}}], "then": "answer"}
If no tool is needed, leave calls empty and put the whole answer in message. Otherwise say in message, briefly, what you will do. Set then to "plan" only if you must see the results to choose more calls.
`
	answerTask = "Answer the question from the material above. Say so if a call did not run, or if the material does not hold the answer.\n"
)

type plan struct {
	Message string
	Calls   []struct {
		Name      string
		Arguments json.RawMessage
	}
	Then string
}

// parsePlan leaves each call's arguments as they were written, for admission to judge.
func parsePlan(text string) (p plan, err error) {
	text = strings.TrimSpace(text)
	if inner, fenced := strings.CutPrefix(text, "```"); fenced {
		text = strings.TrimSuffix(strings.TrimPrefix(inner, "json"), "```")
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields() // or a call in another form would pass for no call
	if decoder.Decode(&p) != nil || !json.Valid([]byte(text)) {
		return p, errors.New("the reply was not one JSON object in the form given")
	}
	return p, nil
}

// A layout fills a prompt within the model's context, and counts what does not fit.
type layout struct {
	strings.Builder
	room    int // in bytes: see [prompt.Fit]
	omitted map[string]int
}

// newLayout leaves a quarter of the context for the model's reply, and sets aside
// room for the tail, which is never cut.
func (t *turn) newLayout(tail string) (*layout, error) {
	l := &layout{room: t.info.ContextChars*3/4 - len(tail), omitted: map[string]int{}}
	if l.add(strings.TrimLeft(t.Instructions+"\n"+prompt.Rule, "\n")); l.room < 0 {
		return nil, fmt.Errorf("the question is %d bytes too long for the model's context", -l.room)
	}
	t.instruct(l)
	return l, nil
}

// instruct gives the learned skills first claim on the room, the latest first. One that
// does not fit is forgotten, so that its tools are never offered without it.
func (t *turn) instruct(l *layout) {
	var names, instructions []string
	for _, name := range slices.Backward(t.Learned) {
		if skill, ok := t.skill(name); ok {
			names, instructions = append(names, name), append(instructions, skill.Instructions+"\n")
		}
	}
	t.Learned = names[:l.lines("skills", "Instructions of the skills you have learned:\n", instructions, l.room*2/3)]
	slices.Reverse(t.Learned)
}

func (l *layout) add(text string) {
	l.WriteString(text)
	l.room -= len(text)
}

// block adds as much of some data as a limit allows, and says if there was more.
func (l *layout) block(part, text string, limit int) {
	const mark = "\n[cut to fit]"
	shown, rest := prompt.Cut(text, prompt.Fit(text, min(limit, l.room)-prompt.Overhead(part)-len(mark)))
	if rest != "" {
		l.omitted[part] += prompt.Len(rest)
	}
	if shown != "" && rest != "" {
		shown += mark
	}
	if shown != "" {
		l.add(prompt.Block(part, shown))
	}
}

// lines adds those of some lines that a limit allows, and returns how many.
func (l *layout) lines(part, heading string, lines []string, limit int) (n int) {
	for limit = min(limit, l.room) - len(heading); n < len(lines) && len(lines[n]) <= limit; n++ {
		limit -= len(lines[n])
	}
	if n > 0 {
		l.add(heading + strings.Join(lines[:n], ""))
	}
	if n < len(lines) {
		l.omitted[part] += len(lines) - n
	}
	return n
}

// finish adds the material that both passes see, by falling worth, and the tail.
func (t *turn) finish(ctx context.Context, l *layout, tail string) string {
	results := l.room - min(l.room/4, len(t.Context.Markdown)+len(t.History)*200)
	for i, call := range t.Calls {
		before := l.room
		text := fmt.Sprintf("%s %.200s gave:\n%s", call.Name, call.Arguments, call.Result)
		l.block("result", text, results/(len(t.Calls)-i))
		results -= before - l.room
	}
	if t.Context.Markdown != "" {
		l.block("context", t.Context.Markdown, l.room-min(l.room/3, len(t.History)*400))
	}

	var recent []string
	room := l.room - prompt.Overhead("history") - 20
	for _, e := range slices.Backward(t.History) {
		text := fmt.Sprintf("User: %s\nYou: %s", e.Question, e.Answer)
		if room -= len(text) + 1; room < 0 {
			l.omitted["history"] = len(t.History) - len(recent)
			break
		}
		recent = slices.Insert(recent, 0, text)
	}
	l.block("history", strings.Join(recent, "\n"), l.room)

	if len(l.omitted) > 0 {
		trace.Record(ctx, trace.Draft{Type: trace.PromptFitted, Data: maps.Clone(l.omitted)})
		for part, n := range t.reply.Omitted {
			l.omitted[part] = max(l.omitted[part], n)
		}
		t.reply.Omitted = l.omitted
	}
	return l.String() + tail
}

func (t *turn) answerJob(ctx context.Context) (model.Job, error) {
	tail := answerTask + "Question: " + t.Question
	l, err := t.newLayout(tail)
	if err != nil {
		return model.Job{}, err
	}
	return model.Job{Kind: model.Prompt, Input: t.finish(ctx, l, tail), Private: t.Local}, nil
}

// planJob also returns the names that the plan may call.
func (t *turn) planJob(ctx context.Context) (job model.Job, callable []string, err error) {
	tail := planTask
	if t.Feedback != "" {
		tail += fmt.Sprintf("Your last plan was refused: %.400s\n", t.Feedback)
	}
	tail += "Question: " + t.Question
	l, err := t.newLayout(tail)
	if err != nil {
		return job, nil, err
	}
	var shown []admission.Tool
	if t.listSkills(ctx, l) > 0 {
		shown = append(shown, admission.Tool{Name: learnSkill, InputSchema: []byte(learnSchema)})
	}
	shown = append(shown, t.describe(ctx, l, t.offered())...)
	for _, tool := range shown {
		callable = append(callable, tool.Name)
	}
	return model.Job{Kind: model.Prompt, Input: t.finish(ctx, l, tail), Schema: planSchema(shown, t.MaxCalls), Private: t.Local}, callable, nil
}

// listSkills lists those not yet learned that fit, by how well they match the question,
// and returns how many.
func (t *turn) listSkills(ctx context.Context, l *layout) int {
	var skills []admission.Tool
	for _, skill := range t.Skills {
		if !slices.Contains(t.Learned, skill.Name) {
			skills = append(skills, admission.Tool{Name: skill.Name, Description: skill.Description})
		}
	}
	if len(skills) > 1 {
		skills = rank(ctx, skills, t.Question)
	}
	lines := make([]string, len(skills))
	for i, skill := range skills {
		lines[i] = fmt.Sprintf("- %s: %.300s\n", skill.Name, oneLine(skill.Description))
	}
	return l.lines("skills", "Skills. Call "+learnSkill+` with {"name": ...} to get one's instructions and tools:`+"\n", lines, l.room/5)
}

// describe lists the tools that fit, and returns them. If not all do, those that match
// the question go first.
func (t *turn) describe(ctx context.Context, l *layout, tools []admission.Tool) []admission.Tool {
	limit := l.room * 3 / 5
	line := func(tool admission.Tool) string {
		schema, _ := canon.Format(tool.InputSchema)
		return fmt.Sprintf("- %s: %.300s Arguments: %s\n", tool.Name, oneLine(tool.Description), cmp.Or(string(schema), "none"))
	}
	size := 0
	for _, tool := range tools {
		size += len(tool.Name) + min(len(tool.Description), 300) + len(tool.InputSchema) + 20
	}
	ranked := tools
	if size > limit {
		ranked = rank(ctx, tools, t.Question)
	}
	var fitting []admission.Tool
	var lines []string
	const heading = "Tools:\n"
	for left, misses := limit-len(heading), 0; len(ranked) > 0 && misses < 10; ranked = ranked[1:] {
		if text := line(ranked[0]); len(text) <= left {
			fitting, lines, left = append(fitting, ranked[0]), append(lines, text), left-len(text)
		} else {
			misses++
		}
	}
	if l.lines("tools", heading, lines, limit); len(fitting) < len(tools) {
		l.omitted["tools"] = len(tools) - len(fitting)
	}
	return fitting
}

// rank puts the tools that match a question before the others.
func rank(ctx context.Context, tools []admission.Tool, question string) []admission.Tool {
	documents := make([]retrieval.Document, len(tools))
	for i, tool := range tools {
		documents[i] = retrieval.Document{ID: tool.Name, Text: strings.ReplaceAll(tool.Name, "_", " ") + "\n" + tool.Description}
	}
	index := retrieval.NewIndex(nil)
	_, _ = index.Add(ctx, documents...) // what it does not take is only not preferred
	scores := map[string]float64{}
	for _, record := range index.Search(retrieval.Query{Text: question, Top: 64}).Evidence {
		scores[record.SourceID] = max(scores[record.SourceID], record.Score)
	}
	return slices.SortedStableFunc(slices.Values(tools), func(a, b admission.Tool) int { return cmp.Compare(scores[b.Name], scores[a.Name]) })
}

// planSchema holds a plan to some tools. A schema with references cannot be moved
// into another, so its arguments are left for admission alone to check.
func planSchema(tools []admission.Tool, maxCalls int) json.RawMessage {
	var calls []string
	for _, tool := range tools {
		arguments := string(tool.InputSchema)
		if arguments == "" || strings.Contains(arguments, `"$`) {
			arguments = `{"type":"object"}`
		}
		calls = append(calls, fmt.Sprintf(`{"type":"object","properties":{"name":{"enum":[%s]},"arguments":%s},`+
			`"required":["name","arguments"],"additionalProperties":false}`, canon.AppendString(nil, tool.Name), arguments))
	}
	list := fmt.Sprintf(`{"type":"array","maxItems":%d,"items":{"anyOf":[%s]}}`, maxCalls, strings.Join(calls, ","))
	if calls == nil {
		list = `{"type":"array","maxItems":0,"items":{"type":"object"}}`
	}
	return fmt.Appendf(nil, `{"type":"object","properties":{"message":{"type":"string"},"calls":%s,"then":{"enum":["answer","plan"]}},`+
		`"required":["message","calls","then"],"additionalProperties":false}`, list)
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
