package group

import "github.com/go-ofi/gofabric/fabric"

// leastStaged is the size from which shm lends a buffer that the receiver has mapped.
const leastStaged = 8<<10 + 1

// stage is memory that peers on shm map. Copying a piece into it and out again, within the caches, is faster than
// having the kernel copy it once.
type stage struct {
	region *fabric.Region
	failed bool // then pieces are sent from where they are
}

// hold returns a copy of piece, which is valid until the slot is used again, or else piece.
func (s *stage) hold(d *fabric.Domain, piece []byte, slot int) []byte {
	if s.region == nil && !s.failed {
		var err error
		s.region, err = d.Alloc(window*pieceLen, fabric.RegionAttr{})
		s.failed = err != nil
	}
	if s.failed || s.region.Bytes() == nil {
		return piece
	}
	return append(s.region.Bytes()[slot*pieceLen:][:0], piece...)
}

func (s *stage) close() {
	if s.region != nil {
		_ = s.region.Close()
	}
	*s = stage{failed: true}
}
