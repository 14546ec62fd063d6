//go:build linux

package shm

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/internal/progress"
	"github.com/go-ofi/gofabric/internal/testenv"
)

// end is one side of a link without an engine. It is its own sink, and moves only when it is polled.
type end struct {
	*conn
	transport *transport
	windowLen int
	got       []byte // all payloads, one after another
	filled    int
	sent      int
	down      error
}

func (e *end) Deliver(h *link.Header, payload []byte) bool {
	e.got = append(e.got, payload...)
	e.filled += h.Len
	return true
}

func (e *end) Place(h *link.Header) bool {
	e.got = append(e.got, make([]byte, h.Len)...)
	return true
}

func (e *end) Window() []byte { return e.got[e.filled:min(e.filled+e.windowLen, len(e.got))] }
func (e *end) Placed(n int)   { e.filled += n }

func (*end) DeliverBrief(link.Brief, []byte) bool { return false }
func (*end) DeliverPacked([]byte) int             { return 0 }
func (e *end) Sent()                              { e.sent++ }
func (e *end) Writable()                          {}
func (e *end) Down(cause error)                   { e.down = cause }

func (e *end) locked(do func()) {
	e.transport.loop.Lock()
	defer e.transport.loop.Unlock()
	do()
}

func (e *end) step() (worked bool) {
	e.locked(func() { worked = e.transport.Poll() })
	return worked
}

// drain polls until none of the ends has work.
func drain(ends ...*end) {
	for worked := true; worked; {
		worked = slices.ContainsFunc(ends, (*end).step)
	}
}

func (e *end) send(payload []byte, more bool) (r link.Result) {
	h := link.Header{Kind: link.Message, Len: len(payload), Size: uint64(len(payload))}
	e.locked(func() { r = e.Send(&h, payload, more) })
	return r
}

func (e *end) hangUp() {
	e.locked(func() {
		if e.conn != nil {
			e.Close()
			e.conn = nil
		}
	})
}

func newEnd(t testing.TB) *end {
	t.Helper()
	opened, err := openTransport(link.Host{Loop: progress.New(), Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	e := &end{transport: opened.(*transport), windowLen: maxPayload}
	t.Cleanup(func() {
		e.hangUp()
		e.locked(e.transport.loop.Close)
		check(t, e.transport.Close())
	})
	return e
}

func (e *end) start(t testing.TB, l link.Link, err error) {
	t.Helper()
	check(t, err)
	e.conn = l.(*conn)
	e.locked(func() { err = l.Start(e) })
	check(t, err)
}

func (e *end) dial(t testing.TB, name string) (link.Link, error) {
	t.Helper()
	hello := link.Hello{ID: rand.Uint64(), Conn: rand.Uint64(), Name: "shm://test"}
	l, _, err := e.transport.Dial(bounded(t), link.DialAttr{Name: name, Hello: hello, Timeout: patience})
	return l, err
}

func linkedEnds(t testing.TB) (a, b *end) {
	t.Helper()
	a, b = newEnd(t), newEnd(t)
	var accepted link.Link
	var acceptErr error
	l, err := b.transport.Listen(driver.ListenAttr{MaxHandshakes: 1, Timeout: patience}, func(r link.Request) {
		accepted, acceptErr = r.Accept(b.transport, link.Hello{})
	})
	check(t, err)
	dialled, err := a.dial(t, l.Name())
	check(t, l.Close())
	a.start(t, dialled, err)
	b.start(t, accepted, acceptErr)
	return a, b
}

func needCMA(t *testing.T, e *end) {
	t.Helper()
	if e.memory == nil {
		testenv.Missing(t, "process_vm_readv")
	}
}

func TestFramesOfEverySizeFillWindowsOfEverySize(t *testing.T) {
	for _, windowLen := range []int{100, minWindow, minShare + 1, maxPayload} {
		a, b := linkedEnds(t)
		b.windowLen = windowLen
		all, rng := noise(8<<20), rand.New(rand.NewPCG(3, uint64(windowLen)))
		pending := 0
		for rest := all; len(rest) > 0; {
			n := min(len(rest), rng.IntN(maxPayload>>rng.IntN(20)+1))
			switch a.send(rest[:n], n < len(rest) && rng.IntN(4) > 0) {
			case link.Full:
				if !b.step() && !a.step() {
					t.Fatal("the link is full, and neither side has work")
				}
				continue
			case link.Pending:
				pending++
			default:
			}
			rest = rest[n:]
		}
		drain(a, b)
		if !bytes.Equal(b.got, all) || b.filled != len(all) || a.sent != pending {
			t.Errorf("with windows of %d, %d of %d bytes came, and %d of %d sends ended", windowLen, b.filled, len(all), a.sent, pending)
		}
	}
}

func TestAClosedLinksLoanIsNotRead(t *testing.T) {
	a, b := linkedEnds(t)
	needCMA(t, b)
	a.send([]byte("first"), false)
	if r := a.send(noise(minLoan), false); r != link.Pending {
		t.Fatalf("Send = %v", r)
	}
	a.hangUp()
	drain(b)
	if string(bytes.TrimRight(b.got, "\x00")) != "first" || b.filled != len("first") || !errors.Is(b.down, io.EOF) {
		t.Errorf("%d bytes were placed, and then came %v", b.filled, b.down)
	}
}

// The lender has taken its share of the window, and is held up just before its system call.
func TestAClosedLinksWindowIsNotWritten(t *testing.T) {
	a, b := linkedEnds(t)
	needCMA(t, a)
	a.send(noise(minLoan), false)
	window := make([]byte, minLoan)
	b.locked(func() {
		b.window, b.borrowed, b.size, b.due = window, 1, minLoan, minLoan
		b.readOwnPart()
	})
	if a.push() != loanPushed || bytes.Count(window[:64], []byte{0}) == 64 {
		t.Fatal("the lender cannot write even to an open link's window")
	}
	b.hangUp()
	clear(window)
	if a.push() != loanUnpushed || bytes.Count(window, []byte{0}) != len(window) {
		t.Error("the lender wrote after Close")
	}
}

func TestAnIdleLinkIsNotPolledAndStillHeard(t *testing.T) {
	for _, throughSocket := range []bool{false, true} {
		a, b := linkedEnds(t)
		if throughSocket {
			closeFD(a.peerEvent)
			a.peerEvent = -1
		}
		for i := range 3 {
			b.locked(b.transport.sweep)
			b.locked(b.transport.sweep)
			if len(b.transport.hot) != 0 {
				t.Fatal("the idle link is still polled")
			}
			a.send([]byte{1}, false)
			if b.step(); b.filled != i+1 {
				t.Fatal("the next poll did not find the frame")
			}
		}
	}
}
