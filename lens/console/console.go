// Package console is the web page on which a person answers requests and reads the trace.
//
// Its data is served only to a caller who has the secret, under an expected Host, from
// the page's own origin. The secret travels in a link's fragment and then in a header,
// never in a cookie, which every port of a host would share. The package holds no key:
// it answers through the host's [Approver], and without one it changes nothing.
package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/ailens/ailens/authority"
	"github.com/ailens/ailens/lens"
	"github.com/ailens/ailens/lens/internal/views"
	"github.com/ailens/ailens/trace"
)

//go:embed assets
var assets embed.FS

// An Approver answers requests in a person's name, as an issuer.Issuer does. The
// context is that of the HTTP request, so a host's middleware can say who that is.
type Approver interface {
	Approve(ctx context.Context, id, digest string) error
	Reject(ctx context.Context, id, reason string) error
	Revoke(ctx context.Context, id string) error
	// Resolve records what really became of a job whose outcome is unknown.
	Resolve(ctx context.Context, id string, outcome authority.State, note string) error
}

// An Editor admits and decides edits, as the [lens.Lens] that runs the requests does.
type Editor interface {
	CanEdit(ctx context.Context, req authority.Request) bool
	Edit(ctx context.Context, id string, args json.RawMessage) (lens.Result, error)
}

// Config says what a [Console] shows, and what it may do.
type Config struct {
	Store authority.Store
	// Approver answers requests. Without one the console is read-only.
	Approver Approver
	// Editor, together with an Approver, puts Edit on the requests that it can edit.
	Editor Editor
	// Approvers are the trusted keys, against which a run's approvals are verified. Without
	// them, a run is at best consistent.
	Approvers authority.Trust
	// Secret admits whoever has it, and must be 20 characters or more. Empty means a
	// new random one; replicas behind one address must share theirs.
	Secret string
	// Hosts are the names, without ports, under which the console may be reached.
	// Nil means those of the loopback.
	Hosts []string
}

// A Console serves the page and its data. It uses only relative addresses, so it can
// be mounted under any path that ends in a slash, with [http.StripPrefix].
type Console struct {
	cfg       Config
	authority *authority.Authority
	mux       *http.ServeMux
}

// New returns a Console.
func New(cfg Config) (*Console, error) {
	cfg.Secret = cmp.Or(cfg.Secret, rand.Text())
	switch {
	case cfg.Store == nil:
		return nil, errors.New("console: Config.Store is missing")
	case len(cfg.Secret) < minSecretChars:
		return nil, fmt.Errorf("console: Config.Secret must be %d characters or more", minSecretChars)
	}
	if cfg.Hosts = slices.Clone(cfg.Hosts); cfg.Hosts == nil {
		cfg.Hosts = []string{"localhost", "127.0.0.1", "::1"}
	}
	if cfg.Approvers == nil {
		cfg.Approvers = authority.Approvers(nil)
	}
	c := &Console{cfg: cfg, authority: authority.New(cfg.Store, nil), mux: http.NewServeMux()}
	c.mux.HandleFunc("GET /{$}", serveAsset)
	c.mux.HandleFunc("GET /{asset}", serveAsset)
	for pattern, handler := range map[string]endpoint{
		"POST /api/inbox":                 answering(c.inbox),
		"POST /api/requests/{id}/{reply}": answering(c.reply),
		"GET /api/runs":                   answering(c.runs),
		"GET /api/runs/{id}":              answering(c.run),
		"POST /api/open":                  answering(c.open),
		"GET /api/export":                 c.export,
	} {
		c.mux.Handle(pattern, c.guard(handler))
	}
	return c, nil
}

// Link returns the address that lets a person in, given the one at which the console
// is mounted, such as "http://localhost:8080/lens/".
func (c *Console) Link(base string) string {
	return strings.TrimSuffix(base, "/") + "/#secret=" + url.QueryEscape(c.cfg.Secret)
}

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// ServeHTTP implements [http.Handler].
func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range map[string]string{
		"Content-Security-Policy":      contentPolicy,
		"X-Frame-Options":              "DENY",
		"X-Content-Type-Options":       "nosniff",
		"Cross-Origin-Opener-Policy":   "same-origin",
		"Cross-Origin-Resource-Policy": "same-origin",
		"Referrer-Policy":              "same-origin",
		"Cache-Control":                "no-store",
	} {
		w.Header().Set(name, value)
	}
	// Another name that resolves to this address would be another site's origin.
	host := (&url.URL{Host: r.Host}).Hostname()
	if !slices.ContainsFunc(c.cfg.Hosts, func(name string) bool { return strings.EqualFold(name, host) }) {
		fail(w, failure{http.StatusForbidden, fmt.Sprintf("the console is not served under the name %.100q", host)})
		return
	}
	if !strings.HasPrefix(r.URL.Path, "/") { // the host stripped the slash with its prefix
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = "/"+r.URL.Path, ""
	}
	c.mux.ServeHTTP(w, r)
}

// serveAsset needs no secret: the files hold no data, and the page must load to read it.
func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := cmp.Or(r.PathValue("asset"), "index.html")
	data, err := asset(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	// Not mime.TypeByExtension: Windows may call a script plain text, which a browser will not run.
	kinds := map[string]string{"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
	_, extension, _ := strings.Cut(name, ".")
	w.Header().Set("Content-Type", cmp.Or(kinds[extension], "text/plain")+"; charset=utf-8")
	_, _ = w.Write(data)
}

func asset(name string) ([]byte, error) {
	if shared, err := fs.ReadFile(views.FS, name); err == nil {
		return shared, nil
	}
	return fs.ReadFile(assets, "assets/"+name)
}

// An endpoint has written nothing if it returns an error.
type endpoint func(http.ResponseWriter, *http.Request) error

// answering makes an endpoint that answers in JSON.
func answering[T any](answer func(*http.Request) (T, error)) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		value, err := answer(r)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(value)
	}
}

func (c *Console) guard(next endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		given, _ := url.QueryUnescape(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		var err error
		switch {
		case foreign(r):
			err = failure{http.StatusForbidden, "the request comes from another origin"}
		case subtle.ConstantTimeCompare([]byte(given), []byte(c.cfg.Secret)) != 1:
			w.Header().Set("WWW-Authenticate", "Bearer")
			err = failure{http.StatusUnauthorized, "the secret is missing or wrong"}
		default:
			r.Body = http.MaxBytesReader(w, r.Body, maxTraceBytes+1)
			err = next(w, r)
		}
		if err != nil {
			fail(w, err)
		}
	}
}

// foreign is stricter than [http.CrossOriginProtection], which lets any origin read.
func foreign(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" {
		return true
	}
	origin := r.Header.Get("Origin")
	return origin != "" && !strings.EqualFold(origin, "http://"+r.Host) && !strings.EqualFold(origin, "https://"+r.Host)
}

// A failure is an error with its own status.
type failure struct {
	status  int
	message string
}

func (f failure) Error() string { return f.message }

func fail(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	if f, ok := errors.AsType[failure](err); ok {
		status = f.status
	}
	switch {
	case errors.Is(err, authority.ErrUnknownRequest):
		status = http.StatusNotFound
	case errors.Is(err, authority.ErrRefused):
		status = http.StatusConflict
	case errors.Is(err, trace.ErrInvalid):
		status = http.StatusUnprocessableEntity
	}
	http.Error(w, err.Error(), status)
}

func decode[T any](r *http.Request) (body T, err error) {
	if err = json.NewDecoder(r.Body).Decode(&body); err != nil {
		err = failure{http.StatusBadRequest, "the request's body: " + err.Error()}
	}
	return body, err
}
