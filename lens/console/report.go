package console

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens/internal/views"
	"github.com/ailens/ailens/trace"
)

const reportPage = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src '%s'; script-src '%s'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width">
<meta name="generator" content="ailens report v1">
<title>AI Lens report</title>
<style>%s</style>
<header class="top"><a class="brand" href="#/runs">AI Lens</a></header>
<main><noscript>This report needs JavaScript.</noscript></main>
<script type="application/json" id="runs">%s</script>
<script type="module">%s</script>
</html>
`

// Report reads a trace, in any form that [trace.ReadAny] does, and writes the
// Observatory's view of it as one HTML file that loads nothing else. The file holds
// all that the trace does, captured content included. A trace that does not verify
// gives an error and no report. Runs approved by a key that is not among the trusted are
// marked. Trusted may be nil, and then none are.
func Report(w io.Writer, r io.Reader, trusted authority.Approvers) error {
	runs, err := readRuns(r, trusted)
	if err != nil {
		return err
	}
	data, err := json.Marshal(runs) // which escapes "<", so nothing can end the element
	if err != nil {
		return err
	}
	style := inline("views.css", "console.css")
	script := inline("elements.js", "fields.js", "run.js", "observatory.js", "report.js")
	_, err = fmt.Fprintf(w, reportPage, hashSource(style), hashSource(script), style, data, script)
	return err
}

var imports = regexp.MustCompile(`(?m)^import [^;]*;`)

// inline joins assets. As one module, scripts need not import each other.
func inline(names ...string) string {
	var all strings.Builder
	for _, name := range names {
		text, _ := asset(name) // it is embedded
		all.Write(imports.ReplaceAll(text, nil))
	}
	return strings.ReplaceAll(all.String(), "\r\n", "\n") // as a browser does before it hashes
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

// readRuns verifies a trace and returns its runs, newest first.
func readRuns(r io.Reader, trusted authority.Approvers) ([]views.Run, error) {
	limited := &io.LimitedReader{R: r, N: maxTraceBytes + 1}
	var order []string
	events := map[string][]trace.Event{}
	_, err := trace.ReadAny(limited, authority.CheckSignature, func(e trace.Event) {
		if events[e.Run] == nil {
			order = append(order, e.Run)
		}
		events[e.Run] = append(events[e.Run], e)
	})
	if limited.N == 0 {
		message := fmt.Sprintf("the trace is over the limit of %d MiB for one page; export a single run", maxTraceBytes>>20)
		return nil, failure{http.StatusRequestEntityTooLarge, message}
	} else if err != nil {
		return nil, err
	}
	runs := []views.Run{}
	for _, id := range slices.Backward(order) {
		run := views.RunOf(events[id], trusted)
		run.ID = cmp.Or(id, "events") // a bare array names no run
		runs = append(runs, run)
	}
	return runs, nil
}
