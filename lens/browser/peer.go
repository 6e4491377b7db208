package browser

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/refusal"
)

// errGone ends a call that may or may not have been carried out.
var errGone = fmt.Errorf("%w: the browser has gone", authority.ErrOutcomeUnknown)

// A method answers a call from the extension. Its values are whatever encodes as JSON.
type method func(ctx context.Context, params json.RawMessage, update func(any)) (any, error)

// handle makes a method of a function with typed parameters.
func handle[In, Out any](f func(ctx context.Context, in In, update func(any)) (Out, error)) method {
	return func(ctx context.Context, params json.RawMessage, update func(any)) (any, error) {
		var in In
		if len(params) > 0 {
			if err := json.Unmarshal(params, &in); err != nil {
				return nil, fmt.Errorf("the call's parameters: %w", err)
			}
		}
		return f(ctx, in, update)
	}
}

// A peer is this end of the port.
type peer struct {
	writing sync.Mutex
	out     io.Writer

	lastID  atomic.Int64
	made    sync.Map // our calls: id to *inbox
	serving sync.Map // theirs: id to context.CancelFunc
	gone    chan struct{}
}

// An inbox queues a call's messages, so that a slow caller never holds up the port.
type inbox struct {
	mu       sync.Mutex
	messages []message
	ready    chan struct{}
}

func (b *inbox) put(m message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.messages = append(b.messages, m)
	select {
	case b.ready <- struct{}{}:
	default:
	}
}

func (b *inbox) take() (messages []message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	messages, b.messages = b.messages, nil
	return messages
}

func (p *peer) send(m message, value any) (err error) {
	if m.Value, err = json.Marshal(value); err != nil {
		return err
	}
	p.writing.Lock()
	defer p.writing.Unlock()
	if writeMessage(p.out, m) != nil {
		return errGone
	}
	return nil
}

// serve answers calls until the port closes or ctx ends, and then waits for those
// under way, which still have their outcomes to record.
func (p *peer) serve(ctx context.Context, in io.Reader, find func(name string) method) error {
	var calls sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	defer calls.Wait()
	defer cancel()
	defer close(p.gone)

	messages, failed := make(chan message), make(chan error, 1)
	go func() {
		for r := bufio.NewReader(in); ; {
			m, err := readMessage(r)
			if err != nil {
				failed <- err
				return
			}
			select {
			case messages <- m:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		case m := <-messages:
			switch m.Kind {
			case kindCall:
				ctx, stop := context.WithCancel(ctx)
				p.serving.Store(m.ID, stop)
				calls.Go(func() {
					defer p.serving.Delete(m.ID)
					defer stop()
					p.answer(ctx, m, find(m.Method))
				})
			case kindCancel:
				if stop, ok := p.serving.Load(m.ID); ok {
					stop.(context.CancelFunc)()
				}
			default:
				if box, ok := p.made.Load(m.ID); ok {
					box.(*inbox).put(m)
				}
			}
		}
	}
}

func (p *peer) answer(ctx context.Context, call message, f method) {
	// A message that cannot be written means that the port has closed, which serve will see.
	value, err := f(ctx, call.Value, func(value any) { _ = p.send(message{Kind: kindUpdate, ID: call.ID}, value) })
	if err == nil {
		err = p.send(message{Kind: kindResult, ID: call.ID}, value)
	}
	if err != nil {
		_ = p.send(message{Kind: kindResult, ID: call.ID, Error: faultOf(err)}, nil)
	}
}

func faultOf(err error) *fault {
	switch theirs, ok := errors.AsType[*fault](err); {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled):
		return &fault{"AbortError", "Stopped."}
	case ok:
		return &fault{cmp.Or(refusal.Of(err), theirs.Name), err.Error()}
	}
	return &fault{cmp.Or(refusal.Of(err), "Error"), err.Error()}
}

// call has the extension do something, and passes on its updates if update is not nil.
func call[Out any](ctx context.Context, p *peer, name string, params any, update func(json.RawMessage)) (out Out, err error) {
	if err := ctx.Err(); err != nil {
		return out, err
	}
	id, box := p.lastID.Add(1), &inbox{ready: make(chan struct{}, 1)}
	p.made.Store(id, box)
	defer p.made.Delete(id)
	if err := p.send(message{Kind: kindCall, ID: id, Method: name}, params); err != nil {
		return out, err
	}
	for err == nil {
		select {
		case <-box.ready:
		case <-p.gone:
			err = errGone
		case <-ctx.Done():
			err = cmp.Or(p.send(message{Kind: kindCancel, ID: id}, nil), ctx.Err())
		}
		for _, m := range box.take() { // an outcome that has arrived still counts
			switch {
			case m.Error != nil:
				return out, m.Error
			case m.Kind == kindResult && m.Value == nil:
				return out, nil
			case m.Kind == kindResult:
				return out, json.Unmarshal(m.Value, &out)
			case update != nil:
				update(m.Value)
			}
		}
	}
	return out, err
}
