package link

import "github.com/go-ofi/gofabric/internal/driver"

// Registrar is a Transport that has a use for regions. Without it they are plain Go memory, which
// peers reach through frames. Its methods run without the lock.
type Registrar interface {
	// Register prepares buf, which may be empty. The access has driver.Direct if peers may bypass
	// the engine, and the key is the one that they will know the region by.
	Register(buf []byte, key uint64, access driver.Access) (Memory, error)
	// Alloc is Register for new memory that is zeroed and page-aligned.
	Alloc(size int, key uint64, access driver.Access) (Memory, error)
}

// Memory is a transport's side of a region.
type Memory interface {
	// Bytes returns the memory, and needs no lock.
	Bytes() []byte
	// Export returns what peers need for Put and Get, or false. It needs no lock.
	Export() (handle, addr uint64, direct bool)
	// Watch says, under the lock, whether any goroutine sleeps on the contents. While one does, a
	// peer's Put must say wake. The contents are looked at again after Watch(true).
	Watch(sleeping bool)
	// Revoke ends direct access by peers. It runs under the lock, once, before the transport closes.
	Revoke()
	// Free releases the memory after Revoke, once no frame of a remote access uses it. It runs
	// without the lock, once, perhaps after the transport has closed.
	Free() error
}

// Result is a link's answer to a Put or a Get.
type Result uint8

const (
	// Done means that the access has taken effect.
	Done Result = iota
	// Pending means that the link has taken it, and calls Sink.Sent once it has taken effect or was recalled.
	Pending
	// Full means that the link has taken nothing, and will call Sink.Writable or Sink.Down.
	Full
	// Declined means that the engine is to send the access in frames instead.
	Declined
)

// Direct is a Link that can reach a peer's memory without its CPU. An access takes effect in order with
// the link's other Puts and Gets, and before any byte written after it arrives. With more, it may wait for Flush.
//
// The piece has driver.Direct, and lies within its Remote's Len and Access, but the peer may have made
// up the Remote or revoked it. In any doubt the link declines, and the target's engine gives the
// verdict. One that learns of a denial too late goes Down with ErrAccess.
type Direct interface {
	// Put writes src at the piece's Offset, with its last byte last. It never keeps a src of up to
	// wire.SmallPayload. With wake, the owner may be asleep on the region, and the engine sends it a Touch.
	Put(to *driver.Piece, src []byte, more bool) (r Result, wake bool)
	// Get reads from the piece's Offset into dst.
	Get(from *driver.Piece, dst []byte, more bool) Result
}

// Mapper is a Direct link that can tell beforehand whether it would make an access, and so is given those of many
// pieces: if one of them is to be denied, none may be touched.
type Mapper interface {
	Maps(p *driver.Piece, needs driver.Access) bool
}
