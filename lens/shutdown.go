package lens

import "context"

// Shutdown stops tools from starting, and waits until those that are running have
// their outcomes in the store, which can then be closed. Later calls are refused
// as worker-unavailable, with their approvals intact. If ctx ends first, it cancels
// the running tools' contexts and returns an error.
func (l *Lens) Shutdown(ctx context.Context) error { return l.coordinator.Shutdown(ctx) }
