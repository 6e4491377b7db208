//go:build unix && !linux

package mcp

import "syscall"

// If the proxy is killed here, the server learns of it when its input closes.
func dieWithParent(*syscall.SysProcAttr) {}
