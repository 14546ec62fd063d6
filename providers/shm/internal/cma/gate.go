//go:build linux

// Package cma copies between the memories of two processes, by cross-memory attach.
//
// A process id is a poor name for a peer: it means nothing across pid namespaces, it is reused, and it
// cannot be taken back from a peer that was stopped just before its call. So every copy first passes a
// gate: a page at a random address in the other process, named by the first element of the same system
// call. The kernel stops at the first element that fails. Where the gate is not mapped, because the id now
// names another process or because its owner has closed it, nothing is copied.
package cma

import (
	"errors"
	"math/rand/v2"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Pass is what a peer needs to get through a gate. The zero value passes none.
type Pass struct{ Addr, Nonce uint64 }

// Gate admits one peer to this process's memory. A nil one admits nobody.
type Gate struct {
	page unsafe.Pointer
	pass Pass
}

// addresses hands out each address once, so that no gate opens again. They are close, to share page
// tables, but apart, so that shutting one never has to split a mapping, which can fail.
var addresses struct {
	sync.Mutex
	next uint64
}

// OpenGate returns a new gate.
func OpenGate() (*Gate, error) {
	addresses.Lock()
	defer addresses.Unlock()
	size := uintptr(os.Getpagesize())
	for _, bits := range []int{46, 46, 46, 37, 37, 30, 30} { // address spaces come in several sizes
		if addresses.next == 0 {
			addresses.next = (1<<bits + rand.Uint64N(1<<(bits-2))) &^ uint64(size-1)
		}
		want := addresses.next
		page, err := unix.MmapPtr(-1, 0, unsafe.Add(nil, uintptr(want)), size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
		if err != nil {
			return nil, os.NewSyscallError("mmap", err)
		}
		if uint64(uintptr(page)) == want {
			addresses.next += 2 * uint64(size)
			g := &Gate{page: page, pass: Pass{Addr: want, Nonce: rand.Uint64()}}
			*(*uint64)(page) = g.pass.Nonce
			return g, nil
		}
		_ = unix.MunmapPtr(page, size)
		addresses.next = 0
	}
	return nil, errors.New("the kernel maps no page at an address of our choice")
}

// Pass returns what to send to the peer.
func (g *Gate) Pass() Pass {
	if g == nil {
		return Pass{}
	}
	return g.pass
}

// AdmitWrites says whether writes that have not passed the gate yet may. Reads always do.
func (g *Gate) AdmitWrites(admit bool) {
	access := unix.PROT_READ
	if admit {
		access |= unix.PROT_WRITE
	}
	_ = unix.Mprotect(unsafe.Slice((*byte)(g.page), os.Getpagesize()), access)
}

// Close fails every copy that has not passed the gate yet. It is called once.
func (g *Gate) Close() {
	if g != nil {
		_ = unix.MunmapPtr(g.page, uintptr(os.Getpagesize()))
	}
}

// Address returns where b is, for a peer. The caller keeps b reachable, and on the heap.
func Address(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }
