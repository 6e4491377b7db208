package aiorigin

import (
	"cmp"
	"strings"

	"github.com/ailens/ailens/policy"
)

// The actions of a [Presentation], from the strongest.
const (
	Hide  = "hide"
	Blur  = "blur"
	Label = "label"
	Show  = "show"
)

const presentationVersion = 1

// A Presentation says how to show one item. It only ever adds to a document, a
// style and a note, so removing those two restores the original.
type Presentation struct {
	Version int    `json:"v"`
	Item    string `json:"item"` // the item's ID
	Action  string `json:"action"`
	// CSS holds the declarations that carry out the action. Lifting them reveals the item.
	CSS string `json:"css,omitempty"`
	// Note tells the reader what was done and why. It is text, never markup.
	Note string `json:"note,omitempty"`
	// Policy is the digest of the policy that asked, by which all its changes can be undone.
	Policy string `json:"policy,omitempty"`
}

// effects holds each action's style, and the word that opens its note.
var effects = map[string]struct{ css, word string }{
	Hide:  {"display:none!important", "Hidden"},
	Blur:  {"filter:blur(24px)!important;clip-path:inset(0)!important", "Blurred"},
	Label: {"", "Note"},
}

func (v Verdict) present(item string) Presentation {
	p := Presentation{Version: presentationVersion, Item: item, Policy: v.Decision.Digest}
	switch v.Decision.Class {
	case policy.Allow, policy.Unknown:
		p.Action = Show
		return p
	case policy.Transform:
		p.Action = v.Decision.Action
	default: // a denial, or a call for approval, which revealing the item gives
		p.Action = Hide
	}
	why := cmp.Or(strings.Join(v.Decision.Reasons, "; "), "your policy asks for it")
	if v.Err != nil {
		why = "it could not be judged"
	}
	p.CSS, p.Note = effects[p.Action].css, effects[p.Action].word+": "+strings.TrimSuffix(why, ".")+"."
	return p
}
