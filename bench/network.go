//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const threadsNetwork = "/proc/thread-self/ns/net"

// inNetwork runs work with this thread in a network namespace, or with nil in a new one. The thread then comes
// back, for if it ended, the processes that it has started would be told that their parent had died.
func inNetwork(namespace *os.File, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadsNetwork)
	if err != nil {
		return err
	}
	defer func() { _ = home.Close() }()
	if namespace == nil {
		err = unix.Unshare(unix.CLONE_NEWNET)
	} else {
		err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
	}
	if err != nil {
		return fmt.Errorf("entering a network namespace: %w", err)
	}
	err = work()
	if homeErr := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); homeErr != nil {
		runtime.LockOSThread() // for good, so that no other goroutine runs in the wrong network
		return errors.Join(err, fmt.Errorf("leaving a network namespace: %w", homeErr))
	}
	return err
}

// configure sets one property of an interface in this thread's network.
func configure(name string, property uint, value func(*unix.Ifreq) error) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer func() { _ = unix.Close(fd) }()
	request, err := unix.NewIfreq(name)
	if err == nil {
		err = value(request)
	}
	if err == nil {
		err = unix.IoctlIfreq(fd, property, request)
	}
	return os.NewSyscallError("configuring "+name, err)
}

func integer(n uint32) func(*unix.Ifreq) error {
	return func(r *unix.Ifreq) error {
		r.SetUint32(n)
		return nil
	}
}

func raise(name string) error {
	return configure(name, unix.SIOCSIFFLAGS, func(r *unix.Ifreq) error {
		r.SetUint16(unix.IFF_UP)
		return nil
	})
}
