package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/ailens/ailens/internal/canon"
)

// rewrite is the action that changes a call's arguments.
const rewrite = "rewrite"

// Rewrites reports whether the decision changes the arguments. The caller must
// then apply [Decision.Rewrite], admit the result, decide on it, and combine the
// two decisions with [Decision.Then].
func (d Decision) Rewrites() bool { return d.patch != nil }

// Rewrite applies the decision's rewrites to args, as a JSON merge patch.
func (d Decision) Rewrite(args json.RawMessage) (json.RawMessage, error) {
	value, err := canon.Parse(args, canon.AnyDepth)
	if err != nil {
		return nil, err
	}
	if d.patch != nil {
		value = mergePatch(value, d.patch)
	}
	return canon.Append(nil, value), nil
}

// Then combines d with next, the decision on the rewritten arguments args. Next
// stands, but a need for approval from either holds. If next would change args
// again, the result is a failure. Args may have any form that [Input.Args] may.
func (d Decision) Then(next Decision, args any) Decision {
	switch {
	case d.Class == Deny:
		return d
	case next.Class == Deny:
		return next
	case next.Digest != d.Digest:
		return next.Failed(errors.New("the policy was reloaded in the middle of a rewrite"))
	case next.patch != nil && changes(next.patch, args):
		return next.Failed(errors.New("the rewrites do not end: the rewritten call would be rewritten again"))
	}
	if d.Class == RequireApproval && next.Class != RequireApproval {
		next.Class, next.Reasons = RequireApproval, nil
	}
	next.Action, next.patch = rewrite, nil
	next.Quorums = slices.Concat(d.Quorums, next.Quorums)
	next.Reasons = slices.Concat(d.Reasons, d.rewrites, next.Reasons)
	slices.Sort(next.Reasons)
	next.Reasons = slices.Compact(next.Reasons)
	return next
}

// changes reports whether patch would change args, or cannot tell.
func changes(patch map[string]any, args any) bool {
	args, err := decoded(args)
	if err == nil {
		args, err = canon.Decode(args)
	}
	return err != nil || !reflect.DeepEqual(mergePatch(args, patch), args)
}

// AtLeast returns d made as strict as class, for a reason of the host's own. A
// decision that is stricter already stays as it is, and so does any if class is
// neither [Deny] nor [RequireApproval].
func (d Decision) AtLeast(class Class, reason string) Decision {
	if class > RequireApproval || d.Class < class || d.failure != nil {
		return d
	}
	if d.Class > class {
		d.Class, d.Reasons = class, nil
	}
	if d.Reasons = append(slices.Clip(d.Reasons), reason); class == Deny {
		d.Action, d.Quorums, d.patch = "", nil, nil
	}
	return d
}

func (d *Decision) addRewrite(entry map[string]any) error {
	value, err := canon.Decode(entry["args"])
	patch, ok := value.(map[string]any)
	if err != nil || !ok {
		return errors.New(`a rewrite needs an object under "args"`)
	}
	if reason, ok := entry["reason"].(string); ok {
		d.rewrites = append(d.rewrites, reason)
	}
	if d.patch == nil {
		d.patch = map[string]any{}
	}
	return combine(d.patch, patch, "")
}

// combine adds patch to all. Two patches conflict if their order would matter.
func combine(all, patch map[string]any, at string) error {
	for _, key := range slices.Sorted(maps.Keys(patch)) { // so that the same conflict is named each time
		value := patch[key]
		earlier, set := all[key]
		a, aNested := earlier.(map[string]any)
		b, bNested := value.(map[string]any)
		switch {
		case !set:
			all[key] = value
		case aNested && bNested:
			if err := combine(a, b, at+key+"."); err != nil {
				return err
			}
		case !reflect.DeepEqual(earlier, value):
			return fmt.Errorf("two rewrites set %s%s to different values", at, key)
		}
	}
	return nil
}

// mergePatch is RFC 7396 on decoded values, which keeps numbers exact.
func mergePatch(target, patch any) any {
	members, ok := patch.(map[string]any)
	if !ok {
		return patch
	}
	merged := map[string]any{}
	if object, ok := target.(map[string]any); ok {
		maps.Copy(merged, object)
	}
	for key, change := range members {
		if change == nil {
			delete(merged, key)
		} else {
			merged[key] = mergePatch(merged[key], change)
		}
	}
	return merged
}
