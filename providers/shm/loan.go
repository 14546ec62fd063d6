//go:build linux

package shm

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/shm/internal/cma"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

// A long payload is lent: the sender gives its address, and the receiver reads it from there. The receiver
// also offers the first half of its window for the sender to write, so that both cores copy. It reads that
// half too if the sender has not begun by then, and asks for chunks if it cannot read at all.

const (
	minLoan = 32 << 10
	// minWindow is the least that is worth a system call, and minShare the least that is worth two.
	minWindow = 4 << 10
	minShare  = 16 << 10
	// A mirrored payload is read without one, so the lender is of help only from minMirroredShare.
	minMirroredShare = 1 << 20
	cacheLine        = 64
	// minWakingShare is worth waking the lender for.
	minWakingShare = 512 << 10
	// recallPatience bounds the wait for a copy that is under way, where the peer's state cannot be seen.
	recallPatience = 2 * time.Second
)

func (c *conn) lend(h *link.Header, payload []byte, from source) link.Result {
	var where [sourceLen]byte
	from.put(where[:])
	if !c.write(recordLoan, h, where[:]) {
		return c.full()
	}
	c.rest, c.lending = payload, true
	c.loans++
	c.needPoll()
	return link.Pending
}

func (c *conn) loanAnswered() bool {
	state := c.own.loan.state.Load()
	return state == loanShared.of(c.loans) || state == loanReturned.of(c.loans) || state == loanRefused.of(c.loans)
}

// serveLoan acts on the borrower's answer. When the loan is over, rest is what must go in chunks.
func (c *conn) serveLoan() {
	loan := &c.own.loan
	switch state := loan.state.Load(); state {
	case loanReturned.of(c.loans):
		shared.Acquired()
		c.rest, c.lending = c.rest[:0], false
	case loanRefused.of(c.loans):
		if offset := loan.offset.Load(); offset < uint64(len(c.rest)) {
			c.rest, c.lending = c.rest[offset:], false
		} else {
			c.fail(link.Violation("it asked for bytes beyond a payload"))
		}
	case loanShared.of(c.loans):
		if loan.state.CompareAndSwap(state, loanPushing.of(c.loans)) {
			loan.state.Store(c.push().of(c.loans))
			c.published(ring.Input)
		}
	}
}

func (c *conn) push() loanState {
	loan, size := &c.own.loan, uint64(len(c.rest))
	offset, n := loan.offset.Load(), loan.length.Load()
	if c.memory == nil || offset > size || n > size-offset || c.memory.Write(loan.addr.Load(), c.rest[offset:][:n]) != nil {
		return loanUnpushed
	}
	return loanPushed
}

type borrower struct {
	borrowing bool
	borrowed  uint64 // the number of the loan
	from      source
	size      int
	window    []byte // held while the lender may write to it
	share     int    // the length of the lender's part
	// last is the window's last byte. It is stored once all the others are, since a reader may be watching it.
	last     [1]byte
	readErr  error
	unhelped bool // the lender cannot write here
}

func (c *conn) startBorrowing(from source) {
	c.borrowing, c.chores, c.from, c.size = true, true, from, c.due
	c.borrowed++
	c.borrow()
}

func (c *conn) lenderPushing() bool {
	return c.peer.loan.state.Load() == loanPushing.of(c.borrowed)
}

// borrow fills one window, unless it has to wait for the lender.
func (c *conn) borrow() (worked bool) {
	if c.window == nil {
		window := c.sink.Window()
		if c.memory == nil || len(window) < min(minWindow, c.due) {
			c.sink.Placed(0)
			c.endLoan(loanRefused)
			return true
		}
		c.window, worked = window, true
		c.readOwnPart()
	}
	if !c.settleShare() {
		return worked
	}
	window := c.window
	c.window = nil
	// A lender that has closed may have reused the payload while it was read.
	if shared.Fence(); c.readErr != nil || c.peer.closed.Load() != 0 {
		c.stopBorrowing()
		return true
	}
	window[len(window)-1] = c.last[0]
	if c.due -= len(window); c.due == 0 {
		c.endLoan(loanReturned)
	}
	c.sink.Placed(len(window))
	return true
}

func (c *conn) offset() uint64 { return uint64(c.size - c.due) }

func (c *conn) readOwnPart() {
	n := len(c.window)
	from := c.from.plus(c.size - c.due)
	if c.share = c.lendersShare(from, n) &^ (cacheLine - 1); c.share > 0 {
		loan := &c.peer.loan
		shared.Publish(loan.offset, c.offset())
		shared.Publish(loan.length, uint64(c.share))
		shared.Publish(loan.addr, cma.Address(c.window))
		shared.Publish(loan.state, loanShared.of(c.borrowed))
		if n >= minWakingShare {
			c.published(ring.Room)
		}
	}
	c.readErr = c.read(c.window[c.share:n-1], c.last[:], from.plus(c.share))
}

func (c *conn) lendersShare(from source, n int) int {
	switch {
	case n < minShare || c.unhelped:
		return 0
	case c.mirror(from, n) == nil:
		return n / 2
	case n < minMirroredShare:
		return 0
	}
	return slowerShare(n)
}

// slowerShare is the part of n bytes that a system call copies while a plain copy does the rest.
func slowerShare(n int) int { return max(0, n/16*7-24<<10) }

// settleShare sees to the lender's part of the window, and reports whether the lender has let go of it.
func (c *conn) settleShare() bool {
	if c.share == 0 {
		return true
	}
	word := c.peer.loan.state
	switch state := word.Load(); {
	case state == loanPushed.of(c.borrowed):
		return true
	case state == loanPushing.of(c.borrowed), !word.CompareAndSwap(state, loanOpen.of(c.borrowed)):
		return false
	case state == loanUnpushed.of(c.borrowed):
		c.unhelped = true
	}
	if c.readErr == nil {
		c.readErr = c.read(c.window[:c.share], nil, c.from.plus(c.size-c.due))
	}
	return true
}

// stopBorrowing falls back on the ring for good, as when the lender has dropped its privileges.
func (c *conn) stopBorrowing() {
	if c.peer.closed.Load() == 0 {
		c.t.logger.Info("long messages from this peer now come through the ring", "pid", c.pid, "reason", c.readErr)
	}
	c.memory = nil
	c.own.borrows.Store(0)
	c.sink.Placed(0)
	c.endLoan(loanRefused)
}

func (c *conn) endLoan(how loanState) {
	c.borrowing = false
	shared.Released()
	shared.Publish(c.peer.loan.offset, c.offset())
	shared.Publish(c.peer.loan.state, how.of(c.borrowed))
	c.published(ring.Room)
}

// recall returns once the peer is not copying to a window or from a Put. The gate is closed, so only a system
// call that is already under way matters, and a process that is stopped or dead is in none.
func (c *conn) recall() {
	copying := func() bool {
		return c.window != nil && c.lenderPushing() || c.assisted.into != nil && c.targetCopying()
	}
	socket := []unix.PollFd{{Fd: int32(c.socket)}}
	for start := time.Now(); copying() && time.Since(start) < recallPatience; {
		if n, _ := unix.Poll(socket, 1); n > 0 || cma.Halted(c.pid) {
			return
		}
	}
}
