//go:build linux

package shm

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/shm/internal/cma"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// formatVersion covers everything in this file, and the layout of a ring.
const formatVersion = 1

var le = binary.LittleEndian

// A greeting is the first packet each way on the socket:
//
//	0 magic, 6 version, 8 verb, 16 the address and 24 the nonce of a cma.Pass, 32 a link.Hello
type greeting struct {
	verb  verb
	pass  cma.Pass
	hello link.Hello
}

type verb uint64

const (
	verbDial   verb = iota + 1 // with the sender's bell, its eventfd, and the segment
	verbAccept                 // with the sender's bell and its eventfd
	verbReject
)

const (
	magic            = "GOFSHM"
	greetingFixedLen = 32
	maxGreetingLen   = greetingFixedLen + link.MaxHelloLen
)

func (g greeting) encode() []byte {
	b := le.AppendUint16([]byte(magic), formatVersion)
	for _, word := range []uint64{uint64(g.verb), g.pass.Addr, g.pass.Nonce} {
		b = le.AppendUint64(b, word)
	}
	return g.hello.Append(b)
}

func parseGreeting(b []byte) (g greeting, err error) {
	if len(b) < len(magic)+2 || string(b[:len(magic)]) != magic {
		return g, link.Violation("it does not speak gofabric's shm handshake")
	}
	if v := le.Uint16(b[len(magic):]); v != formatVersion {
		return g, fault.New(fault.ErrUnsupported,
			"the peer uses shm format version %d and this build uses version %d; upgrade the older one", v, formatVersion)
	}
	if len(b) < greetingFixedLen {
		return g, link.Violation("a handshake of %d bytes is too short", len(b))
	}
	g.verb, g.pass = verb(le.Uint64(b[8:])), cma.Pass{Addr: le.Uint64(b[16:]), Nonce: le.Uint64(b[24:])}
	g.hello, err = link.ParseHello(b[greetingFixedLen:])
	return g, err
}

// A notice is any later packet on the socket:
//
//	0 kind, 1 access, 8 handle, 16 key, 24 size
type notice struct {
	kind   noticeKind
	access driver.Access
	region regionID
	size   uint64
}

type noticeKind uint8

const (
	noticeWake     noticeKind = iota + 1 // in place of the eventfd
	noticeRegion                         // answers recordAsk, with the region's memfd
	noticeNoRegion                       // answers recordAsk, or says that a region has closed
	noticeMirror                         // with the memfd of a region that sources lie in
)

const noticeLen = 32

// regionID is what a peer must know to map a region.
type regionID struct{ handle, key uint64 }

const regionIDLen = 16

// mirrorID names a region as a mirror. No region has that key.
func mirrorID(handle uint64) regionID { return regionID{handle: handle} }

func (id regionID) put(b []byte) { putWords(b, id.handle, id.key) }

func parseRegionID(b []byte) regionID { return regionID{le.Uint64(b), le.Uint64(b[8:])} }

func (n notice) encode() (b [noticeLen]byte) {
	b[0], b[1] = byte(n.kind), byte(n.access)
	n.region.put(b[8:])
	le.PutUint64(b[24:], n.size)
	return b
}

func parseNotice(b []byte) (notice, error) {
	if len(b) != noticeLen || noticeKind(b[0]) < noticeWake || noticeKind(b[0]) > noticeMirror {
		return notice{}, link.Violation("a packet on the socket is malformed")
	}
	return notice{noticeKind(b[0]), driver.Access(b[1]), parseRegionID(b[8:]), le.Uint64(b[24:])}, nil
}

// The kinds of record in a ring.
const (
	recordFrames ring.Kind = iota + 1 // whole frames, each a link.Header and a payload padded to 8 bytes
	recordStart                       // a header and the start of its payload, which chunks complete
	recordChunk
	recordLoan // a header and the source of its payload
	recordAsk  // a regionID that the sender would like to map
	recordInvitation
)

// source is where bytes lie in their sender: at addr, and unless handle is 0, also at offset in that mirror.
type source struct{ addr, handle, offset uint64 }

const sourceLen = 24

func (s source) put(b []byte) { putWords(b, s.addr, s.handle, s.offset) }

func parseSource(b []byte) source { return source{le.Uint64(b), le.Uint64(b[8:]), le.Uint64(b[16:])} }

// invitation asks a region's owner to copy length bytes from a source to offset.
type invitation struct {
	number         uint64
	region         regionID
	offset, length uint64
	from           source
}

const invitationLen = 40 + sourceLen

func (in invitation) put(b []byte) {
	putWords(b, in.number, in.region.handle, in.region.key, in.offset, in.length)
	in.from.put(b[40:])
}

func parseInvitation(b []byte) invitation {
	return invitation{le.Uint64(b), parseRegionID(b[8:]), le.Uint64(b[24:]), le.Uint64(b[32:]), parseSource(b[40:])}
}

func putWords(b []byte, words ...uint64) {
	for i, word := range words {
		le.PutUint64(b[8*i:], word)
	}
}

// A segment is the memfd of one connection: each side's words, and then each side's outgoing ring. The
// dialler is side 0. Pages that are never touched cost nothing.
const (
	maxPageLen = 64 << 10
	sideLen    = 1024
	segmentLen = maxPageLen + 2*ring.Size
)

// side is one end's part of a segment. Words that change at different times lie on different cache lines.
type side struct {
	sleeper ring.Sleeper
	closed  *atomic.Uint64 // it has closed the link in an orderly way
	borrows *atomic.Uint64 // it can read the other's memory
	out     ring.Memory
	loan    loanWords      // about the payload that it lends
	assist  *atomic.Uint64 // about its invitation: as loanWords.state, from loanShared to loanUnpushed
}

// loanWords is the borrower's answer to a recordLoan.
type loanWords struct {
	state                *atomic.Uint64 // the loan's number, from 1, times 256, plus a loanState
	offset, length, addr *atomic.Uint64
}

type loanState uint8

const (
	loanOpen     loanState = iota // the borrower is at work
	loanShared                    // the lender may write length bytes from offset to addr
	loanPushing                   // it is doing so
	loanPushed                    // it has
	loanUnpushed                  // it could not
	loanReturned                  // the borrower has the whole payload
	loanRefused                   // it wants the bytes from offset on in chunks
)

func (s loanState) of(loan uint64) uint64 { return loan<<8 | uint64(s) }

func sideOf(segment []byte, index int) side {
	word := func(offset int) *atomic.Uint64 { return shared.Word(segment, index*sideLen+offset) }
	return side{
		sleeper: ring.Sleeper{Word: word(0)}, closed: word(8), borrows: word(16),
		out:  ring.Memory{Data: (*[ring.Size]byte)(segment[maxPageLen+index*ring.Size:]), Head: word(128), Tail: word(256)},
		loan: loanWords{state: word(384), offset: word(392), length: word(400), addr: word(408)}, assist: word(512),
	}
}

// A bell is a memfd of one word, which all of a domain's peers map. They add to it when they have given the
// domain's epoll something to report, so that a polling domain need not ask. It is only a hint.
const bellLen = 8

// The memfd of a region holds its words, and its bytes from regionStart on.
const regionStart = maxPageLen

type regionWords struct {
	revoked *atomic.Uint64
	watched *atomic.Uint64 // the owner sleeps on the contents
}

func regionWordsOf(mem []byte) regionWords {
	return regionWords{revoked: shared.Word(mem, 0), watched: shared.Word(mem, 8)}
}
