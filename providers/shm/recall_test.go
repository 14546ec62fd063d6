//go:build linux

package shm

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/internal/link"
)

const reused = 0xEE

// takeBack recalls a payload, which must need nothing of the peer, and reuses it.
func (e *end) takeBack(t *testing.T, payload []byte) {
	t.Helper()
	want := e.sent + 1
	e.locked(func() { e.Recall(link.Outgoing) })
	if e.step(); e.sent != want {
		t.Fatal("the payload is not given back by the next poll")
	}
	copy(payload, bytes.Repeat([]byte{reused}, len(payload)))
}

func TestARecalledPayloadArrivesWhole(t *testing.T) {
	const windows = 4
	for _, fromRegion := range []bool{false, true} {
		for read := range windows + 1 {
			a, b := linkedEnds(t)
			b.windowLen = maxChunk / 2 / windows
			want := noise(maxChunk / 2)
			payload := bytes.Clone(want)
			if fromRegion {
				r, _ := a.alloc(t, len(want), 0)
				payload = r.mem[:copy(r.mem, want)]
			}
			a.mustLend(t, payload)
			for range read {
				b.step()
			}
			a.takeBack(t, payload)
			if n, _ := a.write([]byte("x"), nil); read < windows && n > 0 {
				t.Fatal("a later write has passed the payload")
			} else if drain(a, b); n == 0 {
				a.write([]byte("x"), nil)
			}
			drain(a, b)
			if b.wantStream(t, append(want, 'x')); a.sent != 1 || b.memory == nil {
				t.Errorf("after %d windows: Sent came %d times, and the peer still borrows: %v", read, a.sent, b.memory != nil)
			}
		}
	}
}

// The read's own last bytes land on the lender's word, so the recall comes after the borrower's first look at it.
func TestBytesReadDuringARecallAreWiped(t *testing.T) {
	for _, word := range []string{"recalled", "closed"} {
		a, b := linkedEnds(t)
		needCMA(t, b)
		payload := appendWords(bytes.Repeat([]byte{reused}, minLoan), 1)
		field, _ := reflect.TypeFor[side]().FieldByName(word)
		window := make([]byte, minLoan)
		err := b.read([][]byte{window, b.segment[field.Offset:][:8]}, a.nextLoan(payload), 0)
		runtime.KeepAlive(payload)
		if !errors.Is(err, errRecalled) || bytes.Contains(window, []byte{reused}) {
			t.Errorf("%s: the read gave %v, and left %d bytes", word, err, bytes.Count(window, []byte{reused}))
		}
	}
}

// The two ends run at once, and each recalls at random.
func TestRecallsThatRaceWithCopies(t *testing.T) {
	a, b := linkedEnds(t)
	needCMA(t, b)
	b.windowLen = maxChunk / 4
	r, to := b.alloc(t, maxChunk, readWrite)
	a.learn(t, b, to)
	var polling sync.WaitGroup
	var stop atomic.Bool
	defer polling.Wait()
	defer stop.Store(true)
	polling.Go(func() {
		for !stop.Load() {
			if !b.step() {
				b.locked(func() { b.Recall(link.Incoming) })
				runtime.Gosched()
			}
		}
	})
	ctx, all, payload := bounded(t), noise(2*maxChunk), make([]byte, maxChunk)
	poll := func(done func() bool) {
		for !done() {
			check(t, ctx.Err())
			a.step()
			runtime.Gosched()
		}
	}
	for round := range rounds(200) {
		want, sent, held := all[round:][:maxChunk], a.sent, true
		if copy(payload, want); round%2 == 0 {
			a.mustLend(t, payload)
		} else {
			held = a.put(to, payload) == link.Pending
		}
		for range rand.N(1 << rand.N(12)) {
			a.step()
		}
		if held && a.sent == sent {
			a.takeBack(t, payload)
		}
		clear(payload)
		poll(func() bool { return a.rest == nil })
		if round%2 == 0 {
			poll(func() (all bool) { b.locked(func() { all = b.filled == maxChunk }); return all })
			b.locked(func() { b.filled = 0 })
		}
		if got := [][]byte{b.got, r.mem}[round%2]; !bytes.Equal(got, want) {
			t.Fatalf("round %d: other bytes arrived", round)
		}
	}
}

func TestARecalledPutLandsWhole(t *testing.T) {
	a, b := linkedEnds(t)
	r, to := b.alloc(t, minAssisted, readWrite)
	data := noise(minAssisted)
	l := pendingPut(t, a, b, to, data)
	a.takeBack(t, data)
	if result := a.put(to, data[:1]); result != link.Full {
		t.Fatalf("a later Put = %v while the target may copy", result)
	}
	if err := b.read([][]byte{r.mem[:l.length]}, l, 0); !errors.Is(err, errRecalled) {
		t.Fatalf("the target's read gave %v", err)
	}
	b.peer.assist.set(l.number, failed)
	if drain(a, b); a.sent != 1 || !bytes.Equal(r.mem, noise(minAssisted)) {
		t.Errorf("Sent came %d times, or other bytes are in the region", a.sent)
	}
}

// heldUpLender leaves a with its share of b's window taken, just before its system call.
func heldUpLender(t *testing.T) (a, b *end, payload []byte) {
	t.Helper()
	a, b = linkedEnds(t)
	payload = noise(minLoan)
	a.mustLend(t, payload)
	b.locked(func() {
		_, body := b.rx.Next()
		b.loan = parseLoan(body)
		b.startWindow()
	})
	if !a.peer.push.take(a.loans) {
		t.Fatal("no share is offered")
	}
	return a, b, payload
}

// seemStopped has e take a process that is stopped for its peer, until the function that it returns is called.
func (e *end) seemStopped(t *testing.T) (undo func()) {
	t.Helper()
	c, other, own := startChild(t, childSpec{}), newEnd(t), e.memory
	l, err := other.dial(t, c.Name)
	other.start(t, l, err)
	c.Signal(unix.SIGSTOP)
	e.memory = other.memory
	return func() { e.locked(func() { e.memory = own }) }
}

func TestAWindowIsHeldWhileItsLenderRuns(t *testing.T) {
	a, b, payload := heldUpLender(t)
	b.locked(func() { b.Recall(link.Incoming) })
	drain(b)
	b.locked(func() {
		if !b.lent || !b.transport.Arm() {
			t.Error("the window was given back, or the domain cannot sleep meanwhile")
		}
	})
	a.locked(a.push)
	drain(a, b)
	b.wantStream(t, payload)
}

func TestAWindowIsGivenBackWhenItsLenderIsStopped(t *testing.T) {
	a, b, payload := heldUpLender(t)
	undo := b.seemStopped(t)
	b.locked(func() { b.Recall(link.Incoming) })
	eventually(t, "the window is given back", func() bool { drain(b); return !b.lent })
	undo()
	returned := b.got
	clear(returned)
	b.got = make([]byte, len(returned))
	a.locked(a.push)
	drain(a, b)
	if b.wantStream(t, payload); bytes.Count(returned, []byte{0}) != len(returned) {
		t.Error("the lender wrote to the window after it was given back")
	}

	a.mustLend(t, payload)
	b.locked(func() {
		_, body := b.rx.Next()
		b.loan, b.placed = parseLoan(body), 0
		b.startWindow()
	})
	if a.step(); !b.own.push.is(a.loans, copied) {
		t.Error("the lender can never help again")
	}
}

func TestAClosedLinksWindowIsNotWritten(t *testing.T) {
	a, b, _ := heldUpLender(t)
	b.seemStopped(t)
	b.hangUp()
	clear(b.got)
	if a.locked(a.push); bytes.Count(b.got, []byte{0}) != len(b.got) {
		t.Error("the lender wrote after Close")
	}
}

func TestCloseWaitsForALenderThatRuns(t *testing.T) {
	a, b, _ := heldUpLender(t)
	closed := make(chan bool)
	go func() {
		b.hangUp()
		closed <- a.peer.push.is(1, taken)
	}()
	eventually(t, "Close has begun", func() bool { return a.peer.closed.Load() != 0 })
	if a.locked(a.push); <-closed {
		t.Error("Close returned while the lender was at work")
	}
}
