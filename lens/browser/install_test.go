package browser_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

func TestInstallAndDoctor(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it would register the host with this user's own browsers")
	}
	dir := t.TempDir()
	ailens := func(code int, args ...string) string {
		t.Helper()
		cmd := exec.Command(program(t), append(args, "--home", "my $home's")...)
		cmd.Dir, cmd.Env = dir, []string{"XDG_CONFIG_HOME=" + dir}
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != code {
			t.Fatalf("ailens %q: %v\n%s", args, cmd.ProcessState, out)
		}
		return string(out)
	}
	contains(t, ailens(2, "browser", "install"), "no profile")
	contains(t, ailens(2, "browser", "install", "--browser", "firefox"), "--browser takes")
	for _, name := range []string{"google-chrome", "BraveSoftware/Brave-Browser"} {
		check(t, os.MkdirAll(filepath.Join(dir, name), 0o700))
	}
	contains(t, ailens(1, "doctor"), "missing  extension", "missing  host", "missing  brave", "ailens browser install")
	contains(t, ailens(2, "browser", "install", "--policy", "mine.rego"), "mine.rego")
	for _, store := range []string{"postgres://ada:hunter2@127.0.0.1:1/db", "postgres://127.0.0.1:1/db?password=hunter2"} {
		contains(t, ailens(2, "browser", "install", "--store", store), "holds a password")
	}

	check(t, os.WriteFile(filepath.Join(dir, "mine.rego"), []byte("package lens.act\n\ndeny := true\n"), 0o600))
	contains(t, ailens(0, "browser", "install", "--policy", "mine.rego"), "chrome", "brave", "Load unpacked")
	lacks(t, ailens(0, "doctor"), "missing", "edge")
	check(t, os.Remove(filepath.Join(dir, "mine.rego")))
	contains(t, ailens(1, "doctor"), "missing  host", "mine.rego")
	contains(t, ailens(2, "browser", "install"), "Keeping --policy", "mine.rego")
	ailens(0, "browser", "install", "--policy=")
	installed := filepath.Join(dir, "my $home's", "browser", "extension", "worker.js")
	check(t, os.WriteFile(installed, nil, 0o600))
	contains(t, ailens(1, "doctor"), "not this version")

	ailens(0, "browser", "uninstall", "--browser", "brave")
	must(os.Stat(installed)) // Chrome still needs it
	ailens(0, "browser", "uninstall")
	for _, pattern := range []string{"*/NativeMessagingHosts/*", "*/*/NativeMessagingHosts/*", "*/browser/*"} {
		if left := must(filepath.Glob(filepath.Join(dir, pattern))); left != nil {
			t.Errorf("%q is left", left)
		}
	}
	must(os.Stat(filepath.Join(dir, "my $home's", "lens.db")))

	t.Log("the host gets every flag, from any folder and after an upgrade")
	own := filepath.Join(dir, "my $home's", "browser")
	ailens(0, "browser", "install", "--user-data-dir", "one", "--store", "sqlite:other.db", "--model", "http://127.0.0.1:1", "--model-boundary", "remote")
	ailens(0, "browser", "install", "--user-data-dir", "two")
	contains(t, string(must(os.ReadFile(filepath.Join(own, "host.sh")))), "--store="+filepath.Join(dir, "other.db"), "--model-boundary=remote")

	t.Log("one custom profile outlasts another")
	ailens(0, "browser", "uninstall", "--user-data-dir", "two")
	contains(t, ailens(0, "doctor"), "ok       custom")
	contains(t, ailens(0, "browser", "uninstall"), filepath.Join(dir, "one"), "Deleted")

	t.Log("a folder of the same name is not ours")
	check(t, os.MkdirAll(filepath.Dir(installed), 0o700))
	check(t, os.WriteFile(installed, []byte("my work"), 0o600))
	contains(t, ailens(2, "browser", "install"), "is in the way")
	contains(t, ailens(0, "browser", "uninstall"), "nothing was removed")
	contains(t, string(must(os.ReadFile(installed))), "my work")
}
