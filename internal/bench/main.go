// Bench measures AI Lens beside its alternatives and prints the ratios. It is a
// module of its own, so that users inherit none of them.
//
//	go -C internal/bench run . [pattern]
//
// The two sides of a comparison take turns, since times drift and ratios less so.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ailens/ailens/internal/testenv/pgtest"
)

// A side does the i'th job of a comparison and returns its answer.
type side func(i int) (string, error)

// A comparison is one job done by us and by a peer.
type comparison struct {
	name, peer string
	callers    int
	inputs     int // how many the sides go through; they must agree on all, and on 64 jobs at least
	// setup prepares both sides, with their files in dir. They must give the same
	// answers.
	setup func(dir string) (ours, theirs side, err error)
	// tearDown, if set, follows setup, even one that failed.
	tearDown func() error
}

func comparisons() []comparison {
	return slices.Concat(
		decideComparisons(),
		checkComparisons(),
		durableComparisons(),
		postgresComparisons(),
		proxyComparisons(),
		assistantComparisons(),
		governComparisons(),
	)
}

func main() {
	serveIfAsked()
	standInIfAsked()
	rounds := flag.Int("rounds", 9, "turns for each side")
	turn := flag.Duration("turn", 300*time.Millisecond, "length of a turn")
	profile := flag.String("profile", "", "write a CPU profile to this file")
	flag.Parse()
	only, err := regexp.Compile(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	if *profile != "" {
		f, err := os.Create(*profile)
		if err := errors.Join(err, pprof.StartCPUProfile(f)); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Printf("%-40s %-28s %12s %12s %7s\n", "measure", "peer", "ours", "peer's", "ratio")
	for _, c := range comparisons() {
		if !only.MatchString(c.name) {
			continue
		}
		ours, theirs, err := c.measure(*rounds, *turn)
		if errors.Is(err, pgtest.ErrMissing) {
			log.Printf("%s: %v", c.name, err)
			continue
		} else if err != nil {
			log.Fatalf("%s: %v", c.name, err)
		}
		fmt.Printf("%-40s %-28s %9.1f µs %9.1f µs %6.2fx\n", c.name, c.peer, ours, theirs, theirs/ours)
	}
	if only.MatchString(approvalMeasure) {
		if err := timeApprovals(); err != nil {
			log.Fatal(err)
		}
	}
	for _, c := range commands {
		if !only.MatchString(c.name) {
			continue
		}
		ours, theirs, err := c.measure(3)
		if err != nil {
			log.Fatalf("%s: %v", c.name, err)
		}
		fmt.Printf("%-40s %-28s %10.2f s %10.2f s %6.2fx\n", c.name, c.peer, ours.Seconds(), theirs.Seconds(), theirs.Seconds()/ours.Seconds())
	}
	if only.MatchString("Retrieval") {
		printRetrieval()
	}
	pprof.StopCPUProfile()
}

// measure returns each side's median time for a job, in microseconds.
func (c comparison) measure(rounds int, turn time.Duration) (ours, theirs float64, err error) {
	dir, err := os.MkdirTemp("", "ailens-bench-")
	if err != nil {
		return 0, 0, err
	}
	defer os.RemoveAll(dir)
	if c.tearDown != nil {
		defer func() { err = errors.Join(err, c.tearDown()) }()
	}
	var sides [2]side
	if sides[0], sides[1], err = c.setup(dir); err != nil {
		return 0, 0, err
	}
	if err := agree(sides[0], sides[1], max(c.inputs, 64)); err != nil {
		return 0, 0, err
	}
	var times [2][]float64
	var next [2]atomic.Int64
	for i := range 2 * rounds {
		took, err := c.take(sides[i%2], &next[i%2], turn)
		if err != nil {
			return 0, 0, err
		}
		times[i%2] = append(times[i%2], took)
	}
	slices.Sort(times[0])
	slices.Sort(times[1])
	return times[0][rounds/2], times[1][rounds/2], nil
}

func agree(ours, theirs side, jobs int) error {
	for i := range jobs {
		a, err := ours(i)
		if err != nil {
			return err
		}
		if b, err := theirs(i); err != nil || a != b {
			return fmt.Errorf("job %d: we say %.200q, the peer says %.200q (%w)", i, a, b, err)
		}
	}
	return nil
}

// take runs one turn.
func (c comparison) take(do side, next *atomic.Int64, turn time.Duration) (microseconds float64, err error) {
	runtime.GC()
	var wg sync.WaitGroup
	var once sync.Once
	first, start := next.Load(), time.Now()
	for range max(c.callers, 1) {
		wg.Go(func() {
			for more := true; more; more = time.Since(start) < turn {
				if _, failed := do(int(next.Add(1))); failed != nil {
					once.Do(func() { err = failed })
					return
				}
			}
		})
	}
	wg.Wait()
	return time.Since(start).Seconds() * 1e6 / float64(next.Load()-first), err
}
