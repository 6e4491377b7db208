package sqlite_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/issuer"
	"github.com/ailens/ailens/trace"
)

const grants = 1000

func each(items int, do func(i int)) {
	var wg sync.WaitGroup
	for worker := range 16 {
		wg.Go(func() {
			for i := worker; i < items; i += 16 {
				do(i)
			}
		})
	}
	wg.Wait()
}

func effectFor(i int) authority.Effect {
	return authority.Effect{Tool: "pay", Args: fmt.Appendf(nil, `{"n":%d}`, i)}
}

// Every process tries every grant. The effects go to a file outside the store.
func TestProcessesRaceForGrants(t *testing.T) {
	if dir := os.Getenv("AILENS_RACE_DIR"); dir != "" {
		race(t, dir)
		return
	}
	dir := t.TempDir()
	store := open(t, filepath.Join(dir, "lens.db"))
	host, approver := authority.New(store, nil), issuer.New(store, issuer.NewKey("ada"))
	must(t, os.WriteFile(filepath.Join(dir, "trusted"), []byte(approver.Public()[0].String()), 0o600))
	ids := make([]string, grants)
	each(grants, func(i int) {
		req, err := host.Request(t.Context(), authority.Proposal{Effect: effectFor(i)})
		if ids[i] = req.ID; errors.Join(err, approver.Approve(t.Context(), req.ID, req.Digest)) != nil {
			t.Errorf("grant %d was not made: %v", i, err)
		}
	})

	var wg sync.WaitGroup
	for range 4 {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestProcessesRaceForGrants$")
		child.Env, child.Stdin = append(os.Environ(), "AILENS_RACE_DIR="+dir), strings.NewReader(strings.Join(ids, " "))
		wg.Go(func() {
			if out, err := child.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
	wg.Wait()

	log, err := os.ReadFile(filepath.Join(dir, "effects"))
	must(t, err)
	effects, winners := map[string]bool{}, map[string]int{}
	for line := range strings.Lines(string(log)) {
		args, process, _ := strings.Cut(strings.TrimSpace(line), " ")
		effects[args] = true
		winners[process]++
	}
	if lines := strings.Count(string(log), "\n"); lines != grants || len(effects) != grants {
		t.Errorf("%d effects, %d of them distinct, want %d", lines, len(effects), grants)
	}
	t.Log("effects by process:", winners)

	var export strings.Builder
	_, err = host.Export(t.Context(), &export, "")
	must(t, err)
	report, err := trace.Verify(strings.NewReader(export.String()), trace.VerifyOptions{CheckGrant: approver.Public().Check})
	if refused := strings.Count(export.String(), "already-consumed"); err != nil || report.Granted != grants || refused != 3*grants {
		t.Errorf("%+v with %d refusals: %v", report, refused, err)
	}
}

func race(t *testing.T, dir string) {
	input, _ := io.ReadAll(os.Stdin)
	ids := strings.Fields(string(input))
	host := authority.New(open(t, filepath.Join(dir, "lens.db")), &authority.Options{Approvers: authority.TrustFile(filepath.Join(dir, "trusted"))})
	log, err := os.OpenFile(filepath.Join(dir, "effects"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(t, err)
	defer log.Close()
	each(len(ids), func(i int) {
		job, err := host.Start(t.Context(), ids[i], effectFor(i))
		if err == nil {
			_, err = fmt.Fprintf(log, "%s %d\n", job.Args, os.Getpid())
			_, err = job.Finish(t.Context(), nil, err)
		}
		if err != nil && !errors.Is(err, authority.ErrConsumed) {
			t.Error(err)
		}
	})
}
