// Package bufpool recycles byte buffers, and lets the collector have those that go unused.
package bufpool

import (
	"math/bits"
	"sync"
)

// Buffer is a pooled slice. Its contents start out as whatever its last user left.
type Buffer struct {
	Bytes []byte
	class int
}

// There are four sizes for each power of two, so that a buffer wastes at most a fifth of itself.
const (
	smallest = 64
	largest  = 1 << 26
)

var pools [4*27 + 1]sync.Pool

// Get returns a buffer of size bytes.
func Get(size int) *Buffer {
	if size > largest {
		return &Buffer{Bytes: make([]byte, size)}
	}
	last := uint(max(size, smallest) - 1)
	shift := bits.Len(last) - 3
	steps := int(last>>shift) + 1 // 5 to 8
	class := 4*shift + steps
	b, _ := pools[class].Get().(*Buffer)
	if b == nil {
		b = &Buffer{Bytes: make([]byte, steps<<shift), class: class}
	}
	b.Bytes = b.Bytes[:size]
	return b
}

// Release gives b back, if it is not nil.
func (b *Buffer) Release() {
	if b != nil && b.class != 0 {
		pools[b.class].Put(b)
	}
}
