//go:build unix

package paths_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ailens/ailens/lens/internal/paths"
)

func TestCall(t *testing.T) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	t.Setenv("HOME", root)
	t.Chdir(root)
	for _, dir := range []string{"proj/src", "notes/deep", "conf/ailens", "proj/café"} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range map[string]string{
		"proj/out": "../notes/deep", "proj/dangling": root + "/notes/new", "proj/loop": "loop", "proj/keys": "../conf/ailens",
	} {
		if err := os.Symlink(target, link); err != nil {
			t.Fatal(err)
		}
	}
	one, two := paths.NewScreen([]string{"proj"}, []string{"conf/ailens"}), paths.NewScreen([]string{"proj"}, []string{"conf/ailens"})
	two.AddBases("file://" + root + "/conf")

	for _, c := range []struct {
		screen           *paths.Screen
		tool, args, want string // @ is the root
	}{
		{one, "write", `{"path":"@/proj/../notes/a","content":"/etc/passwd"}`, "@/notes/a"},
		{one, "write", `{"path":"@/proj/out/a"}`, "@/notes/deep/a"},
		{one, "write", `{"path":"@/proj/dangling"}`, "@/notes/new"},
		{one, "write", `{"outputFile":"~/notes/a","uri":"file://@/notes/b%20c"}`, "@/notes/a @/notes/b c"},
		{one, "read", `{"paths":["src/a","@//notes/./b/"],"edits":[{"file_name_hint":"@/x"}]}`, "@/notes/b @/proj/src/a @/x"},
		{one, "read", `{"path":"@/proj/cafe\u0301/a"}`, "@/proj/café/a"},
		{one, "fetch", `{"source":"https://a.test/x","name":"notes"}`, ""},

		{two, "read", `{"path":"a"}`, "@/conf/a @/proj/a ask"},
		{one, "read", `{"path":"@/proj/out/../a"}`, "@/notes/a @/proj/a ask"},
		{one, "read", `{"path":"@/proj/loop"}`, "ask"},
		{one, "read", `{"path":"~other/a"}`, "ask"},
		{one, "read", `{"path":"@/a\u0000b"}`, "ask"},
		{one, "read", `{"path":" @/notes/a"}`, "@/notes/a ask"},

		{one, "read", `{"path":"@/conf/ailens/approver.key"}`, "@/conf/ailens/approver.key deny"},
		{one, "read", `{"path":"keys/trusted"}`, "@/conf/ailens/trusted deny"},
		{one, "read", `{"path":"@/CONF/Ailens/x"}`, "@/CONF/Ailens/x deny"},
		{two, "read", `{"path":"ailens/x"}`, "@/conf/ailens/x @/proj/ailens/x ask deny"},
		{one, "run", `{"command":"cat <\"$HOME/conf/ailens/approver.key\""}`, "deny"},
		{one, "read", `{"path":"http://../../conf/ailens/k"}`, "@/conf/ailens/k ask deny"},
		{one, "read", `{"path":"https://../.env"}`, "@/proj/.env ask"},
		{one, "write", `{"path":"file:/x#/../../../conf/ailens/k"}`, "@/conf/ailens/k ask deny"},
		{one, "read", `{"path":"~x/../keys/k"}`, "@/conf/ailens/k ask deny"},
		{one, "read", `{"path":"` + strings.Repeat("./", 2100) + `keys/k"}`, "@/conf/ailens/k ask deny"},
		{one, "read", `{"target":"keys/k"}`, "deny"},
		{one, "read", `{"file_name":"src/a"}`, "@/proj/src/a"},
		{one, "run", `{"sep":"/","host":"b.test","code":"x = 2 * 3"}`, ""},
		{one, "read", `{"path":"@/conf/ailens2"}`, "@/conf/ailens2"},
		{one, "list_directory", `{"path":"@/conf"}`, "@/conf"},
		{one, "grep", `{"path":"@/conf"}`, "@/conf ask"},
		{one, "moveFile", `{"source":"@/conf","destination":"@/x"}`, "@/conf @/x deny"},
	} {
		var args any
		if err := json.Unmarshal([]byte(strings.ReplaceAll(c.args, "@", root)), &args); err != nil {
			t.Fatal(err)
		}
		found := c.screen.Call(c.tool, args)
		words := found.Paths
		if found.Ask != "" {
			words = append(words, "ask")
		}
		if found.Deny != "" {
			words = append(words, "deny")
		}
		if got := strings.ReplaceAll(strings.Join(words, " "), root, "@"); got != c.want {
			t.Errorf("%s %s: got %q, want %q", c.tool, c.args, got, c.want)
		}
	}
}

func TestAProtectedLinkIsFollowedAfterItMoves(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		screen := paths.NewScreen([]string{"."}, []string{"policy"})
		denied := func(path string) bool { return screen.Call("write", map[string]any{"path": path}).Deny != "" }
		for _, c := range []struct{ target, other string }{{"v1", "v2"}, {"v2", "v1"}} {
			if err := errors.Join(os.RemoveAll("policy"), os.Symlink(c.target, "policy")); err != nil {
				t.Fatal(err)
			}
			time.Sleep(11 * time.Millisecond)
			if !denied(c.target+"/a.rego") || denied(c.other+"/a.rego") {
				t.Errorf("the link leads to %s, and that folder alone should be guarded", c.target)
			}
		}
	})
}
