// Package sweep_test times each feature through the library, the command and the MCP
// proxy, at a small size, a usual one and ten times that. It prints a table:
//
//	go test ./internal/sweep -v -long
//
// Without -long it only checks that each job works at the small size.
package sweep_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"
)

var long = flag.Bool("long", false, "time every size")

// A job is one thing to time. Its setup is off the clock, and returns the work, which
// checks its own result and can be repeated.
type job struct {
	name  string
	sizes [3]int
	setup func(w *world, size int) (work func())
}

func TestLibrary(t *testing.T) { sweep(t, "", libraryJobs) }
func TestCommand(t *testing.T) { sweep(t, program(t), commandJobs) }
func TestProxy(t *testing.T)   { sweep(t, program(t), proxyJobs) }

func sweep(t *testing.T, program string, jobs []job) {
	for _, j := range jobs {
		t.Run(j.name, func(t *testing.T) {
			if !*long {
				j.setup(newWorld(t, program), j.sizes[0])()
				return
			}
			var took [3]time.Duration
			for i, size := range j.sizes {
				t.Run(fmt.Sprint(size), func(t *testing.T) { took[i] = median(j.setup(newWorld(t, program), size)) })
			}
			fmt.Printf("| %s | %d, %d, %d | %s | %s | %s | %.1fx |\n", j.name, j.sizes[0], j.sizes[1], j.sizes[2],
				ms(took[0]), ms(took[1]), ms(took[2]), took[2].Seconds()/took[1].Seconds())
		})
	}
}

// median takes three turns, and more of work that is quick.
func median(work func()) time.Duration {
	var times []time.Duration
	for began := time.Now(); len(times) < 3 || len(times) < 31 && time.Since(began) < 300*time.Millisecond; {
		start := time.Now()
		work()
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times[len(times)/2]
}

func ms(d time.Duration) string {
	if d >= 100*time.Millisecond {
		return fmt.Sprint(d.Milliseconds())
	}
	return fmt.Sprintf("%.3g", d.Seconds()*1e3)
}
