//go:build unix

package group

import (
	"net"
	"os"
	"syscall"
)

// inheritedConn opens a copy of the descriptor, which may turn out to be some other part of the program's.
func inheritedConn(fd int) (net.Conn, error) {
	copied, err := syscall.Dup(fd)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(copied), "PMI_FD")
	defer func() { _ = f.Close() }()
	return net.FileConn(f)
}
