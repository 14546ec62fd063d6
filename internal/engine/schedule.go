package engine

import (
	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/engine/flow"
	"github.com/go-ofi/gofabric/internal/fault"
	"github.com/go-ofi/gofabric/internal/wire"
)

// lane is a line of transmits that keep their order. Different lanes take turns, a chunk at a time.
type lane uint8

const (
	foreground lane = iota // the user's one transmit that later ones wait for
	replies                // long responses, and payloads that have been cleared
	background             // accesses that any may pass, and the responses to those
	staged                 // payloads that have begun and may wait for a device, of which any that can go does
	answers                // responses of one frame, which need no turn
	laneCount
)

// pumpBudget is how many bytes a session sends before input, other sessions and other callers get a turn.
const pumpBudget = 256 << 10

// Pump implements session.Handler.
func (c *conn) Pump() (more bool) {
	if c.grantDue {
		c.grant()
	}
	for c.departing.Len() > 0 && c.HasLeft(c.departing.First().position) {
		c.departing.First().finish(nil)
	}
	for budget := pumpBudget; c.hasUnsent() && c.HasRoom() && !c.Broken(); {
		sent := c.sendFrames() + c.sendChunk()
		if budget -= sent; sent == 0 || budget <= 0 {
			more = sent > 0 && c.hasUnsent()
			break
		}
	}
	p := c.peer
	if p.queue.Len()+p.waiting.Len()+c.lanes[foreground].Len() == 0 && c.sole == nil && p.pending.Len() < c.ep.TxDepth && p.untroubled() {
		c.Unblock()
	} else {
		c.Block()
	}
	return more
}

func (c *conn) hasUnsent() bool {
	l := &c.lanes
	return c.peer.queue.Len()+c.peer.waiting.Len()+l[foreground].Len()+l[replies].Len()+l[background].Len()+l[staged].Len()+l[answers].Len() > 0
}

// wakeIfWaiting asks for service if a completion may have let a fence, a read or a goodbye go on.
func (c *conn) wakeIfWaiting() {
	if c.peer.queue.Len()+c.lanes[background].Len() > 0 || c.Leaving() {
		c.Wake()
	}
}

// sendFrames sends a batch's worth of what takes one frame, and returns about its length.
func (c *conn) sendFrames() (sent int) {
	for c.sole == nil && sent < c.Limits().BatchSize && c.HasRoom() {
		before := sent
		if t := c.lanes[answers].First(); t != nil {
			sent += c.step(t)
		}
		if t := c.nextOwn(); t != nil && (t.offset == 0 && t.unsent <= wire.SmallPayload || t.frame == wire.RequestToSend) {
			sent += c.step(t)
		}
		if sent == before {
			break
		}
	}
	return sent
}

// sendChunk gives the next lane its turn, and returns about what it has sent.
func (c *conn) sendChunk() int {
	if c.sole != nil {
		return c.step(c.sole)
	}
	if c.lanes[foreground].Len()+c.lanes[replies].Len()+c.lanes[background].Len()+c.lanes[staged].Len() == 0 {
		return 0
	}
	for range answers {
		if c.turn++; c.turn == answers {
			c.turn = foreground
		}
		for t := range c.lanes[c.turn].All() {
			if sent := c.step(t); sent > 0 {
				return sent
			} else if c.turn != staged {
				break
			}
		}
	}
	return 0
}

// nextOwn returns the transmit in the foreground, and puts the next there that can start. Messages keep their order,
// and never pass a remote access. Accesses keep theirs, and do pass messages that wait for credit.
func (c *conn) nextOwn() *transmit {
	p := c.peer
	if t := c.lanes[foreground].First(); t != nil || p.queue.Len()+p.waiting.Len() == 0 || !c.TakesWork() {
		return t
	}
	if t := p.waiting.First(); t != nil && c.mayStartMessage(t) {
		return c.start(t, foreground)
	}
	for t := p.queue.First(); t != nil; t = p.queue.First() {
		fence := t.flags&driver.Fence != 0
		switch {
		case c.refused>>t.kind&1 != 0:
			t.finish(c.refusal(t.kind))
		case c.tooScattered(len(t.pieces)):
			t.finish(errTooScattered)
		case fence && !c.allTookEffect():
			c.Confirm(c.lastToConfirm())
			return nil
		case fence && p.unfenced != nil:
			t.finish(p.takeUnfenced())
		case t.kind.Sends() && (p.waiting.Len() > 0 || !c.mayStartMessage(t)):
			t.moveTo(&p.waiting)
		case t.flags&driver.Background != 0 && t.size > wire.SmallPayload && !c.Limits().Serial:
			c.start(t, background)
		case c.mayStartAccess(t):
			return c.start(t, foreground)
		default:
			return nil
		}
	}
	return nil
}

func (c *conn) start(t *transmit, l lane) *transmit {
	c.adopt(t)
	t.moveTo(&c.lanes[l])
	return t
}

// refusal says why the peer cannot be sent a kind of operation.
func (c *conn) refusal(kind driver.OpKind) error {
	if refuses := c.Limits().Refuses; refuses != nil {
		return refuses(kind, c.ep.Shared != nil)
	}
	return nil
}

var errTooScattered = fault.Invalid("the peer is C libfabric, which takes up to %d pieces in one access", wire.MaxPieces)

func (c *conn) tooScattered(pieces int) bool { return pieces > wire.MaxPieces && c.Limits().Serial }

// mayStartMessage also decides whether the message goes eagerly.
func (c *conn) mayStartMessage(t *transmit) bool {
	switch c.credit.Decide(t.size, t.serial, c.ep.serial) {
	case flow.Eager:
		return true
	case flow.Rendezvous:
		t.frame, t.wantAck = wire.RequestToSend, true // until then its receiver may ask for it again
		return true
	case flow.Ask:
		c.Append(&wire.Header{Kind: wire.AskCredit, Size: uint64(c.peer.pendingBytes)}, nil)
	case flow.Wait:
	}
	return false
}

func (c *conn) mayStartAccess(t *transmit) bool {
	if t.responds() {
		return wire.MayRead(c.reading.Len(), len(t.pieces))
	}
	return t.kind != driver.OpWrite || t.flags&driver.RemoteData == 0 || c.credit.HasNotice()
}

// allTookEffect reports whether all that the user has started on c has taken effect.
func (c *conn) allTookEffect() bool {
	return c.peer.pending.Len() == c.peer.queue.Len() && c.Unconfirmed() == 0 && c.accessesDone()
}

// lastToConfirm returns the last frame that no acknowledgement would come for unasked.
func (c *conn) lastToConfirm() uint64 { return max(c.LastReported(), c.lastAccess) }
