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
	"github.com/go-ofi/gofabric/internal/wire"
)

// end is one side of a link without an engine. It is its own sink, and moves only when it is polled.
type end struct {
	*conn
	transport *transport
	windowLen int
	got       []byte // the stream, all of which counts as one chunk
	filled    int
	lent      bool // a window is out
	sent      int
	down      error
}

func (e *end) Deliver(run []byte) bool {
	e.filled += copy(e.got[e.filled:], run)
	return true
}

func (e *end) Window() []byte {
	e.lent = true
	return e.got[e.filled:min(e.filled+e.windowLen, len(e.got))]
}

func (e *end) Due() int         { return len(e.got) - e.filled }
func (e *end) Placed(n int)     { e.filled, e.lent = e.filled+n, false }
func (e *end) Sent()            { e.sent++ }
func (e *end) Writable()        {}
func (e *end) Down(cause error) { e.down = cause }

func (e *end) wantStream(t *testing.T, want []byte) {
	t.Helper()
	if got := e.got[:e.filled]; !bytes.Equal(got, want) || e.down != nil {
		t.Fatalf("%d of %d bytes came, the same: %v, and then %v", len(got), len(want), bytes.HasPrefix(want, got), e.down)
	}
}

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

func (e *end) write(batch, payload []byte) (n int, borrowed bool) {
	e.locked(func() { n, borrowed = e.Write(batch, payload) })
	return n, borrowed
}

func (e *end) mustLend(t *testing.T, payload []byte) {
	t.Helper()
	needCMA(t, e)
	if n, borrowed := e.write(nil, payload); !borrowed {
		t.Fatalf("%d bytes were taken, and none borrowed", n)
	}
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
	loop := progress.New()
	opened, err := openTransport(link.Host{Loop: loop, Wake: loop.Wake, Rearm: loop.Rearm, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	e := &end{transport: opened.(*transport), windowLen: maxChunk, got: make([]byte, maxChunk)}
	t.Cleanup(func() { e.closeDomain(t) })
	return e
}

func (e *end) closeDomain(t testing.TB) {
	if e.hangUp(); e.transport.table != nil {
		e.locked(e.transport.loop.Close)
		check(t, e.transport.Close())
	}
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
	l, _, err := e.transport.Dial(bounded(t), link.DialAttr{Name: name, Timeout: patience})
	return l, err
}

func linkedEnds(t testing.TB) (a, b *end) {
	t.Helper()
	a, b = newEnd(t), newEnd(t)
	var accepted link.Link
	var acceptErr error
	l, err := b.transport.Listen(driver.ListenAttr{MaxHandshakes: 1, Timeout: patience}, func(r link.Request) {
		accepted, acceptErr = r.Accept(b.transport, wire.Handshake{})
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

func TestWritesOfEverySizeFillWindowsOfEverySize(t *testing.T) {
	for _, windowLen := range []int{100, minWindow, minShare + 1, maxChunk} {
		a, b := linkedEnds(t)
		all, rng := noise(8<<20), rand.New(rand.NewPCG(3, uint64(windowLen)))
		b.windowLen, b.got = windowLen, make([]byte, len(all))
		size := func(rest []byte) int { return min(len(rest), rng.IntN(maxChunk>>rng.IntN(20)+1)) }
		loans := 0
		for rest := all; len(rest) > 0; {
			batch := rest[:size(rest)/8]
			payload := rest[len(batch):][:size(rest[len(batch):])]
			n, borrowed := a.write(batch, payload)
			if rest = rest[n:]; borrowed {
				loans++
			} else if n < len(batch)+len(payload) && !b.step() && !a.step() {
				t.Fatal("the link is full, and neither side has work")
			}
		}
		drain(a, b)
		if b.wantStream(t, all); a.sent != loans {
			t.Errorf("with windows of %d, %d of %d loans ended", windowLen, a.sent, loans)
		}
	}
}

func TestAFrameIsOneRecord(t *testing.T) {
	a, b := linkedEnds(t)
	for _, n := range []int{0, 64, wire.SmallPayload} {
		frame := noise(wire.ShortLen + n)
		a.write(frame[:wire.ShortLen], frame[wire.ShortLen:])
		if _, body := b.rx.Next(); !bytes.Equal(body, frame) || b.rx.Ready() {
			t.Errorf("a frame of %d bytes began with a record of %d", len(frame), len(body))
		}
	}
}

func TestTheDataPathDoesNotAllocate(t *testing.T) {
	a, b := linkedEnds(t)
	_, to := b.alloc(t, minAssisted, readWrite)
	a.learn(t, b, to)
	data := noise(minAssisted)
	allocs := testing.AllocsPerRun(20, func() {
		for _, n := range []int{64, 2 * pieceLen, minAssisted} {
			a.write(data[:wire.ShortLen], data[:n])
			drain(a, b)
			a.put(to, data[:n])
			b.filled = 0
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestOnlyACanonicalNameIsBelieved(t *testing.T) {
	a, _ := linkedEnds(t)
	for _, a.trusted = range []bool{false, true} {
		if id, err := a.Identify("shm://x"); err != nil || id.Name != "shm://x" || id.Verified != a.trusted {
			t.Errorf("for this user: %v; got %+v, %v", a.trusted, id, err)
		}
	}
	for _, name := range []string{"", "tcp://127.0.0.1:1", "shm://127.0.0.2:1"} {
		_, err := a.Identify(name)
		wantText(t, err, "calls itself")
	}
}

func TestALoanOfMoreThanIsDueIsRefused(t *testing.T) {
	a, b := linkedEnds(t)
	b.got = b.got[:minLoan-1]
	a.mustLend(t, noise(minLoan))
	if drain(b); !wire.IsViolation(b.down) || b.filled > 0 {
		t.Errorf("%d bytes were placed, and then came %v", b.filled, b.down)
	}
}

func TestAClosedLinksLoanIsNotRead(t *testing.T) {
	a, b := linkedEnds(t)
	a.write([]byte("first"), nil)
	a.mustLend(t, noise(minLoan))
	a.hangUp()
	drain(b)
	if string(bytes.TrimRight(b.got, "\x00")) != "first" || b.filled != len("first") || !errors.Is(b.down, io.EOF) {
		t.Errorf("%d bytes were placed, and then came %v", b.filled, b.down)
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
			a.write([]byte{1}, nil)
			if b.step(); b.filled != i+1 {
				t.Fatal("the next poll did not find the frame")
			}
		}
	}
}
