// Package coordinator runs requests on workers.
//
// Workers declare what they can do, and execute. The coordinator alone matches,
// leases, starts and finishes, so no worker sees a job before its start is
// durable, and none sees a job that is meant for another target.
package coordinator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/trace"
)

// A Worker executes jobs. Its functions may be called concurrently.
type Worker struct {
	Name         string // for the trace
	Target       string // it gets only the jobs whose effect has this target
	Capabilities []Capability

	// Prepare, if set, gets the worker ready under a lease, before the start.
	// It must have no effect. If it fails or outlasts the lease, the job is
	// offered to the next worker with its grant intact.
	Prepare func(ctx context.Context) error
	// Run performs a started request. A panic fails that job only. An error that
	// matches [authority.ErrOutcomeUnknown] says that the effect may have happened.
	Run func(ctx context.Context, job authority.Request) (json.RawMessage, error)
}

// A Capability is a tool that a worker can run.
type Capability struct {
	Tool       string
	Definition string // if set, only effects with this digest of the tool's definition
	// NoEffect marks work that changes nothing, such as a model's. It is done by
	// [Coordinator.Compute], and no request can reach it.
	NoEffect bool
}

type match struct {
	target string
	Capability
}

// A Coordinator is safe for concurrent use.
type Coordinator struct {
	authority *authority.Authority

	mu      sync.RWMutex
	workers map[match][]*Worker
	running sync.Map // request ID to context.CancelFunc
	drain   drain
}

// New returns a Coordinator with no workers.
func New(a *authority.Authority) *Coordinator {
	return &Coordinator{authority: a, workers: map[match][]*Worker{}}
}

// Register offers jobs to w, ahead of earlier workers, until remove is called.
func (c *Coordinator) Register(w Worker) (remove func()) {
	w.Name, w.Capabilities = cmp.Or(w.Name, "worker"), slices.Clone(w.Capabilities)
	edit := func(change func([]*Worker) []*Worker) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, capability := range w.Capabilities {
			key := match{w.Target, capability}
			if c.workers[key] = change(c.workers[key]); len(c.workers[key]) == 0 {
				delete(c.workers, key)
			}
		}
	}
	edit(func(list []*Worker) []*Worker { return slices.Insert(list, 0, &w) })
	return func() {
		edit(func(list []*Worker) []*Worker {
			return slices.DeleteFunc(list, func(have *Worker) bool { return have == &w })
		})
	}
}

func (c *Coordinator) match(e authority.Effect) []*Worker {
	c.mu.RLock()
	defer c.mu.RUnlock()
	workers := slices.Clone(c.workers[match{e.Target, Capability{Tool: e.Tool, Definition: e.Definition}}])
	if e.Definition != "" {
		workers = append(workers, c.workers[match{e.Target, Capability{Tool: e.Tool}}]...)
	}
	return workers
}

// Submit records a proposal as [authority.Authority.Request] does and, if its
// request is ready, runs it to the end. A proposal that joins a request gets it as
// it stands, and must resume it if it is ready.
//
// The error is a refusal, an outage, or the tool's own; the request's State tells
// them apart. With no worker it is [authority.ErrWorkerUnavailable], and any
// grant is intact.
func (c *Coordinator) Submit(ctx context.Context, p authority.Proposal) (authority.Request, error) {
	var workers []*Worker
	if c.drain.enter() {
		defer c.drain.leave()
		workers = c.match(p.Effect)
	}
	req, job, w, err := c.start(ctx, p, workers)
	if job != nil {
		return c.run(ctx, job, w)
	}
	return req, cmp.Or(err, req.Err())
}

// start offers a proposal's job to each worker in turn.
func (c *Coordinator) start(ctx context.Context, p authority.Proposal, workers []*Worker) (authority.Request, *authority.Job, *Worker, error) {
	if len(workers) == 0 || workers[0].Prepare == nil {
		w := cmp.Or(append(workers, new(Worker))...)
		req, job, err := c.authority.Dispatch(ctx, p, w.Name)
		return req, job, w, err
	}
	req, err := c.authority.Request(ctx, p)
	if err != nil || !req.State.Ready() || req.Joined {
		return req, nil, nil, err
	}
	w, others := workers[0], workers[1:]
	job, unready, err := c.prepare(ctx, req, w)
	switch {
	case ctx.Err() != nil && job == nil && req.State == authority.Allowed: // it lapses with its caller
		return req, nil, nil, errors.Join(ctx.Err(), c.authority.Cancel(context.WithoutCancel(ctx), req.ID))
	case errors.Is(err, authority.ErrPending): // over a budget
		req, err = c.authority.Get(ctx, req.ID)
		return req, nil, nil, err
	case unready == nil:
		return req, job, w, err
	case c.drain.err() != nil:
		others = nil
	}
	p.Resumes, p.Edits = req.ID, ""
	req, job, next, err := c.start(ctx, p, others)
	if errors.Is(err, authority.ErrWorkerUnavailable) {
		err = fmt.Errorf("%w (%s: %s)", err, w.Name, unready.Error())
	}
	return req, job, next, err
}

// prepare leases req to w and starts it, unless w is unready.
func (c *Coordinator) prepare(ctx context.Context, req authority.Request, w *Worker) (job *authority.Job, unready, err error) {
	lease, err := c.authority.Lease(ctx, req.ID, w.Name)
	if err != nil {
		return nil, nil, err
	}
	leased, cancel := context.WithTimeout(ctx, lease.Duration())
	defer cancel()
	if unready = cmp.Or(contain(func() error { return w.Prepare(leased) }), c.drain.err()); unready == nil {
		if job, err = lease.Start(ctx, req.Effect); errors.Is(err, authority.ErrLeaseLost) {
			unready, err = err, nil
		}
	}
	if job == nil {
		err = cmp.Or(err, lease.Release(context.WithoutCancel(ctx)))
	}
	return job, unready, err
}

func (c *Coordinator) run(ctx context.Context, job *authority.Job, w *Worker) (authority.Request, error) {
	work, cancel := context.WithCancel(job.Context())
	defer cancel()
	c.running.Store(job.ID, cancel)
	defer c.running.Delete(job.ID)

	finished := make(chan struct{})
	defer close(finished)
	work = context.WithValue(work, lateKey{}, func(output json.RawMessage, failure error) error {
		<-finished
		_, err := job.Finish(job.Context(), output, failure) // which has ended, so no caller is taken to have seen it
		return err
	})

	given := job.Request
	given.Args = slices.Clone(given.Args)
	var output json.RawMessage
	returned := false
	defer func() {
		if !returned { // runtime.Goexit
			_, _ = job.Finish(ctx, nil, fmt.Errorf("%w: the worker's goroutine exited", authority.ErrOutcomeUnknown))
		}
	}()
	failure := contain(func() (err error) {
		output, err = w.Run(work, given)
		return err
	})
	returned = true
	req, err := job.Finish(ctx, output, failure)
	if err != nil {
		job.Output = output
		return job.Request, fmt.Errorf("the job ran, but its outcome was not recorded: %w", errors.Join(err, asFailure(failure)))
	}
	req.Effect, req.Details = job.Effect, job.Details // which the store may have forgotten
	if req.State == authority.OutcomeUnknown && !errors.Is(failure, authority.ErrOutcomeUnknown) {
		return req, fmt.Errorf("%w: %w", authority.ErrOutcomeUnknown, asFailure(failure))
	} else if req.State == authority.OutcomeUnknown {
		return req, failure
	}
	return req, asFailure(failure)
}

type lateKey struct{}

// Late returns, inside a worker's Run, a function that records the job's outcome
// after Run has given it up as unknown. It waits for Run to return.
func Late(ctx context.Context) func(output json.RawMessage, failure error) error {
	late, _ := ctx.Value(lateKey{}).(func(json.RawMessage, error) error)
	return late
}

// asFailure keeps a refusal that a tool met, say in another gate, from reading as
// a refusal to run that tool.
func asFailure(err error) error {
	if errors.Is(err, authority.ErrRefused) {
		return errors.New(err.Error())
	}
	return err
}

func contain(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the worker panicked: %v", cause)
		}
	}()
	return f()
}

// Compute runs a job that has no effect, and so needs no request. It reaches only
// a capability marked NoEffect, and is recorded in the run that ctx belongs to.
func (c *Coordinator) Compute(ctx context.Context, job authority.Effect) (output json.RawMessage, err error) {
	c.mu.RLock()
	w := cmp.Or(c.workers[match{job.Target, Capability{Tool: job.Tool, NoEffect: true}}]...)
	c.mu.RUnlock()
	if w == nil {
		return nil, fmt.Errorf("%w: no worker can do %s", authority.ErrWorkerUnavailable, job.Tool)
	}
	record := trace.ModelJob{ID: trace.NewID(), Worker: w.Name, Kind: job.Tool}
	trace.Record(ctx, trace.Draft{Type: trace.ModelJobStarted, Data: record})
	err = contain(func() (err error) {
		output, err = w.Run(ctx, authority.Request{State: authority.Running, Effect: job, Job: record.ID, Worker: w.Name})
		return err
	})
	record.Outcome = trace.OutcomeOf(err)
	trace.Record(ctx, trace.Draft{Type: trace.ModelJobFinished, Data: record})
	return output, err
}

// Cancel withdraws a request that has not started, or asks its worker to stop:
// at once if it runs here, and otherwise when it next renews its lease.
func (c *Coordinator) Cancel(ctx context.Context, id string) error {
	err := c.authority.Cancel(ctx, id)
	if cancel, ok := c.running.Load(id); ok {
		cancel.(context.CancelFunc)()
	}
	return err
}
