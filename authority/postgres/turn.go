package postgres

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/internal/sqlstore"
)

// A turn runs the changes that share a transaction. Every other host waits
// meanwhile, so it spends no round trip on one change: writes are held back to the
// end, and a change that needs something unread is set aside, to be run again once
// the needs of all have been fetched together. It implements [authority.Reader].
type turn struct {
	now   time.Time // the database's, at began
	began time.Time
	heard time.Time // when the server last heard from this host
	fetch func(ids, keys []string) (fetched, error)

	fetched // the tables as they were when the turn began
	written map[string]written
	dropped map[string]bool
	entries []authority.Entry

	ids, keys []string // wanted
	direct    bool     // fetch at once, rather than set the change aside
	err       error    // of a fetch
}

type fetched struct {
	rows  map[string]authority.Row
	found map[string][]string
}

// newFetched returns the answer that none of ids and keys is there.
func newFetched(ids, keys []string) fetched {
	f := fetched{map[string]authority.Row{}, map[string][]string{}}
	for _, id := range ids {
		f.rows[id] = authority.Row{}
	}
	for _, key := range keys {
		f.found[key] = nil
	}
	return f
}

// A written row has its new Version, and was at another in the table.
type written struct {
	authority.Row
	was int64
}

func newTurn(now time.Time, first fetched) *turn {
	return &turn{
		now: now, began: time.Now(), heard: time.Now(),
		fetched: first, written: map[string]written{}, dropped: map[string]bool{},
	}
}

// maxRounds bounds how often a change that reads much is begun again.
const maxRounds = 4

var errUnread = errors.New("not read yet")

func (t *turn) run(changes []*sqlstore.Change) error {
	for round := 1; len(changes) > 0 && t.err == nil; round++ {
		t.direct = len(changes) == 1 || round == maxRounds
		var aside []*sqlstore.Change
		for _, c := range changes {
			wanted := len(t.ids) + len(t.keys)
			var writes authority.Writes
			if writes, c.Err = c.Run(t); len(t.ids)+len(t.keys) > wanted {
				aside = append(aside, c)
			} else if c.Err == nil && t.err == nil {
				t.err = cmp.Or(t.apply(writes), t.err)
			}
			if time.Since(t.heard) > time.Second { // a busy host must not be taken for a frozen one
				t.ids = append(t.ids, "")
				t.fetchWanted()
			}
		}
		changes = aside
		t.fetchWanted()
	}
	return t.err
}

func (t *turn) fetchWanted() {
	if t.err == nil && len(t.ids)+len(t.keys) > 0 {
		var got fetched
		got, t.err = t.fetch(t.ids, t.keys)
		t.heard = time.Now()
		maps.Copy(t.rows, got.rows)
		maps.Copy(t.found, got.found)
	}
	t.ids, t.keys = nil, nil
}

func (t *turn) want(list *[]string, name string) error {
	if *list = append(*list, name); !t.direct {
		return errUnread
	}
	t.fetchWanted()
	return t.err
}

func (t *turn) apply(w authority.Writes) error {
	for _, row := range w.Rows {
		current, known := t.current(row.ID)
		if !known && row.Version > 0 { // written blindly; the table itself checks that a new row is new
			t.ids = append(t.ids, row.ID)
			t.fetchWanted()
			current = t.rows[row.ID]
		}
		if current.Version != row.Version {
			return cmp.Or(t.err, sqlstore.Conflict(row))
		}
		row.Version++
		t.written[row.ID] = written{row, t.rows[row.ID].Version}
		delete(t.dropped, row.ID)
	}
	t.entries = append(t.entries, w.Entries...)
	for _, id := range w.Drop {
		t.dropped[id] = true
		delete(t.written, id)
	}
	return nil
}

func (t *turn) Now() time.Time { return t.now.Add(time.Since(t.began)) }

func (t *turn) current(id string) (row authority.Row, known bool) {
	if w, ok := t.written[id]; ok || t.dropped[id] {
		return authority.Row{ID: w.ID, Version: w.Version, Body: w.Body}, true
	}
	row, known = t.rows[id]
	return row, known
}

func (t *turn) Row(id string) (authority.Row, error) {
	id = text(id)
	row, known := t.current(id)
	if !known {
		if err := t.want(&t.ids, id); err != nil {
			return row, err
		}
		row = t.rows[id]
	}
	row.Body = slices.Clip(row.Body) // others will read it too
	return row, nil
}

func (t *turn) Find(key string) (ids []string, err error) {
	if _, known := t.found[key]; !known {
		if err := t.want(&t.keys, key); err != nil {
			return nil, err
		}
	}
	for _, id := range t.found[key] {
		if _, changed := t.written[id]; !changed && !t.dropped[id] {
			ids = append(ids, id)
		}
	}
	for id, row := range t.written {
		if slices.Contains(row.Keys, key) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, nil
}

func (t *turn) Count(key string) (int, error) {
	ids, err := t.Find(key)
	return len(ids), err
}
