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
func (m *multi) cut(env *envelope) *receive {
	b := m.buffer
	if env.size > len(b.buf) && m.used {
		m.retire(nil)
		return nil
	}
	if !m.used {
		m.slots = len(b.buf)
	}
	n := min(env.size, len(b.buf))
	part := b.box.owner.domain.receives.get()
	*part = receive{box: b.box, kind: b.kind, flags: b.flags, token: b.token, multi: m, buf: b.buf[:n:n], room: n, got: *env}
	b.buf, m.used = b.buf[n:], true
	m.parts++
	if m.slots--; m.slots == 0 || len(b.buf) < m.minFree {
		m.retire(nil)
	}
	return part
}

// seek fills the buffer with kept messages, starting with next, and posts what is left of it.
func (m *multi) seek(next *message) {
	b := m.buffer
	for ; next != nil; next = b.findKept() {
		part := m.cut(&next.envelope)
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
	if m.buffer.posted {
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
	m.parts--
	last := m.retired && m.parts == 0
	if last && m.err == nil {
		r.report(cq.Released, err)
		m.buffer.free()
	} else if r.report(0, err); last {
		m.release()
	}
	r.free()
}

// release gives the buffer back in an entry of its own.
func (m *multi) release() {
	b := m.buffer
	e := b.box.owner
	entry := e.Rx.Report(nil, b.flags&^driver.NoCompletion, e.receiveError(b, b.from, m.err))
	entry.Token, entry.Flags = b.token, cq.Released
	b.free()
}
