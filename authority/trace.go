package authority

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/ailens/ailens/trace"
)

// Record stores a run that leads to no request, such as a call that was not
// admitted, and returns its ID. Its events keep their content until captureUntil.
// An event that names no Cause has the one before it.
func (a *Authority) Record(ctx context.Context, captureUntil time.Time, events ...trace.Draft) (string, error) {
	req, err := a.update(ctx, func(t *txn) (*record, error) {
		return t.begin(proposal{Events: events, CaptureUntil: captureUntil}), nil
	})
	return req.ID, err
}

// Append stores the next events of a run that its host keeps for itself, such as
// one of work with a model. It refuses to add to a request's run.
func (a *Authority) Append(ctx context.Context, events []trace.Event) error {
	if len(events) == 0 {
		return nil
	}
	entry := Entry{Run: events[0].Run, Seq: events[0].Seq}
	for _, e := range events {
		entry.Events = e.AppendLine(entry.Events)
	}
	return a.store.Update(ctx, func(reader Reader) (Writes, error) {
		request, err1 := reader.Row(entry.Run)
		row, err2 := reader.Row(hostRunID(entry.Run))
		switch err := cmp.Or(err1, err2); {
		case err != nil:
			return Writes{}, err
		case request.ID != "":
			return Writes{}, fmt.Errorf("authority: run %s belongs to a request", entry.Run)
		case row.ID == "" && entry.Seq != 1:
			return Writes{}, fmt.Errorf("authority: run %s was pruned, or its first events were never appended", entry.Run)
		}
		row.ID, row.Body = hostRunID(entry.Run), reader.Now().UTC().AppendFormat(nil, time.RFC3339Nano)
		return Writes{Rows: []Row{row}, Entries: []Entry{entry}}, nil
	})
}

// hostRunID names the row that says when a host last added to a run. With it,
// pruning can never leave the end of a chain without its beginning.
func hostRunID(run string) string { return "run:" + run }

// Runs returns the IDs of up to limit runs, newest first. To go on from an
// earlier answer, pass its last ID as before.
func (a *Authority) Runs(ctx context.Context, before string, limit int) ([]string, error) {
	return view(ctx, a, func(reader Viewer) ([]string, error) { return reader.Runs(before, limit) })
}

// Events yields the events of a run, or of all runs if it is "", in the order
// in which they were recorded.
func (a *Authority) Events(ctx context.Context, run string) iter.Seq2[trace.Event, error] {
	return func(yield func(trace.Event, error) bool) {
		found := run == ""
		stop := errors.New("stop")
		_, _, err := a.sweep(ctx)
		if err == nil {
			err = a.store.View(ctx, func(v Viewer) error {
				return scan(v, run, func(e trace.Event) error {
					if found = true; !yield(e, nil) {
						return stop
					}
					return nil
				})
			})
		}
		if err == nil && !found {
			err = fmt.Errorf("%w: there is no run %.40q", ErrUnknownRequest, run)
		}
		if err != nil && !errors.Is(err, stop) {
			yield(trace.Event{}, err)
		}
	}
}

func scan(v Viewer, run string, each func(trace.Event) error) error {
	for lines, err := range v.Events(run) {
		if err != nil {
			return err
		}
		for line := range bytes.Lines(lines) {
			var e trace.Event
			if err := json.Unmarshal(line, &e); err != nil {
				return fmt.Errorf("authority: an event in the store is damaged: %w", err)
			}
			if err := each(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// Export writes [Authority.Events] in the form that [trace.Verify] reads, and
// returns the export's head.
func (a *Authority) Export(ctx context.Context, w io.Writer, run string) (head string, err error) {
	out := trace.NewWriter(w)
	for e, err := range a.Events(ctx, run) {
		if err == nil {
			err = out.Write(e)
		}
		if err != nil {
			return "", err
		}
	}
	return out.End()
}
