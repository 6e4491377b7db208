package assistant

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/lens"
)

// The capabilities that a tool may ask of its host. A tool names those it needs by
// embedding them in an interface, and gets no others.
type (
	// PageExecution evaluates JavaScript in the page.
	PageExecution interface {
		Evaluate(ctx context.Context, expression string) (json.RawMessage, error)
	}
	// StyleMutation changes an element's style.
	StyleMutation interface {
		SetStyle(ctx context.Context, selector, property, value string) error
	}
	// Target tells where the page is now.
	Target interface {
		URL(ctx context.Context) (string, error)
	}
	// OriginLock tells whether something is of the conversation's origin. A host gets
	// it by embedding [Lock].
	OriginLock interface {
		CheckOrigin(ctx context.Context, url string) error
	}
)

// Lock implements [OriginLock].
type Lock struct{}

// CheckOrigin fails unless url is of the origin for which the running call was
// admitted, decided and approved.
func (Lock) CheckOrigin(ctx context.Context, url string) error {
	if touched, _ := origin.Of(url); !origin.Comparable(touched) || touched != lens.Job(ctx).Origin {
		return fmt.Errorf("%w: this belongs to another origin than the conversation", ErrNavigated)
	}
	return nil
}

// Tool is [lens.Func] for a function that needs capabilities. It returns a function
// that takes the host, so a host that lacks one does not compile.
func Tool[Host, In, Out any](name, description string, f func(context.Context, Host, In) (Out, error)) func(Host) lens.Tool {
	return func(host Host) lens.Tool {
		return lens.Func(name, description, func(ctx context.Context, in In) (Out, error) { return f(ctx, host, in) })
	}
}
