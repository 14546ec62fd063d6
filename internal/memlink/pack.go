package memlink

import (
	"bytes"
	"time"

	"github.com/go-ofi/gofabric/internal/link"
)

// Links with direct access also pack frames, both ways, as shared memory does.

const packLen = 1024

func (e directEnd) Pack() *link.Pack { return &e.pack }

func (e directEnd) Send(h *link.Header, payload []byte, more bool) link.Result {
	n := h.EncodedLen() + link.Padded(len(payload))
	if !more || e.transport.polling || !e.pack.Fits(n) {
		return e.end.Send(h, payload, more)
	}
	frame := e.pack.Buf[e.pack.Len:]
	copy(frame[h.Encode(frame):], payload)
	e.pack.Len += n
	return link.Done
}

func (e directEnd) SendBrief(b link.Brief, payload []byte, more bool) link.Result {
	if more && len(payload) <= link.MaxPacked && e.openPack(b, payload) {
		return link.Done
	}
	var h link.Header
	h.Expand(b, len(payload))
	return e.end.Send(&h, payload, more)
}

func (e *end) openPack(b link.Brief, payload []byte) bool {
	defer e.lock()()
	if e.full() {
		return false
	}
	e.pack.Buf = make([]byte, packLen)
	header, rest := e.pack.Extend(link.MinHeaderLen + link.Padded(len(payload)))
	b.Encode(header, len(payload))
	copy(rest, payload)
	return true
}

// unpack closes the pack, and gathers its frames like any others.
func (e *end) unpack() {
	for frames := e.pack.Buf[:e.pack.Len]; len(frames) > 0; {
		var h link.Header
		n, err := h.Decode(frames)
		if err != nil {
			panic(err)
		}
		e.take(&packet{header: frames[:n], payload: frames[n:][:h.Len], size: n + h.Len}, true)
		frames = frames[n+link.Padded(h.Len):]
	}
	e.pack = link.Pack{}
}

// presentPacked offers the sink the short frames that are due, and returns how many it has taken.
func (e *end) presentPacked() (taken int) {
	if !e.host.network.faults.Direct || e.dice.oneIn(4) {
		return 0
	}
	var frames []byte
	var ends []int
	for _, p := range e.in {
		if p.placed || len(p.payload) > link.MaxPacked || p.at.After(time.Now()) || len(frames) > packLen {
			break
		}
		frames = append(append(frames, p.header...), p.payload...)
		frames = append(frames, bytes.Repeat([]byte{0xff}, link.Padded(len(frames))-len(frames))...)
		ends = append(ends, len(frames))
	}
	length := e.sink.DeliverPacked(frames)
	for taken < len(ends) && ends[taken] <= length {
		taken++
	}
	if length > 0 && (taken == 0 || ends[taken-1] != length) {
		panic("memlink: the engine took part of a packed frame")
	}
	return taken
}
