package mcp

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/ailens/ailens/admission"
)

// toolSet is what the gate remembers of the server's tools.
type toolSet struct {
	listing sync.Mutex // held while the list is fetched and applied

	mu      sync.Mutex
	byName  map[string]admission.Tool
	held    map[string]bool
	refused map[string]bool
}

// replace takes a new list, and returns the names that are gone.
func (s *toolSet) replace(tools []admission.Tool) (gone []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.byName
	s.byName, s.refused = make(map[string]admission.Tool, len(tools)), map[string]bool{}
	for _, tool := range tools {
		s.byName[tool.Name] = tool
		delete(old, tool.Name)
	}
	return slices.Collect(maps.Keys(old))
}

// doubtful reports whether to ask for the list before a call to a tool. Not every
// server announces changes, and they matter most when an approval is at stake.
func (s *toolSet) doubtful(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, known := s.byName[name]
	return !known || s.held[name] || s.refused[name]
}

func (s *toolSet) noteHeld(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		s.held = map[string]bool{}
	}
	s.held[name] = true
}

func (s *toolSet) noteRefused(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.byName[name]; known {
		s.refused[name] = true
	}
}

func (s *toolSet) get(name string) admission.Tool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byName[name]
}

func (s *toolSet) needsTask(name string) bool {
	return objectOf(s.get(name).Extra["execution"]).text("taskSupport") == "required"
}

// listTools reads every page of a server's list. It leaves out the definitions
// that it cannot read, and what a server claims about their scope.
func listTools(logger *slog.Logger, page func(cursor string) (json.RawMessage, error)) ([]admission.Tool, error) {
	const maxPages = 10_000
	all := []admission.Tool{}
	for cursor, pages := "", 0; pages < maxPages; pages++ {
		result, err := page(cursor)
		if err != nil {
			return nil, err
		}
		tools, err := admission.ParseTools(result)
		if err != nil {
			logger.Warn("some of the server's tools cannot be read", "error", err)
		}
		for _, tool := range tools {
			tool.Origins, tool.Routes = nil, nil
			all = append(all, tool)
		}
		if cursor = objectOf(result).text("nextCursor"); cursor == "" {
			return all, nil
		}
	}
	return nil, fmt.Errorf("the list goes on past the limit of %d pages", maxPages)
}
