package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ailens/ailens/internal/visible"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/trace"
)

var boundaries = []model.Boundary{model.OnDevice, model.ThisMachine, model.Remote}

// modelFlags name a model, and where the runs that use it are recorded.
type modelFlags struct {
	address, recordTo string
	opts              model.OpenAIOptions
	recorded          []trace.Event
}

func (f *modelFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.address, "model", "", "`URL` of an OpenAI-compatible server, with any key in $AILENS_MODEL_KEY; or a recorded trace to replay")
	flags.StringVar(&f.opts.Model, "model-name", "", "the model to ask for (default: the first that the server lists)")
	flags.StringVar((*string)(&f.opts.Boundary), "model-boundary", "",
		"`where` the model is: this-machine, or remote, which gets nothing private (default: by its address)")
	flags.IntVar(&f.opts.ContextChars, "model-context", 8000, "how many characters the model can take")
	flags.DurationVar(&f.opts.Timeout, "model-timeout", 2*time.Minute, "how long the server may be silent")
	offer(cmd, "model-boundary", boundaries)
}

// worker returns nil if no model is named.
func (f *modelFlags) worker() (model.Worker, error) {
	switch {
	case f.address == "":
		return nil, nil
	case strings.Contains(f.address, "://"):
		f.opts.Key = os.Getenv("AILENS_MODEL_KEY")
		return model.OpenAI(f.address, &f.opts)
	}
	file, err := os.Open(f.address)
	if err != nil {
		return nil, fmt.Errorf("--model is neither an http:// URL nor a recorded trace: %w", err)
	}
	defer file.Close()
	w, err := model.Replay(file)
	if err != nil {
		return nil, errors.New(f.address + ": " + err.Error())
	}
	return w, nil
}

// session returns a session on the model. Runs that use one are kept in the store.
func (a *app) session(ctx context.Context, f *modelFlags, cfg lens.Config) (_ *lens.Session, err error) {
	if cfg.Model, err = f.worker(); err != nil {
		return nil, err
	}
	newLens := lens.New
	if f.recordTo != "" {
		newLens = f.recorder
	} else if cfg.Model != nil {
		if err := a.openStore(ctx); err != nil {
			return nil, err
		}
		cfg.Store = a.store
	}
	l, err := newLens(cfg)
	if err != nil {
		return nil, err
	}
	return l.NewSession(), nil
}

// mayRead refuses a file that is marked private to a remote model.
func (f *modelFlags) mayRead(ctx context.Context, name string, private bool) error {
	if !private {
		return nil
	}
	if name == "-" {
		name = "standard input"
	}
	w, err := f.worker()
	if err != nil {
		return err
	}
	info, err := w.Inspect(ctx)
	if err == nil && info.Boundary == model.Remote {
		err = failedCheck{fmt.Errorf("%s is marked private, and the model is remote", name)}
	}
	return err
}

// stream prints an answer as it comes.
func (o *output) stream(text string) {
	o.text("%s", laidOut(visible.Lines(text)))
	_ = o.Flush() // an error stays, and is reported on exit
}

func describeModel(info model.Info) string {
	return strings.TrimSpace(info.Model+" ("+info.Provider) + ", " + string(info.Boundary) + ")"
}
