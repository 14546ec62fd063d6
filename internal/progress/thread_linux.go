package progress

import (
	"os"

	"golang.org/x/sys/unix"
)

func yieldThread() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// turn parks a goroutine on a descriptor that is ready. Unlike runtime.Gosched that makes Go's poller run, and
// unlike a sleep it takes microseconds.
type turn struct {
	file *os.File
	wait func()
}

// prepare returns the function that parks, to be called without the lock, or nil if descriptors are short.
func (t *turn) prepare() func() {
	if t.file != nil {
		return t.wait
	}
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return nil
	}
	t.file = os.NewFile(uintptr(fd), "eventfd")
	raw, err := t.file.SyscallConn()
	if err != nil {
		return nil
	}
	// Read runs one caller at a time, and parks after the first step.
	parked, count := false, make([]byte, 8)
	step := func(fd uintptr) (done bool) {
		if parked = !parked; parked {
			clear(count)
			count[0] = 1
			_, _ = unix.Write(int(fd), count)
			return false
		}
		_, _ = unix.Read(int(fd), count)
		return true
	}
	t.wait = func() { _ = raw.Read(step) }
	return t.wait
}

func (t *turn) close() {
	if t.file != nil {
		_ = t.file.Close()
	}
}
