//go:build linux

package shm

import (
	"errors"
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/shm/internal/cma"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

const (
	maxPayload = 1 << 20
	// noticesPerPoll keeps a peer that floods the socket from holding the domain.
	noticesPerPoll = 64
)

var errPeerDied = errors.New("its process ended without closing the connection")

// conn is a link to one peer.
type conn struct {
	rx     ring.Reader
	chores bool // poll has something to do even if no record has come
	hot    bool // it is in transport.hot
	dozing bool // the peer may think that it sleeps
	used   bool // since the last sweep

	t    *transport
	sink link.Sink
	receiver
	sender
	mapper

	segment   []byte
	own, peer side
	peerBell  []byte

	socket, event int
	peerEvent     int // -1: wake the peer through the socket
	pid           int
	trusted       bool      // the peer runs as this user
	gate          *cma.Gate // nil if the peer may not copy from and to this process
	memory        *cma.Peer // nil if this process cannot do so with the peer

	hungUp  bool
	failure error // for the next poll to report
	ended   bool  // the sink is called no more
}

func (c *conn) Limits() link.Limits { return link.Limits{MaxPayload: maxPayload} }

func (c *conn) Resume() {}

func (c *conn) Start(s link.Sink) error {
	c.sink = s
	if err := c.t.events.Add(c.socket, unix.EPOLLIN, (*socketEvents)(c)); err != nil {
		return err
	}
	// Each write to the eventfd is an edge, so it is never read.
	if err := c.t.events.Add(c.event, unix.EPOLLIN|unix.EPOLLET, (*wakeEvents)(c)); err != nil {
		return err
	}
	c.t.keepTicking()
	c.needPoll()
	return nil
}

type wakeEvents conn

func (e *wakeEvents) Ready(uint32) { (*conn)(e).warm() }

type socketEvents conn

func (e *socketEvents) Ready(uint32) {
	c := (*conn)(e)
	c.readNotices()
	c.warm()
}

func (c *conn) readNotices() {
	var buf [noticeLen + 1]byte
	for i := 0; i < noticesPerPoll && !c.hungUp && c.failure == nil; i++ {
		packet, fds, err := receivePacket(c.socket, buf[:])
		switch {
		case errors.Is(err, unix.EAGAIN):
			return
		case err != nil && !errors.Is(err, errDescriptors):
			c.hungUp = true
			c.needPoll()
			return
		}
		switch n, err := parseNotice(packet); {
		case err != nil:
			c.fail(err)
		case n.kind == noticeWake:
			c.needPoll()
		case n.kind == noticeMirror:
			c.learnMirror(n, fds)
		default:
			c.learnRegion(n, fds)
		}
		fds.close()
	}
}

// notify sends a notice if the socket has room. A peer that lets it fill has reason enough to wake.
func (c *conn) notify(n notice, fds ...int) error {
	packet := n.encode()
	err := sendPacket(c.socket, packet[:], fds...)
	c.ringBell()
	return err
}

func (c *conn) ringBell() { shared.Word(c.peerBell, 0).Add(1) }

// published wakes the peer if it sleeps for the given reason.
func (c *conn) published(reason ring.Want) {
	if c.peer.sleeper.Claim(reason) {
		c.wakePeer()
	}
}

func (c *conn) wakePeer() {
	if c.peerEvent < 0 {
		_ = c.notify(notice{kind: noticeWake})
		return
	}
	shared.Signal(c.peerEvent)
	c.ringBell()
}

// warm has the link polled. The peer goes on waking it until it is, since the domain may be asleep.
func (c *conn) warm() {
	c.used, c.chores = true, true
	if !c.hot {
		c.hot = true
		c.t.hot = append(c.t.hot, c)
	}
}

// needPoll is warm for a change that the peer will not wake a sleeping domain for.
func (c *conn) needPoll() {
	c.warm()
	c.t.loop.Stir()
}

func (c *conn) fail(err error) {
	if c.failure == nil {
		c.failure = err
	}
	c.needPoll()
}

// cool asks the peer for a wake-up, and reports whether the link can do without polling until then.
func (c *conn) cool() bool {
	if !c.ended {
		c.tidy()
		want := ring.Input
		if c.waiting() {
			want |= ring.Room
		}
		c.own.sleeper.Doze(want)
		c.dozing, c.chores = true, true
		if c.failure != nil || c.hungUp || c.canReceive() || c.canSend() {
			return false
		}
	}
	c.hot = false
	return true
}

// tidy does what the data path puts off.
func (c *conn) tidy() {
	c.releaseRecords()
	if err := c.rx.Check(); err != nil {
		c.fail(link.Violation("%w", err))
	}
}

func (c *conn) poll() (worked bool) {
	if c.ended {
		return false
	}
	if c.dozing {
		c.dozing = false
		c.own.sleeper.Rise()
	}
	worked = c.failure == nil && c.resumeSending()
	worked = c.failure == nil && c.receive() || worked
	if cause := c.cause(); cause != nil && !c.ended {
		c.ended = true
		c.sink.Down(cause)
		return true
	}
	c.chores = c.waiting() || c.borrowing || c.hungUp
	c.used = c.used || worked
	return worked
}

// cause says why the link is down, once all that arrived has been presented.
func (c *conn) cause() error {
	switch {
	case c.failure != nil || !c.hungUp || c.canReceive() || c.canSend():
		return c.failure
	case c.peer.closed.Load() == 0:
		return errPeerDied
	}
	return io.EOF
}

func (c *conn) Close() {
	c.own.closed.Store(1)
	c.gate.Close()
	c.gate = nil
	if c.sink != nil {
		c.ended = true
		c.recall()
		c.t.events.Remove(c.socket)
		c.t.events.Remove(c.event)
		is := func(other *conn) bool { return other == c }
		c.t.hot, c.t.swollen = slices.DeleteFunc(c.t.hot, is), slices.DeleteFunc(c.t.swollen, is)
		c.forgetRegions()
	}
	// A child that is being started may hold the socket too.
	_ = unix.Shutdown(c.socket, unix.SHUT_RDWR)
	c.ringBell()
	c.release()
}

func (c *conn) release() {
	c.gate.Close()
	descriptors{c.socket, c.event, c.peerEvent}.close()
	shared.Unmap(c.segment)
	shared.Unmap(c.peerBell)
	*c = conn{ended: true}
}
