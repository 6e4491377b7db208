package trace

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"unicode/utf8"

	"github.com/ailens/ailens/internal/canon"
)

// ErrInvalid is in every error that blames a trace rather than the reading of it.
var ErrInvalid = errors.New("invalid trace")

const endType = "trace.end"

// end is the last line of an export. Without it, a file cut after any event
// would still be a set of sound chains.
type end struct {
	Version int    `json:"v"`
	Type    string `json:"type"`
	Count   int    `json:"count"`
	Hash    string `json:"hash"`
}

// A tally counts lines and hashes them, through the hash that covers each.
type tally struct {
	count int
	hash  hash.Hash
	line  []byte
}

func newTally() tally {
	t := tally{hash: sha256.New()}
	t.hash.Write([]byte("ailens export v1\n"))
	return t
}

func (t *tally) add(e Event) {
	t.count++
	t.line = append(append(t.line[:0], e.Hash...), '\n')
	t.hash.Write(t.line)
}

func (t *tally) end() end {
	return end{Version, endType, t.count, hex.EncodeToString(t.hash.Sum(nil))}
}

// A Writer exports events as JSON Lines. The events of different runs may be
// interleaved. It does not buffer, and is not safe for concurrent use.
type Writer struct {
	w     io.Writer
	line  []byte
	tally tally
}

// NewWriter returns a Writer that writes to w.
func NewWriter(w io.Writer) *Writer { return &Writer{w: w, tally: newTally()} }

// Write writes one event.
func (w *Writer) Write(e Event) error {
	w.tally.add(e)
	w.line = e.AppendLine(w.line[:0])
	_, err := w.w.Write(w.line)
	return err
}

// End writes the closing line and returns the export's head: a hash of all of
// it. Kept elsewhere, the head shows later that the file was not rewritten.
func (w *Writer) End() (head string, err error) {
	last := w.tally.end()
	line, err := json.Marshal(last)
	if err != nil {
		return "", err
	}
	_, err = w.w.Write(append(line, '\n'))
	return last.Hash, err
}

// Export writes events that are in memory as a whole export.
func Export(w io.Writer, events []Event) error {
	out := NewWriter(w)
	for _, e := range events {
		if err := out.Write(e); err != nil {
			return err
		}
	}
	_, err := out.End()
	return err
}

// Read streams the events of an export. It ends with an error if the file is
// malformed or its closing line is missing or wrong, and checks nothing else.
func Read(r io.Reader) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		stop := errors.New("stop")
		_, err := scan(r, func(e Event, _ []byte) error {
			if err := e.checkData(); err != nil {
				return err
			}
			if e.Data = bytes.Clone(e.Data); !yield(e, nil) {
				return stop
			}
			return nil
		})
		if err != nil && !errors.Is(err, stop) {
			yield(Event{}, err)
		}
	}
}

// scan calls each for every event, and returns the export's head. If it has the
// event's body at hand it passes that too. The body and the event's Data last only
// until each returns. That Data is unchecked, so that it need be read only once: if
// it is not JSON, each must fail.
func scan(r io.Reader, each func(e Event, body []byte) error) (head string, err error) {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	seen, number, last := newTally(), 0, new(stamp)
	for lines.Scan() {
		number++
		line := bytes.TrimSpace(canon.TrimBOM(lines.Bytes()))
		switch {
		case len(line) == 0:
		case head != "":
			err = errors.New("more follows the closing line")
		default:
			head, err = scanLine(line, last, &seen, each)
		}
		if err != nil {
			return "", fmt.Errorf("%w: line %d: %w", ErrInvalid, number, err)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return "", fmt.Errorf("%w: line %d is over the limit of %d bytes", ErrInvalid, number+1, maxLineBytes)
	case err != nil:
		return "", err
	case head == "":
		return "", fmt.Errorf("%w: no closing line after %d events, so the file was cut short", ErrInvalid, seen.count)
	}
	return head, nil
}

func scanLine(line []byte, latest *stamp, seen *tally, each func(e Event, body []byte) error) (head string, err error) {
	if e, body, ok := splitLine(line, latest); ok {
		// Data that is not JSON was split wrongly, or is damaged. The decoder can tell which.
		if err := each(e, body); err == nil || e.checkData() == nil {
			seen.add(e)
			return "", err
		}
	}
	var e Event
	strict := json.RejectUnknownMembers(true) // no hash would cover them
	if err = json.Unmarshal(line, &e, strict); err == nil && e.Version == Version && e.Type != endType {
		seen.add(e)
		return "", each(e, nil)
	}
	var last end
	switch loose := json.Unmarshal(line, &last); {
	case !utf8.Valid(line):
		return "", errors.New("the text is not UTF-8; save it as that")
	case line[0] == '[':
		return "", errors.New("a JSON array has no hashes to check; an export has one event a line")
	case string(line) == "{":
		return "", errors.New("an export has one event a line, and these are spread over several; jq -c joins them again")
	case loose == nil && last.Version != Version:
		return "", fmt.Errorf("format version %d, but this release reads version %d", last.Version, Version)
	case last.Type != endType || json.Unmarshal(line, &last, strict) != nil:
		return "", fmt.Errorf("not an event: %w", err)
	case last.Count != seen.count:
		return "", fmt.Errorf("the closing line counts %d events, but there are %d", last.Count, seen.count)
	case last != seen.end():
		return "", errors.New("the closing line's hash does not match the events before it")
	}
	return last.Hash, nil
}
