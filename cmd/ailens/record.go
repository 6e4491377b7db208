package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/trace"
)

func (f *modelFlags) addRecordTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.recordTo, "record", "", "write the prompts and answers, as a trace, to this `file` and not to the store; --model replays it")
}

// recorder returns a Lens whose runs are kept, with their content, for finish to write.
func (f *modelFlags) recorder(cfg lens.Config) (*lens.Lens, error) {
	if isFolder(f.recordTo) {
		return nil, fmt.Errorf("--record %s: it is a folder", f.recordTo)
	}
	probe, err := f.newRecording() // now, rather than after the model's work
	if err != nil {
		return nil, err
	}
	if err := errors.Join(probe.Close(), os.Remove(probe.Name())); err != nil {
		return nil, err
	}
	cfg.OnEvent = func(e trace.Event) { f.recorded = append(f.recorded, e) }
	l, err := lens.New(cfg)
	if err != nil {
		return nil, err
	}
	return l.With(lens.Caller{Capture: 24 * time.Hour}), nil
}

// newRecording creates the file that takes the place of recordTo once it is whole.
func (f *modelFlags) newRecording() (*os.File, error) {
	file, err := os.CreateTemp(filepath.Dir(f.recordTo), ".recording-*")
	if err != nil {
		return nil, fmt.Errorf("--record %s: %w", f.recordTo, cmp.Or(errors.Unwrap(err), err))
	}
	return file, nil
}

// finish writes the recording, unless the work ended before any prompt.
func (f *modelFlags) finish(outcome error) error {
	prompted := slices.ContainsFunc(f.recorded, func(e trace.Event) bool { return e.Type == trace.PromptStarted })
	if f.recorded == nil || outcome != nil && !prompted {
		return outcome
	}
	file, err := f.newRecording()
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err = errors.Join(trace.Export(file, f.recorded), file.Close()); err == nil {
		err = os.Rename(file.Name(), f.recordTo)
	}
	return cmp.Or(err, outcome)
}

// recordedWorker is worker for a Lens that needs the store. With --record, each job
// also passes through a recorder, so that its content reaches the file and not the store.
func (f *modelFlags) recordedWorker() (model.Worker, error) {
	w, err := f.worker()
	if err != nil || f.recordTo == "" {
		return w, err
	}
	l, err := f.recorder(lens.Config{Model: w})
	return relay{w, l}, err
}

// A relay does each job as a run of another Lens.
type relay struct {
	model.Worker
	through *lens.Lens
}

func (r relay) Stream(ctx context.Context, job model.Job) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		apart, stop := context.WithCancel(context.Background()) // from the run that ctx belongs to
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		wanted := true
		_, err := r.through.Ask(apart, job, func(chunk string) {
			if wanted = wanted && yield(chunk, nil); !wanted {
				stop()
			}
		})
		if err != nil && wanted {
			yield("", err)
		}
	}
}
