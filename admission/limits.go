package admission

import (
	"cmp"
	"time"
)

// Limits bound what a [Registry] takes. A zero field means its default.
type Limits struct {
	MaxBytes     int // of one model output: 4 MiB
	MaxDepth     int // of one call's arguments: 64
	MaxCalls     int // in one output: 128
	MaxToolBytes int // of one definition: 1 MiB
	MaxTools     int // in the registry: 10,000
	// Timeout bounds one pattern match: 1 second. A schema that can take more
	// than linear time gets this long in all, and as long again for each MiB of
	// arguments.
	Timeout time.Duration
}

// envelopeDepth is room for the deepest message that a provider puts around
// a call's arguments.
const envelopeDepth = 8

func (l Limits) orDefaults() Limits {
	return Limits{
		MaxBytes:     cmp.Or(l.MaxBytes, 4<<20),
		MaxDepth:     cmp.Or(l.MaxDepth, 64),
		MaxCalls:     cmp.Or(l.MaxCalls, 128),
		MaxToolBytes: cmp.Or(l.MaxToolBytes, 1<<20),
		MaxTools:     cmp.Or(l.MaxTools, 10_000),
		Timeout:      cmp.Or(l.Timeout, time.Second),
	}
}

func (l Limits) checkBytes(n int) *Refusal {
	if n <= l.MaxBytes {
		return nil
	}
	return refuse(StageSize, "", "The call is over the limit of %d bytes. Send less at a time.", l.MaxBytes)
}

func (l Limits) tooDeep(pointer string) *Refusal {
	return refuse(StageSize, pointer, "The arguments are nested deeper than the limit of %d levels.", l.MaxDepth)
}
