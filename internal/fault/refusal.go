package fault

import (
	"errors"
	"syscall"
)

// The numbers of Windows' sockets, which its errors have in place of the others.
const (
	wsaNetUnreachable  syscall.Errno = 10051
	wsaRefused         syscall.Errno = 10061
	wsaHostUnreachable syscall.Errno = 10065
)

// NothingListens reports whether a dial reached its host, and was refused there.
func NothingListens(err error) bool { return isAny(err, syscall.ECONNREFUSED, wsaRefused) }

// IsRefusal reports whether a dial was turned away, by its host or for want of a route.
func IsRefusal(err error) bool {
	return NothingListens(err) || isAny(err, syscall.ENETUNREACH, syscall.EHOSTUNREACH, wsaNetUnreachable, wsaHostUnreachable)
}

func isAny(err error, errnos ...syscall.Errno) bool {
	for _, errno := range errnos {
		if errors.Is(err, errno) {
			return true
		}
	}
	return false
}
