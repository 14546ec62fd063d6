//go:build !linux

package tcp

import (
	"errors"
	"net"
	"syscall"
)

// poller exists only on Linux. Here every link is portable.
type poller struct{}

func newPoller(func()) (*poller, error) { return nil, nil } //nolint:nilnil // there is none

func (*poller) poll() bool                               { return false }
func (*poller) arm()                                     {}
func (*poller) rouse()                                   {}
func (*poller) close() error                             { return nil }
func (*poller) adopt(*net.TCPConn, bool) (socket, error) { return nil, errors.ErrUnsupported }

func sharePort(string, string, syscall.RawConn) error { return nil }
