//go:build linux

package shm

import (
	"bytes"
	"encoding/binary"
	"sync/atomic"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/iovec"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/shm/internal/cma"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// A change to anything in this file, or to the layout of a ring, needs a new wire.Version.

var le = binary.LittleEndian

func appendWords(b []byte, words ...uint64) []byte {
	for _, word := range words {
		b = le.AppendUint64(b, word)
	}
	return b
}

func wordAt(b []byte, i int) uint64 { return le.Uint64(b[8*i:]) }

// A greeting is the first packet each way on the socket: the magic, a wire.Handshake, which starts with the
// version, and four words.
type greeting struct {
	wire.Handshake
	verb  verb
	pass  cma.Pass
	nonce uint64 // names a MSG dialler
}

type verb uint64

const (
	verbDial   verb = iota + 1 // with the sender's bell, its eventfd, and the segment
	verbAccept                 // with the sender's bell and its eventfd
	verbReject
)

const (
	magic          = "GOFSHM"
	minGreetingLen = len(magic) + wire.HandshakeLen + 4*8
	maxGreetingLen = minGreetingLen + wire.MaxPrivateData
)

func (g greeting) encode() []byte {
	return appendWords(g.Append([]byte(magic)), uint64(g.verb), g.pass.Addr, g.pass.Nonce, g.nonce)
}

func parseGreeting(b []byte) (greeting, error) {
	if !bytes.HasPrefix(b, []byte(magic)) {
		return greeting{}, wire.Violation("it does not speak gofabric's shm handshake")
	}
	h, err := wire.ParseHandshake(b[len(magic):])
	if err != nil {
		return greeting{}, err
	} else if len(b) < minGreetingLen {
		return greeting{}, wire.Violation("a handshake of %d bytes is too short", len(b))
	}
	b = b[len(b)-4*8:]
	return greeting{h, verb(wordAt(b, 0)), cma.Pass{Addr: wordAt(b, 1), Nonce: wordAt(b, 2)}, wordAt(b, 3)}, nil
}

// A notice is any later packet on the socket.
type notice struct {
	kind   noticeKind
	access driver.Access
	region regionID
	size   uint64
}

type noticeKind uint64

const (
	noticeWake     noticeKind = iota + 1 // in place of the eventfd
	noticeRegion                         // with its memfd and the table's; it answers recordAsk, or has no key or access
	noticeNoRegion                       // answers recordAsk, or says that a region has closed
)

const noticeLen = 5 * 8

func (n notice) append(b []byte) []byte {
	return appendWords(b, uint64(n.kind), uint64(n.access), n.region.handle, n.region.key, n.size)
}

func parseNotice(b []byte) (notice, error) {
	if len(b) != noticeLen || noticeKind(wordAt(b, 0)) < noticeWake || noticeKind(wordAt(b, 0)) > noticeNoRegion {
		return notice{}, wire.Violation("a packet on the socket is malformed")
	}
	return notice{noticeKind(wordAt(b, 0)), driver.Access(wordAt(b, 1)), parseRegionID(b[16:]), wordAt(b, 4)}, nil
}

// regionID is what a peer must know to map a region.
type regionID struct{ handle, key uint64 }

const regionIDLen = 2 * 8

func parseRegionID(b []byte) regionID { return regionID{wordAt(b, 0), wordAt(b, 1)} }

// A domain's table is a memfd with a word for each region: its handle while it is open, plus watched while its
// owner sleeps on the contents. A handle is even, has the word's index in its next bits, and is random above.
const (
	maxRegions = 1 << 20
	tableLen   = 8 * maxRegions
	watched    = 1
)

func slotOf(handle uint64) int { return int(handle / 2 % maxRegions) }

// The kinds of record in a ring.
const (
	recordBytes      ring.Kind = iota + 1 // of the stream
	recordLoan                            // some bytes of the stream, and a loan of those that follow
	recordAsk                             // a regionID that the sender would like to map
	recordInvitation                      // a regionID, an offset in it, and a loan for its owner to copy there
	recordExtents                         // where the next loan lies, in place of its addr
)

// loan is bytes that lie in their sender: at addr, and unless handle is 0, also at offset in that region.
type loan struct{ number, length, addr, handle, offset uint64 }

const (
	loanLen       = 5 * 8
	invitationLen = regionIDLen + 8 + loanLen
)

func (l loan) append(b []byte) []byte {
	return appendWords(b, l.number, l.length, l.addr, l.handle, l.offset)
}

func parseLoan(b []byte) loan {
	return loan{wordAt(b, 0), wordAt(b, 1), wordAt(b, 2), wordAt(b, 3), wordAt(b, 4)}
}

// A segment is the memfd of one connection: each side's words, and then each side's outgoing ring. The
// dialler is side 0. Pages that are never touched cost nothing.
const (
	maxPageLen = 64 << 10
	sideLen    = 1024
	segmentLen = maxPageLen + 2*ring.Size
)

// side is one end's words. Those that change at different times lie on different cache lines.
type side struct {
	sleeper  ring.Sleeper
	closed   atomic.Uint64 // it has closed the link in an orderly way
	borrows  atomic.Uint64 // which of the other's memory it can read: 0, borrowsAny or borrowsMapped
	recalled atomic.Uint64 // the number of the loan that it last took back
	dropped  atomic.Uint64 // a notice of its own has found the socket full
	_        [11]uint64
	out      ring.Indexes

	// As a borrower, it offers the lender to write length bytes from offset in the loan to addr, or if that is a number
	// of up to iovec.Most, to so many of its extents. In the end it
	// answers with the loan's number times answerUnit, plus how much it has. The rest is to come through the ring.
	push                         share
	offset, length, addr, answer atomic.Uint64
	_                            [11]uint64

	assist share // the part of a Put that its invitation offers
	_      [15]uint64

	// While writing is not 0, it may be copying up to maxChunk bytes to that offset in the region with that handle.
	writing, writingAt atomic.Uint64
}

// extents is the memory of a side's share, if that is scattered.
type extents [iovec.Most]struct{ addr, length atomic.Uint64 }

func extentsOf(segment []byte, s *side) *extents {
	const start, each = 4 << 10, 16 * iovec.Most
	if first, _ := sideOf(segment, 0); s == first {
		return shared.As[extents](segment[start:])
	}
	return shared.As[extents](segment[start+each:])
}

const answerUnit = 2 * maxChunk

func sideOf(segment []byte, index int) (*side, ring.Memory) {
	s := shared.As[side](segment[index*sideLen:])
	return s, ring.Memory{Data: (*[ring.Size]byte)(segment[maxPageLen+index*ring.Size:]), Indexes: &s.out}
}

// A bell is a memfd of one word, which all of a domain's peers map. They add to it when they have given the
// domain's epoll something to report, so that a polling domain need not ask. It is only a hint.
const bellLen = 8
