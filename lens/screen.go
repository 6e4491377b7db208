package lens

import (
	"context"
	"errors"

	"github.com/ailens/ailens/lens/internal/paths"
	"github.com/ailens/ailens/policy"
)

// A Screening is what the host finds out about a call. It can only make the
// decision stricter.
type Screening struct {
	// Paths are the files that the arguments lead to. They are the policy's
	// input.paths and part of the effect, so an approval is void if a link moves.
	Paths []string
	Ask   string // if set, why the call needs approval whatever policy says
	Deny  string // if set, why it is denied
}

// ScreenPaths returns a [Config].Screen for tools that work on this machine's
// files. It resolves the arguments that are paths, asks for approval of one that
// has no single meaning, and denies one that leads to a protected file or folder.
// Folders are those against which a tool may read a relative path.
func ScreenPaths(folders, protected []string) func(tool string, args any) Screening {
	screen := paths.NewScreen(folders, protected)
	return func(tool string, args any) Screening { return Screening(screen.Call(tool, args)) }
}

// decide screens a call, which fills in its paths, and asks policy.
func (l *Lens) decide(ctx context.Context, input *policy.Input) policy.Decision {
	var found Screening
	if l.screen != nil {
		found = l.screen(input.Tool, input.Args)
		input.Paths = found.Paths
	}
	d := l.policy.Decide(ctx, *input)
	switch {
	case l.screen == nil && l.policy.Reads("paths"): // it would find none, and so nothing to object to
		return d.Failed(errors.New("the policy reads input.paths, which this host does not resolve"))
	case found.Deny != "":
		return d.AtLeast(policy.Deny, found.Deny)
	case found.Ask != "":
		return d.AtLeast(policy.RequireApproval, found.Ask)
	}
	return d
}
