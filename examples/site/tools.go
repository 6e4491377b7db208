package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/assistant"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/retrieval"
)

const home = "https://blog.example"

type site struct {
	lens         *lens.Lens
	index        *retrieval.Index
	conversation *assistant.Conversation
}

type (
	query struct {
		Query string `json:"query" jsonschema:"a few keywords"`
	}
	name struct {
		Name string `json:"name"`
	}
	nothing struct{}

	passage struct {
		Post string `json:"post"`
		Text string `json:"text"`
	}
)

func (s *site) tools() []lens.Tool {
	everywhere := []lens.Tool{
		lens.Func("search", "Search all posts", s.search),
		lens.Func("recommend", "Suggest other posts to read on a topic", s.recommend),
		lens.Func("find_experience", "Find what the author has done with something", s.findExperience),
		lens.Func("open_page", "Go to a page: home, posts or about", s.openPage),
		lens.Func("open_post", "Go to a post, by the name that a search gave", s.openPost),
	}
	onAPost := []lens.Tool{
		lens.Func("summarize_post", "Summarize this post", s.summarize),
		lens.Func("answer_from_post", "Look something up in this post", s.answerFromPost),
		lens.Func("author_perspective", "Find the author's own opinions in this post", s.perspective),
	}
	for i := range onAPost {
		onAPost[i].Routes = []string{"/posts/:name"}
	}
	tools := append(everywhere, onAPost...)
	for i := range tools {
		tools[i].Origins = []string{home}
	}
	return tools
}

// thisPost returns the id of the post for which the running call was admitted.
func thisPost(ctx context.Context) string {
	page, _ := url.Parse(lens.Job(ctx).URL)
	return strings.Trim(page.Path, "/") + ".md"
}

// evidence fails if there is none, which is what has the assistant decline.
func (s *site) evidence(ctx context.Context, words string, allow func(retrieval.Document) bool) (found []passage, _ error) {
	x, err := s.lens.Explore(ctx, lens.Question{Text: words, Top: 3, Allow: allow, EvidenceOnly: true})
	for _, r := range x.Evidence {
		found = append(found, passage{strings.TrimSuffix(path.Base(r.SourceID), ".md"), r.Content})
	}
	if err == nil && found == nil {
		err = errors.New("the site says nothing about that")
	}
	return found, err
}

// keywords drops the short words that any post would match.
func keywords(q query) string {
	common := strings.Fields("a an and are author did do does for has have how i in is it of on the to was what who why with")
	return strings.Join(slices.DeleteFunc(strings.Fields(strings.ToLower(q.Query)), func(word string) bool { return slices.Contains(common, word) }), " ")
}

func (s *site) search(ctx context.Context, q query) ([]passage, error) {
	return s.evidence(ctx, keywords(q), nil)
}

func (s *site) recommend(ctx context.Context, q query) ([]passage, error) {
	return s.evidence(ctx, keywords(q), func(d retrieval.Document) bool { return d.ID != thisPost(ctx) })
}

func (s *site) answerFromPost(ctx context.Context, q query) ([]passage, error) {
	return s.evidence(ctx, keywords(q), func(d retrieval.Document) bool { return d.ID == thisPost(ctx) })
}

func (s *site) findExperience(ctx context.Context, q query) ([]passage, error) {
	found, err := s.search(ctx, q)
	return sentences(found, err, "I ", "We ", " we ")
}

func (s *site) perspective(ctx context.Context, _ nothing) ([]passage, error) {
	found, err := s.answerFromPost(ctx, query{"think believe"})
	return sentences(found, err, "I think", "I believe")
}

// sentences keeps those that have one of some phrases.
func sentences(passages []passage, err error, phrases ...string) (kept []passage, _ error) {
	for _, p := range passages {
		for sentence := range strings.SplitAfterSeq(strings.Join(strings.Fields(p.Text), " "), ". ") {
			if slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(sentence, phrase) }) {
				kept = append(kept, passage{p.Post, strings.TrimSpace(sentence)})
			}
		}
	}
	if err == nil && kept == nil {
		err = errors.New("the author says nothing of their own about that")
	}
	return kept, err
}

func (s *site) summarize(ctx context.Context, _ nothing) (map[string]string, error) {
	post, ok := s.index.Document(thisPost(ctx))
	if !ok {
		return nil, errors.New("there is no such post")
	}
	summary, err := s.lens.Ask(ctx, model.Job{Kind: model.Summarize, Input: post.Text}, nil)
	if err != nil && ctx.Err() == nil { // such as no model, or too long a post
		if len(post.Headings) > 0 {
			post.Text = post.Text[post.Headings[0].End:]
		}
		opening := strings.Fields(post.Text)
		return map[string]string{"extract": strings.Join(opening[:min(len(opening), 40)], " "), "note": "This is the post's opening, not a summary."}, nil
	}
	return map[string]string{"summary": summary}, err
}

func (s *site) openPage(_ context.Context, page name) (string, error) {
	route, ok := map[string]string{"home": "/", "posts": "/posts", "about": "/about"}[page.Name]
	if !ok {
		return "", fmt.Errorf("there is no page %q", page.Name)
	}
	s.conversation.Navigate(home + route)
	return "opened", nil
}

func (s *site) openPost(_ context.Context, post name) (string, error) {
	doc, ok := s.index.Document("posts/" + post.Name + ".md")
	if !ok {
		return "", fmt.Errorf("there is no post %q", post.Name)
	}
	s.conversation.Navigate(home + "/posts/" + post.Name)
	return "opened " + doc.Title, nil
}
