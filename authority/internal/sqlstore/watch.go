package sqlstore

import (
	"context"
	"sync"
	"time"
)

// pollTimeout gives up on a connection that has gone quiet.
const pollTimeout = 10 * time.Second

type watchers struct {
	poke chan struct{}

	mu       sync.Mutex // never held over a query, for which commits and waiters would then wait
	byRun    map[string]map[chan struct{}]bool
	position int64 // of the last entry that watchers were told of
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// wake has the store look for changes, if anyone wants to know.
func (w *watchers) wake() {
	if _, watched := w.at(); watched {
		signal(w.poke)
	}
}

func (w *watchers) at() (position int64, watched bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.position, len(w.byRun) > 0
}

// Watch implements [authority.Store].
func (s *Store) Watch(ctx context.Context, run string) (<-chan struct{}, error) {
	if s.closed.Err() != nil {
		return nil, ErrClosed
	}
	last, err := first(query(s.reader(ctx), selectLast, itself[int64]))
	if err != nil {
		return nil, err
	}
	w, c := &s.watchers, make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.closed.Err() != nil { // meanwhile, and so with no one left to say so
		return nil, ErrClosed
	}
	if len(w.byRun) == 0 {
		w.byRun, w.position = map[string]map[chan struct{}]bool{}, last
		signal(w.poke)
	}
	if w.byRun[run] == nil {
		w.byRun[run] = map[chan struct{}]bool{}
	}
	w.byRun[run][c] = true
	context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.byRun[run], c); len(w.byRun[run]) == 0 {
			delete(w.byRun, run)
		}
	})
	return c, nil
}

func (s *Store) watch() {
	var poll <-chan time.Time
	listen := sync.OnceFunc(func() { s.done.Go(func() { s.db.Listen(s.closed, s.watchers.wake) }) })
	for {
		select {
		case <-s.watchers.poke:
		case <-poll:
		case <-s.closed.Done():
			s.notify()
			return
		}
		if poll = nil; s.notify() {
			listen()
			poll = time.After(s.db.PollInterval())
		}
	}
}

// notify signals the watchers of the runs that have changed, and reports
// whether there are any watchers. After an error it keeps its position, so a
// lost connection delays a signal and loses none.
func (s *Store) notify() bool {
	const page = 1024
	w := &s.watchers
	position, watched := w.at()
	if !watched {
		return false
	}
	ctx, cancel := context.WithTimeout(s.closed, pollTimeout)
	defer cancel()
	changes, _ := s.reader(ctx).Changes(position, page)

	w.mu.Lock()
	defer w.mu.Unlock()
	tell := func(run string) {
		for c := range w.byRun[run] {
			signal(c)
		}
	}
	for _, e := range changes {
		tell(e.Run)
		w.position = e.Position
	}
	if len(changes) > 0 {
		tell("")
	}
	if len(changes) == page {
		signal(w.poke)
	}
	if s.closed.Err() != nil {
		for run := range w.byRun {
			tell(run)
		}
	}
	return true
}
