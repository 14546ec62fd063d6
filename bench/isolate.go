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

// handOverVariable carries the lab to the copy of this program that runs in the namespace.
const handOverVariable = "GOFABRIC_BENCH_LAB"

// isolate starts this program again in a network namespace of its own, since C libfabric and UCX would
// otherwise pick a real interface.
func isolate(ctx context.Context, l *lab, args []string) (*exec.Cmd, error) {
	encoded, err := json.Marshal(l)
	if err != nil {
		return nil, err
	}
	// Some systems grant a namespace but no rights in it, so try before relying on one.
	if out, err := inNamespace(ctx, string(encoded), probeCommand).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w%s", err, lastWords(string(out)))
	}
	cmd := inNamespace(ctx, string(encoded), args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd, cmd.Start()
}

// probeCommand makes this program bring up loopback, and exit.
const probeCommand = "probe"

func inNamespace(ctx context.Context, lab string, args ...string) *exec.Cmd {
	cmd := command(ctx, append([]string{"/proc/self/exe"}, args...), handOverVariable+"="+lab)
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
	l.Network = "a network namespace with only loopback"
	return l, raiseLoopback()
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return os.NewSyscallError("bring up lo", unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request))
}
