package storetest

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/ailens/ailens/authority"
)

var contractTests = []func(*suite){
	keepsRows, keepsTheLog, writesAllOrNothing, serialisesUpdates, signalsWatchers,
	isolatesKeys, dropsRuns, takesAnyID,
}

func (s *suite) write(w authority.Writes) error {
	return s.store.Update(s.ctx, func(authority.Reader) (authority.Writes, error) { return w, nil })
}

// read reads through a connection of its own.
func read[T any](s *suite, f func(authority.Viewer) (T, error)) (value T) {
	s.Helper()
	s.is(s.open().View(s.ctx, func(r authority.Viewer) (err error) {
		value, err = f(r)
		return err
	}), nil)
	return value
}

func (s *suite) row(id string) authority.Row {
	return read(s, func(r authority.Viewer) (authority.Row, error) { return r.Row(id) })
}

func keepsRows(s *suite) {
	if len(s.store.Salt()) < 16 {
		s.Fatal("the salt is too short")
	}
	s.equal(s.open().Salt(), s.store.Salt())

	soon := time.UnixMicro(1e15)
	s.is(s.write(authority.Writes{Rows: []authority.Row{
		{ID: "c", Keys: []string{"k", "old"}, Body: []byte("c")},
		{ID: "b", Keys: []string{"k"}, Due: soon, Body: []byte("b")},
		{ID: "a", Due: soon.Add(time.Microsecond), Body: []byte("a")},
	}}), nil)
	s.is(s.write(authority.Writes{Rows: []authority.Row{{ID: "c", Version: 1, Keys: []string{"k"}, Body: []byte("\x00\xff")}}}), nil)

	s.equal(s.row("c"), authority.Row{ID: "c", Version: 2, Body: []byte("\x00\xff")})
	s.equal(s.row("none"), authority.Row{})
	s.equal(read(s, func(r authority.Viewer) ([]string, error) { return r.Find("k") }), []string{"b", "c"})
	s.equal(read(s, func(r authority.Viewer) (int, error) { return r.Count("k") }), 2)
	s.equal(read(s, func(r authority.Viewer) (int, error) { return r.Count("old") }), 0)
	due := read(s, func(r authority.Viewer) ([]authority.Row, error) { return r.Due(10) })
	if len(due) != 2 || due[0].ID != "b" || !due[0].Due.Equal(soon) {
		s.Fatalf("due: %+v", due)
	}
}

func keepsTheLog(s *suite) {
	s.is(s.write(authority.Writes{Entries: []authority.Entry{
		{Run: "B", Seq: 1, State: authority.Pending, Events: []byte("1")},
		{Run: "A", Seq: 1, Events: []byte("2")},
		{Run: "B", Seq: 4, State: authority.Expired, Events: []byte("3")},
	}}), nil)
	for run, want := range map[string]string{"": "123", "B": "13", "C": ""} {
		s.equal(read(s, func(r authority.Viewer) (all string, _ error) {
			for events, err := range r.Events(run) {
				s.is(err, nil)
				all += string(events)
			}
			return all, nil
		}), want)
	}
	s.equal(read(s, func(r authority.Viewer) ([]string, error) { return r.Runs("", 5) }), []string{"B", "A"})
	s.equal(read(s, func(r authority.Viewer) ([]string, error) { return r.Runs("B", 5) }), []string{"A"})
	first := read(s, func(r authority.Viewer) ([]authority.Entry, error) { return r.Changes(0, 1) })
	s.equal(len(first), 1)
	rest := read(s, func(r authority.Viewer) ([]authority.Entry, error) { return r.Changes(first[0].Position, 5) })
	if len(rest) != 1 || rest[0].Run != "B" || rest[0].State != authority.Expired {
		s.Fatalf("changes: %+v", rest)
	}
}

func writesAllOrNothing(s *suite) {
	row, entry := authority.Row{ID: "a", Body: []byte("1")}, authority.Entry{Run: "a", Seq: 1, Events: []byte("1")}
	s.is(s.write(authority.Writes{Rows: []authority.Row{row}, Entries: []authority.Entry{entry}}), nil)

	fresh, stale := authority.Row{ID: "new", Body: []byte("2")}, authority.Row{ID: "a", Version: 7, Body: []byte("2")}
	for _, w := range []authority.Writes{
		{Rows: []authority.Row{fresh, row}},
		{Rows: []authority.Row{fresh, stale}},
		{Rows: []authority.Row{fresh}, Entries: []authority.Entry{entry}},
	} {
		if s.write(w) == nil {
			s.Fatalf("a conflicting write was taken: %+v", w)
		}
	}
	failure := errors.New("changed my mind")
	change := func(authority.Reader) (authority.Writes, error) {
		return authority.Writes{Rows: []authority.Row{fresh}}, failure
	}
	s.is(s.store.Update(s.ctx, change), failure)
	ended, cancel := context.WithCancel(s.ctx)
	cancel()
	s.is(s.store.Update(ended, change), context.Canceled)
	s.equal(s.row("new"), authority.Row{})
	s.equal(string(s.row("a").Body), "1")
}

func serialisesUpdates(s *suite) {
	var wg sync.WaitGroup
	stores := []authority.Store{s.store, s.open()}
	for i := range 100 {
		wg.Go(func() {
			err := stores[i%2].Update(s.ctx, func(r authority.Reader) (authority.Writes, error) {
				row, err := r.Row("n")
				row.ID, row.Body = "n", append(row.Body, '.')
				return authority.Writes{Rows: []authority.Row{row}}, err
			})
			if err != nil {
				s.Error(err)
			}
		})
	}
	wg.Wait()
	s.equal(len(s.row("n").Body), 100)
}

func signalsWatchers(s *suite) {
	var signals []<-chan struct{}
	for _, store := range []authority.Store{s.store, s.open()} {
		for _, run := range []string{"a", ""} {
			changed, err := store.Watch(s.ctx, run)
			s.is(err, nil)
			signals = append(signals, changed)
		}
	}
	s.is(s.write(authority.Writes{Entries: []authority.Entry{{Run: "a", Seq: 1, State: authority.Pending, Events: []byte("1")}}}), nil)
	for _, changed := range signals {
		<-changed
	}
}

// Of many who find a key free and take it, only the first few may succeed.
func isolatesKeys(s *suite) {
	var wg sync.WaitGroup
	stores := []authority.Store{s.store, s.open()}
	for i := range 100 {
		wg.Go(func() {
			err := stores[i%2].Update(s.ctx, func(r authority.Reader) (w authority.Writes, err error) {
				taken, err1 := r.Count("seat")
				ids, err2 := r.Find("seat")
				if taken < 3 || len(ids) < 3 {
					w.Rows = []authority.Row{{ID: strconv.Itoa(i), Keys: []string{"seat"}, Body: []byte("x")}}
				}
				return w, errors.Join(err1, err2)
			})
			if err != nil {
				s.Error(err)
			}
		})
	}
	wg.Wait()
	s.equal(read(s, func(r authority.Viewer) (int, error) { return r.Count("seat") }), 3)
}

func dropsRuns(s *suite) {
	entry := func(run string) []authority.Entry {
		return []authority.Entry{{Run: run, Seq: 1, State: authority.Pending, Events: []byte(run)}}
	}
	changes := func() []authority.Entry {
		return read(s, func(r authority.Viewer) ([]authority.Entry, error) { return r.Changes(0, 5) })
	}
	s.is(s.write(authority.Writes{Rows: []authority.Row{{ID: "a", Keys: []string{"k"}, Body: []byte("a")}}, Entries: entry("a")}), nil)
	before := changes()
	s.is(s.write(authority.Writes{Entries: entry("b"), Drop: []string{"a", "none"}}), nil)
	s.equal(s.row("a"), authority.Row{})
	s.equal(read(s, func(r authority.Viewer) (int, error) { return r.Count("k") }), 0)
	if after := changes(); len(after) != 1 || after[0].Position <= before[0].Position {
		s.Fatalf("changes %+v, after %+v", after, before)
	}
}

// IDs come from users, and one caller's must not fail a commit that others share.
func takesAnyID(s *suite) {
	for _, id := range []string{"", "\x00", "\xff", "'; --", "budget:"} {
		_, err := s.host.Get(s.ctx, id)
		s.is(err, authority.ErrUnknownRequest)
		s.is(s.approver.Revoke(s.ctx, id), authority.ErrUnknownRequest)
		_, err = s.host.Runs(s.ctx, id, 1)
		s.is(err, nil)
	}
}
