package browser

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

const (
	maxFrameIn  = 64 << 20 // all that Chromium will send
	maxFrameOut = 1 << 20  // past which it closes the port
	// partBytes leaves room for quoting, which at most doubles what json.Marshal wrote.
	partBytes = maxFrameOut/2 - 64
)

// A message is one step of a call. Either side may call the other, and each numbers
// its own calls.
type message struct {
	Kind   string          `json:"kind"`
	ID     int64           `json:"id,omitempty"`
	Method string          `json:"method,omitempty"`
	Value  json.RawMessage `json:"value,omitempty"`
	Error  *fault          `json:"error,omitempty"`
}

// The kinds of message. The caller sends the first two.
const (
	kindCall   = "call"
	kindCancel = "cancel"
	kindUpdate = "update"
	kindResult = "result"
)

// A fault is an error as it crosses the port.
type fault struct {
	Name    string `json:"name"` // of a refusal, or of a JavaScript error
	Message string `json:"message"`
}

func (f *fault) Error() string { return f.Message }

// A part is a stretch of a message that is too large for one frame.
type part struct {
	Text string `json:"part"`
	Last bool   `json:"last"`
}

// readMessage returns io.EOF only between frames. It holds no more memory than has
// arrived, whatever length is announced.
func readMessage(r io.Reader) (m message, err error) {
	var size uint32
	if err := binary.Read(r, binary.NativeEndian, &size); err != nil {
		return m, err
	}
	if size > maxFrameIn {
		return m, fmt.Errorf("a frame of %d bytes is over the limit of %d", size, maxFrameIn)
	}
	frame, err := io.ReadAll(io.LimitReader(r, int64(size)))
	if err != nil {
		return m, err
	} else if len(frame) < int(size) {
		return m, fmt.Errorf("a frame ends after %d of its %d bytes: %w", len(frame), size, io.ErrUnexpectedEOF)
	}
	if err := json.Unmarshal(frame, &m); err != nil {
		return message{}, fmt.Errorf("a frame is not a message: %w", err)
	}
	switch m.Kind {
	case kindCall, kindCancel, kindUpdate, kindResult:
		return m, nil
	}
	return message{}, errors.New("a frame is of no known kind")
}

// writeMessage must not be called concurrently: parts are joined in order.
func writeMessage(w io.Writer, m message) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	} else if len(text) <= maxFrameOut {
		return writeFrame(w, text)
	}
	for len(text) > 0 && err == nil {
		n := min(len(text), partBytes)
		for n < len(text) && n > partBytes-utf8.UTFMax && !utf8.RuneStart(text[n]) {
			n--
		}
		frame, _ := json.Marshal(part{string(text[:n]), n == len(text)})
		text, err = text[n:], writeFrame(w, frame)
	}
	return err
}

func writeFrame(w io.Writer, frame []byte) error {
	_, err := w.Write(append(binary.NativeEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	return err
}
