package engine

import (
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/internal/driver"
)

// multi is a multi-receive buffer. Each message gets a part of it, which is a receive of its own.
type multi struct {
	buffer  *receive // its buf is the room that is left
	minFree int
	used    bool
	slots   int // messages that it may still take, or empty ones could fill the CQ without end
	parts   int // that have not completed
	retired bool
	err     error // why it was retired early
}

// cut returns the part for a message. If there is too little room, it retires the buffer and returns nil.
func (m *multi) cut(info *messageInfo) *receive {
	b := m.buffer
	if info.size > len(b.buf) && m.used {
		m.retire(nil)
		return nil
	}
	if !m.used {
		m.slots = len(b.buf)
	}
	n := min(info.size, len(b.buf))
	part := b.box.newReceive(b.buf[:n:n], b.kind, b.flags, nil, b.Token)
	part.multi, part.got = m, *info
	b.buf, m.used = b.buf[n:], true
	m.parts++
	if m.slots--; m.slots == 0 || len(b.buf) < m.minFree {
		m.retire(nil)
	}
	return part
}

// seek fills the buffer with unexpected messages, starting with next, and posts what is left of it.
func (m *multi) seek(next *message) {
	b := m.buffer
	for ; next != nil; next = b.findUnexpected() {
		part := m.cut(&next.messageInfo)
		if part != nil {
			next.giveTo(part)
		}
		if m.retired {
			return
		}
	}
	b.wait()
}

func (m *multi) retire(err error) {
	if m.buffer.state == posted {
		m.buffer.unpost()
	}
	m.retired, m.err = true, err
	if m.parts == 0 {
		m.release()
	}
}

// finish completes the buffer itself, or one of its parts.
func (m *multi) finish(r *receive, err error) {
	if r == m.buffer {
		m.retire(err)
		return
	}
	if m.retired && m.parts == 1 && m.err == nil {
		r.report(cq.Released, err)
		m.buffer.free()
		r.free()
		return
	}
	r.report(0, err)
	m.drop(r)
}

// drop ends a part without an entry. Its room stays unused.
func (m *multi) drop(part *receive) {
	if m.parts--; m.retired && m.parts == 0 {
		m.release()
	}
	part.free()
}

// release gives the buffer back in an entry of its own.
func (m *multi) release() {
	b := m.buffer
	e := b.box.owner
	entry := e.Rx.Report(nil, b.flags&^driver.NoCompletion, e.receiveError(b, b.from, m.err))
	entry.Token, entry.Flags = b.Token, cq.Released
	b.free()
}
