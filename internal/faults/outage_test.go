package faults_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/authority/postgres"
	"github.com/ailens/ailens/internal/testenv"
	"github.com/ailens/ailens/internal/testenv/pgtest"
)

func (w world) onPostgres() bool { return strings.HasPrefix(w.Address, "postgres") }

// A fuse blows at the n'th time that it is asked.
type fuse struct{ left atomic.Int32 }

func (f *fuse) blows() bool { return f.left.Add(-1) == 0 }

// inTurn lives one life for each point at which the fuse is asked, with the fuse
// blowing there, and makes the same calls again afterwards.
func (f *fuse) inTurn(t *testing.T, p party) {
	for n := int32(1); ; n++ {
		name := rand.Text()
		f.left.Store(n)
		_ = p.life(t.Context(), name, nil)
		if f.left.Swap(0) > 0 {
			t.Logf("failed each of %d points", n-1)
			return
		}
		_ = p.life(t.Context(), name, nil) // it may meet a lease, or the outcome of the first
	}
}

// Triggers make the database itself refuse each kind of write at each step.
func TestEachWriteFails(t *testing.T) {
	onBoth(t, torn, func(t *testing.T, w world) error {
		driver, trigger := "sqlite", `CREATE TRIGGER t%d BEFORE %s WHEN (SELECT n FROM fault) = %[1]d BEGIN SELECT RAISE(ABORT, 'injected'); END`
		setUp, address := `CREATE TABLE fault (n INTEGER); INSERT INTO fault VALUES (-1);`, w.Address+"?_pragma=busy_timeout(9000)"
		if w.onPostgres() {
			driver, address, trigger = "pgx", w.Address, `CREATE TRIGGER t%d BEFORE %s EXECUTE FUNCTION fail(%[1]d)`
			setUp += `CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
				IF (SELECT n FROM fault) = TG_ARGV[0]::int THEN RAISE 'injected'; END IF; RETURN NULL; END $$`
		}
		db := get(sql.Open(driver, address))
		defer db.Close()
		get(db.Exec(setUp))
		p, failed := w.join(t), 0
		for n, write := range []string{
			"INSERT ON ailens_rows", "UPDATE ON ailens_rows", "INSERT ON ailens_keys", "DELETE ON ailens_keys", "INSERT ON ailens_log",
		} {
			get(db.Exec(fmt.Sprintf(trigger, n, write)))
			for at := range lifeSteps {
				name, step := rand.Text(), 0
				err := p.life(t.Context(), name, func() {
					if step++; step == at+1 {
						get(db.Exec(`UPDATE fault SET n = $1`, n))
					}
				})
				if err != nil {
					if failed++; !strings.Contains(err.Error(), "injected") {
						t.Errorf("%s, at step %d: %v", write, at, err)
					}
				}
				get(db.Exec(`UPDATE fault SET n = -1`))
				must(outage(p.life(t.Context(), name, nil)))
			}
		}
		if t.Logf("%d lives failed", failed); failed == 0 {
			t.Error("no write failed")
		}
		return errorOf(w.audit(t))
	})
}

type failingReader struct {
	authority.Reader
	fuse *fuse
	err  error // nil makes a failed read look like an empty one
}

func (r failingReader) Row(id string) (authority.Row, error) {
	if r.fuse.blows() {
		return authority.Row{}, r.err
	}
	return r.Reader.Row(id)
}

func (r failingReader) Find(key string) ([]string, error) {
	if r.fuse.blows() {
		return nil, r.err
	}
	return r.Reader.Find(key)
}

func (r failingReader) Count(key string) (int, error) {
	if r.fuse.blows() {
		return 0, r.err
	}
	return r.Reader.Count(key)
}

func TestEachReadFails(t *testing.T) {
	onBoth(t, mute, func(t *testing.T, w world) error {
		store, f, failure := get(w.connect()), new(fuse), errors.New("injected")
		defer store.Close()
		if w.Flaw == mute {
			failure = nil
		}
		p := w.party(withReader(store, func(r authority.Reader) authority.Reader { return failingReader{r, f, failure} }), 0)
		defer p.log.Close()
		f.inTurn(t, p)
		must(p.keyed(t.Context(), "redelivered"))
		for n := range int32(3) {
			f.left.Store(n + 1)
			_ = p.keyed(t.Context(), "redelivered")
		}
		return errorOf(w.audit(t))
	})
}

// A cutConn is dropped at some message: before the server gets it, or just after.
type cutConn struct {
	net.Conn
	fuse *fuse
}

func (c cutConn) Write(message []byte) (int, error) {
	if c.fuse.blows() {
		return 0, errors.Join(net.ErrClosed, c.Close())
	}
	n, err := c.Conn.Write(message)
	if c.fuse.blows() {
		_, _ = c.Read(make([]byte, 1)) // the server has acted, and its answer is lost
		_ = c.Close()
	}
	return n, err
}

// Every round trip is cut in turn, the commits among them.
func TestEachConnectionDrop(t *testing.T) {
	t.Parallel()
	withControl(t, torn, on("postgres"), func(t *testing.T, w world) error {
		f, config := new(fuse), get(pgxpool.ParseConfig(w.Address))
		dial := config.ConnConfig.DialFunc
		config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			return cutConn{conn, f}, err
		}
		pool := get(pgxpool.NewWithConfig(t.Context(), config))
		defer pool.Close()
		store := get(postgres.New(t.Context(), pool))
		defer store.Close()
		p := w.party(store, 0)
		defer p.log.Close()
		if w.Flaw == sound {
			f.inTurn(t, p)
			return errorOf(w.audit(t))
		}
		for n := range int32(16) { // far enough to cut the first start from its events
			f.left.Store(n + 1)
			_ = p.keyed(t.Context(), rand.Text())
			f.left.Store(0)
			must(p.keyed(t.Context(), rand.Text())) // which connects again
		}
		return errorOf(w.audit(t))
	})
}

func TestPostgresOutages(t *testing.T) {
	t.Parallel()
	server := pgtest.Use(t, pgtest.Start)
	empty := func(t *testing.T) string { return server.Empty(t) }
	reboot := func(maxBlocks string) { must(cmp.Or(server.Crash(), server.Boot(maxBlocks))) }

	t.Run("crash", func(t *testing.T) {
		withControl(t, hasty, empty, func(t *testing.T, w world) (err error) {
			if w.Flaw == sound {
				return crash(t, w, size(1, 20), func() { reboot("unlimited") })
			}
			for i := 0; i < 10 && err == nil; i++ {
				err = crash(t, w, 1, func() { reboot("unlimited") })
			}
			return err
		})
	})
	t.Run("full disk", func(t *testing.T) {
		withControl(t, hasty, empty, func(t *testing.T, w world) error {
			reboot(fullAt)
			must(w.command(t, "filler").Run())
			reboot("unlimited")
			return afterFilling(t, w)
		})
	})
}

// crash stops the server under load. A caller that was waiting must still be woken.
func crash(t *testing.T, w world, times int, reboot func()) error {
	p := w.join(t)
	w.Flaw = sound
	calm := w.join(t)
	req, woken := get(calm.Request(t.Context(), held(rand.Text()))), make(chan error)
	watching := get(calm.store.Watch(t.Context(), req.ID))
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for ctx.Err() == nil {
				_ = p.life(ctx, rand.Text(), nil)
			}
		})
	}
	go func() { woken <- errorOf(calm.Wait(t.Context(), req.ID)) }()
	for range times {
		must(calm.life(t.Context(), rand.Text(), func() { time.Sleep(10 * time.Millisecond) }))
		reboot()
	}
	stop()
	wg.Wait()
	must(p.store.Update(t.Context(), func(authority.Reader) (authority.Writes, error) { return authority.Writes{}, nil }))
	must(cmp.Or(calm.approve(t.Context(), req), <-woken))
	<-watching
	return errorOf(w.audit(t))
}

// fullAt is where the disk ends: no file may grow past this many blocks of 512 bytes.
const fullAt = "4096"

// fill writes well past that, and returns how often it failed.
func fill(ctx context.Context, p party) (failures int) {
	noise := make([]byte, 64<<10) // which cannot be compressed
	for range 24 {
		if rand.Read(noise); p.life(ctx, hex.EncodeToString(noise), nil) != nil {
			failures++
			_ = p.life(ctx, rand.Text(), nil) // something small may still fit
		}
	}
	return failures
}

func afterFilling(t *testing.T, w world) error {
	w.Flaw = sound
	must(w.join(t).life(t.Context(), "there is room again", nil))
	return errorOf(w.audit(t))
}

func TestFullDiskUnderSQLite(t *testing.T) {
	t.Parallel()
	shell := testenv.Program(t, "sh")
	withControl(t, hasty, on("sqlite"), func(t *testing.T, w world) error {
		must(w.command(t, "filler", shell, "-c", "ulimit -f "+fullAt+` && exec "$0"`).Run())
		return afterFilling(t, w)
	})
}

// One host believes that it is the year 2000, as every synctest bubble does. SQLite
// has only its one machine's clock.
func TestSkewedHost(t *testing.T) {
	t.Parallel()
	withControl(t, hostClock, on("postgres"), func(t *testing.T, w world) error {
		p := w.join(t)
		lapsed := get(p.Request(t.Context(), held("bo")))
		must(p.approver.WithTTL(time.Microsecond).Approve(t.Context(), lapsed.ID, lapsed.Digest))
		var late error
		var made authority.Request
		synctest.Test(t, func(t *testing.T) {
			behind := w.join(t)
			late = behind.perform(behind.Start(t.Context(), lapsed.ID, lapsed.Effect))
			made = get(behind.Request(t.Context(), held("cy")))
			must(behind.life(t.Context(), "di", nil))
		})
		if !errors.Is(late, authority.ErrExpired) {
			return errors.Join(errors.New("an expired grant was not refused as such"), late)
		}
		return cmp.Or(p.approve(t.Context(), made), errorOf(w.audit(t)))
	})
}
