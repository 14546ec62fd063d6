package ring

import (
	"github.com/go-ofi/gofabric/internal/cacheline"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// Writer is the producing end of a ring.
type Writer struct {
	Memory
	words   *words
	head    uint64
	limit   uint64 // head may go this far, by the last look at Tail
	corrupt bool
}

// NewWriter returns the writer of an unused ring.
func NewWriter(mem Memory) Writer { return Writer{Memory: mem, words: mem.words(), limit: Size} }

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
	tail := w.Tail.Load()
	if w.corrupt = w.corrupt || tail > w.head || tail+Size < w.limit; w.corrupt {
		w.limit = 0
	} else {
		w.limit = tail + Size
	}
	return w.limit
}

// Write publishes a record of a and then b, at most MaxBody in all, if it fits.
func (w *Writer) Write(kind Kind, a, b []byte) bool {
	n := len(a) + len(b)
	if need := span(n); (w.head+need > w.limit || w.head%Size+need > Size) && !w.makeRoom(n) {
		return false
	}
	body := w.Data[w.head&(Size-Align)+markLen:]
	if len(a) == 16 { // the commonest header is spared a call, and is read in words, as it has just been written
		*(*[8]byte)(body) = [8]byte(a)
		*(*[8]byte)(body[8:]) = [8]byte(a[8:])
	} else {
		copy(body, a)
	}
	copy(body[len(a):], b)
	at := w.head
	w.head += span(n)
	// The reader will look next where an old body may happen to hold the right stamp.
	if next := &w.words[wordAt(w.head)]; uint32(next.Load()) == stamp(w.head) {
		next.Store(0)
	}
	shared.Publish(&w.words[wordAt(at)], uint64(stamp(at))|uint64(n)<<32|uint64(kind)<<56)
	shared.Publish(&w.Head, w.head)
	return true
}

func (w *Writer) makeRoom(n int) bool {
	if !w.Fits(n) {
		return false
	}
	if at := w.head % Size; at+span(n) > Size {
		w.Write(Filler, nil, w.Data[at+markLen:]) // onto itself, which copies nothing
	}
	return true
}

// Expect readies the memory for a next record of n bytes, after its first skip, and returns that memory. The cache
// misses are then paid while the writer waits for an answer, and not while its peer does.
func (w *Writer) Expect(n, skip int) []byte {
	next := w.Data[w.head%Size:]
	if next = next[:min(markLen+n, len(next))]; len(next) > skip && w.head+span(n) <= w.limit {
		cacheline.Own(next[skip:])
	}
	cacheline.Fetch(w.Data[(w.head+span(n))&(Size-Align):][:markLen]) // for Write to check
	return next
}
