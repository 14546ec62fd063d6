package udp

import (
	"errors"
	"net/netip"

	"github.com/go-ofi/gofabric/internal/progress"
)

const (
	// largestDatagram is more than UDP can carry. Other programs may send more than we do.
	largestDatagram = 1 << 16
	// socketBuffer is what we ask the system to hold of datagrams that wait for a receive.
	socketBuffer = 4 << 20
)

// errWouldBlock says that a socket will call its owner when the call is worth repeating.
var errWouldBlock = errors.New("the socket is not ready")

// transport is a domain's sockets.
type transport interface {
	progress.Source
	mode() progress.Mode
	// open binds a socket, under the lock. Polls call serve when the socket may be ready.
	open(local netip.AddrPort, serve func() (worked bool)) (socket, error)
	// close runs without the lock, once the loop and the sockets have closed.
	close() error
}

// socket moves datagrams. Its methods need the domain's lock and never block, except close.
type socket interface {
	local() netip.AddrPort
	// send keeps no reference to payload. After errWouldBlock it must be called again with the
	// same datagram, if committed says so.
	send(payload []byte, to netip.AddrPort) error
	committed() bool
	// receive fills buf with the next datagram, and returns its full length.
	receive(buf []byte) (n int, from netip.AddrPort, err error)
	// holdsDatagram reports whether one waits that no poll will announce again.
	holdsDatagram() bool
	// expect says whether the owner has receives posted, and sends that wait.
	expect(receives, sends bool)
	close() error
}
