package udp

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/go-ofi/gofabric/internal/progress"
)

// netTransport works wherever package net does. Its calls may block, so each socket has a goroutine
// that reads and one that writes, and they take one datagram at a time.
type netTransport struct {
	loop  *progress.Loop
	ready []*netSocket
}

func newNetTransport(loop *progress.Loop) transport { return &netTransport{loop: loop} }

func (*netTransport) mode() progress.Mode { return progress.Cooperative }
func (*netTransport) Flush()              {}
func (t *netTransport) Arm() bool         { return len(t.ready) == 0 }
func (*netTransport) close() error        { return nil }

func (t *netTransport) Poll() (worked bool) {
	for _, s := range t.ready {
		worked = s.serve() || worked
	}
	clear(t.ready)
	t.ready = t.ready[:0]
	return worked
}

func (t *netTransport) open(local netip.AddrPort, serve func() bool) (socket, error) {
	network := "udp"
	if local.Addr().Is4() {
		network = "udp4"
	}
	conn, err := net.ListenUDP(network, net.UDPAddrFromAddrPort(local))
	if err != nil {
		return nil, err
	}
	_ = conn.SetReadBuffer(socketBuffer) // a best effort
	s := &netSocket{transport: t, serve: serve, conn: conn}
	s.bound = netip.AddrPortFrom(local.Addr(), conn.LocalAddr().(*net.UDPAddr).AddrPort().Port()) //nolint:forcetypeassert // it is a UDPConn
	s.in.start, s.out.start = make(chan struct{}, 1), make(chan struct{}, 1)
	s.in.data = make([]byte, largestDatagram)
	s.in.begin()
	s.workers.Go(func() { s.work(&s.in, s.read) })
	s.workers.Go(func() { s.work(&s.out, s.write) })
	return s, nil
}

type netSocket struct {
	transport *netTransport
	serve     func() bool
	conn      *net.UDPConn
	bound     netip.AddrPort
	in, out   errand
	workers   sync.WaitGroup
}

// errand is one blocking call. Its goroutine owns the datagram from begin until done is set.
type errand struct {
	start       chan struct{}
	begun, done bool // under the lock
	data        []byte
	peer        netip.AddrPort
	err         error
}

func (e *errand) begin() {
	e.begun, e.done = true, false
	e.start <- struct{}{}
}

func (s *netSocket) work(e *errand, call func()) {
	t := s.transport
	for range e.start {
		if call(); errors.Is(e.err, net.ErrClosed) {
			return
		}
		t.loop.Lock()
		e.done = true
		if !slices.Contains(t.ready, s) {
			t.ready = append(t.ready, s)
		}
		t.loop.Unlock()
		t.loop.Wake()
	}
}

func (s *netSocket) read() {
	in := &s.in
	n, from, err := s.conn.ReadFromUDPAddrPort(in.data[:largestDatagram])
	in.data, in.err = in.data[:max(n, 0)], err
	in.peer, _ = numericZone(netip.AddrPortFrom(from.Addr().Unmap(), from.Port())) // the system named the zone
}

func (s *netSocket) write() { _, s.out.err = s.conn.WriteToUDPAddrPort(s.out.data, s.out.peer) }

func (s *netSocket) local() netip.AddrPort { return s.bound }
func (s *netSocket) committed() bool       { return s.out.begun }
func (s *netSocket) holdsDatagram() bool   { return s.in.done }
func (*netSocket) expect(_, _ bool)        {}

func (s *netSocket) send(payload []byte, to netip.AddrPort) error {
	out := &s.out
	switch {
	case out.done:
		out.begun, out.done = false, false
		return out.err
	case !out.begun:
		out.data, out.peer = append(out.data[:0], payload...), to
		out.begin()
	}
	return errWouldBlock
}

func (s *netSocket) receive(buf []byte) (n int, from netip.AddrPort, err error) {
	in := &s.in
	if !in.done {
		return 0, from, errWouldBlock
	}
	copy(buf, in.data)
	n, from, err = len(in.data), in.peer, in.err
	in.begin()
	return n, from, err
}

func (s *netSocket) close() error {
	err := s.conn.Close()
	close(s.in.start)
	close(s.out.start)
	s.workers.Wait()
	return err
}
