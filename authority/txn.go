package authority

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ailens/ailens/internal/refusal"
	"github.com/ailens/ailens/trace"
)

// A txn is one transaction's view of the records. Every change to a record is
// made together with the event that tells of it, and they are committed as one.
type txn struct {
	*Authority
	reader  Reader
	now     time.Time
	records []*record
	ledgers []*ledger
	drop    []string
	logged  []trace.Event // kept only for OnEvent
	err     error         // the first failure to make an event
}

// update runs step in a transaction, and returns the request that it was about.
// A refusal is committed like a success, or its record would be rolled back.
func (a *Authority) update(ctx context.Context, step func(*txn) (*record, error)) (Request, error) {
	var subject *record
	var refused error
	var t *txn
	err := a.store.Update(ctx, func(reader Reader) (Writes, error) {
		t = &txn{Authority: a, reader: reader, now: reader.Now().UTC().Truncate(time.Microsecond)}
		subject, refused = step(t)
		if refused != nil && !errors.Is(refused, ErrRefused) {
			return Writes{}, refused
		}
		return t.writes()
	})
	if err == nil {
		a.announce(t.logged)
	}
	if err != nil || subject == nil {
		return Request{}, cmp.Or(err, refused)
	}
	return subject.Request, refused
}

// updateRequest is update for a step on one request. It records a refusal.
func (a *Authority) updateRequest(ctx context.Context, id string, step func(*txn, *record) error) (Request, error) {
	return a.update(ctx, func(t *txn) (*record, error) {
		r, err := t.load(id)
		if err != nil {
			return nil, t.refuse(t.newRun(), err)
		}
		return r, t.refuse(r, step(t, r))
	})
}

func (t *txn) writes() (w Writes, err error) {
	for _, r := range t.records {
		if r.dirty && r.State != "" {
			r.Updated = t.now
			row, err := r.row()
			if err != nil {
				return Writes{}, err
			}
			w.Rows = append(w.Rows, row)
		}
		if r.events != nil {
			entry := Entry{Run: r.Run.ID, Seq: r.first, Events: r.events}
			if r.State != r.loaded {
				entry.State = r.State
			}
			w.Entries = append(w.Entries, entry)
		}
	}
	for _, l := range t.ledgers {
		if l.dirty {
			row, err := l.row()
			w.Rows, t.err = append(w.Rows, row), cmp.Or(t.err, err)
		}
	}
	w.Drop = t.drop
	return w, t.err
}

// newRun returns a record that is only a run until it is given a state.
func (t *txn) newRun() *record {
	r := &record{Run: trace.NewRun()}
	r.ID = r.Run.ID
	t.records = append(t.records, r)
	return r
}

// load returns a record with its deadlines applied.
func (t *txn) load(id string) (*record, error) {
	if i := slices.IndexFunc(t.records, func(r *record) bool { return r.ID == id }); i >= 0 {
		return t.records[i], nil
	}
	r, err := readRecord(t.reader, id)
	if err != nil {
		return nil, err
	}
	t.records = append(t.records, r)
	t.expire(r)
	return r, nil
}

// loadEach passes over a request that has been pruned since it was listed. It goes
// on past an error, so that a store can fetch all the rows together.
func (t *txn) loadEach(rows []Row, each func(*record)) (failure error) {
	for _, row := range rows {
		if r, err := t.load(row.ID); err == nil {
			each(r)
		} else if !errors.Is(err, ErrUnknownRequest) {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

func readRecord(reader Reader, id string) (*record, error) {
	row, err := reader.Row(id)
	if err != nil {
		return nil, err
	}
	if row.ID == "" || strings.Contains(id, ":") { // as the IDs of other rows do
		return nil, fmt.Errorf("%w: there is no request %.40q", ErrUnknownRequest, id)
	}
	return decodeRecord(row)
}

func (t *txn) expire(r *record) {
	if due := r.due(); due.IsZero() || t.now.Before(due) {
		return
	}
	switch {
	case r.State == Running:
		t.finish(r, nil, fmt.Errorf("%w: the worker went silent, so the effect may or may not have happened", ErrOutcomeUnknown))
	case !t.now.Before(r.Expires):
		t.close(r, Expired, fmt.Errorf("%w: the request was not run before its deadline", ErrExpired), "")
	default:
		lapsed := func(g trace.Grant) bool { return !t.now.Before(g.Expires) }
		wasApproved := r.State == Approved && slices.ContainsFunc(r.Grants, func(g trace.Grant) bool { return lapsed(g) && !t.distrusts(g) })
		t.discard(r, lapsed)
		if wasApproved && r.State != Approved {
			t.close(r, Expired, fmt.Errorf("%w: the approval was not used in time", ErrExpired), "")
		}
	}
}

// distrusts reports whether a grant is known not to count, so that its lapse
// should not end a request that its real approvers have yet to see.
func (t *txn) distrusts(g trace.Grant) bool {
	approvers, err := t.trust.Approvers()
	return err == nil && len(approvers) > 0 && approvers.Check(g) != nil
}

// log adds an event to a record's run. Unless it names its cause, that is the one
// before it in this transaction, or else the record's latest change of state.
func (t *txn) log(r *record, d trace.Draft) trace.Event {
	if d.Time.IsZero() {
		d.Time = t.now
	}
	cause := r.Run.Seq
	if r.events == nil {
		cause, r.first = r.Cause, r.Run.Seq+1
		if r.first == 1 { // several will follow, while other writers wait
			r.events = make([]byte, 0, 4<<10)
		}
	}
	d.Cause = cmp.Or(d.Cause, cause)
	e, err := r.Run.Append(d)
	t.err = cmp.Or(t.err, err)
	r.events, r.dirty = e.AppendLine(r.events), true
	if t.onEvent != nil {
		t.logged = append(t.logged, e)
	}
	return e
}

func (a *Authority) announce(events []trace.Event) {
	for i := 0; i < len(events) && a.onEvent != nil; i++ {
		a.onEvent(events[i])
	}
}

// become changes a record's state, on account of its latest event.
func (r *record) become(state State) {
	if r.State != state {
		r.State, r.Cause, r.dirty = state, r.Run.Seq, true
	}
}

type message struct {
	Message string `json:"message"`
}

// refuse records err if it is a refusal, and returns it.
func (t *txn) refuse(r *record, err error) error {
	if name := refusal.Of(err); name != "" {
		t.log(r, trace.Draft{Type: trace.CallRefused, Data: trace.Refusal{Name: name}, Content: message{err.Error()}})
	}
	return err
}

// close ends an open request, for a reason that is a refusal.
func (t *txn) close(r *record, state State, reason error, by string) {
	r.setErr(refusal.Of(reason), reason)
	t.log(r, trace.Draft{
		Type:    trace.RequestClosed,
		Data:    trace.Refusal{Name: r.Refusal, By: by, ReplacedBy: r.ReplacedBy},
		Content: message{r.Message},
	})
	r.become(state)
}

// setErr stores a refusal so that [Request.Err] gives its text back.
func (r *record) setErr(name string, err error) {
	r.Refusal, r.Message = name, strings.TrimPrefix(strings.TrimPrefix(err.Error(), name), ": ")
}

// deliver notes that a caller has learnt how a request ended, so that the same
// call made again is a new request.
func (r *record) deliver() {
	if r.undelivered() {
		r.Delivered, r.dirty = true, true
	}
}

func (r *record) undelivered() bool {
	return r.Held && !r.Delivered && !r.State.Open() && r.State != Running && r.ReplacedBy == ""
}
