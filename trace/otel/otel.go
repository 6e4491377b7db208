// Package otel sends runs to OpenTelemetry as spans, without their content.
package otel

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	spans "go.opentelemetry.io/otel/trace"

	"github.com/ailens/ailens/trace"
)

// maxOpenRuns bounds memory when runs that never come to rest pile up.
const maxOpenRuns = 10_000

// Observer returns a function for lens.Config.OnEvent. It exports a run's events each
// time that the run comes to rest, so a call that waited for approval has two spans,
// with the same ailens.run attribute.
func Observer(tracer spans.Tracer) func(trace.Event) {
	var mu sync.Mutex
	open := map[string][]trace.Event{}
	return func(e trace.Event) {
		e.Content = nil
		mu.Lock()
		events := append(open[e.Run], e)
		done := rests(e) || len(open) >= maxOpenRuns
		if open[e.Run] = events; done {
			delete(open, e.Run)
		}
		mu.Unlock()
		if done {
			Export(context.Background(), tracer, events)
		}
	}
}

func rests(e trace.Event) bool {
	switch e.Type {
	case trace.RequestOpened, trace.RequestHeld:
		return trace.DataOf[trace.Request](e).Held
	case trace.RunFinished, trace.JobFinished, trace.RequestClosed, trace.CallRefused, trace.AdmissionRefused:
		return true
	}
	return false
}

// Export makes one span of a run's events, at their own times, under any span in ctx.
// Each pair such as job.started and job.finished becomes a span inside it.
func Export(ctx context.Context, tracer spans.Tracer, events []trace.Event) {
	if len(events) == 0 {
		return
	}
	ctx, run := tracer.Start(ctx, "ailens.run", spans.WithTimestamp(events[0].Time), spans.WithAttributes(attribute.String("ailens.run", events[0].Run)))
	var summary trace.Summary
	started := map[string]trace.Event{}
	for _, e := range events {
		summary.Add(e)
		if e.Type != trace.PromptChunk { // prompt.finished sums them up
			run.AddEvent(e.Type, spans.WithTimestamp(e.Time), spans.WithAttributes(attributes(e)...))
		}
		dot := max(strings.LastIndexByte(e.Type, '.'), 0)
		switch name, phase := e.Type[:dot], e.Type[dot:]; {
		case phase == ".started":
			started[name] = e
		case (phase == ".finished" || phase == ".failed") && started[name].Type != "":
			_, step := tracer.Start(ctx, "ailens."+name, spans.WithTimestamp(started[name].Time), spans.WithAttributes(attributes(e)...))
			if phase == ".failed" || trace.DataOf[trace.Ending](e).Outcome == "failed" {
				step.SetStatus(codes.Error, "failed")
			}
			step.End(spans.WithTimestamp(e.Time))
		}
	}
	run.SetAttributes(attribute.String("ailens.outcome", string(summary.Outcome)), attribute.String("ailens.tool", summary.Tool))
	if summary.Outcome == "failed" || summary.Outcome == "outcome-unknown" {
		run.SetStatus(codes.Error, string(summary.Outcome))
	}
	run.End(spans.WithTimestamp(events[len(events)-1].Time))
}

func attributes(e trace.Event) (list []attribute.KeyValue) {
	data := trace.DataOf[map[string]any](e)
	for _, name := range slices.Sorted(maps.Keys(data)) {
		switch key := attribute.Key("ailens." + name); value := data[name].(type) {
		case nil:
		case string:
			list = append(list, key.String(value))
		case bool:
			list = append(list, key.Bool(value))
		case float64:
			list = append(list, key.Float64(value))
		default:
			text, _ := json.Marshal(value) // it was JSON
			list = append(list, key.String(string(text)))
		}
	}
	return list
}
