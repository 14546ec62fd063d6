//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// handOverVariable carries the lab to the copy of this program that runs in a namespace or a guest.
const handOverVariable = "GOFABRIC_BENCH_LAB"

func (l *lab) handOver() string {
	encoded, _ := json.Marshal(l) // plain data
	return handOverVariable + "=" + string(encoded)
}

// isolate starts this program again in a network namespace of its own, since C libfabric and UCX would
// otherwise pick a real interface.
func isolate(ctx context.Context, l *lab, args []string) (*exec.Cmd, error) {
	l.Network = "a network namespace with only loopback"
	// Some systems grant a namespace but no rights in it, so try before relying on one.
	if out, err := inNamespace(ctx, l, probeCommand).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w%s", err, lastWords(string(out)))
	}
	cmd := inNamespace(ctx, l, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd, cmd.Start()
}

// probeCommand makes this program bring up loopback, and exit.
const probeCommand = "probe"

func inNamespace(ctx context.Context, l *lab, args ...string) *exec.Cmd {
	cmd := command(ctx, append([]string{"/proc/self/exe"}, args...), l.handOver())
	cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWNET
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return cmd
}

func takeOver(encoded string) (*lab, error) {
	l := new(lab)
	if err := json.Unmarshal([]byte(encoded), l); err != nil {
		return nil, fmt.Errorf("%s: %w", handOverVariable, err)
	}
	return l, raise("lo")
}
