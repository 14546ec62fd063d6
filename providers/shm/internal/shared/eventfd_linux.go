package shared

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Signal adds one to an eventfd. That does not block, so it skips the scheduler's bookkeeping.
func Signal(fd int) {
	one := uint64(1)
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(fd), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
}
