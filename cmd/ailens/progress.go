package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

// A progress is a bar on standard error. It appears only once work has proved
// to be long. A nil one shows nothing.
type progress struct {
	w     io.Writer
	next  time.Time // when to draw again
	drawn int       // width of what is on the screen
}

// newProgress returns nil unless a person is watching.
func newProgress() *progress {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return nil
	}
	return &progress{w: os.Stderr, next: time.Now().Add(250 * time.Millisecond)}
}

func (p *progress) show(doing string, done, total int) {
	const cells = 24
	if p == nil || total == 0 || time.Now().Before(p.next) {
		return
	}
	share := float64(done) / float64(total)
	line := fmt.Sprintf("%-9s [%-*s] %3.0f%%", doing, cells, strings.Repeat("=", int(share*cells)), share*100)
	fmt.Fprint(p.w, "\r", line)
	p.next, p.drawn = time.Now().Add(100*time.Millisecond), len(line)
}

func (p *progress) clear() {
	if p != nil && p.drawn > 0 {
		fmt.Fprintf(p.w, "\r%*s\r", p.drawn, "")
		p.drawn = 0
	}
}
