package ring

import (
	"github.com/go-ofi/gofabric/internal/cacheline"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// Reader is the consuming end of a ring.
type Reader struct {
	words    *words
	position uint64
	released uint64
	mem      Memory
}

// NewReader returns the reader of an unused ring.
func NewReader(mem Memory) Reader { return Reader{words: mem.words(), mem: mem} }

// Ready reports whether a record has come.
func (r *Reader) Ready() bool {
	if !shared.Race {
		r.words[wordAt(r.position+Align/2)].Load() // so that both lines travel at once
	}
	return uint32(r.words[wordAt(r.position)].Load()) == stamp(r.position)
}

// Next takes a record, or returns kind 0 if there is none. The body is valid until Release.
func (r *Reader) Next() (Kind, []byte, error) {
	for {
		mark := r.words[wordAt(r.position)].Load()
		if uint32(mark) != stamp(r.position) {
			return 0, nil, nil
		}
		kind, n, at := Kind(mark>>56), mark>>32&(1<<24-1), r.position%Size
		end := at + span(int(n))
		if end > Size || n > MaxBody || kind == filler && end != Size {
			return 0, nil, ErrCorrupt
		}
		if r.position += end - at; kind == filler {
			continue
		}
		body := r.mem.Data[at+markLen : at+markLen+n : at+markLen+n]
		if len(body) > ShortLen {
			cacheline.Fetch(body[ShortLen:min(len(body), fetchLen-markLen)])
		}
		return kind, body, nil
	}
}

// NextShort is Next for a record that is Ready, if it has this kind and is short. Otherwise it returns nil.
func (r *Reader) NextShort(kind Kind) []byte {
	at := r.position % Size &^ (Align - 1)
	n := r.words[at/markLen].Load()>>32 - uint64(kind)<<24
	if n > ShortLen { // also for any other kind, which leaves high bits or wraps around
		return nil
	}
	r.position += Align
	return r.mem.Data[at+markLen:][:n]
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
