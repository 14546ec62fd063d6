package engine

import (
	"cmp"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/fault"
)

func (e *endpoint) peekOrClaim(op *driver.Op, from *peer) error {
	box := e.inbox
	var m *message
	if op.Flags&driver.Claim != 0 {
		m = box.claimed[op.Token]
	}
	switch {
	case op.Flags&driver.Peek == 0 && m == nil:
		return fault.Invalid("no message was claimed with this token")
	case op.Flags&driver.Peek != 0 && m != nil:
		return fault.Invalid("a message is claimed with this token already")
	}

	r := e.newReceive(op, from)
	if op.Flags&driver.Peek != 0 {
		m = r.findKept()
	}
	if op.Flags&(driver.Peek|driver.Discard) != 0 {
		clear(r.vec)
		r.buf, r.vec, r.room, r.maxAlloc = nil, r.vec[:0], 0, 0
	}
	if m == nil {
		r.finish(cmp.Or(e.ended, fault.ErrNoMessage))
		return nil
	}
	r.fit(&m.envelope)
	if op.Flags&driver.Peek == 0 || op.Flags&driver.Discard != 0 {
		m.giveTo(r)
		return nil
	}
	if op.Flags&driver.Claim != 0 {
		if box.claimed == nil {
			box.claimed = make(map[any]*message)
		}
		m.unlist()
		m.claim, box.claimed[op.Token] = op.Token, m
	}
	r.finish(nil)
	return nil
}
