package harness

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/cuda"
	"github.com/go-ofi/gofabric/fabric"
)

const (
	injected   = fabric.Inject | fabric.NoCompletion
	utilityTag = 1234
)

// ack is what acknowledgements hold, which a C peer checks.
var ack = []byte(alphabet[:4])

// session is one endpoint, with its buffers and the count of what it has posted and completed. Unless
// receives are late, one stands posted at all times, for data and control messages alike.
type session struct {
	*run
	domain *fabric.Domain
	attr   fabric.EndpointAttr
	ep     *fabric.Endpoint
	// recvs is the endpoint, or its shared receive queue.
	recvs interface{ Post(op *fabric.Op) error }

	layout
	region       *fabric.Region
	onDevice     *cuda.Memory // with -D
	rxBuf, txBuf []byte
	inbox        []byte // the slots that messages land in
	nextSlot     int    // rx.posted modulo slots, without the division
	remote       fabric.Remote
	served       *cq.Counter

	// The ops are kept between rounds, which change only their tags. A tag is the number of earlier posts.
	sendOp, recvOp fabric.Op
	tagStep        uint64
	// posting is on every operation, and transmitting on those that are not injected.
	posting, transmitting fabric.Flags
	injectLimit           int

	tx, rx, writes completions
	blocking       bool
	entries        [64]cq.Entry

	// payloadsSent and payloadsChecked choose the first letter of fi_pingpong's data.
	payloadsSent, payloadsChecked int
}

func (s *session) open() (err error) {
	if s.domain, err = s.fabric.OpenDomain(fabric.DomainAttr{}); err != nil {
		return err
	}
	s.configure()
	if err := errors.Join(s.openCompletions(&s.tx), s.openCompletions(&s.rx)); err != nil {
		return err
	}
	s.tx.kind, s.rx.kind = cq.Send|cq.Write|cq.Read, cq.Recv
	s.writes = completions{queue: s.rx.queue, kind: cq.RemoteWrite}
	s.attr = fabric.EndpointAttr{
		TxCQ: s.tx.queue, RxCQ: s.rx.queue, TxCounter: s.tx.counter, RxCounter: s.rx.counter,
		PeerTimeout: cmp.Or(s.timeout, math.MaxInt64),
	}
	// C has tags on a connected endpoint only with a shared receive queue.
	if s.tagged && s.endpoint == fabric.MSG && speaksC(s.info) {
		if s.attr.RecvQueue, err = s.domain.OpenRecvQueue(fabric.RecvQueueAttr{CQ: s.rx.queue}); err != nil {
			return err
		}
	}
	if err := s.allocate(); err != nil || s.endpoint == fabric.MSG {
		return err
	}
	ep, err := s.domain.OpenEndpoint(s.attr)
	if err != nil {
		return err
	}
	return s.start(ep)
}

func (s *session) configure() {
	s.blocking, s.injectLimit = s.wait != waitSpin, orElse(s.injectSize, s.info.InjectSize)
	if s.counters {
		s.posting = fabric.NoCompletion
	}
	if s.transmitting = s.posting; s.delivery {
		s.transmitting |= s.confirmed()
	}
	s.sendOp.Kind, s.recvOp.Kind, s.recvOp.Flags, s.tagStep = fabric.OpSend, fabric.OpRecv, s.posting, 1
	if s.tagged {
		s.sendOp.Kind, s.recvOp.Kind = fabric.OpSendTagged, fabric.OpRecvTagged
	}
	switch {
	case s.pattern == utility:
		s.sendOp.Tag, s.recvOp.Tag, s.tagStep = utilityTag, utilityTag, 0
		s.injectLimit-- // it injects only below the provider's size
	case s.pattern == threaded, s.pattern.rma() && s.verify:
		s.injectLimit = -1
	}
	if s.device != "" {
		s.injectLimit = -1
	}
}

// confirmed is the flag that makes a send wait for the peer, where the endpoint can know.
func (s *session) confirmed() fabric.Flags {
	if s.endpoint == fabric.DGRAM {
		return 0
	}
	return fabric.Delivery
}

// start posts the first receive on an endpoint that has just opened.
func (s *session) start(ep *fabric.Endpoint) error {
	if s.ep, s.recvs = ep, ep; s.attr.RecvQueue != nil {
		s.recvs = s.attr.RecvQueue
	}
	s.watchdog.follow(ep.EQ(), s.served)
	s.watchdog.alive()
	if s.pattern.rma() { // whose inbox is on the host
		s.recvOp.Buf = s.slot(0)
	} else {
		s.aim(&s.recvOp, s.slot(0))
	}
	if s.pattern == threaded {
		return nil
	}
	return s.postRecv()
}

// slot returns the buffer of the receive with this number.
func (s *session) slot(n uint64) []byte {
	return s.inbox[int(n%uint64(s.slots))*s.slotSize:][:s.slotSize]
}

func (s *session) postRecv() error {
	if s.slots > 1 {
		s.aim(&s.recvOp, s.inbox[s.nextSlot*s.slotSize:][:s.slotSize])
		if s.nextSlot++; s.nextSlot == s.slots {
			s.nextSlot = 0
		}
	}
	err := s.recvs.Post(&s.recvOp)
	s.recvOp.Tag += s.tagStep
	s.rx.posted++
	if err != nil && errors.Is(err, fabric.ErrAgain) {
		return fmt.Errorf("the provider cannot hold %d receives; lower -W: %w", s.rx.posted-s.rx.done, err)
	}
	return err
}

// transmit posts a send, write or read, and waits for room if it must.
func (s *session) transmit(op *fabric.Op) error {
	err := s.ep.Post(op)
	if err != nil {
		err = s.retry(op, err)
	}
	s.countTransmit(op)
	return err
}

// retry waits out ErrAgain.
func (s *session) retry(op *fabric.Op, err error) error {
	for errors.Is(err, fabric.ErrAgain) {
		if err = s.ep.Ready(s.ctx, op.Peer); err != nil {
			break
		}
		err = s.ep.Post(op)
	}
	return err
}

func (s *session) countTransmit(op *fabric.Op) {
	s.sendOp.Tag += s.tagStep
	if op.Flags&fabric.Inject == 0 || s.counters {
		s.tx.posted++
	}
}

// prepareSend prepares sendOp for the rounds of one size.
func (s *session) prepareSend(size int) {
	s.aim(&s.sendOp, s.txBuf[:size])
	s.sendOp.Flags = s.transmitting
	if size <= s.injectLimit {
		s.sendOp.Flags = injected
	}
}

// send transmits op, and unless it is injected, waits for it.
func (s *session) send(op *fabric.Op) error {
	err := s.ep.Post(op)
	if err != nil {
		err = s.retry(op, err)
	}
	if s.countTransmit(op); err != nil || op.Flags&fabric.Inject != 0 {
		return err
	}
	return s.drain()
}

// drain waits for every transmit so far.
func (s *session) drain() error { return s.await(&s.tx, s.tx.posted, anySize) }

// postControl starts a message that is never injected.
func (s *session) postControl(buf []byte, flags fabric.Flags) error {
	op := s.sendOp
	op.Buf, op.Spans, op.Flags = buf, nil, s.transmitting|flags
	return s.transmit(&op)
}

func (s *session) sendControl(buf []byte, flags fabric.Flags) error {
	if err := s.postControl(buf, flags); err != nil {
		return err
	}
	return s.drain()
}

// arrive waits for the next message, which must have this size.
func (s *session) arrive(size int) error {
	if s.rx.posted == s.rx.done {
		if err := s.postRecv(); err != nil {
			return err
		}
	}
	return s.await(&s.rx, s.rx.done+1, size)
}

// repost replaces the standing receive.
func (s *session) repost() error {
	if s.lateReceives {
		return nil
	}
	return s.postRecv()
}

func (s *session) receive(size int) error {
	if err := s.arrive(size); err != nil {
		return err
	}
	return s.repost()
}

// receiveControl returns a copy of the next message. Counters do not tell its length, so it may be padded.
func (s *session) receiveControl() ([]byte, error) {
	if err := s.arrive(anySize); err != nil {
		return nil, err
	}
	size := maxControl
	if !s.counters {
		size = min(size, s.entries[0].Len)
	}
	message := s.slot(s.rx.done - 1)[:size]
	if !s.pattern.rma() {
		if err := s.download(message); err != nil {
			return nil, err
		}
	}
	return bytes.Clone(message), s.postRecv()
}

// withBlockingWaits runs f with blocking waits, for a peer that may be long in coming.
func (s *session) withBlockingWaits(f func() error) error {
	defer func(was bool) { s.blocking = was }(s.blocking)
	s.blocking = true
	return f()
}

// sync returns when both ends have called it.
func (s *session) sync() error {
	if s.sideSync {
		return s.syncOnSide(sideSync)
	}
	return s.syncInBand()
}

// syncOnSide polls before and after, which orders our use of the region with the peer's accesses to it.
// The library cannot know of an order that passes through the side socket alone.
func (s *session) syncOnSide(word string) error {
	_, before := s.rx.queue.Poll(nil)
	err := s.side.swap(word, word)
	_, after := s.rx.queue.Poll(nil)
	return cmp.Or(before, err, after)
}

func (s *session) syncInBand() error {
	if err := s.handshake(nil); err != nil {
		return err
	}
	return s.repost()
}

// finish is the last exchange, after which either end may close.
func (s *session) finish() error {
	if s.sideSync {
		return s.syncOnSide(sideReady)
	}
	return s.handshake(ack)
}

// handshake sends buf each way, the client's first, and waits until the peer has it.
func (s *session) handshake(buf []byte) error {
	if !s.client() {
		if err := s.arrive(len(buf)); err != nil {
			return err
		}
	}
	if err := s.sendControl(buf, s.confirmed()); err != nil || !s.client() {
		return err
	}
	return s.arrive(len(buf))
}
