//go:build linux

package shm

import (
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// A long Put lends its first part to a target that is at hand, to copy into its own region. If the target is still
// at it when the rest is done, the Put is Pending, and is held and recalled as any loan is.

const minAssisted = 128 << 10

// assisted is a Put that waits for its target.
type assisted struct {
	into   *view // nil if there is no such Put
	offset uint64
	part   int
}

// invite returns the length of the part that the target may copy, or 0.
func (c *conn) invite(v *view, offset uint64, src []byte) int {
	// A target that sleeps on the region would be woken afterwards anyway.
	atHand := !c.peer.sleeper.Dozing() || len(src) >= minWakingShare && v.state.Load()&watched != 0
	if c.rest != nil || !c.peerBorrows() || !atHand {
		return 0
	}
	l, part := c.nextLoan(src), len(src)/2
	if l.handle == 0 {
		part = slowerShare(len(src))
	}
	l.length = uint64(part &^ (cacheLine - 1))
	c.own.assist.set(l.number, offered)
	if !c.record(recordInvitation, nil, l.append(appendWords(make([]byte, 0, invitationLen), v.id.handle, v.id.key, offset))) {
		return 0
	}
	return int(l.length)
}

// settleAssist sees to the target's part, and reports whether the target has let go of it.
func (c *conn) settleAssist(dst, part []byte) bool {
	state := c.own.assist.withdraw(c.loans)
	if state != taken && state != copied {
		shared.Copy(dst, part)
	}
	return state != taken
}

// finishAssisted ends a Put that was Pending, if the target is done. If the target has closed the link, it never ends.
func (c *conn) finishAssisted() {
	a := c.assisted
	dst := a.into.bytes[a.offset:]
	if c.startWriting(a.into, a.offset) && c.settleAssist(dst, c.rest[:a.part]) && c.finishWriting(dst, c.rest) {
		c.assisted, c.rest = assisted{}, nil
		c.forgetIfClosed(a.into)
	}
	c.stopWriting()
}

// assist answers an invitation, unless it has been withdrawn.
func (c *conn) assist(id regionID, offset uint64, l loan) {
	dst := c.t.exported(id).writable(offset, l.length)
	if dst == nil || len(dst) > maxChunk || c.memory == nil || !c.peer.assist.take(l.number) {
		return
	}
	result := copied
	if c.read(append(c.t.parts, dst), l, 0) != nil {
		result = failed
	}
	c.peer.assist.set(l.number, result)
	c.published(ring.Room)
}
