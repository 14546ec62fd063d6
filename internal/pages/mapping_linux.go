package pages

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/fault"
)

// Inspect checks that all the parts are mapped for reading, and perhaps writing. They are fragile if a file is behind
// any, since that can shrink or run out of space.
func Inspect(write bool, parts ...[]byte) (fragile bool, err error) {
	var foreign [][]byte
	for _, b := range parts {
		if len(b) > 0 && OffHeap(b) {
			foreign = append(foreign, b)
		}
	}
	if len(foreign) == 0 {
		return false, nil
	}
	maps, unread := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		const rights, inode = 1, 4
		f := strings.Fields(line)
		fromText, toText, _ := strings.Cut(f[0], "-")
		from, _ := strconv.ParseUint(fromText, 16, 64)
		to, _ := strconv.ParseUint(toText, 16, 64)
		overlaps := func(b []byte) bool { return uint64(address(b)) < to && from < uint64(address(b))+uint64(len(b)) }
		switch {
		case len(f) <= inode || !slices.ContainsFunc(foreign, overlaps):
		case f[rights][0] != 'r':
			return false, fault.Invalid("the memory is mapped without PROT_READ (%w)", unix.EFAULT)
		case write && f[rights][1] != 'w':
			return false, fault.Invalid("the memory is mapped read-only (%w); map it with PROT_WRITE, or leave out RemoteWrite", unix.EFAULT)
		default:
			fragile = fragile || f[inode] != "0"
		}
	}
	return fragile || unread != nil, nil
}

// Present has the kernel bring in the pages of b, and reports whether it could. Of a long range it tries the last
// few MiB, which are the first to go when a file shrinks. Before Linux 5.14 it can only try a read.
func Present(b []byte, write bool) bool {
	const most = 4 << 20
	if b = b[max(0, len(b)-most):]; len(b) == 0 {
		return true
	}
	advice, skip := uintptr(unix.MADV_POPULATE_READ), address(b)%uintptr(os.Getpagesize())
	if write {
		advice = unix.MADV_POPULATE_WRITE
	}
	_, _, errno := unix.Syscall(unix.SYS_MADVISE, address(b)-skip, skip+uintptr(len(b)), advice)
	return errno == 0 || !errors.Is(errno, unix.EFAULT) && Usable(b, false)
}
