//go:build linux

package shm

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/shm/internal/cma"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

const (
	maxChunk = 1 << 20
	// Short frames are coalesced, since each record waits for its own cache lines.
	batchSize    = 2 << 10
	maxCoalesced = 512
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

	t         *transport
	sink      link.Sink
	own, peer *side
	lastPoll  uint // that found a record
	sender
	borrower
	viewer
	lent map[*region]bool // this side's regions that the peer was given

	segment  []byte
	peerBell []byte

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

func (c *conn) Limits() link.Limits {
	return link.Limits{MaxChunk: maxChunk, BatchSize: batchSize, MaxCoalesced: maxCoalesced}
}

func (*conn) Path() link.Path { return link.Path{} }

// Identify believes a peer of this user. It holds its name in the place where the two met, and no other can.
func (c *conn) Identify(name string) (link.Identity, error) {
	if a, err := parseCanonical(name); err != nil || a.String() != name {
		return link.Identity{}, wire.Violation("the peer calls itself %q", name)
	}
	return link.Identity{Name: name, Verified: c.trusted}, nil
}

func (c *conn) Redirect(s link.Sink) { c.sink = s }

func (c *conn) Recall(what link.Loan) {
	if what == link.Outgoing {
		c.recallPayload()
	} else {
		c.recallWindow()
	}
}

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
		packet, fds, err := receivePacket(c.socket, buf[:], nil)
		switch {
		case errors.Is(err, unix.EAGAIN):
			if c.peer.dropped.Swap(0) != 0 {
				c.catchUp()
			}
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
		default:
			c.learn(n, fds)
		}
		fds.close()
	}
}

// notify sends a notice if the socket has room. A peer that lets it fill has reason enough to wake.
func (c *conn) notify(n notice, fds ...int) (sent bool) {
	if sent = sendPacket(c.socket, n.append(make([]byte, 0, noticeLen)), fds...) == nil; !sent {
		c.own.dropped.Store(1)
	}
	c.ringBell()
	return sent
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
		c.notify(notice{kind: noticeWake})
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
	c.t.rearm()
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
	if c.rx.Lost() {
		c.fail(errCorrupt)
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
	if worked = c.failure == nil && c.canSend(); worked {
		c.resumeSending()
	}
	if c.failure == nil && c.canReceive() {
		if worked = true; c.borrowing() {
			c.borrow()
		} else {
			c.receive()
		}
	}
	if cause := c.cause(); cause != nil && !c.ended {
		c.end()
		c.sink.Down(cause)
		return true
	}
	c.chores = c.waiting() || c.borrowing() || c.hungUp || c.ended
	c.used = c.used || worked
	return worked
}

// end keeps the link from its sink, and from its ring.
func (c *conn) end() { c.ended, c.chores = true, true }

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
	shared.Fence()
	c.gate.Close()
	c.gate = nil
	if c.sink != nil {
		c.awaitLender()
		c.leaveRegions()
		c.t.events.Remove(c.socket)
		c.t.events.Remove(c.event)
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
	*c = conn{ended: true, chores: true}
}
