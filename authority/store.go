package authority

import (
	"context"
	"iter"
	"time"
)

// A Store keeps rows and an append-only log. It knows nothing of what they
// mean, so the rules of this package are the same on every store. Package
// storetest checks an implementation.
type Store interface {
	// Salt returns random bytes that were fixed when the store was created.
	Salt() []byte
	// View calls read outside any transaction.
	View(ctx context.Context, read func(Viewer) error) error
	// Update calls change while no other can run on what it reads, and applies
	// its writes, all or none. It returns nil only once they are durable. It may
	// call change more than once, and only the last call counts. If it gives up
	// because ctx has ended, it has written nothing. After an error from the store
	// itself, the writes may or may not have been applied.
	Update(ctx context.Context, change func(Reader) (Writes, error)) error
	// Watch returns a channel that is signalled, until ctx ends, after any
	// process logs a change of state for the run, or for any run if it is "".
	// Signals may be merged or spurious.
	Watch(ctx context.Context, run string) (<-chan struct{}, error)
}

// A Reader reads the rows of a [Store]. It is valid only in the call that it was passed to.
type Reader interface {
	// Now returns the store's time, by which every deadline is judged.
	Now() time.Time
	// Row returns a row's ID, Version and Body; the zero Row if there is none.
	Row(id string) (Row, error)
	// Find returns the IDs of the rows that have a key, in ascending order.
	Find(key string) ([]string, error)
	// Count returns how many rows have a key.
	Count(key string) (int, error)
}

// A Viewer also reads what no transaction depends on.
type Viewer interface {
	Reader
	// Due returns the ID and Due of the rows that fall due first, in that order.
	Due(limit int) ([]Row, error)
	// Changes returns the entries after a position that have a State, in
	// order and without their Events.
	Changes(after int64, limit int) ([]Entry, error)
	// Events yields the Events of a run's entries, or of all if run is "", in
	// order and as of one moment.
	Events(run string) iter.Seq2[[]byte, error]
	// Runs returns the IDs of runs that sort before the given one, or of any
	// runs if it is "", in descending order.
	Runs(before string, limit int) ([]string, error)
}

// Writes are the result of one transaction.
type Writes struct {
	Rows    []Row
	Entries []Entry
	// Drop names rows and runs to delete. Runs go only together with an entry that
	// says so, which keeps the highest position in use.
	Drop []string
}

// A Row is the current state of a request, or of a budget.
type Row struct {
	ID string
	// Version counts the writes so far. A write gives the Version that it read,
	// zero for a new row, and fails if the row has another.
	Version int64
	Keys    []string  // all that [Reader.Find] should now find it by
	Due     time.Time // when it next changes by itself; zero for never
	Body    []byte
}

// An Entry is some consecutive events of one run.
type Entry struct {
	Position int64 // given by the store, and rising in the order of commits
	Run      string
	Seq      int    // of the first event; a write fails if the run has it already
	State    State  // the request's new state, if the events changed it
	Events   []byte // JSON Lines
}
