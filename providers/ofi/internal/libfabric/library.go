//go:build ofi && linux && cgo

// Package libfabric is all the cgo of provider ofi: a thin, typed layer over C libfabric.
//
// The library is loaded on first use, so a program that never asks for it does not pay for it, and runs
// where it is not installed. Callers serialise the calls on one fabric and its children.
package libfabric

// #cgo LDFLAGS: -ldl
// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"
)

// Load loads and starts the library. Nothing else may be called unless it has succeeded.
var Load = sync.OnceValue(func() error {
	if failure := C.gf_load(); failure != nil {
		return errors.New(C.GoString(failure))
	}
	return nil
})

// Version returns the loaded library's, such as "2.6".
func Version() string {
	v := uint32(C.gf_version())
	return fmt.Sprintf("%d.%d", v>>16, v&0xffff)
}

// Before reports whether the loaded library is older than a version.
func Before(major, minor uint32) bool { return uint32(C.gf_version()) < major<<16|minor }

// Errno is one of the library's error numbers.
type Errno int

// The numbers that callers tell apart.
const (
	ErrAgain        Errno = C.FI_EAGAIN
	ErrAccess       Errno = C.FI_EACCES
	ErrAddrInUse    Errno = C.FI_EADDRINUSE
	ErrAddrNotAvail Errno = C.FI_EADDRNOTAVAIL
	ErrBusy         Errno = C.FI_EBUSY
	ErrCanceled     Errno = C.FI_ECANCELED
	ErrInvalid      Errno = C.FI_EINVAL
	ErrKeyRejected  Errno = C.FI_EKEYREJECTED
	ErrNoKey        Errno = C.FI_ENOKEY
	ErrNoMemory     Errno = C.FI_ENOMEM
	ErrNoMessage    Errno = C.FI_ENOMSG
	ErrNoSys        Errno = C.FI_ENOSYS
	ErrNotSupported Errno = C.FI_EOPNOTSUPP
	ErrRefused      Errno = C.FI_ECONNREFUSED
	ErrTruncated    Errno = C.FI_ETRUNC
)

func (e Errno) Error() string { return C.GoString(C.gf_strerror(C.int(e))) }

// check turns the result of a call into an error that names it.
func check[T C.int | C.ssize_t](call string, result T) error {
	if result >= 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", call, Errno(-result))
}
