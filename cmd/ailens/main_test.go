package main

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/internal/home"
	"github.com/ailens/ailens/lens/model"
	"github.com/ailens/ailens/lens/model/modeltest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"ailens": main, "server": scriptedServer, "ontty": onTerminal})
}

func TestScripts(t *testing.T) { testscript.Run(t, scripts()) }

func scripts() testscript.Params {
	return testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("AILENS_HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("GORACE", "atexit_sleep_ms=0") // or each of hundreds of runs lingers for a second
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":   exits,
			"capture": capture,
			"propose": propose,
			"start":   start,
			"model":   serveModel,

			"specimens": specimens,
			"mirror":    mirror,
			"private":   private,
			"fifo":      fifo,
		},
	}
}

// exits CODE PROGRAM ARGS... runs a program and checks its exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if failure, ok := ts.Exec(args[1], args[2:]...).(interface{ ExitCode() int }); ok {
		code = failure.ExitCode()
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit status %d, want %s", code, args[0])
	}
}

// capture NAME FILE PATTERN sets a variable to the pattern's first group.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile(args[2]).FindStringSubmatch(ts.ReadFile(args[1]))
	if match == nil {
		ts.Fatalf("no match in %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// private FOLDER checks that only the owner can use a folder and what is in it.
func private(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(filepath.Walk(ts.MkAbs(args[0]), func(name string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			ts.Fatalf("%s has mode %v", name, info.Mode())
		}
		return err
	}))
}

// ontty PROGRAM ARGS... runs a program with its output on the terminal.
func onTerminal() {
	tty, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0)
	if err == nil {
		cmd := exec.Command(os.Args[1], os.Args[2:]...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, tty, os.Stderr
		err = cmd.Run()
	}
	if err != nil {
		log.Fatal(err)
	}
}

// asHost plays a host that shares the script's home.
func asHost(ts *testscript.TestScript, act func(context.Context, *authority.Authority)) {
	h, err := home.Open(ts.Getenv("AILENS_HOME"))
	ts.Check(err)
	store, err := h.OpenStore(context.Background(), ts.Getenv("AILENS_STORE"))
	ts.Check(err)
	defer store.Close()
	act(context.Background(), authority.New(store, &authority.Options{Approvers: h.Trust()}))
}

// propose TOOL FILE makes a request, and sets $ID and $DIGEST.
func propose(ts *testscript.TestScript, _ bool, args []string) {
	arguments, err := os.ReadFile(ts.MkAbs(args[1]))
	ts.Check(err)
	asHost(ts, func(ctx context.Context, host *authority.Authority) {
		req, err := host.Request(ctx, authority.Proposal{
			Effect:  authority.Effect{Tool: args[0], Args: arguments, Actor: "agent"},
			Details: authority.Details{Reasons: []string{"a reason\nover two lines"}},
		})
		ts.Check(err)
		ts.Setenv("ID", req.ID)
		ts.Setenv("DIGEST", req.Digest)
	})
}

// start [silent] runs request $ID, and prints "ran" or the refusal.
func start(ts *testscript.TestScript, _ bool, args []string) {
	var failure error
	if len(args) > 0 {
		failure = authority.ErrOutcomeUnknown
	}
	asHost(ts, func(ctx context.Context, host *authority.Authority) {
		req, err := host.Get(ctx, ts.Getenv("ID"))
		if err != nil {
			req.ID, req.Tool = ts.Getenv("ID"), "any"
		}
		said := "ran"
		if job, err := host.Start(ctx, req.ID, req.Effect); err != nil {
			said = err.Error()
		} else {
			_, err = job.Finish(ctx, nil, failure)
			ts.Check(err)
		}
		_, err = ts.Stdout().Write([]byte(said))
		ts.Check(err)
	})
}

// model ANSWER... starts a scripted model's server, and sets $MODEL. It cuts the stream
// off after an answer that ends in "CUT", and stalls after "STALL".
func serveModel(ts *testscript.TestScript, _ bool, answers []string) {
	script, over := modeltest.Says(answers...), make(chan bool)
	says := script.Answer
	script.Answer = func(job model.Job) (string, error) {
		answer, _ := says(job)
		if answer == "STALL" {
			<-over
		}
		if answer, cut := strings.CutSuffix(answer, "CUT"); cut {
			return answer, io.ErrUnexpectedEOF
		}
		return answer, nil
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answers[0] == "ERROR" {
			http.Error(w, `{"error": {"message": "no `+r.Header.Get("Authorization")+` here"}}`, http.StatusInternalServerError)
			return
		}
		script.ServeHTTP(w, r)
	}))
	ts.Defer(func() { close(over); server.Close() })
	ts.Setenv("MODEL", server.URL)
}
