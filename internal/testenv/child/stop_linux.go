package child

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func (p *Process) awaitEffect(s os.Signal) {
	for waiting := s == unix.SIGSTOP; waiting; {
		// Any other error means that the process has ended, which its test will find.
		waiting = errors.Is(unix.Waitid(unix.P_PID, p.Pid(), nil, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR)
	}
}
