package authoring

import (
	"context"
	"errors"
	"io"

	"github.com/ailens/ailens/policy"
	"github.com/ailens/ailens/policy/aiorigin"
)

// Policies are the applications that a file, folder or bundle has rules for. At least one is set.
type Policies struct {
	Act    *policy.Policy
	Govern *aiorigin.Policy
}

// Open reads a policy for tool calls, for Govern, or for both. It fails if either is faulty.
func Open(path string, onlyGovern bool) (Policies, error) {
	govern, governErr := aiorigin.Application().Open(path)
	if onlyGovern {
		return Policies{Govern: govern}, governErr
	}
	act, err := policy.Open(path)
	if (err == nil || errors.Is(err, policy.ErrNoRules)) && !errors.Is(governErr, policy.ErrNoRules) {
		err = governErr
	}
	return Policies{act, govern}, err
}

// An Engine is what can be done with a policy for any application.
type Engine interface {
	Test(context.Context) ([]policy.Note, error)
	WriteBundle(io.Writer) error
}

// First returns the policy for tool calls if there is one, and otherwise Govern's.
func (p Policies) First() Engine {
	if p.Act != nil {
		return p.Act
	}
	return p.Govern
}
