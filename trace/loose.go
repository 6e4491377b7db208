package trace

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/ailens/ailens/internal/canon"
)

// ReadAny is [Read] for an export, and also takes what simple browser panels save:
// a JSON array of {type, at, data} or {type, at, detail}, with at in milliseconds
// since 1970. The events of such an array have no chain, and cannot be verified.
func ReadAny(r io.Reader) (events iter.Seq2[Event, error], chained bool) {
	in := bufio.NewReader(r)
	start, _ := in.Peek(in.Size())
	if !bytes.HasPrefix(bytes.TrimSpace(canon.TrimBOM(start)), []byte("[")) {
		return Read(in), true
	}
	_, _ = in.Discard(bytes.IndexByte(start, '[')) // it is in the buffer
	return func(yield func(Event, error) bool) {
		decoder := json.NewDecoder(in)
		_, err := decoder.Token()
		seq := 1
		for ; err == nil && decoder.More(); seq++ {
			var loose struct {
				Type         string
				At           float64
				Data, Detail json.RawMessage
			}
			if err = decoder.Decode(&loose); err != nil || loose.Type == "" {
				err = cmp.Or(err, errors.New(`it has no "type"`))
				break
			}
			data := cmp.Or(string(loose.Data), string(loose.Detail), "{}")
			if !yield(Event{Seq: seq, Type: loose.Type, Time: time.UnixMicro(int64(loose.At * 1000)).UTC(), Data: []byte(data)}, nil) {
				return
			}
		}
		if err == nil {
			_, err = decoder.Token()
		}
		if err != nil {
			yield(Event{}, fmt.Errorf("%w: event %d: %w", ErrInvalid, seq, err))
		}
	}, false
}
