// Package ring is a queue of records from one writer to one reader, in memory that both map. Neither
// side trusts what it reads there.
//
// A record starts at a multiple of Align, with a mark of eight bytes that the writer stores last:
//
//	bits 0-31 the stamp of its position, 32-55 the length of its body, 56-63 its kind
//
// The reader polls the mark itself, so a short record costs it no cache line but its own. A record never
// wraps: a Filler takes up the end of the ring.
package ring

import (
	"sync/atomic"

	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

const (
	// Size is the length of a ring.
	Size = 256 << 10
	// MaxBody is the length of the longest record's body.
	MaxBody = Size / 4
	// Align is two cache lines, which processors fetch together.
	Align = 128

	markLen = 8
	// ShortLen is the longest body that lies wholly in the lines that the reader polls.
	ShortLen = Align - markLen
	// releaseStep is how much the reader takes before it tells the writer. An emptied ring has room for
	// the longest record and its filler even so.
	releaseStep = Size / 8
)

// Kind is the user's label on a record, from 1.
type Kind uint8

// The kinds that are not the user's.
const (
	Filler  Kind = 0
	Corrupt Kind = 255 // stands for a record that no Writer writes
)

// Memory is the parts of a ring. All start as zeros.
type Memory struct {
	Data *[Size]byte
	*Indexes
}

// Indexes count the bytes written, and those that may be written over.
type Indexes struct {
	Head atomic.Uint64
	_    [Align - 8]byte
	Tail atomic.Uint64
	_    [Align - 8]byte
}

// words is Data as the marks in it are read.
type words = [Size / markLen]atomic.Uint64

func (m Memory) words() *words { return shared.As[words](m.Data[:]) }

// wordAt returns the index of the word at a position.
func wordAt(position uint64) uint64 { return position % Size / markLen }

// stamp is never zero, and differs between one lap and the next.
func stamp(position uint64) uint32 { return uint32(position/Align) | 1<<31 }

// span returns the room that a record takes.
func span(body int) uint64 { return uint64(markLen+body+Align-1) &^ (Align - 1) }
