//go:build linux

package shm

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/shm/internal/cma"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

const (
	// minWindow is the least that is worth a system call, and minShare the least that is worth two.
	minWindow = 4 << 10
	minShare  = 16 << 10
	// A mapped payload is read without one, so the lender is of help only from minMappedShare.
	minMappedShare = 1 << 20
	// haltCheck is the time between looks at a lender that keeps a window from being given back.
	haltCheck = time.Millisecond
)

var errRecalled = errors.New("the lender has taken its memory back")

type borrower struct {
	loan    loan
	placed  uint64 // of the loan
	window  []byte // kept from one poll to the next only while the lender writes to it
	windows uint64 // counts them
	share   int    // the length of the lender's part
	// last is the window's last byte. It is stored once all the others are, since a reader may be watching it.
	last     [1]byte
	readErr  error
	unhelped bool // the lender cannot write here

	gateShut     bool // to writes
	lenderHalted bool // since then, so it writes no more
}

func (b *borrower) borrowing() bool { return b.placed < b.loan.length }
func (c *conn) lenderPushing() bool { return c.own.push.is(c.loan.number, taken) }

func (c *conn) startBorrowing(l loan) {
	if l.length == 0 || l.length > uint64(min(c.sink.Due(), maxChunk)) {
		c.fail(wire.Violation("it lent %d bytes that are not the rest of a chunk", l.length))
		return
	}
	c.loan, c.placed, c.chores = l, 0, true
	c.borrow()
}

// borrow fills one window, unless it has to wait for the lender.
func (c *conn) borrow() {
	if c.window == nil && !c.startWindow() {
		c.endWindow(0)
		c.endLoan()
		return
	}
	state := copied
	if c.share > 0 {
		state = c.own.push.withdraw(c.loan.number)
	}
	if state == taken {
		if c.lenderHalted {
			c.endWindow(0)
		}
		return
	}
	c.unhelped = c.unhelped || state == failed && !c.gateShut
	if state != copied && c.readErr == nil {
		c.readErr = c.read(c.window[:c.share], nil, c.loan, c.placed)
	}
	n := 0
	if c.readErr == nil {
		n = len(c.window)
		c.window[n-1] = c.last[0]
	} else if !errors.Is(c.readErr, errRecalled) { // as when the lender has dropped its privileges
		c.t.logger.Info("long messages from this peer now come through the ring", "pid", c.pid, "reason", c.readErr)
		c.memory = nil
		c.own.borrows.Store(0)
	}
	if c.placed += uint64(n); n == 0 || !c.borrowing() {
		c.endLoan()
	}
	c.endWindow(n)
}

// startWindow takes a window, and if that is worth reading into, offers the lender its part and reads the rest.
func (c *conn) startWindow() bool {
	if c.gateShut { // the lender has left
		c.gateShut, c.lenderHalted = false, false
		c.gate.AdmitWrites(true)
	}
	window, due := c.sink.Window(), int(c.loan.length-c.placed)
	n := min(len(window), due)
	if c.memory == nil || n < min(minWindow, due) {
		return false
	}
	c.window, c.share = window[:n], c.lendersShare(n)&^(cacheLine-1)
	if c.windows++; c.share > 0 {
		shared.Publish(&c.own.offset, c.placed)
		shared.Publish(&c.own.length, uint64(c.share))
		shared.Publish(&c.own.addr, cma.Address(window))
		if c.own.push.set(c.loan.number, offered); n >= minWakingShare {
			c.published(ring.Room)
		}
	}
	c.readErr = c.read(window[c.share:n-1], c.last[:], c.loan, c.placed+uint64(c.share))
	return true
}

func (c *conn) lendersShare(n int) int {
	switch {
	case n < minShare || c.unhelped || !c.memory.Visible():
		return 0
	case c.mapped(c.loan) == nil:
		return n / 2
	case n < minMappedShare:
		return 0
	}
	return slowerShare(n)
}

// read fills first and then second from a loan, after skip bytes. It leaves nothing that it may have read after a
// recall, when the lender's program can have reused the memory.
func (c *conn) read(first, second []byte, l loan, skip uint64) (err error) {
	recalled := func() bool { return c.peer.recalled.Load() == l.number || c.peer.closed.Load() != 0 }
	if recalled() {
		return errRecalled
	}
	if src := c.mapped(l); src != nil {
		shared.Copy(first, src[skip:][:len(first)])
		copy(second, src[skip:][len(first):])
	} else {
		err = c.memory.Read(first, second, l.addr+skip)
	}
	if shared.Fence(); recalled() {
		clear(first)
		return errRecalled
	}
	return err
}

func (c *conn) endWindow(n int) {
	c.window = nil
	c.sink.Placed(n)
}

func (c *conn) endLoan() {
	shared.Released()
	shared.Publish(&c.own.answer, c.loan.number*answerUnit+c.placed)
	c.loan.length = 0
	c.published(ring.Room)
}

// recallWindow shuts the gate. Then only a system call that is under way can write, and a halted process is in none.
func (c *conn) recallWindow() {
	if c.window == nil || c.gateShut {
		return
	}
	c.gateShut = true
	c.gate.AdmitWrites(false)
	loop, lender, window := c.t.loop, c.memory, c.windows
	go func() {
		for held := true; held; time.Sleep(haltCheck) {
			halted := lender.Halted()
			loop.Lock()
			if held = c.window != nil && c.windows == window; held && halted {
				c.lenderHalted, held = true, false
				c.needPoll()
			}
			loop.Unlock()
		}
	}()
}

// awaitLender is recallWindow for a link whose gate has closed. A lender that hangs up is in no copy either.
func (c *conn) awaitLender() {
	socket := []unix.PollFd{{Fd: int32(c.socket)}}
	for c.window != nil && c.lenderPushing() && !c.memory.Halted() {
		if n, _ := unix.Poll(socket, int(haltCheck.Milliseconds())); n > 0 {
			return
		}
	}
}
