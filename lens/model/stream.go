package model

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/ailens/ailens/internal/canon"
)

// readStream reads a completion sent as server-sent events.
func readStream(body io.Reader, emit func(string) bool) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxReplyBytes)
	var data []byte
	whole := false
	for lines.Scan() {
		field, value, _ := bytes.Cut(canon.TrimBOM(lines.Bytes()), []byte(":"))
		switch {
		case string(field) == "data" || string(field) == "error":
			data = append(data, value...)
			if string(bytes.TrimSpace(data)) == "[DONE]" {
				return nil
			}
		case len(lines.Bytes()) == 0 && len(data) > 0:
			text, finished, err := readCompletion(data)
			if data, whole = data[:0], whole || finished; !emit(text) {
				return nil
			} else if err != nil {
				return err
			}
		}
		if len(data) > maxReplyBytes {
			return bufio.ErrTooLong
		}
	}
	if whole {
		return nil
	}
	return fmt.Errorf("the stream was cut before the answer ended: %w", cmp.Or(lines.Err(), io.ErrUnexpectedEOF))
}

// readCompletion reads a completion, a chunk of one, or an error.
func readCompletion(data []byte) (text string, finished bool, err error) {
	var c struct {
		Choices []struct {
			Delta, Message struct{ Content, Refusal string }
			FinishReason   string `json:"finish_reason"`
		}
		Error   json.RawMessage
		Message string // of an error that is not wrapped
	}
	if json.Unmarshal(data, &c) != nil {
		return "", false, fmt.Errorf("it sent something that is not a completion: %q", bytes.TrimSpace(data[:min(len(data), 1<<16)]))
	}
	if len(c.Error) > 0 && string(c.Error) != "null" || c.Message != "" {
		_ = json.Unmarshal(c.Error, &c) // an object gives its message; a string is one
		return "", false, errors.New(cmp.Or(c.Message, string(c.Error)))
	}
	if len(c.Choices) == 0 { // as in the last chunk, which has the usage
		return "", false, nil
	}
	choice := c.Choices[0]
	text = choice.Delta.Content + choice.Message.Content
	switch refusal := choice.Delta.Refusal + choice.Message.Refusal; {
	case refusal != "":
		err = errors.New("the model refused to answer")
	case choice.FinishReason != "" && choice.FinishReason != "stop" && choice.FinishReason != "eos":
		err = fmt.Errorf("the answer was cut off (%s)", choice.FinishReason)
	}
	return text, choice.FinishReason != "", err
}
