//go:build linux

package shm

import (
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// A long Put invites a target that is at hand to copy the first part itself, so that both cores work. The
// initiator copies that part too if the target has not begun by then, so a Put never needs the target.

const (
	minAssisted = 128 << 10
	// maxAssist bounds the time for which a target's poll is taken up.
	maxAssist = 4 << 20
)

// assisted is a Put whose first part the target was invited to copy.
type assisted struct {
	number   uint64
	into     *view // nil if there is no such Put
	dst, src []byte
	part     int
}

// invite returns the length of the part that the target may copy, or 0.
func (c *conn) invite(v *view, offset uint64, src []byte) int {
	// A target that sleeps on the region would be woken afterwards anyway.
	atHand := !c.peer.sleeper.Dozing() || len(src) >= minWakingShare && v.words.watched.Load() != 0
	if c.rest != nil || !c.peerBorrows() || !atHand {
		return 0
	}
	c.Flush()
	body := c.tx.Reserve(invitationLen)
	if body == nil {
		return 0
	}
	from := c.locate(src)
	part := len(src) / 2
	if from.handle == 0 {
		part = slowerShare(len(src))
	}
	part = min(part, maxAssist) &^ (cacheLine - 1)
	c.assisted.number++
	c.own.assist.Store(loanShared.of(c.assisted.number))
	invitation{number: c.assisted.number, region: v.id, offset: offset, length: uint64(part), from: from}.put(body)
	c.commit(recordInvitation, invitationLen)
	return part
}

// putAssisted copies all but the last byte, and reports whether it has to wait for the target.
func (c *conn) putAssisted(v *view, dst, src []byte, part int) (pending bool) {
	a := &c.assisted
	a.into, a.dst, a.src, a.part = v, dst, src, part
	shared.Copy(dst[part:], src[part:len(src)-1])
	if c.settleAssist() {
		return false
	}
	c.rest = src
	c.needPoll()
	return true
}

func (c *conn) targetCopying() bool {
	return c.own.assist.Load() == loanPushing.of(c.assisted.number)
}

// settleAssist sees to the target's part, and reports whether the target has let go of it.
func (c *conn) settleAssist() bool {
	a := &c.assisted
	switch state := c.own.assist.Load(); {
	case state == loanPushed.of(a.number):
	case state == loanPushing.of(a.number), !c.own.assist.CompareAndSwap(state, loanOpen.of(a.number)):
		return false
	case a.into.mem != nil:
		shared.Copy(a.dst, a.src[:a.part])
	}
	*a = assisted{number: a.number}
	return true
}

// finishAssisted ends a Put that was Pending, if the target is done. The region was live when the target
// began, so the write counts as made before any Close that has come since.
func (c *conn) finishAssisted() {
	a := c.assisted
	if !c.settleAssist() {
		return
	}
	if a.into.mem != nil {
		putLast(a.dst, a.src)
		c.owes = c.owes || a.into.words.watched.Load() != 0
	}
	c.rest = c.rest[:0]
}

// assist answers an invitation, unless it has been withdrawn.
func (c *conn) assist(in invitation) error {
	if in.length > maxAssist {
		return link.Violation("it asked for a copy of %d bytes", in.length)
	}
	dst := c.t.regions[in.region].writable(in.offset, int(in.length))
	if dst == nil || c.memory == nil || !c.peer.assist.CompareAndSwap(loanShared.of(in.number), loanPushing.of(in.number)) {
		return nil
	}
	result := loanPushed
	if c.read(dst, nil, in.from) != nil {
		result = loanUnpushed
	}
	c.peer.assist.Store(result.of(in.number))
	c.published(ring.Room)
	return nil
}
