package main

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/trace"
)

// durableComparisons run an allowed call, with its start and its finish synced.
func durableComparisons() (list []comparison) {
	for _, callers := range []int{1, 64} {
		list = append(list, comparison{
			name: fmt.Sprintf("durable call, %d at once", callers), peer: "the usual stack with SQLite", callers: callers,
			setup: setUpDurable,
		})
	}
	return list
}

func setUpDurable(dir string) (ours, theirs side, err error) {
	store, err := sqlite.Open(context.Background(), filepath.Join(dir, "ours.db"))
	if err != nil {
		return nil, nil, err
	}
	ledger, err := newUsualLedger(filepath.Join(dir, "theirs.db"))
	if err != nil {
		return nil, nil, err
	}
	return durableSides(store, ledger.commit)
}

func durableSides(store authority.Store, commit func(usualStep) error) (ours, theirs side, err error) {
	calls := shape{calls: 4096, words: 24, allowed: true}.generate()
	l, err1 := newLens(store)
	usual, err2 := newUsualStack()
	ours = func(i int) (string, error) {
		res, err := l.Act(context.Background(), calls[i%len(calls)])
		return string(res.Output), err
	}
	theirs = func(i int) (string, error) {
		v, err := usual.check(calls[i%len(calls)])
		if err != nil || v.class != "allow" {
			return v.class, err
		}
		return output, runUsual(v, commit)
	}
	return ours, theirs, errors.Join(err1, err2)
}

// usualLedger has one transaction for the start and one for the finish, with
// prepared statements, and writes the same hash-chained events as we do.
type usualLedger struct {
	db                   *sql.DB
	start, finish, event *sql.Stmt
}

func newUsualLedger(path string) (*usualLedger, error) {
	db, err := sql.Open("sqlite", path+"?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	_, err = db.Exec(`CREATE TABLE jobs (id TEXT PRIMARY KEY, digest TEXT, state TEXT);
		CREATE TABLE events (run TEXT, seq INTEGER, line BLOB, PRIMARY KEY (run, seq))`)
	prepare := func(query string) *sql.Stmt {
		stmt, failed := db.Prepare(query)
		err = errors.Join(err, failed)
		return stmt
	}
	l := &usualLedger{
		db, prepare(`INSERT INTO jobs VALUES (?, ?, 'running')`),
		prepare(`UPDATE jobs SET state = 'completed' WHERE id = ? AND digest = ? AND state = 'running'`),
		prepare(`INSERT INTO events VALUES (?, ?, ?)`),
	}
	return l, err
}

func (l *usualLedger) commit(s usualStep) error {
	tx, err := l.db.Begin()
	if err != nil {
		return err
	}
	change := l.finish
	if s.starts {
		change = l.start
	}
	_, err = tx.Stmt(change).Exec(s.id, s.digest)
	for i, line := range s.lines {
		_, failed := tx.Stmt(l.event).Exec(s.id, s.seq+i, line)
		err = errors.Join(err, failed)
	}
	return errors.Join(err, tx.Commit())
}

// A usualStep is a job's start or its finish, with its events from seq on.
type usualStep struct {
	starts     bool
	id, digest string
	seq        int
	lines      [][]byte
}

func runUsual(v usualVerdict, store func(usualStep) error) error {
	id, digest := ulid.Make().String(), hex.EncodeToString(v.digest[:])
	var seq int
	var prev [sha256.Size]byte
	commit := func(drafts ...trace.Draft) error {
		step := usualStep{starts: seq == 0, id: id, digest: digest, seq: seq + 1}
		for _, d := range drafts {
			seq++
			data, _ := json.Marshal(d.Data)
			line, _ := json.Marshal(trace.Event{ID: ulid.Make().String(), Run: id, Seq: seq, Type: d.Type, Time: time.Now(), Data: data, Prev: hex.EncodeToString(prev[:])})
			prev = sha256.Sum256(line)
			step.lines = append(step.lines, line)
		}
		return store(step)
	}
	job := trace.Job{ID: id, Worker: "go", Attempt: 1, Digest: digest}
	err := commit(
		trace.Draft{Type: trace.ProposalReceived, Data: trace.Proposal{Bytes: len(v.canonical), Format: "plain"}},
		trace.Draft{Type: trace.AdmissionPassed, Data: trace.Admission{Tool: v.tool, Definition: digest, Passed: []string{"size", "parse", "tool", "scope", "schema"}}},
		trace.Draft{Type: trace.PolicyDecided, Data: trace.Decision{Class: v.class, Reasons: []string{v.reasons[0].(string)}, Policy: digest, Digest: digest}},
		trace.Draft{Type: trace.RequestOpened, Data: trace.Request{Digest: digest, Tool: v.tool, Expires: time.Now()}},
		trace.Draft{Type: trace.JobLeased, Data: job},
		trace.Draft{Type: trace.JobStarted, Data: job},
	)
	job.Outcome = "completed"
	return errors.Join(err, commit(trace.Draft{Type: trace.JobFinished, Data: job}))
}
