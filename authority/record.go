package authority

import (
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"slices"
	"time"

	"github.com/ailens/ailens/internal/canon"
	"github.com/ailens/ailens/internal/origin"
	"github.com/ailens/ailens/trace"
)

// A record is a request with its bookkeeping: the body of a row. Its format is
// covered by the store's version.
type record struct {
	Request
	Run trace.Run `json:"run"`
	// SentDigest is the digest of the call as it was made: before any rewrite,
	// and with its paths unresolved.
	SentDigest string `json:"sentDigest"`
	// Keys maps each idempotency key that led here to the call it came with.
	Keys    map[string]string `json:"keys,omitempty"`
	Budgets []Budget          `json:"budgets,omitempty"` // to be charged at the start
	Updated time.Time         `json:"updated"`

	Held       bool      `json:"held,omitzero"`      // it needs approval; nothing lifts that
	Forbidden  bool      `json:"forbidden,omitzero"` // the latest decision was a deny
	Delivered  bool      `json:"delivered,omitzero"` // a caller has been told how it ended
	Cancelled  bool      `json:"cancelled,omitzero"` // its worker should stop
	LeaseUntil time.Time `json:"leaseUntil,omitzero"`
	Cause      int       `json:"cause,omitzero"` // the Seq of its latest change of state

	version int64
	loaded  State  // the state that it had in the store
	dirty   bool   // it must be written back
	events  []byte // those added in this transaction
	first   int    // the Seq of the first of them
}

// Messages and tools' output are not ours to vouch for, and must never keep an
// outcome from being stored.
var recordOptions = json.JoinOptions(
	jsonv1.FormatDurationAsNano(true), jsonv1.OmitEmptyWithLegacySemantics(true),
	jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true),
)

func decodeRecord(row Row) (*record, error) {
	r := &record{version: row.Version}
	if err := json.Unmarshal(row.Body, r, recordOptions); err != nil {
		return nil, fmt.Errorf("authority: the store's record of request %s is damaged: %w", row.ID, err)
	}
	r.loaded = r.State
	return r, nil
}

func (r *record) row() (Row, error) {
	kept := *r
	if !r.Held && !r.State.Open() && len(r.Keys) == 0 {
		kept.Args, kept.Paths, kept.Details = nil, nil, Details{}
		if r.ResolvedBy == "" { // else they hold a person's note
			kept.Output, kept.Message = nil, ""
		}
	}
	if r.Held || !r.State.Open() {
		kept.Budgets = nil
	}
	body, err := json.Marshal(&kept, recordOptions)
	if err != nil {
		return Row{}, fmt.Errorf("authority: the request's details cannot be stored: %w", err)
	}
	return Row{ID: r.ID, Version: r.version, Keys: r.lookupKeys(), Due: r.due(), Body: body}, nil
}

// The keys by which records are found. Those that wait for a person have their
// state as one.

// The same effect on another page is another call: a tool may read its route.
func joinKey(digest, url string) string {
	return "join:" + canon.Sum("ailens page v1", []byte(digest), []byte(url))
}
func startedKey(digest, url string) string { return "started:" + joinKey(digest, url) }

func actorKey(actor string) string { return "actor:" + canon.Sum("ailens actor v1", []byte(actor)) }

func (r *record) lookupKeys() []string {
	var keys []string
	// An allowed call that lapsed gives its key back, so that a retry can run.
	if r.Held || r.State.Open() || r.State.Started() || r.State == Denied {
		for key := range r.Keys {
			keys = append(keys, key)
		}
	}
	if r.State == Pending || r.State == OutcomeUnknown {
		keys = append(keys, string(r.State))
	}
	if !r.Held {
		return keys
	}
	if !r.Delivered && r.Origin != origin.Opaque {
		keys = append(keys, slices.Compact([]string{joinKey(r.Digest, r.URL), joinKey(r.SentDigest, r.URL)})...)
	}
	switch {
	case r.State.Open():
		keys = append(keys, actorKey(r.Actor))
	case r.State.Started():
		keys = append(keys, startedKey(r.Digest, r.URL))
	}
	return keys
}

// due returns when the record changes if no one acts.
func (r *record) due() time.Time {
	switch {
	case r.State == Running:
		return r.LeaseUntil
	case !r.State.Open():
		return time.Time{}
	}
	due := r.Expires
	for _, g := range r.Grants {
		if g.Expires.Before(due) {
			due = g.Expires
		}
	}
	return due
}
