package admission_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/ailens/ailens/admission"
)

func Example() {
	tools := admission.NewRegistry(nil)
	err := tools.Add(admission.Tool{
		Name:        "refund",
		InputSchema: json.RawMessage(`{"type": "object", "properties": {"cents": {"type": "integer"}}}`),
	})
	if err != nil {
		log.Fatal(err)
	}

	output := `[{"name": "refund", "arguments": "{\"cents\": 3.0e2}"},
	            {"name": "refund", "arguments": {"cents": "all"}}]`
	for _, call := range tools.Admit([]byte(output), "") {
		if call.Refusal != nil {
			fmt.Println(call.Refusal.Stage, call.Refusal.Message)
			continue
		}
		fmt.Printf("%s %s\n", call.Admitted.Tool(), call.Admitted.Args())
	}
	// Output:
	// refund {"cents":300}
	// schema The arguments do not match the schema: /cents must be of type integer, not string.
}
