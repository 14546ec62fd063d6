package fault

import (
	"errors"
	"fmt"
	"syscall"
)

var remedies = map[syscall.Errno]string{
	syscall.EMFILE:        "this process is out of file descriptors; raise ulimit -n",
	syscall.ENFILE:        "the system is out of file descriptors; raise fs.file-max",
	syscall.EADDRINUSE:    "another endpoint or program has that address; choose another port, or port 0 for a free one",
	syscall.EADDRNOTAVAIL: "the address is not this host's, or local ports have run out",
	syscall.ECONNREFUSED:  "nothing listens there",
}

// Remedy adds to the error of a system call what can be done about it, if that is known.
func Remedy(err error) error {
	var errno syscall.Errno
	if errors.As(err, &errno) && remedies[errno] != "" {
		return fmt.Errorf("%w (%s)", err, remedies[errno])
	}
	return err
}
