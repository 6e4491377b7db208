//go:build unix

package pgtest

import (
	"os/exec"
	"syscall"
)

func runAs(cmd *exec.Cmd, id uint32) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: id, Gid: id}}
}
