//go:build !unix

package mcp

import "os/exec"

// If the proxy is killed here, the server learns of it when its input closes.
func tieToParent(*exec.Cmd) {}

func terminate(cmd *exec.Cmd) { kill(cmd) }
func kill(cmd *exec.Cmd)      { _ = cmd.Process.Kill() }
