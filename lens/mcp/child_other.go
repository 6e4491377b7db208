//go:build !unix

package mcp

import "os/exec"

// If the proxy is killed here, the server learns of it when its input closes.
func startTied(cmd *exec.Cmd) (untie func(), err error) { return func() {}, cmd.Start() }

func terminate(cmd *exec.Cmd) { kill(cmd) }
func kill(cmd *exec.Cmd)      { _ = cmd.Process.Kill() }
