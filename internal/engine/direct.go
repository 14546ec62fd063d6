package engine

import (
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
)

// goesDirect reports whether t can bypass the peer's CPU without passing an access that did not.
func (c *conn) goesDirect(t *transmit) bool {
	needs := driver.Direct
	switch t.kind { //nolint:exhaustive // nothing else goes directly
	case driver.OpWrite:
		needs |= driver.RemoteWrite
	case driver.OpRead:
		needs |= driver.RemoteRead
	default:
		return false
	}
	remote := &t.pieces[0].Remote
	return remote.Access&needs == needs && remote.Len != 0 && len(t.pieces) == 1 && t.size > 0 && !t.applied &&
		len(t.from.rest)+len(t.into.rest) == 0 && c.out.lastAccess <= c.out.acked && c.out.reading.Len() == 0
}

func (c *conn) sendDirect(t *transmit) link.Result {
	var result link.Result
	if t.kind == driver.OpWrite {
		result = c.direct.Put(&t.pieces[0], t.from.piece, true)
	} else {
		result = c.direct.Get(&t.pieces[0], t.into.piece, true)
	}
	if c.checkFull(result) == link.Full || result == link.Declined {
		return result
	}
	if result == link.Pending {
		c.lend(t)
	}
	t.from, t.unsent = cursor{}, 0
	if t.flags&driver.RemoteData != 0 {
		t.applied, t.wantAck = true, t.flags&driver.Delivery != 0
		return result
	}
	c.out.current = nil
	c.count(t.kind, t.size)
	t.finish(nil)
	return result
}
