package faults_test

import (
	"context"
	"sync"
	"time"

	"github.com/ailens/ailens/authority"
)

// A flaw is a way in which a store can be wrong, and yet work on a good day.
type flaw string

const (
	sound     flaw = ""
	hasty     flaw = "hasty"      // it reports a commit before making it
	torn      flaw = "torn"       // it writes the log apart from the rows, as best it can
	cached    flaw = "cached"     // it trusts its own copy of a row over other processes' writes
	mute      flaw = "mute"       // it takes a failed read for an empty one; see failingReader
	hostClock flaw = "host-clock" // it goes by the host's time
)

func (f flaw) on(store authority.Store) authority.Store {
	switch f {
	case hasty:
		return hastyStore{store}
	case torn:
		return tornStore{store}
	case cached:
		return &cachedStore{Store: store}
	case hostClock:
		return withReader(store, func(r authority.Reader) authority.Reader { return hostClockReader{r} })
	}
	return store
}

type change = func(authority.Reader) (authority.Writes, error)

type hastyStore struct{ authority.Store }

func (s hastyStore) Update(ctx context.Context, c change) error {
	answer := make(chan error, 2)
	go func() {
		answer <- s.Store.Update(ctx, func(r authority.Reader) (authority.Writes, error) {
			w, err := c(r)
			if err == nil {
				answer <- nil
				time.Sleep(3 * time.Millisecond)
			}
			return w, err
		})
	}()
	return <-answer
}

type tornStore struct{ authority.Store }

func (s tornStore) Update(ctx context.Context, c change) error {
	var log authority.Writes
	err := s.Store.Update(ctx, func(r authority.Reader) (authority.Writes, error) {
		w, err := c(r)
		log.Entries, w.Entries = w.Entries, nil
		return w, err
	})
	if err == nil {
		_ = s.Store.Update(ctx, func(authority.Reader) (authority.Writes, error) { return log, nil })
	}
	return err
}

type cachedStore struct {
	authority.Store
	rows sync.Map
}

type cachedReader struct {
	authority.Reader
	rows *sync.Map
}

func (r cachedReader) Row(id string) (authority.Row, error) {
	if row, ok := r.rows.Load(id); ok {
		return row.(authority.Row), nil
	}
	return r.Reader.Row(id)
}

func (s *cachedStore) Update(ctx context.Context, c change) error {
	return s.Store.Update(ctx, func(r authority.Reader) (authority.Writes, error) {
		w, err := c(cachedReader{r, &s.rows})
		for i, row := range w.Rows {
			current, err := r.Row(row.ID)
			if err != nil {
				return w, err
			}
			if w.Rows[i].Version = current.Version; current.Version != row.Version {
				w.Entries = nil // the log would give it away
			}
			row.Version++
			s.rows.Store(row.ID, row)
		}
		return w, err
	})
}

type hostClockReader struct{ authority.Reader }

func (hostClockReader) Now() time.Time { return time.Now() }

type readerStore struct {
	authority.Store
	wrap func(authority.Reader) authority.Reader
}

// withReader changes what a store's transactions read.
func withReader(store authority.Store, wrap func(authority.Reader) authority.Reader) authority.Store {
	return readerStore{store, wrap}
}

func (s readerStore) Update(ctx context.Context, c change) error {
	return s.Store.Update(ctx, func(r authority.Reader) (authority.Writes, error) { return c(s.wrap(r)) })
}
