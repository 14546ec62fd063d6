package ring

import "github.com/go-ofi/gofabric/providers/shm/internal/shared"

// Reader is the consuming end of a ring.
type Reader struct {
	words    *words
	position uint64
	released uint64
	Memory
}

// NewReader returns the reader of an unused ring.
func NewReader(mem Memory) Reader { return Reader{words: mem.words(), Memory: mem} }

// Ready reports whether a record has come.
func (r *Reader) Ready() bool {
	if !shared.Race {
		r.words[wordAt(r.position+Align/2)].Load() // so that both lines travel at once
	}
	return uint32(r.words[wordAt(r.position)].Load()) == stamp(r.position)
}

// Next takes the record that is Ready. The body is valid until Release.
func (r *Reader) Next() (Kind, []byte) {
	mark := r.words[wordAt(r.position)].Load()
	n, rest := int(mark<<8>>40), r.Data[r.position&(Size-Align)+markLen:]
	if n > len(rest) {
		return Corrupt, nil
	}
	r.position += span(n)
	return Kind(mark >> 56), rest[:n]
}

// Due reports whether so much was taken that the writer may be waiting for a Release.
func (r *Reader) Due() bool { return r.position-r.released >= releaseStep }

// Release lets the writer reuse what was taken, and reports whether that is anything.
func (r *Reader) Release() bool {
	if r.released == r.position {
		return false
	}
	r.released = r.position
	shared.Publish(&r.Tail, r.position)
	return true
}

// Lost finds a record whose mark was destroyed, which Ready would await for ever. It costs the writer a
// cache miss, so it is for idle moments.
func (r *Reader) Lost() bool { return r.Head.Load() > r.position && !r.Ready() }
