package trace

import (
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
// run's chain is unbroken, and that no job started without the right to.
func Verify(r io.Reader, opts VerifyOptions) (Report, error) {
	v := validator{checkGrant: opts.CheckGrant, runs: map[string]*history{}}
	head, err := scan(r, v.add)
	if err != nil {
		return Report{}, err
	}
	if opts.Head != "" && !strings.EqualFold(opts.Head, head) {
		return Report{}, fmt.Errorf("%w: its head is %s, not the saved %s", ErrInvalid, head, opts.Head)
	}
	report := Report{Events: v.events, Runs: len(v.runs), Head: head}
	for _, h := range v.runs {
		if h.phase == open || h.phase == running {
			report.Unfinished++
		}
		if h.consumed {
			report.Granted++
		}
	}
	return report, nil
}

// VerifyEvents is [Verify] for events in memory.
func VerifyEvents(events []Event, checkGrant func(Grant) error) error {
	v := validator{checkGrant: checkGrant, runs: map[string]*history{}}
	for _, e := range events {
		if err := v.add(e); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	return nil
}

type validator struct {
	checkGrant func(Grant) error
	runs       map[string]*history
	events     int
}

func (v *validator) add(e Event) error {
	h := v.runs[e.Run]
	if h == nil {
		h = new(history)
		v.runs[e.Run] = h
	}
	var err error
	switch {
	case !e.intact():
		err = errors.New("it was changed: its hash does not match")
	case e.Seq != h.seq+1:
		err = fmt.Errorf("event %d should come next", h.seq+1)
	case e.Prev != h.head:
		err = errors.New("it does not follow from the event before")
	case e.Cause < 0 || e.Cause >= e.Seq:
		err = errors.New("its cause is not an earlier event")
	default:
		err = h.step(e, v.checkGrant)
	}
	if err != nil {
		return fmt.Errorf("run %.40q, event %d (%.40q): %w", e.Run, e.Seq, e.Type, err)
	}
	h.seq, h.head = e.Seq, e.Hash
	v.events++
	return nil
}
