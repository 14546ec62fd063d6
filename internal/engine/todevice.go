package engine

import (
	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/staging"
	"github.com/go-ofi/gofabric/internal/wire"
)

// This file is the receiver of a payload for a device.

// pace has a transfer fill staging chunks. However it ends, ended is called when the device is no longer touched.
func (c *conn) pace(x *transfer, owner *endpoint, extents []staging.Extent, after []*staging.Stream, ended func(error)) {
	config := owner.copies(c.peer, extents, x.size, func(s *staging.Stream) {
		if x.sink == s && !s.Stopped() {
			c.proceed(x)
		}
		if s.Ended() {
			ended(s.Err())
		}
	})
	config.After, config.LastByteLast = after, x.write.held
	x.sink = staging.Write(config)
}

func (c *conn) proceed(x *transfer) {
	h := wire.Header{Kind: wire.Proceed, ID: x.id, Size: uint64(x.sink.Reached())}
	switch err := x.sink.Err(); {
	case err != nil && x.read != nil:
		x.read.answer(err)
		c.cancelResponse(x.read)
	case err != nil:
		c.recall(x)
	case !x.sink.Ended():
		c.Append(&h, nil)
	default:
		h.Flags = wire.Answer
		c.Append(&h, nil)
		c.finishTransfer(x)
	}
}

// paceWrite is for a peer's write.
func (c *conn) paceWrite(x *transfer) {
	c.pace(x, c.ep, x.write.extents(), c.peer.deviceUse().abandoned.running(), func(error) {})
}

// stopSink is for a paced transfer that ends.
func (c *conn) stopSink(x *transfer) {
	if x.sink.Stop(); x.write.held {
		c.peer.deviceUse().abandoned.add(x.sink)
	}
}

func (c *conn) pacesResponse(t *transmit) bool {
	return t.kind == driver.OpRead && t.extents != nil && !c.Limits().Serial
}

// paceResponse is for a read of this end's. Nobody waits for an answer to that, so once its bytes have come, it takes
// over the stream and needs its session no more.
func (c *conn) paceResponse(x *transfer) {
	t := x.read
	t.loans++
	c.pace(x, c.ep, t.extents, nil, t.Returned)
}

// readThroughHost is for a read from a peer that cannot be paced.
func (c *conn) readThroughHost(t *transmit) {
	t.copy = bufpool.Get(t.size)
	t.memory = cursor{piece: t.copy.Bytes}
	t.loans++
	t.stream = staging.WriteFrom(c.ep.copies(c.peer, t.extents, t.size, t.copied), t.copy.Bytes)
}

// deviceReceive is the part of a receive into device memory. One whose match is undone may get another message at once,
// so it has a stream for each, and each waits for those before it.
type deviceReceive struct {
	extents []staging.Extent
	streams streams
	newest  *staging.Stream // or nil
	finish  func()          // waits for them to end
}

func (d *deviceReceive) begin(s *staging.Stream) {
	d.newest = s
	d.streams.add(s)
}

// current returns the stream of the message that r has now, or nil.
func (r *receive) current() *staging.Stream {
	if d := r.device; d != nil && d.newest != nil && !d.newest.Stopped() {
		return d.newest
	}
	return nil
}

func (d *deviceReceive) ended() {
	if d.finish != nil {
		d.finish()
	}
}

// stillCopies puts off the end of a receive until its device is no longer touched.
func (r *receive) stillCopies(err error) bool {
	d := r.device
	if len(d.streams.running()) == 0 {
		return false
	}
	d.finish = func() { r.finish(err) }
	return true
}

// pacePayload is for a rendezvous.
func (m *message) pacePayload() {
	r, d := m.taker, m.taker.device
	m.conn.pace(m.transfer, r.box.owner, d.extents, d.streams.running(), func(error) { d.ended() })
	d.begin(m.transfer.sink)
}

// copyPayload starts to copy m's payload to its taker's device, as it comes.
func (m *message) copyPayload() {
	r, d := m.taker, m.taker.device
	config := r.box.owner.copies(m.peer, d.extents, min(m.size, r.room()), func(s *staging.Stream) {
		switch {
		case s.Stopped():
			d.ended()
		case s.Err() != nil && m.transfer != nil:
			m.conn.recall(m.transfer)
		default:
			m.endCopy(s.Err())
		}
	})
	config.After = d.streams.running()
	d.begin(staging.WriteFrom(config, m.payload.Bytes))
	m.feed()
}

// feed lets the device have what has come. The last chunk waits for the end, even of a message that is truncated.
func (m *message) feed() {
	switch s := m.taker.current(); {
	case s == nil:
	case m.conn == nil:
		s.Allow(s.Size)
	case m.transfer != nil:
		s.Allow(min(m.transfer.got, s.Size-1))
	}
}

// land takes a message that has come whole from its session, which may end while the device is still at work.
func (m *message) land() {
	m.leaveSession()
	m.endArrival()
	m.conn = nil
	m.peer.ep.inbox.landing.Push(&m.matchNode, m)
	m.feed()
}

// endCopy completes m's taker, and drops m.
func (m *message) endCopy(err error) {
	if e := m.peer.ep; e.closing {
		e.Changed.Notify()
	}
	if m.conn != nil && m.request != 0 && m.payload == nil {
		m.conn.abort(m.request, wire.DeviceFailed)
	}
	m.part().finish(err)
	m.drop()
}

// stopCopy is for a message that is parted from a receive into device memory.
func (m *message) stopCopy(s *staging.Stream) {
	if s.Stop(); m.payload != nil && !s.Ended() {
		m.payload = &bufpool.Buffer{Bytes: m.payload.Bytes} // which is not recycled under the copy
	}
}

// landings returns the messages of e's peers, or for its receives, that only wait for a device.
func (e *endpoint) landings() (found []*message) {
	for m := range e.inbox.landing.All() {
		if m.peer.ep == e || e.inbox.owner == e {
			found = append(found, m)
		}
	}
	return found
}
