package trace

// The events of a Govern run, each with the type of its data. The start is
// followed, for each item, by its evidence, a [PolicyDecided] and its presentation.
const (
	GovernStarted   = "govern.started"   // [Governing]
	GovernEvidence  = "govern.evidence"  // [Provenance]
	GovernPresented = "govern.presented" // [Presentation]
)

// Governing describes a batch of content to judge.
type Governing struct {
	Items int `json:"items"`
}

// Provenance is what was found about one item's origin.
type Provenance struct {
	Item        int      `json:"item"` // its position in the batch, from 0
	Kind        string   `json:"kind,omitempty"`
	Origin      string   `json:"origin,omitempty"`
	Level       string   `json:"level"`
	Credential  string   `json:"credential"`
	Signals     []Signal `json:"signals,omitempty"`
	Limitations []string `json:"limitations,omitempty"`
}

// A Signal is one piece of evidence, in terms from fixed lists.
type Signal struct {
	Source   string  `json:"source"`
	Value    string  `json:"value"`
	Verified bool    `json:"verified,omitempty"`
	Score    float64 `json:"score,omitempty"`
}

// A Presentation is how the host was told to show one item.
type Presentation struct {
	Item   int    `json:"item"`
	Action string `json:"action"`
	// Fallback is set if no rule matched, and Failed if the item could not be judged.
	Fallback bool `json:"fallback,omitempty"`
	Failed   bool `json:"failed,omitempty"`
}
