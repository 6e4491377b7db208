package lens

import (
	"context"
	"errors"
	"strings"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/coordinator"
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
	// Part says, in words for the approver, what within the target the arguments lead
	// to, such as an element of a page. It ends the effect's target, after " › ", so an
	// approval is void once they lead to something else.
	Part string
}

const partSeparator = " › "

// PartOf returns the [Screening.Part] of an effect, or "".
func PartOf(e authority.Effect) string {
	_, part, _ := strings.Cut(e.Target, partSeparator)
	return part
}

// within reports whether a target is a tool's own, or a part of that.
func (l *Lens) within(e authority.Effect) bool {
	whole := l.targetOf(e.Tool)
	return e.Target == whole || strings.HasPrefix(e.Target, whole+partSeparator)
}

// submit has a tool's worker serve, for one proposal, the part that it is aimed at.
func (l *Lens) submit(ctx context.Context, p authority.Proposal) (authority.Request, error) {
	if stored, ok := l.serving.Load(p.Effect.Tool); ok {
		if w := stored.(coordinator.Worker); strings.HasPrefix(p.Effect.Target, w.Target+partSeparator) {
			w.Target = p.Effect.Target
			defer l.coordinator.Register(w)()
		}
	}
	return l.coordinator.Submit(ctx, p)
}

// ScreenPaths returns a [Config].Screen for tools that work on this machine's
// files. It resolves the arguments that are paths, asks for approval of one that
// has no single meaning, and denies one that leads to a protected file or folder.
// Folders are those against which a tool may read a relative path.
func ScreenPaths(folders, protected []string) func(tool string, args any) Screening {
	screen := paths.NewScreen(folders, protected)
	return func(tool string, args any) Screening {
		found := screen.Call(tool, args)
		return Screening{Paths: found.Paths, Ask: found.Ask, Deny: found.Deny}
	}
}

// decide screens a call, which fills in its paths and part, and asks policy.
func (l *Lens) decide(ctx context.Context, input *policy.Input) policy.Decision {
	var found Screening
	if l.screen != nil {
		found = l.screen(input.Tool, input.Args)
		if input.Paths, input.Target = found.Paths, l.targetOf(input.Tool); found.Part != "" {
			input.Target += partSeparator + found.Part
		}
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
