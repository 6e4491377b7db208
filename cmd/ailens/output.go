package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/ailens/ailens/internal/visible"
)

// output is standard output: rows for people, or as JSON Lines for programs.
type output struct {
	*bufio.Writer
	json bool
	err  error
}

func newOutput(w io.Writer) *output { return &output{Writer: bufio.NewWriterSize(w, 64<<10)} }

// A watchedWriter tells when it can no longer be written.
type watchedWriter struct {
	io.Writer
	failed func()
}

func (w watchedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil {
		w.failed()
	}
	return n, err
}

var asEncodingJSON = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsontext.EscapeForHTML(false))

// row prints one result: v with --json, and otherwise as text does.
func (o *output) row(v any, format string, args ...any) {
	if !o.json {
		o.text(format, args...)
		return
	}
	line, err := jsonv2.Marshal(v, asEncodingJSON)
	o.err = cmp.Or(o.err, err)
	_, _ = o.WriteString(visible.Text(string(line))) // an error stays, and is reported on exit
	_ = o.WriteByte('\n')
}

// laidOut is text whose line breaks are the program's own.
type laidOut string

// text prints for people only. Strings and errors among the arguments are shown
// on one line with hidden characters escaped, so none can pose as other output.
func (o *output) text(format string, args ...any) {
	if !o.json {
		fmt.Fprint(o, sprintf(format, args...))
	}
}

func sprintf(format string, args ...any) laidOut {
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			args[i] = visible.Text(arg)
		case error:
			args[i] = visible.Text(arg.Error())
		case json.RawMessage:
			args[i] = visible.Text(string(arg))
		}
	}
	return laidOut(fmt.Sprintf(format, args...))
}

func (o *output) flush() error { return cmp.Or(o.err, o.Flush()) }

// interactive reports whether a person can be shown something and asked about it.
func (o *output) interactive() bool {
	return !o.json && term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
}

// list makes a nil slice print as [] rather than null.
func list[T any](items []T) []T { return append([]T{}, items...) }
