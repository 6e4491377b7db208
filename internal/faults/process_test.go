package faults_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ailens/ailens/authority"
)

const (
	roleVariable  = "AILENS_FAULT_ROLE"
	worldVariable = "AILENS_FAULT_WORLD"
)

// command returns this program in a role, run through the words of prefix.
func (w world) command(t *testing.T, role string, prefix ...string) *exec.Cmd {
	args := append(prefix, os.Args[0])
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, worldVariable+"="+string(get(json.Marshal(w))))
	cmd.Stderr = os.Stderr
	return cmd
}

// outage returns an error unless it is a refusal.
func outage(err error) error {
	if errors.Is(err, authority.ErrRefused) {
		return nil
	}
	return err
}

// play is the main function of a child process.
func play(role string) {
	var w world
	must(json.Unmarshal([]byte(os.Getenv(worldVariable)), &w))
	ctx, store := context.Background(), get(w.connect())
	switch role {
	case "contestant":
		contest(ctx, w.party(store, 0), w)
		return
	case "filler":
		if fill(ctx, w.party(store, 0)) == 0 && w.Flaw == sound {
			panic("the disk never filled")
		}
		return
	}
	p := w.party(store, 200*time.Millisecond)
	work := map[string]func(context.Context) error{"host": p.host, "approver": p.approveAll, "worker": p.work}[role]
	go func() {
		for ; ; time.Sleep(2 * time.Millisecond) {
			if err := outage(work(ctx)); w.Flaw == sound {
				must(err)
			}
		}
	}()
	fmt.Println("ready")
	get(io.Copy(io.Discard, os.Stdin)) // which ends with the parent
}

func (p party) host(ctx context.Context) error {
	_, err := p.Request(ctx, held(rand.Text()))
	// The next host will repeat the keys of this one's last moments.
	return cmp.Or(outage(err), p.keyed(ctx, strconv.FormatInt(time.Now().Unix(), 10)+"-"+strconv.Itoa(mathrand.N(50))))
}

func (p party) approveAll(ctx context.Context) error {
	for req, err := range p.Pending(ctx) {
		if err == nil {
			err = p.approve(ctx, req)
		}
		if outage(err) != nil {
			return err
		}
	}
	return nil
}

// work goes through the requests in the same order as every other worker.
func (p party) work(ctx context.Context) error {
	var rows []authority.Row
	err := p.store.View(ctx, func(v authority.Viewer) (err error) {
		rows, err = v.Due(32)
		return err
	})
	for i := 0; i < len(rows) && outage(err) == nil; i++ {
		var req authority.Request
		var lease *authority.Lease
		switch req, err = p.Get(ctx, rows[i].ID); {
		case req.State != authority.Approved:
		case i%2 == 0:
			err = p.perform(p.Start(ctx, req.ID, req.Effect))
		default:
			if lease, err = p.Lease(ctx, req.ID, "worker"); err == nil {
				err = p.perform(lease.Start(ctx, req.Effect))
			}
		}
	}
	return err
}

type child struct {
	*exec.Cmd
	output *bufio.Reader
}

func (w world) spawn(t *testing.T, role string) child {
	cmd := w.command(t, role)
	get(cmd.StdinPipe())
	output := get(cmd.StdoutPipe())
	must(cmd.Start())
	return child{cmd, bufio.NewReader(output)}
}

func (c child) kill(t *testing.T) {
	must(c.Process.Kill())
	if _ = c.Wait(); c.ProcessState.ExitCode() == 2 {
		t.Fatal("a child panicked")
	}
}

func TestKills(t *testing.T) {
	onBoth(t, hasty, func(t *testing.T, w world) (err error) {
		if w.Flaw == sound {
			return kill(t, w, size(20, 1000))
		}
		for i := 0; i < 30 && err == nil; i++ {
			err = kill(t, w, 6)
		}
		return err
	})
}

// kill kills a host, an approver or one of two workers, again and again. Most die
// at work, and some while they open the store.
func kill(t *testing.T, w world, times int) error {
	roles := []string{"host", "approver", "worker", "worker"}
	random := mathrand.New(mathrand.NewPCG(1, uint64(times)))
	var children []child
	for _, role := range roles {
		children = append(children, w.spawn(t, role))
	}
	for range times {
		i := random.IntN(len(roles))
		if random.IntN(10) > 0 {
			_, _ = children[i].output.ReadString('\n') // kill reports a child that has died
		}
		time.Sleep(time.Duration(random.Int64N(int64(40 * time.Millisecond))))
		children[i].kill(t)
		children[i] = w.spawn(t, roles[i])
	}
	for _, c := range children {
		c.kill(t)
	}
	after := w
	after.Flaw = sound
	must(after.join(t).life(t.Context(), rand.Text(), nil))
	t.Logf("%d kills", times)
	return errorOf(w.audit(t))
}

// each shares items out among 32 goroutines.
func each(items int, do func(i int)) {
	var wg sync.WaitGroup
	for first := range 32 {
		wg.Go(func() {
			for i := first; i < items; i += 32 {
				do(i)
			}
		})
	}
	wg.Wait()
}

// Four processes try every grant, in the same order.
func TestContestedGrants(t *testing.T) {
	onBoth(t, cached, func(t *testing.T, w world) error {
		ids := make([]string, size(200, 100_000))
		if w.Flaw != sound {
			ids = ids[:100]
		}
		p := w.join(t)
		each(len(ids), func(i int) {
			req := get(p.Request(t.Context(), contested(i)))
			ids[i] = req.ID
			must(p.approve(t.Context(), req))
		})
		must(os.WriteFile(filepath.Join(w.Dir, "ids"), []byte(strings.Join(ids, " ")), 0o600))

		var children []child
		var starters []io.Closer
		for range 4 {
			cmd := w.command(t, "contestant")
			starters = append(starters, get(cmd.StdinPipe()))
			c := child{cmd, bufio.NewReader(get(cmd.StdoutPipe()))}
			must(c.Start())
			get(c.output.ReadString('\n'))
			children = append(children, c)
		}
		for _, starter := range starters {
			must(starter.Close())
		}
		for _, c := range children {
			t.Logf("a process won %s", get(io.ReadAll(c.output)))
			must(c.Wait())
		}
		counts, err := w.audit(t)
		if err == nil && counts["effect"] != len(ids) {
			t.Errorf("%d of %d grants were used", counts["effect"], len(ids))
		}
		return err
	})
}

func contested(i int) authority.Proposal {
	p := held("bo")
	p.Effect.Actor = strconv.Itoa(i)
	return p
}

func contest(ctx context.Context, p party, w world) {
	ids := strings.Fields(string(get(os.ReadFile(filepath.Join(w.Dir, "ids")))))
	if w.Flaw == cached { // a refusal has it take its copy
		each(len(ids), func(i int) { must(outage(errorOf(p.Start(ctx, ids[i], held("another").Effect)))) })
	}
	fmt.Println("ready")
	get(io.Copy(io.Discard, os.Stdin))
	var won atomic.Int32
	each(len(ids), func(i int) {
		job, err := p.Start(ctx, ids[i], contested(i).Effect)
		if job != nil {
			won.Add(1)
		}
		if err = p.perform(job, err); !errors.Is(err, authority.ErrConsumed) {
			must(err)
		}
	})
	fmt.Print(won.Load())
}
