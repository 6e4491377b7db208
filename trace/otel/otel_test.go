package otel_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/ailens/ailens/trace"
	"github.com/ailens/ailens/trace/otel"
)

func TestObserver(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	observe := otel.Observer(sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)).Tracer("test"))
	run, start := trace.NewRun(), time.Unix(1e9, 0)
	run.CaptureUntil = time.Now()
	for i, d := range []trace.Draft{
		{Type: trace.RequestOpened, Data: trace.Request{Tool: "pay", Held: true}},
		{Type: trace.JobStarted},
		{Type: trace.JobFinished, Data: trace.Job{Outcome: "failed", Attempt: 1}},
	} {
		d.Time, d.Content = start.Add(time.Duration(i)*time.Second), "SECRET"
		e, _ := run.Append(d)
		observe(e)
	}
	var got []string
	for _, span := range recorder.Ended() {
		got = append(got, fmt.Sprint(span.Name(), " ", span.EndTime().Sub(span.StartTime()), " ", span.Status().Code, " ", span.Parent().IsValid()))
		if strings.Contains(fmt.Sprint(span.Attributes(), span.Events()), "SECRET") {
			t.Error("a span has content")
		}
	}
	if want := "[ailens.run 0s Unset false ailens.job 1s Error true ailens.run 1s Error false]"; fmt.Sprint(got) != want {
		t.Errorf("got %v", got)
	}
}
