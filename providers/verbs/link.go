//go:build verbs && cgo && linux

package verbs

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/netaddr"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/verbs/internal/rdma"
)

// drainLimit bounds the wait for a device to flush a queue pair, which takes a working one microseconds.
const drainLimit = 250 * time.Millisecond

// conn is a link: one reliable-connected queue pair.
type conn struct {
	transport   *transport
	id          *rdma.ID
	qp          *rdma.QueuePair
	queue       *completions
	maxTransfer int
	sink        link.Sink // nil until Start

	established bool
	cause       error // why the link has ended
	deaf        bool  // nothing more is presented to the sink
	down        bool  // the sink knows of the end
	closed      bool
	scheduled   bool

	sender
	receiver
}

// newConn gives id its queue pair and its receive buffers. The link then owns id, which is otherwise closed.
func (t *transport) newConn(id *rdma.ID, dials bool, peerTimeout time.Duration) (*conn, error) {
	t.loop.Lock()
	defer t.loop.Unlock()
	c := &conn{transport: t, id: id, maxTransfer: maxChunk}
	if port := id.Port() - 1; port >= 0 && port < len(t.domain.Ports) && t.domain.Ports[port].MaxMessage > 0 {
		c.maxTransfer = int(min(maxChunk, t.domain.Ports[port].MaxMessage))
	}
	// The dialler speaks first, as iWARP demands, with the one credit that needs no granting.
	if c.owed = t.recvDepth - 1; dials {
		c.owed, c.credits = t.recvDepth, 1
	}
	if err := c.openQueuePair(peerTimeout); err != nil {
		id.Close()
		return nil, err
	}
	t.conns[c.qp.Number] = c
	c.queue.room -= t.completionsPerLink()
	t.loop.Rearm() // the completion queue may be a new one
	if err := c.stock(); err != nil {
		c.release()
		return nil, err
	}
	return c, nil
}

func (c *conn) openQueuePair(peerTimeout time.Duration) (err error) {
	t := c.transport
	if t.trouble != nil {
		return t.trouble
	}
	t.warnIf(c.id.SetAckTimeout(t.ackTimeoutFor(peerTimeout)), "verbs goes on with the kernel's time for a resend")
	if c.queue, err = t.queueWithRoom(); err != nil {
		return err
	}
	attr := rdma.QueuePairAttr{Completions: c.queue.CompletionQueue, Shared: t.sharedQueue, Sends: t.sendDepth + 1, Receives: t.recvDepth}
	// A device does not tell how much it takes inline, except by refusing more.
	for attr.Inline = t.inline; ; attr.Inline = attr.Inline * 3 / 4 &^ 15 {
		if c.qp, err = c.id.NewQueuePair(t.domain, attr); err == nil {
			t.inline = attr.Inline
			return nil
		}
		if attr.Inline == 0 {
			return pinFailure("creating a queue pair", 64<<10, err)
		}
	}
}

func (c *conn) stock() error {
	t := c.transport
	if t.sharedQueue != nil {
		c.inbox = &t.shared
		t.warnIf(t.stockShared(len(t.conns)), "verbs goes on with the receive buffers that it has")
		return nil
	}
	c.inbox = &inbox{queue: c.qp}
	s, err := newSlab(t.domain, t.recvDepth, rdma.LocalWrite)
	if err != nil {
		return err
	}
	return c.inbox.add(s)
}

// establish follows the handshake. It shortens the 655 ms that rdma_cm has a peer wait for a shared buffer.
func (c *conn) establish() {
	c.established = true
	if t := c.transport; t.sharedQueue != nil {
		t.warnIf(c.qp.SetRetryDelay(t.retryDelay), "verbs cannot set "+retryDelaySetting.Name)
	}
}

func (c *conn) Limits() link.Limits {
	return link.Limits{MaxChunk: maxChunk, BatchSize: batchSize, MaxCoalesced: maxCoalesced}
}

func (c *conn) Path() link.Path {
	return link.Path{PathStats: driver.PathStats{Local: c.id.Local().String(), Remote: c.id.Remote().String()}}
}

func (c *conn) Identify(name string) (link.Identity, error) {
	claimed, err := netaddr.Parse(scheme, name)
	if err != nil || claimed.Port() == 0 || isPlaceholder(claimed.Addr()) {
		return link.Identity{}, wire.Violation("it calls itself %q", name)
	}
	return link.Identity{Name: netaddr.Format(scheme, claimed), Verified: claimed.Addr() == c.id.Remote().Addr()}, nil
}

// Start greets the peer, which can send nothing before it has those credits.
func (c *conn) Start(s link.Sink) error {
	c.sink = s
	if err := c.transport.events.Add(c.id.FD(), unix.EPOLLIN, c); err != nil {
		c.fail(err)
	}
	c.answer()
	c.post()
	c.wake()
	return nil
}

func (c *conn) Redirect(s link.Sink) { c.sink = s }

// schedule has the running or the next Poll serve c.
func (c *conn) schedule() {
	if !c.scheduled {
		c.scheduled = true
		c.transport.scheduled = append(c.transport.scheduled, c)
	}
}

// wake is schedule where no Poll may be on its way.
func (c *conn) wake() {
	c.schedule()
	c.transport.loop.Rearm()
}

// fail ends the link after the packets that have arrived. A cause that explains more replaces an earlier one.
func (c *conn) fail(cause error) {
	if c.cause == nil || weight(cause) > weight(c.cause) {
		c.cause = cause
		c.wake()
	}
}

// violated ends the link at once, unless err is nil.
func (c *conn) violated(err error) {
	if err != nil {
		c.deaf = true
		c.fail(err)
	}
}

// Ready handles the events of the connection manager.
func (c *conn) Ready(uint32) {
	for {
		e, err := c.id.NextEvent()
		switch {
		case errors.Is(err, syscall.EAGAIN):
			return
		case err != nil:
			c.fail(fmt.Errorf("reading an rdma_cm event: %w", err))
			return
		case e.Kind == rdma.Established, e.Kind == rdma.AddressChanged, e.Kind == rdma.TimeWaitOver:
		default:
			c.transport.collect()
			c.fail(eventFailure(e))
		}
	}
}

// complete handles one of c's completions.
func (c *conn) complete(done *rdma.Completion) {
	c.schedule()
	id, ok := done.ID(), done.Status() == rdma.Success
	switch {
	case id&receiveID != 0:
		if buffer := c.inbox.complete(id); ok && !c.deaf {
			c.violated(c.receive(buffer[:done.Len()]))
		}
	case ok:
		c.retire(id)
	case done.Status() != rdma.Flushed:
		c.retire(id - 1) // those before the culprit were not signalled
	}
	if !ok {
		c.fail(completionFailure(done.Status(), done.VendorCode()))
	}
}

// serve does all that completions and packets have made possible, and tells the sink.
func (c *conn) serve() {
	if c.sink == nil || c.closed || c.down {
		return
	}
	if c.cause == nil {
		c.restock()
		c.advance()
		c.answer()
		c.post()
	}
	c.reportSent()
	switch {
	case c.cause != nil:
		if errors.Is(c.cause, errFlushed) {
			c.Ready(0) // on iWARP the flush comes before the event of a hang-up
		}
		c.down, c.deaf = true, true
		c.sink.Down(c.cause)
	case c.refused || c.awaited && c.clear():
		c.refused, c.awaited = false, false
		c.sink.Writable()
	}
}

func (c *conn) Close() {
	if c.sink == nil {
		c.transport.loop.Lock()
		defer c.transport.loop.Unlock()
	}
	c.release()
}

func (c *conn) release() {
	if c.closed {
		return
	}
	t := c.transport
	c.closed, c.deaf, c.cause = true, true, io.ErrClosedPipe
	if c.sink != nil {
		t.events.Remove(c.id.FD())
	}
	c.id.Disconnect()
	if t.sharedQueue != nil && c.established && !t.removed {
		c.drain()
	}
	c.id.Close() // from here on the device touches no memory for this link
	t.forget(c.qp.Number)
	c.queue.room += t.completionsPerLink()
	c.releaseSends()
	if c.inbox != nil && c.inbox != &t.shared {
		t.warnIf(closeSlabs(c.inbox.slabs), "verbs cannot release receive buffers")
	}
}

// drain waits until the queue pair is flushed. Destroying it may erase its completions, and those are
// the only record of which shared buffers it took.
func (c *conn) drain() {
	t := c.transport
	if c.qp.PostSends([]rdma.Work{{ID: drainID, Opcode: rdma.Send, Flags: rdma.Signalled}}) != nil {
		return
	}
	last := func(done rdma.Completion) bool { return done.ID() == drainID && done.QueuePair() == c.qp.Number }
	for pause, start := time.Microsecond, time.Now(); time.Since(start) < drainLimit; pause *= 2 {
		if t.collect(); slices.ContainsFunc(t.early, last) {
			return
		}
		time.Sleep(pause)
	}
	t.logger.Warn("verbs: the device did not flush a queue pair", "device", t.home.device)
}
