// Package wire holds the formats that two verbs links exchange, all little-endian. They change
// only with link.Version.
package wire

import (
	"encoding/binary"
	"hash/crc32"
	"sync"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
)

// PacketSize is that of every receive buffer, and so the limit of a packet with its header.
const PacketSize = 16 << 10

// Kind says what follows a packet's header.
type Kind uint8

// The kinds of packet.
const (
	Greeting Kind = iota + 1 // each end's first: the salt of its domain, 8 bytes
	Control                  // nothing
	Frames                   // frames, of which the last may lack the end of its payload
	More                     // more of that payload
	Loan                     // a Place, then the header of a frame whose payload is to be read from there
)

// Flags tell of the RDMA write that came before a packet.
type Flags uint8

// The flags.
const (
	Touch   Flags = 1 << iota // it went to a watched region
	Confirm                   // the sender waits to hear that it has arrived
)

// Header starts each packet. Its counts are those since the sender's previous packet.
type Header struct {
	Kind      Kind
	Flags     Flags
	Credits   uint16 // receive buffers that are free again
	Returned  uint16 // loans that were read to their end
	Confirmed uint16 // packets that came with Confirm
}

// The encoded lengths.
const (
	HeaderLen = 8
	SaltLen   = 8
	PlaceLen  = 12
)

// Encode writes h at the start of b.
func (h Header) Encode(b []byte) {
	binary.LittleEndian.PutUint64(b, uint64(h.Kind)|uint64(h.Flags)<<8|
		uint64(h.Credits)<<16|uint64(h.Returned)<<32|uint64(h.Confirmed)<<48)
}

// Decode splits a packet.
func Decode(packet []byte) (h Header, body []byte, err error) {
	if len(packet) < HeaderLen {
		return h, nil, link.Violation("a packet of %d bytes is too short", len(packet))
	}
	word, body := binary.LittleEndian.Uint64(packet), packet[HeaderLen:]
	h = Header{Kind(word), Flags(word >> 8), uint16(word >> 16), uint16(word >> 32), uint16(word >> 48)}
	var fits bool
	switch h.Kind {
	case Greeting:
		fits = len(body) == SaltLen
	case Control:
		fits = len(body) == 0
	case Frames, More:
		fits = len(body) > 0
	case Loan:
		fits = len(body) > PlaceLen
	}
	if !fits {
		return h, nil, link.Violation("a packet of kind %d and %d bytes is malformed", h.Kind, len(packet))
	}
	return h, body, nil
}

// Place is registered memory as a device finds it.
type Place struct {
	Addr uint64
	Key  uint32
}

// Encode writes p at the start of b.
func (p Place) Encode(b []byte) {
	binary.LittleEndian.PutUint64(b, p.Addr)
	binary.LittleEndian.PutUint32(b[8:], p.Key)
}

// DecodePlace reads the first PlaceLen bytes of b.
func DecodePlace(b []byte) Place {
	return Place{binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint32(b[8:])}
}

// Sealer makes the Handle of a Remote: the device's key, and a checksum of all the rest and of the
// salt of the region's domain.
//
// A device knows nothing of Remote.Key, and ends the connection over a bad access, perhaps halfway
// through it. The checksum lets an initiator see that a Remote was altered, or is another peer's,
// and leave the verdict to the target. It guards against mistakes; the device guards against forgery.
type Sealer struct{ scratch [49]byte }

// Handle returns what r.Handle must be, given its lower half.
func (s *Sealer) Handle(r *driver.Remote, salt uint64) uint64 {
	key := uint64(uint32(r.Handle))
	for i, word := range [...]uint64{salt, key, r.Addr, r.Key, r.Base, r.Len} {
		binary.LittleEndian.PutUint64(s.scratch[8*i:], word)
	}
	s.scratch[48] = byte(r.Access)
	return key | uint64(crc32.Checksum(s.scratch[:], castagnoli()))<<32
}

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })
