//go:build linux

package shm

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/iovec"
	"github.com/go-ofi/gofabric/internal/link"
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
	placed  uint64       // of the loan
	extents []cma.Extent // of a loan without an addr
	parts   [][]byte     // the memory of window
	size    int          // of window
	window  [][]byte     // kept from one poll to the next only while the lender writes to it
	windows uint64       // counts them
	share   int          // the length of the lender's part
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
		c.readErr = c.read(iovec.AppendRange(c.t.parts, c.window, 0, c.share), c.loan, c.placed)
	}
	n := 0
	if c.readErr == nil {
		n = c.size
		last := c.window[len(c.window)-1]
		last[len(last)-1] = c.last[0]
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
	c.parts = link.Windows(c.sink, c.parts)
	due := int(c.loan.length - c.placed)
	n := min(iovec.Len(c.parts), due)
	if c.memory == nil && c.mapped(c.loan) == nil || n < min(minWindow, due) {
		return false
	}
	c.window, c.size, c.share = iovec.AppendRange(c.parts[:0], c.parts, 0, n), n, c.lendersShare(n)&^(cacheLine-1)
	if c.windows++; c.share > 0 {
		c.offerShare()
	}
	own := append(iovec.AppendRange(c.t.parts, c.window, c.share, n-c.share-1), c.last[:])
	c.readErr = c.read(own, c.loan, c.placed+uint64(c.share))
	return true
}

func (c *conn) offerShare() {
	addr := cma.Address(c.window[0])
	if len(c.window[0]) < c.share {
		to := extentsOf(c.segment, c.own)
		for i, part := range c.window {
			shared.Publish(&to[i].addr, cma.Address(part))
			shared.Publish(&to[i].length, uint64(len(part)))
		}
		addr = uint64(len(c.window))
	}
	shared.Publish(&c.own.offset, c.placed)
	shared.Publish(&c.own.length, uint64(c.share))
	shared.Publish(&c.own.addr, addr)
	if c.own.push.set(c.loan.number, offered); c.size >= minWakingShare {
		c.published(ring.Room)
	}
}

func (c *conn) lendersShare(n int) int {
	switch {
	case n < minShare || c.unhelped || c.memory == nil || !c.memory.Visible():
		return 0
	case c.mapped(c.loan) == nil:
		return n / 2
	case n < minMappedShare:
		return 0
	}
	return slowerShare(n)
}

// read fills the parts from a loan, after skip bytes, and resets their list. It leaves nothing that it may have read
// after a recall, when the lender's program can have reused the memory.
func (c *conn) read(parts [][]byte, l loan, skip uint64) (err error) {
	defer clear(parts)
	recalled := func() bool { return c.peer.recalled.Load() == l.number || c.peer.closed.Load() != 0 }
	switch src := c.mapped(l); {
	case recalled():
		return errRecalled
	case src != nil:
		for _, part := range parts {
			shared.Copy(part, src[skip:][:len(part)])
			skip += uint64(len(part))
		}
	case l.addr == 0:
		err = c.memory.Read(parts, c.extents, skip)
	default:
		err = c.memory.Read(parts, []cma.Extent{{Addr: l.addr, Len: l.length}}, skip)
	}
	if shared.Fence(); recalled() {
		for _, part := range parts {
			clear(part)
		}
		return errRecalled
	}
	return err
}

func (c *conn) endWindow(n int) {
	c.window, c.parts = nil, iovec.Reset(c.parts)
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
