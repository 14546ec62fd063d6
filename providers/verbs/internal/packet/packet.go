// Package packet holds the formats that two verbs links exchange, all little-endian. They change
// only with wire.Version.
package packet

import (
	"encoding/binary"
	"hash/crc32"
	"sync"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/wire"
)

// The lengths.
const (
	Size      = 16 << 10 // of every receive buffer, and so the limit of a packet with its header
	HeaderLen = 8
	SaltLen   = 8
)

// Kind says what follows a packet's header.
type Kind uint32

// The kinds of packet.
const (
	Greeting Kind = iota + 1 // each end's first: the salt of its domain
	Control                  // nothing
	Data                     // the next bytes of the stream
)

// Header starts each packet. Its count is that since the sender's previous packet.
type Header struct {
	Kind    Kind
	Credits uint32 // receive buffers that are free again
}

var le = binary.LittleEndian

// Encode writes h at the start of b.
func (h Header) Encode(b []byte) {
	le.PutUint64(b, uint64(h.Kind)|uint64(h.Credits)<<32)
}

// Decode splits a packet.
func Decode(b []byte) (h Header, body []byte, err error) {
	if len(b) >= HeaderLen {
		h, body = Header{Kind(le.Uint32(b)), le.Uint32(b[4:])}, b[HeaderLen:]
	}
	switch n := len(body); {
	case h.Kind == Greeting && n == SaltLen, h.Kind == Control && n == 0, h.Kind == Data && n > 0:
		return h, body, nil
	}
	return h, nil, wire.Violation("a packet of kind %d and %d bytes is malformed", h.Kind, len(b))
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
		le.PutUint64(s.scratch[8*i:], word)
	}
	s.scratch[48] = byte(r.Access)
	return key | uint64(crc32.Checksum(s.scratch[:], castagnoli()))<<32
}

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })
