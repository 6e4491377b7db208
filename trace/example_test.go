package trace_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/ailens/ailens/trace"
)

func Example() {
	var file bytes.Buffer
	out, run := trace.NewWriter(&file), trace.NewRun()
	for _, step := range []trace.Draft{
		{Type: "import.started", Data: map[string]int{"rows": 120}, Content: "customers.csv"}, // not being captured
		{Type: "import.finished", Cause: 1},
	} {
		event, err := run.Append(step)
		if err == nil {
			err = out.Write(event)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
	head, err := out.End()
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(bytes.Contains(file.Bytes(), []byte("customers")))
	report, err := trace.Verify(&file, trace.VerifyOptions{Head: head})
	fmt.Println(report.Events, err)
	// Output:
	// false
	// 2 <nil>
}
