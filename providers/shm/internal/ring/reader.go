package ring

import (
	"sync/atomic"

	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// Reader is the consuming end of a ring.
type Reader struct {
	mark, second *atomic.Uint64 // the next record's first and second cache lines
	want         uint32
	position     uint64
	released     uint64
	mem          Memory
}

// NewReader returns the reader of an unused ring.
func NewReader(mem Memory) Reader {
	r := Reader{mem: mem}
	r.seek(0)
	return r
}

func (r *Reader) seek(position uint64) {
	at := int(position % Size &^ (Align - 1))
	r.position, r.want = position, stamp(position)
	r.mark, r.second = shared.Word(r.mem.Data[:], at), shared.Word(r.mem.Data[:], at+Align/2)
}

// Ready reports whether a record has come.
func (r *Reader) Ready() bool {
	if !shared.Race {
		r.second.Load() // so that both lines travel at once
	}
	return uint32(r.mark.Load()) == r.want
}

// Next takes a record, or returns kind 0 if there is none. The body is valid until Release.
func (r *Reader) Next() (Kind, []byte, error) {
	for {
		mark := r.mark.Load()
		if uint32(mark) != r.want {
			return 0, nil, nil
		}
		kind, n, at := Kind(mark>>56), int(mark>>32&(1<<24-1)), r.position%Size
		end := at + span(n)
		if end > Size || n > MaxBody || kind == filler && end != Size {
			return 0, nil, ErrCorrupt
		}
		r.seek(r.position + span(n))
		if kind != filler {
			if end > at+Align {
				shared.Fetch(r.mem.Data[at+Align : min(end, at+fetchLen)])
			}
			return kind, r.mem.Data[at+markLen:][:n:n], nil
		}
	}
}

// Due reports whether so much was taken that the writer may be waiting for a Release.
func (r *Reader) Due() bool { return r.position-r.released >= releaseStep }

// Release lets the writer reuse what was taken, and reports whether that is anything.
func (r *Reader) Release() bool {
	if r.released == r.position {
		return false
	}
	r.released = r.position
	shared.Publish(r.mem.Tail, r.position)
	return true
}

// Check finds a record whose mark was destroyed, which Ready would await for ever. It costs the writer a
// cache miss, so it is for idle moments.
func (r *Reader) Check() error {
	if r.mem.Head.Load() > r.position && !r.Ready() {
		return ErrCorrupt
	}
	return nil
}
