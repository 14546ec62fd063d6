package progress

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarm is a timerfd, since a Go timer takes over a millisecond however short it is set.
type alarm struct {
	fd   int
	file *os.File
}

func (a *alarm) set(l *Loop, delay time.Duration) {
	if a.file == nil {
		fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
		if err != nil {
			return // the watchdog flushes instead
		}
		a.fd, a.file = fd, os.NewFile(uintptr(fd), "timerfd")
		go ring(a.file, l)
	}
	_ = unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(delay))}, nil)
}

func ring(file *os.File, l *Loop) {
	expiries := make([]byte, 8)
	for {
		if _, err := file.Read(expiries); err != nil {
			return
		}
		l.flushLate()
	}
}

func (a *alarm) close() {
	if a.file != nil {
		_ = a.file.Close()
	}
}
