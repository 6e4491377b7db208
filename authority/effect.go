package authority

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/ailens/ailens/internal/canon"
)

// An Effect is exactly what a job would do. Its digest covers every field.
type Effect struct {
	Tool       string          `json:"tool"`
	Definition string          `json:"definition,omitempty"` // a digest of the tool's definition
	Args       json.RawMessage `json:"arguments,omitempty"`  // none means {}
	Origin     string          `json:"origin,omitempty"`     // of the page; "null" if it is opaque
	Target     string          `json:"target,omitempty"`     // where it runs
	Paths      []string        `json:"paths,omitempty"`      // the files that Args lead to there
	Actor      string          `json:"actor,omitempty"`      // for whom
	Attributes json.RawMessage `json:"attributes,omitempty"` // of the actor
}

// Digest identifies the effect, in hex. It hashes Args and Attributes as they
// stand; an [Authority] makes them canonical first, and uses its store's salt.
func (e Effect) Digest(salt []byte) string {
	parts := [][]byte{salt, []byte(e.Tool), []byte(e.Definition), e.Args, []byte(e.Origin), []byte(e.Target), []byte(e.Actor), e.Attributes}
	for _, path := range e.Paths {
		parts = append(parts, []byte(path))
	}
	return canon.Sum("ailens effect v1", parts...)
}

// canonical returns a copy of e that shares no memory with it.
func (e Effect) canonical() (_ Effect, err error) {
	e.Paths = slices.Clone(e.Paths)
	texts := append([]string{e.Tool, e.Definition, e.Origin, e.Target, e.Actor}, e.Paths...)
	if e.Tool == "" {
		return Effect{}, errors.New("authority: the effect names no tool")
	}
	if slices.ContainsFunc(texts, func(s string) bool { return !utf8.ValidString(s) }) {
		return Effect{}, errors.New("authority: the effect has a field that is not UTF-8")
	}
	if e.Args, err = canonicalJSON("arguments", e.Args); err != nil {
		return Effect{}, err
	}
	if e.Args == nil {
		e.Args = json.RawMessage("{}")
	}
	e.Attributes, err = canonicalJSON("actor's attributes", e.Attributes)
	return e, err
}

// canonicalJSON returns nil for no value and for null.
func canonicalJSON(what string, text json.RawMessage) (json.RawMessage, error) {
	if len(text) == 0 {
		return nil, nil
	}
	formatted, err := canon.Format(text)
	if err != nil {
		return nil, fmt.Errorf("authority: the %s: %w", what, err)
	}
	if string(formatted) == "null" {
		return nil, nil
	}
	return formatted, nil
}
