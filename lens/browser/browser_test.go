package browser

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ailens/ailens/authority/sqlite"
	"github.com/ailens/ailens/lens"
)

func TestManifest(t *testing.T) {
	files := extensionFiles()
	var members map[string]json.RawMessage
	var manifest struct {
		Key         []byte
		Permissions []string
	}
	if json.Unmarshal(files["manifest.json"], &members) != nil || json.Unmarshal(files["manifest.json"], &manifest) != nil {
		t.Fatal("the manifest is not JSON")
	}
	for _, name := range []string{"host_permissions", "content_scripts", "web_accessible_resources", "externally_connectable"} {
		if members[name] != nil {
			t.Errorf("the manifest has %s", name)
		}
	}
	if !slices.Equal(manifest.Permissions, []string{"debugger", "nativeMessaging", "scripting", "sidePanel", "storage"}) {
		t.Errorf("docs/browser.md does not explain %q", manifest.Permissions)
	}
	var id []byte
	for _, b := range new(sha256.Sum256(manifest.Key))[:16] {
		id = append(id, 'a'+b>>4, 'a'+b&15)
	}
	if string(id) != extensionID {
		t.Errorf("the key gives the id %s", id)
	}
	if !strings.Contains(string(files["port.js"]), fmt.Sprintf("PROTOCOL = %d;", protocolVersion)) {
		t.Error("the extension speaks another protocol")
	}
}

func TestGreetingAndOthersRequests(t *testing.T) {
	store, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "lens.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	other, _ := lens.New(lens.Config{Store: store})
	_ = other.Add(other.PromptTool())
	theirs, _ := other.Call(t.Context(), "prompt", []byte(`{"text": "hello"}`))
	if theirs.Status != lens.AwaitingApproval {
		t.Fatal(theirs)
	}

	hostIn, toHost := io.Pipe()
	fromHost, hostOut := io.Pipe()
	ended := make(chan error)
	go func() { ended <- Serve(t.Context(), hostIn, hostOut, Config{Store: store}) }()
	for _, c := range [][3]string{
		{"trace.clear", `{}`, "has not been greeted"},
		{"hello", `{"version": 99}`, "protocol 99"},
		{"trace.clear", `{}`, "has not been greeted"},
		{"hello", `{"version": 1}`, ""},
		{"trace.clear", `{}`, ""},
		{"trace.clear", `{"tab": "one"}`, "parameters"},
		{"answer", `{"approve": true, "request": "` + theirs.Request + `", "digest": "` + theirs.Digest + `"}`, "unknown-request"},
		{"probe", `{"step": "prompt", "text": "` + strings.Repeat("é", 2001) + `"}`, "over the limit of 2000"},
	} {
		_ = writeMessage(toHost, message{Kind: kindCall, ID: 1, Method: c[0], Value: []byte(c[1])})
		m, err := readMessage(fromHost)
		if err != nil || (m.Error == nil) != (c[2] == "") || m.Error != nil && !strings.Contains(m.Error.Message, c[2]) {
			t.Errorf("%s %.80s: %v, %v; want %q", c[0], c[1], m.Error, err, c[2])
		}
	}
	_ = writeFrame(toHost, []byte("{"))
	if err := <-ended; err == nil {
		t.Error("a broken frame did not end the host")
	}
}

func TestOtherSystems(t *testing.T) {
	if got := filepath.ToSlash(profilesOn("darwin", "/S")[2].manifest()); got != "/S/Microsoft Edge/NativeMessagingHosts/dev.ailens.host.json" {
		t.Error(got)
	}
	if got := profilesOn("windows", "L")[0].key; got != `Software\Google\Chrome\NativeMessagingHosts\dev.ailens.host` {
		t.Error(got)
	}
	if got := script("windows", []string{`C:\a & b\ailens.exe`, `--home=D:\100%\`}); !strings.HasSuffix(got, `"C:\a & b\ailens.exe" "--home=D:\100%%\\" %1`+"\r\n") {
		t.Error(got)
	}
}
