package shared

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const sizeSeals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL

// Create returns a memfd of zeros whose size cannot change, and its mapping.
func Create(name string, size int) (fd int, mem []byte, err error) {
	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	if fd, err = unix.MemfdCreate(name, flags|unix.MFD_NOEXEC_SEAL); errors.Is(err, unix.EINVAL) {
		fd, err = unix.MemfdCreate(name, flags) // before Linux 6.3
	}
	if err != nil {
		return -1, nil, fmt.Errorf("memfd_create: %w", err)
	}
	if err = unix.Ftruncate(fd, int64(size)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, sizeSeals)
	}
	if err == nil {
		mem, err = mmap(fd, size)
	}
	if err != nil {
		_ = unix.Close(fd)
		if errors.Is(err, unix.EFBIG) {
			err = fmt.Errorf("%w (shared memory counts as a file; raise ulimit -f)", err)
		}
		return -1, nil, fmt.Errorf("making %d bytes of shared memory: %w", size, err)
	}
	return fd, mem, nil
}

// ErrUnsafe is Map's answer to a descriptor that Create did not make.
var ErrUnsafe = errors.New("its memory is not a sealed memfd of the agreed size")

// Map maps what a peer made with Create. It refuses anything on which an access could raise SIGBUS: a
// file that can shrink, is too short, or lies on huge pages, which can run out.
func Map(fd, size int) ([]byte, error) {
	var stat unix.Stat_t
	var fs unix.Statfs_t
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&sizeSeals != sizeSeals || unix.Fstat(fd, &stat) != nil || stat.Size != int64(size) ||
		unix.Fstatfs(fd, &fs) != nil || fs.Type != unix.TMPFS_MAGIC {
		return nil, ErrUnsafe
	}
	return mmap(fd, size)
}

// Private returns zeroed pages that no peer can map.
func Private(size int) ([]byte, error) {
	mem, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", size, err)
	}
	return mem, nil
}

func mmap(fd, size int) ([]byte, error) {
	mem, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	switch {
	case err == nil:
		return mem, nil
	case errors.Is(err, unix.EAGAIN):
		return nil, fmt.Errorf("mmap: %w (this process locks all its memory; raise ulimit -l)", err)
	case errors.Is(err, unix.ENOMEM):
		var space unix.Rlimit
		if unix.Getrlimit(unix.RLIMIT_AS, &space) == nil && space.Cur != unix.RLIM_INFINITY {
			return nil, fmt.Errorf("mmap: %w (see ulimit -v, which is %d KiB)", err, space.Cur>>10)
		}
		return nil, fmt.Errorf("mmap: %w (see vm.max_map_count)", err)
	}
	return nil, fmt.Errorf("mmap: %w", err)
}

// Detach gives this process its own copy of n bytes at each offset in mem, which maps all of fd. The copy is made on
// write, so nothing that another goroutine stores meanwhile is lost.
func Detach(fd int, mem []byte, offsets []uint64, n int) error {
	const flags = unix.MAP_PRIVATE | unix.MAP_FIXED | unix.MAP_NORESERVE
	if _, err := unix.MmapPtr(fd, 0, unsafe.Pointer(&mem[0]), uintptr(len(mem)), unix.PROT_READ|unix.PROT_WRITE, flags); err != nil {
		return fmt.Errorf("taking memory back from a stopped writer: %w", err)
	}
	page := uint64(os.Getpagesize())
	for _, offset := range offsets {
		for at := offset &^ (page - 1); at < min(offset+uint64(n), uint64(len(mem))); at += page {
			(*atomic.Uint32)(unsafe.Pointer(&mem[at])).Add(0)
		}
	}
	return nil
}

// Unmap ends a whole mapping, or does nothing with nil.
func Unmap(mem []byte) {
	if mem != nil {
		_ = unix.Munmap(mem) // it fails only for memory that is not a mapping
	}
}

// Populate gives pages to mem in one call rather than a fault for each, where the kernel can.
func Populate(mem []byte) { _ = unix.Madvise(mem, unix.MADV_POPULATE_WRITE) }

// Discard returns the pages of mem to the system, for all who map them. They then read as zeros.
func Discard(mem []byte) { _ = unix.Madvise(mem, unix.MADV_REMOVE) }
