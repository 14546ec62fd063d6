package auto

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/go-ofi/gofabric/internal/bufpool"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/wire"
)

// A bond is one link made of several flows. Each write is a segment on whichever flow has room, and the receiver reads
// the segments in their order, while the rest wait in the kernel. So the engine sees one stream, and all its promises
// of order hold. If a flow fails so does the bond, and the session resumes.

const (
	// A segment starts with its place in the stream, or padding, and its length.
	headerLen = 12
	padding   = math.MaxUint64
	maxFlows  = (maxCards + 1) * flowsPerCard
)

// bond implements link.Link, link.Buffered and link.Remote.
type bond struct {
	t      *transport
	peer   string
	limits link.Limits
	sink   link.Sink
	flows  []*flow
	turn   int
	head   []byte // a header and its batch
	meter

	sent, received uint64
	closed, down   bool
}

// flow is one connection of a bond, and its sink.
type flow struct {
	link.Flow
	bond  *bond
	card  *card
	watch flowWatch
	ended bool

	rest    []byte // of the last segment
	restBuf *bufpool.Buffer
	lastAt  uint64 // the place of the last that was not padding

	header [headerLen]byte
	got    int    // of header
	at     uint64 // the place of the segment's next byte
	left   int
	early  *bufpool.Buffer // what was read before its turn
}

func (b *bond) add(l link.Link) link.Sink {
	inner, ok := l.(link.Flow)
	if !ok || b.closed || len(b.flows) == maxFlows {
		return nil
	}
	f := &flow{Flow: inner, bond: b, card: b.cardOf(l.Path()), lastAt: b.sent}
	b.flows = append(b.flows, f)
	l.Redirect(f)
	return f
}

func (b *bond) Limits() link.Limits                         { return b.limits }
func (b *bond) Path() link.Path                             { return b.flows[0].Path() }
func (b *bond) Identify(name string) (link.Identity, error) { return b.flows[0].Identify(name) }
func (b *bond) Redirect(s link.Sink)                        { b.sink = s }
func (*bond) Recall(link.Loan)                              {}
func (*bond) Start(link.Sink) error                         { return errors.New("a bond is made of links that have started") }

// Write gives the cards turns. On each it takes the first flow that has room, since segments that share a card side by
// side all arrive late, and the receiver could have started on the first.
func (b *bond) Write(batch, payload []byte) (n int, borrowed bool) {
	for i := range b.cards {
		turn := (b.turn + i) % len(b.cards)
		c := b.cards[turn]
		at := slices.IndexFunc(b.flows, func(f *flow) bool { return f.card == c && f.hasRoom() })
		if at < 0 || c.state != carrying {
			continue
		}
		if len(payload) > 0 { // short frames keep to one flow, and so arrive in order
			b.turn = turn + 1
		}
		f := b.flows[at]
		n, f.lastAt = len(batch)+len(payload), b.sent
		f.write(b.sent, batch, payload)
		b.sent, b.full = b.sent+uint64(n), false
		return n, false
	}
	b.full = true
	b.review()
	return 0, false
}

func (f *flow) hasRoom() bool { return f.rest == nil && !f.ended }

// write takes all of a segment, so that the next need not wait for this flow.
func (f *flow) write(at uint64, batch, payload []byte) {
	b, size := f.bond, len(batch)+len(payload)
	b.head = append(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(b.head[:0], at), uint32(size)), batch...)
	n, _ := f.Write(b.head, payload)
	if f.card.count(n); n < headerLen+size {
		f.restBuf = bufpool.Get(headerLen + size - n)
		f.rest = append(append(f.restBuf.Bytes[:0], b.head[min(n, len(b.head)):]...), payload[max(0, n-len(b.head)):]...)
	}
}

// Writable implements link.Sink.
func (f *flow) Writable() {
	if f.rest != nil {
		n, _ := f.Write(nil, f.rest)
		if f.card.count(n); n < len(f.rest) {
			f.rest = f.rest[n:]
			return
		}
		f.restBuf.Release()
		f.rest, f.restBuf = nil, nil
	}
	if f.bond.trying() {
		f.bond.review()
	}
	f.bond.sink.Writable()
}

func (f *flow) holdsOutput() bool {
	buffered, ok := f.Flow.(link.Buffered)
	return f.lastAt != padding && (f.rest != nil || ok && buffered.Backlog() > 0)
}

func (b *bond) Backlog() int {
	oldest := b.sent
	for _, f := range b.flows {
		if f.holdsOutput() {
			oldest = min(oldest, f.lastAt)
		}
	}
	return int(b.sent - oldest)
}

func (b *bond) Flush() (gone bool) { return b.Backlog() == 0 }

func (b *bond) Arrived() bool {
	return !slices.ContainsFunc(b.flows, func(f *flow) bool { return !f.Flow.(link.Remote).Arrived() })
}

func (b *bond) Close() {
	for _, f := range b.flows {
		f.Close()
	}
	b.closed = true
	b.t.bonds--
}

// hasStopped is called at each tick.
func (b *bond) hasStopped(hasSpare bool) (stopped bool) {
	for _, f := range b.flows {
		stopped = stopped || f.ended || f.watch.hasStopped(f.Flow) && hasSpare
	}
	return stopped
}

// Deliver implements link.Sink.
func (f *flow) Deliver(run []byte) bool {
	f.card.received += uint64(len(run))
	f.take(run)
	f.bond.catchUp()
	return !f.bond.down
}

func (f *flow) take(run []byte) {
	for b := f.bond; len(run) > 0 && !b.down; {
		n := min(len(run), f.left)
		switch {
		case f.left == 0:
			n = copy(f.header[f.got:], run)
			if f.got += n; f.got == headerLen {
				f.got, f.at, f.left = 0, binary.LittleEndian.Uint64(f.header[:]), int(binary.LittleEndian.Uint32(f.header[8:])&math.MaxInt32)
			}
		case f.at == padding:
			f.left -= n
		case f.at < b.received:
			b.fail(wire.Violation("it sent a part of its stream twice"))
		case f.at > b.received:
			f.early = bufpool.Get(len(run))
			copy(f.early.Bytes, run)
			f.Pause(true)
			return
		default:
			f.advance(n)
			b.down = !b.sink.Deliver(run[:n])
		}
		run = run[n:]
	}
}

func (f *flow) advance(n int) {
	f.at, f.left = f.at+uint64(n), f.left-n
	f.bond.received = f.at
}

// catchUp goes on with the flows whose turn has come.
func (b *bond) catchUp() {
	for !b.down {
		i := slices.IndexFunc(b.flows, func(f *flow) bool { return f.early != nil && f.at <= b.received })
		if i < 0 {
			break
		}
		f := b.flows[i]
		early := f.early
		f.early = nil
		if f.take(early.Bytes); f.early == nil {
			f.Pause(false)
		}
		early.Release()
	}
}

// Due implements link.Sink.
func (f *flow) Due() int {
	if f.at != f.bond.received || f.bond.down {
		return 0
	}
	return min(f.left, f.bond.sink.Due())
}

// Window implements link.Sink.
func (f *flow) Window() []byte {
	window := f.bond.sink.Window()
	return window[:min(len(window), f.left)]
}

// Placed implements link.Sink.
func (f *flow) Placed(n int) {
	f.card.received += uint64(n)
	f.advance(n)
	f.bond.sink.Placed(n)
	f.bond.catchUp()
}

// Sent implements link.Sink. A flow borrows nothing.
func (*flow) Sent() {}

// Down implements link.Sink. After one flow's orderly end, the others may still have the last of the stream.
func (f *flow) Down(cause error) {
	f.ended = true
	if !errors.Is(cause, io.EOF) || !slices.ContainsFunc(f.bond.flows, func(other *flow) bool { return !other.ended && other.early == nil }) {
		f.bond.fail(cause)
	}
}

func (b *bond) fail(cause error) {
	if !b.down {
		b.down = true
		b.sink.Down(cause)
	}
}
