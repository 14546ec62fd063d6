//go:build linux

package cma

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Peer is another process's memory.
type Peer struct {
	pid   int
	pass  Pass
	tasks string // its threads' folder in /proc, if that can be seen
}

// Attach tries a copy, since nothing else shows whether the system allows one. The pid is 0 for a process
// that this pid namespace cannot see.
func Attach(pid int, pass Pass) (*Peer, error) {
	switch {
	case pass == Pass{}:
		return nil, errors.New("the peer does not offer it")
	case pid <= 0:
		return nil, errors.New("the peer is in another pid namespace")
	}
	p := &Peer{pid: pid, pass: pass}
	if err := p.Read(nil, nil, pass.Addr); err != nil {
		return nil, err
	}
	tasks := fmt.Sprintf("/proc/%d/task/", pid)
	self, _ := os.Readlink("/proc/self") // this /proc may count in another pid namespace
	if _, err := os.ReadFile(fmt.Sprint(tasks, pid, "/stat")); err == nil && self == fmt.Sprint(os.Getpid()) {
		p.tasks = tasks
	}
	return p, nil
}

// Read fills first and then second from addr on.
func (p *Peer) Read(first, second []byte, addr uint64) error {
	return p.copy(unix.SYS_PROCESS_VM_READV, ^p.pass.Nonce, first, second, addr)
}

// Write copies src to addr.
func (p *Peer) Write(addr uint64, src []byte) error {
	return p.copy(unix.SYS_PROCESS_VM_WRITEV, p.pass.Nonce, src, nil, addr)
}

var errGone = errors.New("the memory is not the peer's any more")

func (p *Peer) copy(call uintptr, nonce uint64, first, second []byte, addr uint64) error {
	const nonceLen = 8
	local := [...]unix.Iovec{{Base: (*byte)(unsafe.Pointer(&nonce))}, {Base: unsafe.SliceData(first)}, {Base: unsafe.SliceData(second)}}
	local[0].SetLen(nonceLen)
	local[1].SetLen(len(first))
	local[2].SetLen(len(second))
	remote := [...]unix.RemoteIovec{{Base: uintptr(p.pass.Addr), Len: nonceLen}, {Base: uintptr(addr), Len: len(first) + len(second)}}
	n, _, errno := unix.RawSyscall6(call, uintptr(p.pid), uintptr(unsafe.Pointer(&local)), uintptr(len(local)),
		uintptr(unsafe.Pointer(&remote)), uintptr(len(remote)), 0)
	switch {
	case errno != 0:
		return errno
	case int(n) != nonceLen+remote[1].Len || nonce != p.pass.Nonce:
		return errGone
	}
	return nil
}

// Visible reports whether Halted can ever be true.
func (p *Peer) Visible() bool { return p.tasks != "" }

// Halted reports whether every thread is seen to be stopped, frozen, asleep or dead, and so not in the middle of a
// copy. It is false in any doubt.
func (p *Peer) Halted() bool {
	threads, err := os.ReadDir(p.tasks)
	for _, thread := range threads {
		stat, _ := os.ReadFile(p.tasks + thread.Name() + "/stat")
		state := stat[bytes.LastIndexByte(stat, ')')+1:]
		if len(state) < 2 || state[1] == 'R' {
			return false
		} else if state[1] == 'D' { // as in a page fault, but also in the freezer of cgroup v1
			if where, _ := os.ReadFile(p.tasks + thread.Name() + "/wchan"); !bytes.Contains(where, []byte("refrigerator")) {
				return false
			}
		}
	}
	return err == nil && p.Visible() || errors.Is(unix.Kill(p.pid, 0), unix.ESRCH)
}
