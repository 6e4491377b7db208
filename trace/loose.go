package trace

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/ailens/ailens/internal/canon"
)

// ReadAny calls each for every event of an export, which it verifies as it goes. It
// also takes what simple browser panels save: a JSON array of {type, at, data} or
// {type, at, detail}, with at in milliseconds since 1970. Those have no chain, so
// they are not verified. After an error, what each was given is not to be trusted.
func ReadAny(r io.Reader, checkGrant func(Grant) error, each func(Event)) (verified bool, err error) {
	in := bufio.NewReader(r)
	start, _ := in.Peek(in.Size())
	if bytes.HasPrefix(bytes.TrimSpace(canon.TrimBOM(start)), []byte("[")) {
		_, _ = in.Discard(bytes.IndexByte(start, '[')) // it is in the buffer
		return false, readArray(json.NewDecoder(in), each)
	}
	v := newVerifier(checkGrant)
	_, err = scan(in, func(e Event, body []byte) error {
		if err := v.add(&e, body); err != nil {
			return err
		}
		e.Data = bytes.Clone(e.Data)
		each(e)
		return nil
	})
	return err == nil, err
}

func readArray(in *json.Decoder, each func(Event)) error {
	_, err := in.Token()
	seq := 1
	for ; err == nil && in.More(); seq++ {
		var loose struct {
			Type         string
			At           *float64
			Data, Detail *json.RawMessage
		}
		if err = in.Decode(&loose); err != nil || loose.Type == "" {
			err = cmp.Or(err, errors.New(`it has no "type"`))
			break
		}
		e := Event{Seq: seq, Type: loose.Type, Data: *cmp.Or(loose.Data, loose.Detail, new(json.RawMessage("{}")))}
		if loose.At != nil && (*loose.At < 0 || *loose.At > 1e14) {
			err = errors.New(`its "at" is not milliseconds since 1970`)
			break
		} else if loose.At != nil {
			e.Time = time.UnixMicro(int64(*loose.At * 1000)).UTC()
		}
		each(e)
	}
	if err == nil {
		_, err = in.Token()
	}
	if err == nil && in.More() {
		err = errors.New("more follows the array")
	}
	if err != nil {
		return fmt.Errorf("%w: event %d: %w", ErrInvalid, seq, err)
	}
	return nil
}
