// Package refusal gives the runtimes, which do not import each other, one
// parent error for everything that was refused rather than broken.
package refusal

import "errors"

// ErrAny matches every refusal and no outage.
var ErrAny = errors.New("refused")

// A Name is a kind of refusal, spelt the same in errors, JSON and traces.
type Name string

func (n Name) Error() string { return string(n) }

// Unwrap returns [ErrAny].
func (n Name) Unwrap() error { return ErrAny }

// Names that more than one runtime uses.
const (
	NotAdmitted  Name = "not-admitted"
	PolicyDenied Name = "policy-denied"
	PolicyError  Name = "policy-error"
)

// Of returns the name of the refusal in err, or "" if there is none.
func Of(err error) string {
	name, _ := errors.AsType[Name](err)
	return string(name)
}
