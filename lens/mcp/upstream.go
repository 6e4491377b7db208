package mcp

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// An upstream is the connection to the server. It matches answers to requests,
// and makes sure that every wait for one ends.
type upstream struct {
	conn    sdk.Connection
	timeout time.Duration
	logger  *slog.Logger
	down    context.Context // ends, with the reason, when the server does
	fail    context.CancelCauseFunc
	close   func()

	mu      sync.Mutex
	waiting map[jsonrpc.ID]*exchange
	asking  map[jsonrpc.ID]bool // the server's requests that the client has yet to answer
	heard   time.Time           // when it last showed that it is working
	strayed bool                // it has printed something else than a message
	chatty  bool                // and has answered afterwards, so that is only its way
	written chan struct{}       // closed when all that was posted so far is written
}

// An exchange is one request to the server.
type exchange struct {
	*upstream
	request *jsonrpc.Request
	answer  chan *jsonrpc.Response
	rubbish chan error
	abandon context.CancelFunc // over HTTP, closes the request's stream
}

func dial(ctx context.Context, server sdk.Transport, opts Options, receive func(*jsonrpc.Request)) (*upstream, error) {
	conn, err := server.Connect(ctx)
	if err != nil {
		return nil, err
	}
	u := &upstream{
		conn: conn, timeout: opts.Timeout, logger: opts.Logger, written: make(chan struct{}),
		waiting: map[jsonrpc.ID]*exchange{}, asking: map[jsonrpc.ID]bool{},
	}
	close(u.written)
	u.down, u.fail = context.WithCancelCause(context.Background())
	u.close = sync.OnceFunc(func() {
		u.fail(errors.New("the proxy is shutting down"))
		_ = conn.Close() // the server's exit status is of no more use
	})
	go func() { u.fail(u.read(ctx, receive)) }()
	return u, nil
}

func (u *upstream) read(ctx context.Context, receive func(*jsonrpc.Request)) error {
	for {
		msg, err := u.conn.Read(ctx)
		switch line, stray := errors.AsType[strayLine](err); {
		case stray:
			u.logger.Warn("the server printed " + line.Error())
			u.doubt(line)
		case errors.Is(err, io.EOF):
			return errors.New("the server closed the connection")
		case err != nil:
			return err
		default:
			if req := u.take(msg); req != nil {
				receive(req)
			}
		}
	}
}

// take hands an answer to its exchange, and returns any other message.
func (u *upstream) take(msg jsonrpc.Message) *jsonrpc.Request {
	u.mu.Lock()
	defer u.mu.Unlock()
	if response, ok := msg.(*jsonrpc.Response); ok {
		u.chatty = u.strayed
		if e := u.waiting[response.ID]; e != nil {
			delete(u.waiting, response.ID)
			e.answer <- response
		}
		return nil
	}
	req := msg.(*jsonrpc.Request)
	if u.heard = time.Now(); req.IsCall() {
		u.asking[req.ID] = true
	} else if req.Method == "notifications/cancelled" {
		delete(u.asking, cancelledID(req))
	}
	return req
}

// doubt tells every exchange that its answer may have been garbled.
func (u *upstream) doubt(line strayLine) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.strayed = true; u.chatty && !bytes.Contains(line, []byte("jsonrpc")) {
		return
	}
	err := errors.New("the server printed something that is not MCP, and no answer")
	for _, e := range u.waiting {
		select {
		case e.rubbish <- err:
		default:
		}
	}
}

// post writes a message after those posted before it. It never blocks, so a server
// that has stopped reading cannot keep the proxy from noticing anything.
func (u *upstream) post(ctx context.Context, msg jsonrpc.Message) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if response, ok := msg.(*jsonrpc.Response); ok {
		delete(u.asking, response.ID)
		u.heard = time.Now()
	}
	turn, written := u.written, make(chan struct{})
	u.written = written
	go func() {
		defer close(written)
		<-turn
		err := u.conn.Write(ctx, msg)
		if req, ok := msg.(*jsonrpc.Request); ok && err != nil {
			// Not at once: if the server has exited, that explains more.
			time.AfterFunc(grace/10, func() { u.take(&jsonrpc.Response{ID: req.ID, Error: err}) })
		}
	}()
}

func ownID() jsonrpc.ID {
	id, _ := jsonrpc.MakeID("ailens-" + rand.Text())
	return id
}

func (u *upstream) start(ctx context.Context, req *jsonrpc.Request) *exchange {
	e := &exchange{upstream: u, request: req, answer: make(chan *jsonrpc.Response, 1), rubbish: make(chan error, 1)}
	ctx, e.abandon = context.WithCancel(ctx)
	u.mu.Lock()
	u.waiting[req.ID] = e
	u.mu.Unlock()
	u.post(ctx, req)
	return e
}

// wait returns the server's answer, or an error if none is to be expected. If ctx
// ends, it tells the server. Given a function for a late answer, it then waits a
// moment longer, and goes on listening after it has returned.
func (e *exchange) wait(ctx context.Context, late func(reply)) (_ reply, err error) {
	defer func() {
		if err == nil || late == nil {
			e.end()
		} else {
			go e.linger(late)
		}
	}()
	silence := time.NewTimer(e.timeout)
	defer silence.Stop()
	var giveUp <-chan time.Time
	var why error
	for ended, rubbish := ctx.Done(), e.rubbish; ; {
		select {
		case response := <-e.answer:
			return replyTo(response)
		case <-e.down.Done():
			if len(e.answer) == 0 { // or it answered before it went
				return reply{}, context.Cause(e.down)
			}
		case <-ended:
			if ended, why, giveUp = nil, context.Cause(ctx), time.After(0); late != nil {
				giveUp = time.After(grace)
			}
			if !errors.Is(why, errClientGone) {
				e.cancel(why)
			}
		case why = <-rubbish:
			if rubbish = nil; !e.openEnded() {
				giveUp = time.After(2 * grace)
			}
		case <-giveUp:
			return reply{}, why
		case <-silence.C:
			if left := e.patience(); left > 0 {
				silence.Reset(left)
				continue
			}
			why = fmt.Errorf("the server has been silent for %v", e.timeout)
			e.cancel(why)
			return reply{}, why
		}
	}
}

func (e *exchange) linger(late func(reply)) {
	defer e.end()
	select {
	case response := <-e.answer:
		if r, err := replyTo(response); err == nil {
			late(r)
		}
	case <-e.down.Done():
	case <-time.After(e.timeout):
	}
}

func replyTo(response *jsonrpc.Response) (reply, error) {
	if wire, ok := response.Error.(*jsonrpc.Error); ok { //nolint:errorlint // one that is wrapped is not the server's
		return reply{err: wire}, nil
	}
	if response.Error == nil && (len(response.Result) == 0 || response.Result[0] != '{') {
		return reply{}, errors.New("the server's answer is not an object")
	}
	return reply{result: response.Result}, response.Error
}

// openEnded reports whether silence is no sign of trouble for this request.
func (e *exchange) openEnded() bool {
	return e.request.Method == "subscriptions/listen" || e.request.Method == "tasks/result"
}

// patience returns how much longer the server may stay silent. It is not at fault
// while it waits for the client.
func (e *exchange) patience() time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.openEnded() || len(e.asking) > 0 {
		return e.timeout
	}
	return e.timeout - time.Since(e.heard)
}

// cancel passes on the client's notice, or makes one.
func (e *exchange) cancel(why error) {
	client, _ := errors.AsType[cancelled](why)
	notice := client.notice
	if notice == nil || cancelledID(notice) != e.request.ID {
		id, _ := json.Marshal(e.request.ID.Raw())
		notice = &jsonrpc.Request{Method: "notifications/cancelled", Params: params{"requestId": id, "reason": quote(why.Error())}.encode()}
	}
	e.post(context.Background(), notice)
	if objectOf(e.request.Params).stateless() {
		e.abandon()
	}
}

func cancelledID(notice *jsonrpc.Request) jsonrpc.ID {
	var target struct{ RequestID any }
	_ = json.Unmarshal(notice.Params, &target)
	id, _ := jsonrpc.MakeID(target.RequestID)
	return id
}

func (e *exchange) end() {
	e.abandon()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.waiting[e.request.ID] == e {
		delete(e.waiting, e.request.ID)
	}
}
