package trace

import (
	"bytes"
	"crypto/sha256"
	"strconv"
	"strings"
	"time"
)

// splitLine reads an event without content that stands exactly as [Event.AppendLine]
// wrote it, as nearly all do, in half the time of decoding it. The cuts are guesses,
// and need no care: the result counts only if it gives the same line again, which is
// written to scratch. Body is the part of line that the hash covers.
func splitLine(line, scratch []byte) (e Event, body []byte, ok bool) {
	from, to := bytes.Index(line, []byte(`,"data":{`)), len(line)-len(`,"prev":"","hash":""}`)-hashLength
	if from < 0 || to < from {
		return e, nil, false
	}
	if line[to-1] != '}' { // only the first event has no prev
		to -= hashLength
	}
	if from += len(`,"data":`); to <= from || line[to-1] != '}' {
		return e, nil, false
	}
	rest := string(line[:from]) + string(line[to:])
	field := func(before string, end byte) (text string) {
		rest = rest[min(len(before), len(rest)):]
		n := max(strings.IndexByte(rest, end), 0)
		text, rest = rest[:n], rest[n:]
		return text
	}
	e.Version, _ = strconv.Atoi(field(`{"v":`, ','))
	e.ID = field(`,"id":"`, '"')
	e.Run = field(`","run":"`, '"')
	e.Seq, _ = strconv.Atoi(field(`","seq":`, ','))
	e.Type = field(`,"type":"`, '"')
	e.Time, _ = time.Parse(time.RFC3339Nano, field(`","time":"`, '"'))
	e.Cause, _ = strconv.Atoi(field(`","cause":`, ','))
	e.Prev = field(`,"data":,"prev":"`, '"')
	e.Hash = field(`","hash":"`, '"')
	e.Data = bytes.Clone(line[from:to])

	again := e.AppendLine(scratch[:0])
	if !bytes.Equal(again[:len(again)-1], line) || !e.Data.IsValid() ||
		e.Version != Version || e.Type == endType || e.Time.Location() != time.UTC || len(e.Hash) != hashLength {
		return e, nil, false
	}
	return e, line[:len(line)-len(`,"hash":""}`)-hashLength], true
}

const hashLength = 2 * sha256.Size
