package browser

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/ailens/ailens/lens/internal/views"
)

const (
	// extensionID follows from the key in the manifest, wherever the folder is.
	extensionID = "lmogbbaebcikheeiacagicblknbkdfjk"
	// ExtensionOrigin is the argument with which a browser starts the host.
	ExtensionOrigin = "chrome-extension://" + extensionID + "/"

	hostName = "dev.ailens.host"
)

//go:embed extension
var extension embed.FS

// A Profile is where one browser looks for hosts.
type Profile struct {
	Browser string
	Dir     string // its user data folder
	key     string // on Windows, its part of the registry
}

// Profiles returns the default places of Chrome, Chromium, Edge and Brave for this user,
// whether or not they are installed.
func Profiles() ([]Profile, error) {
	base, err := os.UserConfigDir()
	if runtime.GOOS == "windows" {
		base, err = os.UserCacheDir() // %LocalAppData%
	}
	return profilesOn(runtime.GOOS, base), err
}

func profilesOn(system, base string) (profiles []Profile) {
	for _, b := range []struct{ name, linux, mac, windows string }{
		{"chrome", "google-chrome", "Google/Chrome", "Google/Chrome"},
		{"chromium", "chromium", "Chromium", "Chromium"},
		{"edge", "microsoft-edge", "Microsoft Edge", "Microsoft/Edge"},
		{"brave", "BraveSoftware/Brave-Browser", "BraveSoftware/Brave-Browser", "BraveSoftware/Brave-Browser"},
	} {
		p := Profile{Browser: b.name, Dir: filepath.Join(base, b.linux)}
		switch system {
		case "darwin":
			p.Dir = filepath.Join(base, b.mac)
		case "windows":
			p.Dir = filepath.Join(base, b.windows, "User Data")
			p.key = `Software\` + strings.ReplaceAll(b.windows, "/", `\`) + `\NativeMessagingHosts\` + hostName
		}
		profiles = append(profiles, p)
	}
	return profiles
}

func (p Profile) manifest() string {
	return filepath.Join(p.Dir, "NativeMessagingHosts", hostName+".json")
}

// A Setup is one installation. Its folder holds the extension, and a script that starts
// the host, since a browser passes it no arguments of ours.
type Setup struct{ Dir string }

// Extension returns the folder to load into the browser.
func (s Setup) Extension() string { return filepath.Join(s.Dir, "extension") }

func (s Setup) launcher() string {
	if runtime.GOOS == "windows" {
		return filepath.Join(s.Dir, "host.bat")
	}
	return filepath.Join(s.Dir, "host.sh")
}

func script(system string, command []string) string {
	var words []string
	if system == "windows" {
		for _, word := range command {
			trailing := len(word) - len(strings.TrimRight(word, `\`)) // which would escape the quote
			words = append(words, `"`+strings.ReplaceAll(word, "%", "%%")+strings.Repeat(`\`, trailing)+`"`)
		}
		return "@echo off\r\nchcp 65001 >nul 2>&1 <nul\r\n" + strings.Join(words, " ") + " %1\r\n"
	}
	for _, word := range command {
		words = append(words, "'"+strings.ReplaceAll(word, "'", `'\''`)+"'")
	}
	return "#!/bin/sh\nexec " + strings.Join(words, " ") + " \"$1\"\n"
}

// extensionFiles returns the extension's files by name. They are all in one folder.
func extensionFiles() map[string][]byte {
	files := map[string][]byte{}
	own, _ := fs.Sub(extension, "extension")
	for _, fsys := range []fs.FS{own, views.FS} {
		entries, _ := fs.ReadDir(fsys, ".") // they are embedded
		for _, entry := range entries {
			files[entry.Name()], _ = fs.ReadFile(fsys, entry.Name())
		}
	}
	return files
}

type hostManifest struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Path        string   `json:"path"`
	Type        string   `json:"type"`
	Origins     []string `json:"allowed_origins"`
}

// An Installation is what [Setup.Install] was asked for.
type Installation struct {
	Command  []string
	Profiles []Profile // of every Install, less those that no longer start this host
}

// A record is an Installation on the disk. It also marks the files beside it as ours.
type record struct {
	Version  int         `json:"v"`
	Command  []string    `json:"command"`
	Profiles [][3]string `json:"profiles"` // browser, folder, registry key
}

func (s Setup) record() string { return filepath.Join(s.Dir, "ailens-install.json") }

// Installed returns the zero Installation if there is none.
func (s Setup) Installed() (in Installation, _ error) {
	text, err := os.ReadFile(s.record())
	if errors.Is(err, fs.ErrNotExist) {
		return in, nil
	} else if err != nil {
		return in, err
	}
	var r record
	if json.Unmarshal(text, &r) != nil || r.Version != 1 || len(r.Command) == 0 {
		return in, fmt.Errorf("%s is damaged, or of a later version: delete its folder and install again", s.record())
	}
	in.Command = r.Command
	for _, p := range r.Profiles {
		if p := (Profile{p[0], p[1], p[2]}); s.startedBy(p) {
			in.Profiles = append(in.Profiles, p)
		}
	}
	return in, nil
}

func (s Setup) startedBy(p Profile) bool {
	m, _ := readManifest(p)
	return m.Path == s.launcher()
}

// claim records an installation, unless another's files are where it would go.
func (s Setup) claim(command []string, profiles []Profile) error {
	before, err := s.Installed()
	if err != nil {
		return err
	}
	for _, path := range []string{s.Extension(), s.launcher()} {
		if _, err := os.Lstat(path); err == nil && before.Command == nil {
			return fmt.Errorf("%s is in the way, and AI Lens did not install it: move it, or use another home", path)
		}
	}
	r := record{Version: 1, Command: command}
	for _, p := range slices.Concat(profiles, before.Profiles) {
		if !slices.ContainsFunc(r.Profiles, func(have [3]string) bool { return have[1] == p.Dir }) {
			r.Profiles = append(r.Profiles, [3]string{p.Browser, p.Dir, p.key})
		}
	}
	text, _ := json.MarshalIndent(r, "", "  ")
	return cmp.Or(os.MkdirAll(s.Dir, 0o700), os.WriteFile(s.record(), text, 0o600))
}

// Install writes the extension, and has browsers start command as its host, with
// [ExtensionOrigin] as one more argument. It replaces an earlier installation, and
// no other files.
func (s Setup) Install(command []string, profiles ...Profile) error {
	unquotable := func(word string) bool { return runtime.GOOS == "windows" && strings.ContainsAny(word, "\"\r\n") }
	if !filepath.IsAbs(s.Dir) || len(command) == 0 || slices.ContainsFunc(command, unquotable) {
		return errors.New("browser: installing needs an absolute folder, and a command that a script can hold")
	}
	if err := s.claim(command, profiles); err != nil {
		return err
	}
	err := cmp.Or(os.RemoveAll(s.Extension()), os.MkdirAll(s.Extension(), 0o700))
	for name, data := range extensionFiles() {
		err = cmp.Or(err, os.WriteFile(filepath.Join(s.Extension(), name), data, 0o600))
	}
	if err = cmp.Or(err, os.WriteFile(s.launcher(), []byte(script(runtime.GOOS, command)), 0o700)); err != nil {
		return err
	}
	manifest, _ := json.MarshalIndent(hostManifest{hostName, "AI Lens", s.launcher(), "stdio", []string{ExtensionOrigin}}, "", "  ")
	for _, p := range profiles {
		if err := cmp.Or(os.MkdirAll(filepath.Dir(p.manifest()), 0o700), os.WriteFile(p.manifest(), manifest, 0o600)); err != nil {
			return err
		}
		if err := register(p); err != nil {
			return err
		}
	}
	return nil
}

// Uninstall takes this installation out of some browsers, and returns those that had
// it. The registration of another installation stays. Once no browser starts the host,
// it also deletes the files that Install wrote.
func (s Setup) Uninstall(profiles ...Profile) (removed []Profile, deleted bool, _ error) {
	for _, p := range profiles {
		if s.startedBy(p) {
			if err := errors.Join(unregister(p), os.Remove(p.manifest())); err != nil {
				return removed, false, err
			}
			removed = append(removed, p)
		}
	}
	in, err := s.Installed()
	if err != nil || in.Command == nil || in.Profiles != nil {
		return removed, false, err
	}
	if err := errors.Join(os.RemoveAll(s.Extension()), os.RemoveAll(s.launcher())); err != nil {
		return removed, false, err
	}
	return removed, true, os.Remove(s.record())
}

func readManifest(p Profile) (m hostManifest, err error) {
	text, err := os.ReadFile(p.manifest())
	if err == nil {
		err = json.Unmarshal(text, &m)
	}
	return m, err
}

// CheckProfile says what keeps a browser from finding this installation.
func (s Setup) CheckProfile(p Profile) error {
	switch m, err := readManifest(p); {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is missing", p.manifest())
	case err != nil:
		return fmt.Errorf("%s: %w", p.manifest(), err)
	case m.Path != s.launcher() || !slices.Contains(m.Origins, ExtensionOrigin):
		return fmt.Errorf("%s is for another installation, at %s", p.manifest(), m.Path)
	}
	return registered(p)
}

// CheckExtension says whether the folder holds this version of the extension.
func (s Setup) CheckExtension() error {
	if _, err := os.Stat(s.Extension()); err != nil {
		return fmt.Errorf("%s is missing", s.Extension())
	}
	for name, data := range extensionFiles() {
		if have, _ := os.ReadFile(filepath.Join(s.Extension(), name)); !bytes.Equal(have, data) {
			return fmt.Errorf("%s is not this version of the extension", s.Extension())
		}
	}
	return nil
}

// CheckHost starts the host as a browser would, and greets it.
func (s Setup) CheckHost(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, s.launcher(), ExtensionOrigin)
	cmd.Stderr = &complaint
	in, err1 := cmd.StdinPipe()
	out, err2 := cmd.StdoutPipe()
	if err := cmp.Or(err1, err2); err != nil {
		return err
	} else if err := cmd.Start(); err != nil {
		return err
	}
	_ = (&peer{out: in}).send(message{Kind: kindCall, ID: 1, Method: "hello"}, greeting{Version: protocolVersion}) // there is then no answer
	m, err := readMessage(out)
	if err = errors.Join(err, in.Close(), cmd.Wait()); err != nil {
		return fmt.Errorf("it does not answer: %s", cmp.Or(strings.TrimSpace(complaint.String()), err.Error()))
	} else if m.Error != nil {
		return m.Error
	}
	return nil
}
