package lens

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/lens/internal/prompt"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/retrieval"
	"github.com/ailens/ailens/trace"
)

// A Question asks [Lens.Explore] for evidence.
type Question struct {
	// Query has the text, and may have budgets and an access filter. With a model,
	// its Boundary is that model's, unless it is set to remote.
	retrieval.Query
	// Candidates, if not nil, are the hits of the host's own search, in its order.
	// They take the place of [Config.Corpus].
	Candidates []retrieval.Candidate
	// EvidenceOnly asks for no answer, even if there is a model.
	EvidenceOnly bool
	// Chunk, if set, gets the answer as it comes.
	Chunk func(string)
}

// An Exploration is evidence and, given a model, an answer from exactly that.
type Exploration struct {
	retrieval.Result
	// Answer cites the evidence by position: [1] is the first record.
	Answer string `json:"answer,omitempty"`
	// Flagged are the answer's citations of anything outside the evidence.
	Flagged []string   `json:"flagged,omitempty"`
	Model   model.Info `json:"model,omitzero"`
	Run     Run        `json:"-"`
}

// NoEvidence is the answer when nothing was found. The model is not asked then.
const NoEvidence = "No evidence was found."

// SearchTool returns a tool named "search" that gives the model the evidence for a
// query, as much as its context has room for and only what its boundary may see. The
// tool fails if there is none. It keeps to any filter and budgets in q.
func (l *Lens) SearchTool(description string, q retrieval.Query) Tool {
	type query struct {
		Query string `json:"query" jsonschema:"the words to look for"`
	}
	type passage struct {
		Source  string `json:"source"`
		Section string `json:"section,omitempty"`
		Text    string `json:"text"`
	}
	return Func("search", description, func(ctx context.Context, in query) (found []passage, _ error) {
		info, err := l.Model(ctx)
		if err != nil {
			return nil, err
		}
		q := q
		q.Text, q.Boundary = in.Query, stricter(q.Boundary, info)
		q.Top, q.MaxBytes = cmp.Or(q.Top, 5), cmp.Or(q.MaxBytes, info.ContextChars*3/5)
		x, err := l.on(Job(ctx).URL).Explore(ctx, Question{Query: q, EvidenceOnly: true})
		for _, r := range x.Evidence {
			found = append(found, passage{r.SourceID, r.Section, r.Content})
		}
		if err == nil && found == nil {
			err = cmp.Or(tooLong(x.Result), errors.New("no evidence was found"))
		}
		return found, err
	})
}

const exploreTask = "Answer the question from the numbered sources alone, citing each that you use as [1], [2] and so on. " +
	"If they do not hold the answer, say so.\n" + prompt.Rule

// Explore finds the evidence for a question and, if there is a model, has it answer
// from that. If only the model fails, the evidence is returned with the error.
func (l *Lens) Explore(ctx context.Context, q Question) (x Exploration, err error) {
	switch {
	case strings.TrimSpace(q.Text) == "":
		return x, fmt.Errorf("lens: there is no question: %w", model.ErrEmpty)
	case l.corpus == nil && q.Candidates == nil:
		return x, errors.New("lens: Explore needs Config.Corpus or candidates")
	}
	from, _ := origin.Of(l.caller.URL)
	started := trace.Draft{
		Type:    trace.ExploreStarted,
		Data:    trace.Intent{Origin: origin.Public(from), QuestionChars: prompt.Len(q.Text)},
		Content: map[string]string{"question": q.Text},
	}
	x.Run, err = l.Trace(ctx, started, func(ctx context.Context) (trace.Ending, error) {
		err := l.explore(ctx, &x, q)
		return trace.Ending{OutputChars: prompt.Len(x.Answer), Flagged: len(x.Flagged)}, err
	})
	return x, err
}

func (l *Lens) explore(ctx context.Context, x *Exploration, q Question) (err error) {
	answering, tail := !q.EvidenceOnly && l.currentModel() != nil, "Question: "+q.Text
	if answering {
		if x.Model, err = l.Model(ctx); err == nil {
			q.Query, err = fit(q.Query, x.Model, len(exploreTask+tail))
		}
	}
	if q.Candidates != nil {
		// A long hit gives a passage that fits the budget, with room for its title.
		x.Result = retrieval.Pack(q.Query, q.Candidates, &retrieval.Options{MaxPassageBytes: min(4<<10, q.MaxBytes/4*3)})
	} else {
		x.Result = l.corpus.Search(q.Query)
	}
	trace.Record(ctx, l.retrieved(x.Result, q.Boundary))
	switch {
	case err != nil:
		return err
	case !answering:
		return nil
	case len(x.Evidence) == 0:
		if err = tooLong(x.Result); err == nil {
			x.Answer = NoEvidence
		}
		return err
	}
	sources := make([]string, len(x.Evidence))
	for i, r := range x.Evidence {
		sources[i] = prompt.Block(sourceName(i+1), r.Title+"\n"+r.Section+"\n"+r.Content)
	}
	job := model.Job{Kind: model.Prompt, Input: exploreTask + strings.Join(sources, "") + tail, Private: x.Model.Boundary.Local()}
	x.Answer, err = l.Ask(ctx, job, q.Chunk)
	x.Flagged = strayCitations(x.Answer, x.Evidence)
	return err
}

// stricter returns the model's boundary, unless the asker set one that counts as remote.
func stricter(asked retrieval.Boundary, info model.Info) retrieval.Boundary {
	if asked != "" && !asked.Local() {
		return retrieval.Remote
	}
	return info.Boundary
}

// tooLong tells evidence that did not fit from there being none.
func tooLong(found retrieval.Result) error {
	if n := found.Counts.Excluded; n[retrieval.ByteBudget]+n[retrieval.TokenBudget]+n[retrieval.SectionCap] > 0 {
		return errors.New("there is evidence, but no passage of it fits the budget and the model's context")
	}
	return nil
}

func sourceName(n int) string { return fmt.Sprintf("source=[%d]", n) }

// fit has retrieval keep to what a model may see and can hold, so that the evidence
// returned is the evidence that it read. A quarter of its context is for the answer.
func fit(q retrieval.Query, info model.Info, fixed int) (retrieval.Query, error) {
	room := info.ContextChars*3/4 - fixed
	each := prompt.Overhead(sourceName(100)) + 2
	if room < 4*each {
		return q, errors.New("lens: the question leaves no room for evidence in the model's context")
	}
	q.Boundary, q.Top = stricter(q.Boundary, info), min(cmp.Or(q.Top, 10), room/(4*each))
	room -= max(q.Top, 0) * each
	q.MaxBytes = min(cmp.Or(q.MaxBytes, room), room)
	return q, nil
}

func (l *Lens) retrieved(found retrieval.Result, provider retrieval.Boundary) trace.Draft {
	data := trace.Retrieval{
		Boundary: string(cmp.Or(provider, retrieval.Remote)), Documents: found.Counts.Documents,
		Used: []trace.Source{}, Excluded: map[string]int{},
	}
	for _, r := range found.Evidence {
		source := trace.Source{Bytes: len(r.Content), Score: r.Score}
		if l.salt != nil { // without which a name could be guessed
			source.Digest = canon.Sum("ailens source v1", l.salt, []byte(r.SourceID))
		}
		data.Used = append(data.Used, source)
	}
	for reason, n := range found.Counts.Excluded {
		data.Excluded[string(reason)] = n
	}
	return trace.Draft{Type: trace.EvidenceRetrieved, Data: data, Content: found}
}
