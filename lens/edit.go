package lens

import (
	"context"

	"github.com/ailens/ailens/authority"
)

// CanEdit reports whether [Lens.Edit] could replace a request: it is open, it is this
// Lens's to run, and its tool is still defined as it was.
func (l *Lens) CanEdit(ctx context.Context, req authority.Request) bool {
	now, err := l.own(ctx, req.ID)
	return err == nil && now.ID == req.ID && now.State.Open() && now.Definition != "" && now.Definition == l.registry.Definition(now.Tool)
}
