package trace

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
)

// VerifyOptions say what a trace is checked against.
type VerifyOptions struct {
	// CheckGrant checks the signature of each grant that was consumed. If it
	// is nil, a trace in which a grant was consumed does not verify.
	CheckGrant func(Grant) error
	// Head, if set, is what [Writer.End] returned for this export. Without it,
	// whoever can write the file can make another that is consistent.
	Head string
}

// A Report describes a trace that verified.
type Report struct {
	Events int `json:"events"`
	Runs   int `json:"runs"`
	// Unfinished counts requests that had not ended when the trace did.
	Unfinished int `json:"unfinished"`
	// Granted counts the jobs that started on grants which passed CheckGrant.
	// A grant's signature fixes its run up to the opening of the request.
	Granted int    `json:"granted"`
	Head    string `json:"head"`
}

// Verify reads an export as a stream and checks that it is whole, that each
// run's chain is unbroken, and that no job started without the right to. Of a
// run that has ended it keeps 32 bytes.
func Verify(r io.Reader, opts VerifyOptions) (Report, error) {
	v := newVerifier(opts.CheckGrant)
	head, err := scan(r, func(e Event, body []byte) error { return v.add(&e, body) })
	if err != nil {
		return Report{}, err
	}
	if opts.Head != "" && !strings.EqualFold(opts.Head, head) {
		return Report{}, fmt.Errorf("%w: its head is %s, not the saved %s", ErrInvalid, head, opts.Head)
	}
	report := Report{Events: v.events, Runs: len(v.live) + len(v.ended), Granted: v.granted, Head: head}
	for _, h := range v.live {
		if h.phase == open || h.phase == running {
			report.Unfinished++
		}
	}
	return report, nil
}

// VerifyEvents is [Verify] for events in memory.
func VerifyEvents(events []Event, checkGrant func(Grant) error) error {
	v := newVerifier(checkGrant)
	for _, e := range events {
		if err := v.add(&e, nil); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	return nil
}

type verifier struct {
	checkGrant      func(Grant) error
	events, granted int
	live            map[string]*history
	// An ended run cannot be forgotten. A refused replay is added to it at any later
	// time, and a second run with its ID would be one grant starting two jobs.
	ended map[mark]mark // its last event, by its ID
}

func newVerifier(checkGrant func(Grant) error) *verifier {
	return &verifier{checkGrant: checkGrant, live: map[string]*history{}, ended: map[mark]mark{}}
}

// A mark stands for a text and a number. It is half of their SHA-256.
type mark [sha256.Size / 2]byte

func markOf(text string, n int) mark {
	sum := sha256.Sum256(append(binary.AppendVarint(make([]byte, 0, 96), int64(n)), text...))
	return mark(sum[:len(mark{})])
}

// add checks the next event. Body is the part of its line that its hash covers, or nil.
func (v *verifier) add(e *Event, body []byte) error {
	h, err := v.historyOf(*e)
	spent := h.consumed
	switch {
	case !e.intact(body):
		err = errors.New("it was changed: its hash does not match")
	case err != nil:
	case e.Seq != h.seq+1:
		err = fmt.Errorf("event %d should come next", h.seq+1)
	case e.Prev != h.head:
		err = errors.New("it does not follow from the event before")
	case e.Cause < 0 || e.Cause >= e.Seq:
		err = errors.New("its cause is not an earlier event")
	default:
		err = h.step(*e, v.checkGrant)
	}
	if err != nil {
		return fmt.Errorf("run %.40q, event %d (%.40q): %w", e.Run, e.Seq, e.Type, err)
	}
	if v.events++; h.consumed && !spent {
		v.granted++
	}
	if h.seq, h.head = e.Seq, e.Hash; h.phase == ended {
		delete(v.live, e.Run)
		v.ended[markOf(e.Run, 0)] = markOf(e.Hash, e.Seq)
	}
	return nil
}

func (v *verifier) historyOf(e Event) (*history, error) {
	if h := v.live[e.Run]; h != nil {
		return h, nil
	}
	h := new(history)
	switch last, known := v.ended[markOf(e.Run, 0)]; {
	case !known:
		v.live[e.Run] = h
	case last == markOf(e.Prev, e.Seq-1):
		h.seq, h.head, h.phase = e.Seq-1, e.Prev, ended
	default:
		return h, errors.New("its run has ended, and it does not follow from the last event")
	}
	return h, nil
}
