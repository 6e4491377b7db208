package mcp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/coordinator"
	"github.com/ailens/ailens/lens"
)

// inputTimeout is how long an approved call waits for input that it asked for.
const inputTimeout = 10 * time.Minute

// A job is the work on one call. It can outlast the request that began it: since
// protocol version 2026-07-28 a server asks for input by answering, and the client
// calls again. One approval must cover all those rounds and no other call.
type job struct {
	call    call // the latest round
	cancel  context.CancelCauseFunc
	replies chan reply
	rounds  chan call
}

type jobKey struct{}

// start runs work as a job, and returns its first reply.
func (g *gate) start(ctx context.Context, c call, work func(context.Context) reply) reply {
	j := &job{call: c, replies: make(chan reply, 1), rounds: make(chan call, 1)}
	working := context.WithValue(context.WithoutCancel(ctx), jobKey{}, j)
	working, j.cancel = context.WithCancelCause(working)
	g.jobs.Go(func() {
		defer j.cancel(nil)
		j.replies <- work(working)
	})
	return j.next(ctx)
}

// proceed hands the job the client's next round.
func (j *job) proceed(ctx context.Context, c call) reply {
	j.rounds <- c
	return j.next(ctx)
}

func (j *job) next(ctx context.Context) reply {
	defer context.AfterFunc(ctx, func() { j.cancel(context.Cause(ctx)) })()
	return <-j.replies
}

// run is every tool: it sends the approved arguments to the server. What else the
// client put in the request goes along, but for input that no round asked for.
func (g *gate) run(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
	j, req := ctx.Value(jobKey{}).(*job), lens.Job(ctx)
	approved := len(req.Grants) > 0
	p := j.call.with(req.Tool, args)
	var late func(reply)
	if approved {
		resolve := coordinator.Late(ctx)
		late = func(r reply) { _ = resolve(r.outcome()) } // if that fails, the outcome stays unknown
		delete(p, "requestState")
		delete(p, "inputResponses")
		// Ending the job's context is what keeps its outcome for the next call.
		defer context.AfterFunc(g.leaving, func() { j.cancel(errClientGone) })()
	}
	for {
		r, err := j.call.send(ctx, p, late)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", authority.ErrOutcomeUnknown, err)
		}
		result := objectOf(r.result)
		if !approved || result["inputRequests"] == nil && result.text("resultType") != "input_required" {
			return r.outcome()
		}
		state := result["requestState"]
		if err := g.askClient(ctx, j, result); err != nil {
			return nil, err
		}
		p = j.call.with(req.Tool, args)
		if delete(p, "requestState"); state != nil {
			p["requestState"] = state
		}
	}
}

// askClient passes on a request for input under a single-use token of ours, and
// waits for the call that brings the token back.
func (g *gate) askClient(ctx context.Context, j *job, result params) error {
	token := rand.Text()
	result["requestState"] = quote(token)
	g.paused.Store(token, j)
	j.replies <- reply{result: result.encode()}
	select {
	case j.call = <-j.rounds:
		return nil
	case <-ctx.Done():
	case <-time.After(inputTimeout):
	}
	g.paused.Delete(token)
	j.cancel(nil)
	select {
	case <-j.replies: // nobody came for it, and the last reply needs its place
	default:
	}
	return fmt.Errorf("%w: the server asked for input, and none came", authority.ErrOutcomeUnknown)
}
