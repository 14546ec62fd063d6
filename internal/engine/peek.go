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

	r := e.receiveOf(op, from)
	if op.Flags&driver.Peek != 0 {
		m = r.findUnexpected()
	}
	if op.Flags&(driver.Peek|driver.Discard) != 0 {
		r.dropMemory()
	}
	if m == nil {
		r.finish(cmp.Or(e.ended, fault.ErrNoMessage))
		return nil
	}
	r.fit(&m.messageInfo)
	if op.Flags&driver.Peek == 0 || op.Flags&driver.Discard != 0 {
		m.giveTo(r)
		return nil
	}
	if op.Flags&driver.Claim != 0 {
		m.unlist()
		m.setAside(op.Token)
	}
	r.finish(nil)
	return nil
}

// setAside keeps m, which is not listed, for the receive that has a token.
func (m *message) setAside(token any) {
	box := m.peer.ep.inbox
	if box.claimed == nil {
		box.claimed = make(map[any]*message)
	}
	m.claim, box.claimed[token] = token, m
}
