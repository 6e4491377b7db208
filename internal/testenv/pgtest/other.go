//go:build !unix

package pgtest

import "os/exec"

func runAs(*exec.Cmd, uint32) {} // there is no root
