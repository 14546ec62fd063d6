package datagram

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sockaddr is a sockaddr_in or a sockaddr_in6. Those of package unix would be allocated for each
// message. A zone must be an interface's index.
type sockaddr [unix.SizeofSockaddrInet6]byte

func (sa *sockaddr) set(family int, a netip.AddrPort) (size uintptr) {
	binary.NativeEndian.PutUint16(sa[0:], uint16(family))
	binary.BigEndian.PutUint16(sa[2:], a.Port())
	if family == unix.AF_INET {
		*(*[4]byte)(sa[4:]) = a.Addr().As4()
		return unix.SizeofSockaddrInet4
	}
	*(*[16]byte)(sa[8:]) = a.Addr().As16()
	if zone := a.Addr().Zone(); zone != "" {
		index, _ := strconv.ParseUint(zone, 10, 32)
		binary.NativeEndian.PutUint32(sa[24:], uint32(index))
	}
	return unix.SizeofSockaddrInet6
}

func (sa *sockaddr) get() netip.AddrPort {
	port := binary.BigEndian.Uint16(sa[2:])
	if binary.NativeEndian.Uint16(sa[0:]) == unix.AF_INET {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(sa[4:])), port)
	}
	ip := netip.AddrFrom16([16]byte(sa[8:])).Unmap()
	if index := binary.NativeEndian.Uint32(sa[24:]); index != 0 {
		ip = ip.WithZone(strconv.FormatUint(uint64(index), 10))
	}
	return netip.AddrPortFrom(ip, port)
}

// Bind binds a socket, and returns the port that it got.
func Bind(fd, family int, local netip.AddrPort) (port uint16, errno unix.Errno) {
	var sa sockaddr
	size := uint32(sa.set(family, local))
	_, _, errno = unix.Syscall(unix.SYS_BIND, uintptr(fd), uintptr(unsafe.Pointer(&sa)), uintptr(size))
	if errno == 0 {
		_, _, errno = unix.Syscall(unix.SYS_GETSOCKNAME, uintptr(fd), uintptr(unsafe.Pointer(&sa)), uintptr(unsafe.Pointer(&size)))
	}
	return sa.get().Port(), errno
}

// SendTo sends on a socket that never blocks, and so skips the scheduler as package rawsys does.
func SendTo(fd, family int, payload []byte, to netip.AddrPort) unix.Errno {
	var sa sockaddr
	size := sa.set(family, to)
	_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(payload))),
		uintptr(len(payload)), 0, uintptr(unsafe.Pointer(&sa)), size)
	return errno
}

// ReceiveFrom is the counterpart of SendTo. The length is the datagram's, even if buf is shorter.
func ReceiveFrom(fd int, buf []byte) (fullLen int, from netip.AddrPort, errno unix.Errno) {
	var sa sockaddr
	size := uint32(len(sa))
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(buf))),
		uintptr(len(buf)), unix.MSG_TRUNC, uintptr(unsafe.Pointer(&sa)), uintptr(unsafe.Pointer(&size)))
	if errno != 0 {
		return 0, from, errno
	}
	return int(n), sa.get(), 0
}
