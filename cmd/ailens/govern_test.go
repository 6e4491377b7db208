package main

import (
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ailens/ailens/internal/specimen"
)

// specimens writes images into pics/, and the list that trusts them as root.pem.
func specimens(ts *testscript.TestScript, _ bool, _ []string) {
	ca, photo := specimen.NewAuthority(), specimen.JPEG(16)
	ts.Check(os.MkdirAll(ts.MkAbs("pics/more"), 0o700))
	for name, data := range map[string][]byte{
		"root.pem":      ca.PEM(),
		"other.pem":     specimen.NewAuthority().PEM(),
		"pics/made.jpg": ca.Sign(photo, specimen.Manifest{Source: "trainedAlgorithmicMedia"}).Image,
		"pics/old.JPG": ca.Sign(photo, specimen.Manifest{
			Source: "digitalCapture", Stamper: ca, StampedAt: time.Now().AddDate(-1, 0, 0),
			Certificate: func(c *x509.Certificate) { c.NotAfter = time.Now().AddDate(0, -1, 0) },
		}).Image,
		"pics/more/a duck.png": specimen.PNG(16).WithText("parameters", "Steps: 9, Sampler: Euler, Seed: 1"),
		"pics/plain.jpg":       photo,
		"pics/._plain.jpg":     nil,
		"pics/notes.txt":       nil,
	} {
		ts.Check(os.WriteFile(ts.MkAbs(filepath.FromSlash(name)), data, 0o600))
	}
}

// mirror FOLDER serves a folder on loopback, and sets $MIRROR.
func mirror(ts *testscript.TestScript, _ bool, args []string) {
	server := httptest.NewServer(http.FileServer(http.Dir(ts.MkAbs(args[0]))))
	ts.Defer(server.Close)
	ts.Setenv("MIRROR", server.URL)
}

func TestListsComeOnlyBySecureRoutes(t *testing.T) {
	for address, want := range map[url.URL]bool{
		{Scheme: "https", Host: "lists.invalid"}: true, {Scheme: "http", Host: "[::1]:80"}: true,
		{Scheme: "http", Host: "lists.invalid"}: false, {Scheme: "http", Host: "localhost.invalid"}: false,
	} {
		if secure(&address) != want {
			t.Errorf("%s: want %v", &address, want)
		}
	}
}
