// Package trace records what happened as events that can be verified later.
//
// Events belong to runs. Within a run each event holds the hash of the one
// before it, so none can be changed, dropped or moved unnoticed. An event's data
// is sizes, digests, timings and verdicts. Anything a user or a model wrote is
// content, which is kept only while its run is being captured.
//
// [Run.Append] makes events, a [Writer] exports them, [Read] reads an export
// and [Verify] checks one: both its chains and that what they tell is allowed.
package trace

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/ailens/ailens/internal/canon"
)

// Version is the format of the events that this package writes.
const Version = 1

const (
	maxPartBytes = 16 << 20 // an event's data, and its content
	maxLineBytes = 3 * maxPartBytes
)

// An Event is one step of a run.
type Event struct {
	Version int       `json:"v"`
	ID      string    `json:"id"` // a ULID
	Run     string    `json:"run"`
	Seq     int       `json:"seq"` // the position in the run, from 1
	Type    string    `json:"type"`
	Time    time.Time `json:"time"`
	// Cause is the Seq of the event that led to this one, or zero if it came
	// from outside the run.
	Cause   int             `json:"cause"`
	Data    json.RawMessage `json:"data"`
	Content json.RawMessage `json:"content,omitempty"`
	Prev    string          `json:"prev"` // the Hash before; empty for the first
	Hash    string          `json:"hash"`
}

// A Draft is an event before it has a place in a run.
type Draft struct {
	Type  string
	Time  time.Time // zero means now
	Cause int
	// Data and Content are written as encoding/json would write them.
	Data, Content any
}

// Text is content that is written as a string, whatever its bytes are.
type Text []byte

// MarshalText returns t.
func (t Text) MarshalText() ([]byte, error) { return t, nil }

// A Run is the tip of one chain of events. It is plain data, so a run can be
// stored and continued in another process. It is not safe for concurrent use.
type Run struct {
	ID   string `json:"id"`
	Seq  int    `json:"seq"`
	Head string `json:"head"`
	// CaptureUntil is when content stops being kept. Zero keeps none.
	CaptureUntil time.Time `json:"captureUntil,omitzero"`
}

// NewRun starts a run with a new ID.
func NewRun() Run { return Run{ID: NewID()} }

// NewID returns a new ULID. IDs sort by when they were made, as finely as the clock
// tells. The last 64 bits are random, so one request's ID does not give away another's.
func NewID() string {
	now := time.Now()
	id := ulid.MustNew(ulid.Timestamp(now), rand.Reader)
	// A ULID's time is in milliseconds, and a model's calls come closer together than that.
	binary.BigEndian.PutUint16(id[6:], uint16(now.Nanosecond()%1e6/16))
	return id.String()
}

// Append makes d the next event of the run.
func (r *Run) Append(d Draft) (Event, error) {
	if d.Time.IsZero() {
		d.Time = time.Now()
	}
	e := Event{
		Version: Version, ID: NewID(), Run: r.ID, Seq: r.Seq + 1, Type: d.Type,
		Time: d.Time.UTC().Truncate(time.Microsecond), Cause: d.Cause, Data: json.RawMessage("{}"), Prev: r.Head,
	}
	capturing := d.Time.Before(r.CaptureUntil)
	if start, ok := d.Data.(PromptStart); ok { // only the run knows
		start.Capture = capturing
		d.Data = start
	}
	var err error
	if d.Data != nil {
		if e.Data, err = marshalData(d.Data); err != nil {
			return Event{}, fmt.Errorf("trace: data of %s: %w", d.Type, err)
		}
		if len(e.Data) > maxPartBytes {
			return Event{}, fmt.Errorf("trace: data of %s is over the limit of %d bytes", d.Type, maxPartBytes)
		}
	}
	if d.Content != nil && capturing {
		if e.Content, err = canon.Marshal(d.Content); err != nil {
			return Event{}, fmt.Errorf("trace: content of %s: %w", d.Type, err)
		}
		if len(e.Content) > maxPartBytes {
			e.Content = fmt.Appendf(nil, `{"bytes":%d,"omitted":"too-large"}`, len(e.Content))
		}
	}
	e.Hash = e.sum()
	r.Seq, r.Head = e.Seq, e.Hash
	return e, nil
}

// AppendLine appends the event as one line of JSON.
func (e Event) AppendLine(dst []byte) []byte {
	dst = append(e.appendBody(dst), `,"hash":`...)
	return append(canon.AppendString(dst, e.Hash), "}\n"...)
}

// appendBody appends the part of the line that the hash covers.
func (e Event) appendBody(dst []byte) []byte {
	dst = strconv.AppendInt(append(dst, `{"v":`...), int64(e.Version), 10)
	dst = canon.AppendString(append(dst, `,"id":`...), e.ID)
	dst = canon.AppendString(append(dst, `,"run":`...), e.Run)
	dst = strconv.AppendInt(append(dst, `,"seq":`...), int64(e.Seq), 10)
	dst = canon.AppendString(append(dst, `,"type":`...), e.Type)
	dst = e.Time.AppendFormat(append(dst, `,"time":"`...), time.RFC3339Nano)
	dst = strconv.AppendInt(append(dst, `","cause":`...), int64(e.Cause), 10)
	dst = append(append(dst, `,"data":`...), e.Data...)
	if len(e.Content) > 0 {
		dst = append(append(dst, `,"content":`...), e.Content...)
	}
	return canon.AppendString(append(dst, `,"prev":`...), e.Prev)
}

func (e Event) checkData() error {
	if !e.Data.IsValid() {
		return errors.New("its data is not JSON")
	}
	return nil
}

const hashPurpose = "ailens event v1"

func (e Event) sum() string {
	return canon.Sum(hashPurpose, e.appendBody(make([]byte, 0, 320+len(e.Data)+len(e.Content))))
}

// intact reports whether the event has the hash that it claims. Body is what
// appendBody gives, or nil. A tool such as jq may have respelt the data without
// changing a value, and e then gets its spelling back.
func (e *Event) intact(body []byte) bool {
	if body != nil && canon.Sum(hashPurpose, body) == e.Hash || e.sum() == e.Hash {
		return true
	}
	for _, part := range []*json.RawMessage{&e.Data, &e.Content} {
		if formatted, err := canon.Format(*part); err == nil {
			*part = formatted
		}
	}
	return e.sum() == e.Hash
}
