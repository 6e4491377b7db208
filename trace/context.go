package trace

import (
	"context"
	"log/slog"
	"time"
)

type recorderKey struct{}

// WithRecorder returns a context in which [Record] calls record. It is how a worker
// deep in a job adds to that job's run.
func WithRecorder(ctx context.Context, record func(Draft)) context.Context {
	return context.WithValue(ctx, recorderKey{}, record)
}

// Recording reports whether ctx belongs to a run.
func Recording(ctx context.Context) bool { return ctx.Value(recorderKey{}) != nil }

// Record adds an event to the run that ctx belongs to, if it belongs to one.
func Record(ctx context.Context, d Draft) {
	if record, ok := ctx.Value(recorderKey{}).(func(Draft)); ok {
		if d.Time.IsZero() {
			d.Time = time.Now()
		}
		record(d)
	}
}

// Log returns a function that writes events to a logger, without their content.
// Those of a stream's chunks are at the debug level.
func Log(logger *slog.Logger) func(Event) {
	return func(e Event) {
		level := slog.LevelInfo
		if e.Type == PromptChunk {
			level = slog.LevelDebug
		}
		logger.LogAttrs(context.Background(), level, e.Type,
			slog.String("run", e.Run), slog.Int("seq", e.Seq), slog.Any("data", DataOf[map[string]any](e)))
	}
}
