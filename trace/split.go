package trace

import (
	"bytes"
	"crypto/sha256"
	"strconv"
	"strings"
	"time"
)

// splitLine reads an event without content that stands exactly as [Event.AppendLine]
// wrote it, as nearly all do, in a fraction of the time of decoding it. Any other line
// is left to the decoder. Body is the part of line that the hash covers. The event's
// Data is part of line too, and is yet to be found to be JSON.
func splitLine(line []byte, last *stamp) (e Event, body []byte, ok bool) {
	if len(line) < 2*hashLength {
		return e, nil, false
	}
	// The data begins at the second brace, and ends before a tail of one or two hashes.
	from, to := 1+bytes.IndexByte(line[1:], '{'), len(line)-len(`,"prev":"","hash":""}`)-hashLength
	if line[to-1] != '}' {
		to -= hashLength
	}
	if from == 0 || to <= from || line[to-1] != '}' || bytes.Contains(line[from:to], []byte(`,"content":`)) {
		return e, nil, false
	}
	head, tail := fields{rest: string(line[:from])}, fields{rest: string(line[to:])}
	e.Version = head.number(`{"v":`)
	e.ID = head.word(`,"id":"`)
	e.Run = head.word(`","run":"`)
	e.Seq = head.number(`","seq":`)
	e.Type = head.word(`,"type":"`)
	e.Time = head.time(`","time":"`, last)
	e.Cause = head.number(`","cause":`)
	e.Data = line[from:to]
	e.Prev = tail.word(`,"prev":"`)
	e.Hash = tail.word(`","hash":"`)

	ok = head.endWith(`,"data":`) && tail.endWith(`"}`) && e.Version == Version && e.Type != endType && len(e.Hash) == hashLength
	return e, line[:len(line)-len(`,"hash":""}`)-hashLength], ok
}

const hashLength = 2 * sha256.Size

// fields reads values in turn, each after the exact text that must come before it.
type fields struct {
	rest  string
	wrong bool
}

// inWord has the bytes of IDs, types, times and hashes. JSON escapes none of them.
var inWord = func() (set [256]bool) {
	for _, c := range "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz.:-_" {
		set[c] = true
	}
	return set
}()

func (f *fields) word(before string) string {
	rest, found := strings.CutPrefix(f.rest, before)
	n := 0
	for n < len(rest) && inWord[rest[n]] {
		n++
	}
	f.rest, f.wrong = rest[n:], f.wrong || !found
	return rest[:n]
}

// A number or a time must be spelt as it would be written, since the hash covers its spelling.
func (f *fields) number(before string) int {
	word := f.word(before)
	n, _ := strconv.Atoi(word)
	f.wrong = f.wrong || strconv.Itoa(n) != word
	return n
}

func (f *fields) time(before string, last *stamp) time.Time {
	if word := f.word(before); word != last.text || word == "" {
		t, _ := time.Parse(time.RFC3339Nano, word)
		*last = stamp{t.UTC().Format(time.RFC3339Nano), t.UTC()}
		f.wrong = f.wrong || last.text != word
	}
	return last.time
}

// A stamp is the latest time that was read. The events of one commit share theirs.
type stamp struct {
	text string
	time time.Time
}

func (f *fields) endWith(text string) bool { return !f.wrong && f.rest == text }
