package ring

import (
	"github.com/go-ofi/gofabric/internal/cacheline"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// Writer is the producing end of a ring.
type Writer struct {
	mem     Memory
	words   *words
	head    uint64
	limit   uint64 // head may go this far, by the last look at Tail
	corrupt bool
}

// NewWriter returns the writer of an unused ring.
func NewWriter(mem Memory) Writer { return Writer{mem: mem, words: mem.words(), limit: Size} }

// Written returns the number of bytes that all records so far have taken.
func (w *Writer) Written() uint64 { return w.head }

// Corrupt reports whether the reader has claimed the impossible. Nothing fits from then on.
func (w *Writer) Corrupt() bool { return w.corrupt }

// Fits reports whether there is room for a body of n bytes, at most MaxBody, and so for any shorter one.
func (w *Writer) Fits(n int) bool {
	need := span(n)
	if toEnd := Size - w.head%Size; need > toEnd {
		need += toEnd
	}
	return w.head+need <= w.limit || w.head+need <= w.look()
}

// Drained reports whether the reader has released every record. Data may then be zeroed.
func (w *Writer) Drained() bool { return w.look() == w.head+Size }

func (w *Writer) look() uint64 {
	tail := w.mem.Tail.Load()
	if w.corrupt = w.corrupt || tail > w.head || tail+Size < w.limit; w.corrupt {
		w.limit = 0
	} else {
		w.limit = tail + Size
	}
	return w.limit
}

// Reserve returns the body of the next record, to be filled and committed, or nil if it does not fit.
func (w *Writer) Reserve(n int) []byte {
	at := w.head % Size
	if need := span(n); w.head+need > w.limit || at+need > Size {
		if !w.Fits(n) {
			return nil
		}
		if at+need > Size {
			w.Commit(filler, int(Size-at-markLen))
			at = 0
		}
	}
	return w.mem.Data[at+markLen:][:n]
}

// Expect readies the memory for a next record of n bytes, after its first skip. The cache misses are then paid
// while the writer waits for an answer, and not while its peer does. The reader polls the first Align bytes.
func (w *Writer) Expect(n int, skip uint64) {
	at := w.head % Size
	if end := min(at+span(n), Size); at+skip < end && w.head+span(n) <= w.limit {
		cacheline.Own(w.mem.Data[at+skip : end])
	}
	cacheline.Fetch(w.mem.Data[(at+span(n))%Size:][:markLen]) // for Commit to check
}

// Upcoming returns the memory of a next record of n bytes.
func (w *Writer) Upcoming(n int) cacheline.Hint {
	at := w.head % Size
	return cacheline.HintOf(w.mem.Data[at:min(at+markLen+uint64(n), Size)])
}

// ReserveShort is Reserve for up to ShortLen bytes, but returns nil rather than look for room.
func (w *Writer) ReserveShort() *[ShortLen]byte {
	if w.head+Align > w.limit {
		return nil
	}
	return (*[ShortLen]byte)(w.mem.Data[w.head%Size&^(Align-1)+markLen:])
}

// Commit publishes the record whose n bytes were reserved.
func (w *Writer) Commit(kind Kind, n int) {
	at := w.head
	w.head += span(n)
	// The reader will look next where an old body may happen to hold the right stamp.
	if next := &w.words[wordAt(w.head)]; uint32(next.Load()) == stamp(w.head) {
		next.Store(0)
	}
	shared.Publish(&w.words[wordAt(at)], uint64(stamp(at))|uint64(n)<<32|uint64(kind)<<56)
	shared.Publish(w.mem.Head, w.head)
}
