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

	// These are for one copy at a time.
	nonce  uint64
	local  []unix.Iovec
	remote []unix.RemoteIovec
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
	if err := p.Read(nil, nil, 0); err != nil {
		return nil, err
	}
	tasks := fmt.Sprintf("/proc/%d/task/", pid)
	self, _ := os.Readlink("/proc/self") // this /proc may count in another pid namespace
	if _, err := os.ReadFile(fmt.Sprint(tasks, pid, "/stat")); err == nil && self == fmt.Sprint(os.Getpid()) {
		p.tasks = tasks
	}
	return p, nil
}

// Extent is a range of the peer's memory.
type Extent struct{ Addr, Len uint64 }

// ExtentOf returns where b is, for a peer. The caller keeps b reachable, and on the heap.
func ExtentOf(b []byte) Extent { return Extent{Address(b), uint64(len(b))} }

// CanOpenFiles reports whether this process may open another's descriptors through /proc, which Yama does not forbid.
func CanOpenFiles(pid int) bool {
	_, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)) // which takes the same right
	return err == nil
}

// Read fills the parts from the extents, after skip bytes of those.
func (p *Peer) Read(parts [][]byte, from []Extent, skip uint64) error {
	p.nonce = ^p.pass.Nonce
	return p.copy(unix.SYS_PROCESS_VM_READV, parts, from, skip)
}

// Write copies the parts to the extents.
func (p *Peer) Write(to []Extent, parts [][]byte) error {
	p.nonce = p.pass.Nonce
	return p.copy(unix.SYS_PROCESS_VM_WRITEV, parts, to, 0)
}

var errGone = errors.New("the memory is not the peer's any more")

func (p *Peer) copy(call uintptr, parts [][]byte, extents []Extent, skip uint64) error {
	const nonceLen = 8
	p.local = append(p.local[:0], unix.Iovec{Base: (*byte)(unsafe.Pointer(&p.nonce)), Len: nonceLen})
	p.remote = append(p.remote[:0], unix.RemoteIovec{Base: uintptr(p.pass.Addr), Len: nonceLen})
	total := nonceLen
	for i, part := range parts {
		p.local = append(p.local, unix.Iovec{Base: unsafe.SliceData(part)})
		p.local[i+1].SetLen(len(part))
		total += len(part)
	}
	for i, left := 0, uint64(total-nonceLen); i < len(extents) && left > 0; i++ {
		e := extents[i]
		if n := min(e.Len-min(e.Len, skip), left); n > 0 {
			p.remote, left = append(p.remote, unix.RemoteIovec{Base: uintptr(e.Addr + skip), Len: int(n)}), left-n
		}
		skip -= min(e.Len, skip)
	}
	n, _, errno := unix.RawSyscall6(call, uintptr(p.pid), uintptr(unsafe.Pointer(&p.local[0])), uintptr(len(p.local)),
		uintptr(unsafe.Pointer(&p.remote[0])), uintptr(len(p.remote)), 0)
	switch clear(p.local); {
	case errno != 0:
		return errno
	case int(n) != total || p.nonce != p.pass.Nonce:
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
