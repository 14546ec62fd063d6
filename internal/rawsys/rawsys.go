//go:build linux

// Package rawsys makes the system calls of the data path. None of them blocks, so they skip the
// scheduler's bookkeeping, which would cost a sixth of a round trip.
package rawsys

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/iovec"
)

// Recv reads from a socket. It returns 0, 0 at the end of the stream.
func Recv(fd int, b []byte) (int, unix.Errno) {
	return result(unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), unix.MSG_DONTWAIT, 0, 0))
}

// Send writes to a socket.
func Send(fd int, b []byte) (int, unix.Errno) {
	return result(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0))
}

// Recv2 is Recv into first and then second.
func Recv2(fd int, first, second []byte) (int, unix.Errno) {
	return vectored(unix.SYS_RECVMSG, fd, first, second, unix.MSG_DONTWAIT)
}

// Send2 is Send of first and then second.
func Send2(fd int, first, second []byte) (int, unix.Errno) {
	return vectored(unix.SYS_SENDMSG, fd, first, second, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

// RecvParts is Recv into up to iovec.Most parts, and then last.
func RecvParts(fd int, parts [][]byte, last []byte) (int, unix.Errno) {
	return scattered(unix.SYS_RECVMSG, fd, nil, parts, last, unix.MSG_DONTWAIT)
}

// SendParts is Send of first, and then of up to iovec.Most parts.
func SendParts(fd int, first []byte, parts [][]byte) (int, unix.Errno) {
	return scattered(unix.SYS_SENDMSG, fd, first, parts, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

func scattered(call uintptr, fd int, first []byte, parts [][]byte, last []byte, flags uintptr) (int, unix.Errno) {
	var all [iovec.Most + 2]unix.Iovec
	set := func(i int, b []byte) {
		all[i].Base = unsafe.SliceData(b)
		all[i].SetLen(len(b))
	}
	set(0, first)
	for i, part := range parts {
		set(i+1, part)
	}
	set(len(parts)+1, last)
	msg := unix.Msghdr{Iov: &all[0]}
	msg.SetIovlen(len(parts) + 2)
	return result(unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&msg)), flags))
}

func vectored(call uintptr, fd int, first, second []byte, flags uintptr) (int, unix.Errno) {
	parts := [2]unix.Iovec{{Base: unsafe.SliceData(first)}, {Base: unsafe.SliceData(second)}}
	parts[0].SetLen(len(first))
	parts[1].SetLen(len(second))
	msg := unix.Msghdr{Iov: &parts[0], Iovlen: 2}
	return result(unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&msg)), flags))
}

// EpollPoll fills events with those that are ready now.
func EpollPoll(fd int, events []unix.EpollEvent) int {
	n, _ := result(unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(fd),
		uintptr(unsafe.Pointer(unsafe.SliceData(events))), uintptr(len(events)), 0, 0, 0))
	return n
}

// EpollCtl changes an epoll set, in which fd is known by its number.
func EpollCtl(set, op, fd int, events uint32) error {
	event := unix.EpollEvent{Events: events, Fd: int32(fd)}
	_, errno := result(unix.RawSyscall6(unix.SYS_EPOLL_CTL, uintptr(set), uintptr(op), uintptr(fd),
		uintptr(unsafe.Pointer(&event)), 0, 0))
	if errno != 0 {
		return errno
	}
	return nil
}

func result(n, _ uintptr, errno unix.Errno) (int, unix.Errno) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}
