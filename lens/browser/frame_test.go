package browser

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
)

func framed(text string) []byte {
	var frame bytes.Buffer
	_ = writeFrame(&frame, []byte(text))
	return frame.Bytes()
}

func FuzzReadMessage(f *testing.F) {
	call := framed(`{"kind":"call","id":1,"method":"hello","value":{"version":1}}`)
	for _, seed := range [][]byte{
		call, call[:2], call[:20], append(call, call...), framed(""), framed("null"), framed(`{"kind":"result","error":{"name":"x"}}`),
		framed(`{"kind":"call","id":1e99}`), framed(strings.Repeat("[", 20000)), {0xff, 0xff, 0xff, 0xff}, {0, 0, 0, 4, '{'},
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for r := bytes.NewReader(data); ; {
			rest := data[len(data)-r.Len():]
			m, err := readMessage(r)
			if errors.Is(err, io.EOF) != (len(rest) == 0) {
				t.Fatalf("with %d bytes left, the error is %v", len(rest), err)
			} else if err != nil {
				return
			}
			if took := len(rest) - r.Len(); took != 4+int(binary.NativeEndian.Uint32(rest)) {
				t.Fatalf("it took %d bytes, which is not the frame", took)
			}
			var again bytes.Buffer
			if err := writeMessage(&again, m); err != nil {
				t.Fatal(err)
			}
			if m2, err := readMessage(&again); len(data) < maxFrameOut/8 && (err != nil || m2.Kind != m.Kind || m2.ID != m.ID || m2.Method != m.Method) {
				t.Fatalf("%+v came back as %+v, %v", m, m2, err)
			}
		}
	})
}

func TestFrameLimit(t *testing.T) {
	_, err := readMessage(bytes.NewReader(binary.NativeEndian.AppendUint32(nil, maxFrameIn+1)))
	if err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Fatal(err)
	}
}

func TestLargeMessagesAreSplit(t *testing.T) {
	for _, unit := range []string{`"`, `\`, "<", "😀", "é😀a", "\u2028"} {
		value, _ := json.Marshal(strings.Repeat(unit, maxFrameOut+1))
		m := message{Kind: kindResult, ID: 7, Value: value}
		var port, joined bytes.Buffer
		if err := writeMessage(&port, m); err != nil {
			t.Fatal(err)
		}
		for port.Len() > 0 {
			frame := port.Next(int(binary.NativeEndian.Uint32(port.Next(4))))
			var p part
			if err := json.Unmarshal(frame, &p); err != nil || len(frame) > maxFrameOut || p.Last != (port.Len() == 0) {
				t.Fatalf("%q: a frame of %d bytes, last %t: %v", unit, len(frame), p.Last, err)
			}
			joined.WriteString(p.Text)
		}
		if whole, _ := json.Marshal(m); !bytes.Equal(joined.Bytes(), whole) {
			t.Errorf("%q: the parts do not make the message", unit)
		}
	}
}
