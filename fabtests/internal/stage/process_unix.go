//go:build unix

package stage

import (
	"errors"
	"os"
	"syscall"
)

// stop returns once all of the process's threads have stopped.
func stop(p *os.Process) error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	for {
		if _, err := syscall.Wait4(p.Pid, nil, syscall.WUNTRACED, nil); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

func resume(p *os.Process) error { return p.Signal(syscall.SIGCONT) }

// holdForks keeps children from starting, since one that is starting holds copies of all descriptors.
func holdForks() (release func()) {
	syscall.ForkLock.RLock()
	return syscall.ForkLock.RUnlock
}
