//go:build unix

package mcp

import (
	"os/exec"
	"strconv"
	"syscall"
)

// startTied starts a server in a process group, since launchers such as npx do not
// pass signals on. A watchdog ends the group if the proxy is killed: it reads from a
// pipe that only the proxy holds. Untie ends the watchdog.
func startTied(cmd *exec.Cmd) (untie func(), err error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setpgid = true
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	watchdog := exec.Command("/bin/sh", "-c", `read -r _; kill -s KILL -- "-$0"`, strconv.Itoa(cmd.Process.Pid))
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := watchdog.StdinPipe(); err != nil || watchdog.Start() != nil {
		return func() {}, nil //nolint:nilerr // with no shell, the server still sees its input close
	}
	return func() { _, _ = watchdog.Process.Kill(), watchdog.Wait() }, nil
}

func terminate(cmd *exec.Cmd) { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
func kill(cmd *exec.Cmd)      { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
