package trace

// The events of an assistant's turn, each with the type of its data. Each of its calls
// is a run of its own.
const (
	TurnStarted  = "assistant.turn.started"  // [Intent]
	PromptFitted = "assistant.prompt.fitted" // how much of each part was left out
	PlanRefused  = "assistant.plan.refused"  // [Refusal]
	TurnCalled   = "assistant.called"        // [TurnCall]
)

// A TurnCall links a turn to the run of one of its calls.
type TurnCall struct {
	Request string `json:"request"`
	Status  string `json:"status"`
}
