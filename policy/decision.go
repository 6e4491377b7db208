package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/ailens/ailens/internal/refusal"
)

// A Class is the kind of a decision. When rules of several classes match, the
// one listed first here wins.
type Class uint8

// The classes. A forgotten assignment denies.
const (
	Deny Class = iota
	RequireApproval
	Transform
	Allow
	Unknown // no rule matched; the application's fallback applies
)

var classNames = []string{"deny", "require-approval", "transform", "allow", "unknown"}

func (c Class) String() string {
	if int(c) >= len(classNames) {
		c = Deny
	}
	return classNames[c]
}

// MarshalText returns the class's name.
func (c Class) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads a class's name. After an error the class is [Deny].
func (c *Class) UnmarshalText(name []byte) error {
	i := slices.Index(classNames, string(name))
	if *c = Class(max(i, 0)); i < 0 {
		return fmt.Errorf("unknown class %.40q; the classes are %q", name, classNames)
	}
	return nil
}

// The refusals of this package.
var (
	ErrDenied error = refusal.PolicyDenied // the policy said no
	ErrFailed error = refusal.PolicyError  // the policy gave no usable answer
)

// A Decision is a policy's answer. The zero value denies.
type Decision struct {
	Class   Class
	Action  string   // what the strongest matching transform asks for
	Reasons []string // those of the rules of Class, sorted
	Quorums []Quorum // who must approve, where a rule asks for more than anyone
	Budgets []Budget // what the call is charged to, if it runs without approval
	// Version is the policy's own "version" rule, or else its bundle's revision.
	Version string
	Digest  string // of the policy's files

	failure  error
	patch    map[string]any
	rewrites []string // the reasons for patch
	literals map[string]bool
}

// A Quorum asks for several approvers, or for members of any of some groups.
type Quorum struct {
	Approvers int      `json:"approvers"`
	Computed  bool     `json:"-"` // some group is not a literal in the policy, so it may hold part of the input
	Groups    []string `json:"groups,omitempty"`
}

// Err returns nil unless the class is [Deny]. Then it matches [ErrDenied], or
// [ErrFailed] if the policy could not decide. Its text may quote the input.
//
// Nil is not leave to run the call: only the class says that.
func (d Decision) Err() error {
	switch {
	case d.failure != nil:
		return fmt.Errorf("%w: %w", ErrFailed, d.failure)
	case d.Class != Deny:
		return nil
	case len(d.Reasons) == 0:
		return ErrDenied
	}
	return fmt.Errorf("%w: %s", ErrDenied, strings.Join(d.Reasons, "; "))
}

// Failed returns the denial that takes d's place when d cannot be carried out.
func (d Decision) Failed(cause error) Decision {
	// Only the text is kept, so that a refusal inside cause is not taken for this one.
	return Decision{Version: d.Version, Digest: d.Digest, failure: errors.New(cause.Error())}
}

// LiteralReasons returns the reasons that stand as written in the policy. The
// others were computed, and may hold part of the input.
func (d Decision) LiteralReasons() []string {
	return slices.DeleteFunc(slices.Clone(d.Reasons), func(reason string) bool { return !d.literals[reason] })
}

// read fills d from what a policy's rules gave.
func (d *Decision) read(m *matches, actions []string) (err error) {
	if m.err != nil {
		return m.err
	}
	d.Class = m.class
	if d.Reasons, err = m.reasons(); err != nil {
		return err
	}
	for _, entry := range m.entries[askRule] {
		if _, ok := entry.Value.(ast.Object); ok {
			if err := withObject(entry, d.readQuorum); err != nil {
				return fmt.Errorf("require_approval: %w", err)
			}
		}
	}
	for _, entry := range m.entries[transformRule] {
		if err := withObject(entry, func(object map[string]any) error { return d.readTransform(object, actions) }); err != nil {
			return fmt.Errorf("transform: %w", err)
		}
	}
	for _, entry := range m.entries[budgetRule] {
		if err := withObject(entry, d.readBudget); err != nil {
			return fmt.Errorf("budget: %w", err)
		}
	}
	return nil
}

// withObject passes read an entry as JSON, or nil if it is not an object.
func withObject(entry *ast.Term, read func(map[string]any) error) (err error) {
	defer abortOnPanic(&err) // it may hold input that nothing has read yet
	value, err := ast.JSON(entry.Value)
	if err != nil {
		return err
	}
	object, _ := value.(map[string]any)
	return read(object)
}

func (d *Decision) readQuorum(entry map[string]any) error {
	if err := onlyKeys(entry, "reason", "approvers", "groups"); err != nil {
		return err
	}
	q := Quorum{Approvers: 1}
	if value, given := entry["approvers"]; given {
		number, _ := value.(json.Number)
		if q.Approvers, _ = strconv.Atoi(number.String()); q.Approvers < 1 {
			return errors.New(`"approvers" must be a whole number from 1`)
		}
	}
	if value, given := entry["groups"]; given {
		if q.Groups, _ = stringList(value); len(q.Groups) == 0 {
			return errors.New(`"groups" must list at least one name`)
		}
	}
	q.Computed = slices.ContainsFunc(q.Groups, func(group string) bool { return !d.literals[group] })
	if entry["approvers"] != nil || q.Groups != nil {
		d.Quorums = append(d.Quorums, q)
	}
	return nil
}

func (d *Decision) readTransform(entry map[string]any, actions []string) error {
	if err := onlyKeys(entry, "action", "args", "reason"); err != nil {
		return err
	}
	action, _ := entry["action"].(string)
	rank := slices.Index(actions, action)
	if rank < 0 {
		return fmt.Errorf(`an entry must be an object whose "action" is one of %q`, actions)
	}
	if d.Action == "" || rank < slices.Index(actions, d.Action) {
		d.Action = action
	}
	if action == rewrite {
		return d.addRewrite(entry)
	}
	return nil
}

// onlyKeys keeps a misspelt "approvers" from quietly asking for less.
func onlyKeys(entry map[string]any, known ...string) error {
	for _, key := range util.KeysSorted(entry) {
		if !slices.Contains(known, key) {
			return fmt.Errorf("unknown key %q; the keys are %q", key, known)
		}
	}
	return nil
}

func stringList(value any) (list []string, ok bool) {
	items, _ := value.([]any)
	for _, item := range items {
		text, ok := item.(string)
		if !ok {
			return nil, false
		}
		list = append(list, text)
	}
	return list, true
}
