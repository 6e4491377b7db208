package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// A drain counts the submissions that may yet run a job.
type drain struct {
	mu     sync.RWMutex
	closed bool
	busy   sync.WaitGroup
}

// enter reports whether jobs may still start. If so, call leave.
func (d *drain) enter() bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if !d.closed {
		d.busy.Add(1)
	}
	return !d.closed
}

func (d *drain) leave() { d.busy.Done() }

// err returns why a submission that has entered must not go on to start its job.
func (d *drain) err() error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.closed {
		return errors.New("its host is shutting down")
	}
	return nil
}

// Shutdown stops jobs from starting here, and waits until those that have started
// have their outcomes recorded. From then on there is no worker, so an approved
// request keeps its grant for another host.
//
// If ctx ends first, Shutdown asks the workers to stop and returns an error. It may
// be called again to wait for them. A job that never reports ends outcome-unknown.
func (c *Coordinator) Shutdown(ctx context.Context) error {
	c.drain.mu.Lock()
	c.drain.closed = true
	c.drain.mu.Unlock()
	drained := make(chan struct{})
	go func() {
		c.drain.busy.Wait()
		close(drained)
	}()
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
	}
	for _, cancel := range c.running.Range {
		cancel.(context.CancelFunc)()
	}
	return fmt.Errorf("coordinator: jobs were still running: %w", ctx.Err())
}
