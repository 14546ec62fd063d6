//go:build linux

package shm

import (
	"bytes"
	"testing"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
)

const readWrite = driver.Direct | driver.RemoteRead | driver.RemoteWrite

func (e *end) alloc(t *testing.T, size int, access driver.Access) (*region, *driver.Piece) {
	t.Helper()
	const key = 77
	memory, err := e.transport.Alloc(size, key, access)
	check(t, err)
	r := memory.(*region)
	t.Cleanup(func() {
		if !r.revoked {
			e.locked(r.Revoke)
		}
		check(t, r.Free())
	})
	return r, &driver.Piece{Remote: driver.Remote{Key: key, Handle: r.id.handle, Len: uint64(size), Access: readWrite}}
}

func (e *end) put(to *driver.Piece, src []byte) (r link.Result) {
	e.locked(func() { r, _ = e.Put(to, src, false) })
	return r
}

// learn makes the first access, which asks for the mapping.
func (e *end) learn(t *testing.T, owner *end, to *driver.Piece) {
	t.Helper()
	if r := e.put(to, []byte{0}); r != link.Declined {
		t.Fatalf("the first Put = %v", r)
	}
	owner.step()
}

func TestPutBelievesTheOwnerAndNotTheRemote(t *testing.T) {
	for name, forge := range map[string]func(*region, *driver.Piece){
		"key":       func(_ *region, p *driver.Piece) { p.Remote.Key++ },
		"no key":    func(_ *region, p *driver.Piece) { p.Remote.Key = 0 },
		"offset":    func(_ *region, p *driver.Piece) { p.Offset, p.Remote.Len = minLoan-1, 1<<40 },
		"wrap":      func(_ *region, p *driver.Piece) { p.Offset = 1<<64 - 1 },
		"base":      func(_ *region, p *driver.Piece) { p.Remote.Base = 1 },
		"read only": func(r *region, _ *driver.Piece) { r.access &^= driver.RemoteWrite },
	} {
		a, b := linkedEnds(t)
		r, to := b.alloc(t, minLoan, readWrite)
		b.write(nil, r.Bytes()) // which has it mapped
		a.step()
		forge(r, to)
		a.learn(t, b, to)
		if result := a.put(to, []byte("xx")); result != link.Declined || bytes.Contains(r.Bytes(), []byte("x")) {
			t.Errorf("%s: Put = %v", name, result)
		}
	}
}

func TestALoanFromARegionIsReadWithoutASystemCallUntilItsRegionCloses(t *testing.T) {
	a, b := linkedEnds(t)
	r, _ := a.alloc(t, 2*minLoan, 0)
	payload := r.Bytes()[100:][:minLoan]
	copy(payload, noise(minLoan))
	a.mustLend(t, payload)
	a.gate.Close() // so that any such call fails
	a.gate = nil
	b.step()
	b.wantStream(t, payload)
	a.locked(r.Revoke)
	if b.step(); len(b.views) != 0 {
		t.Error("the mapping outlives its region")
	}
}

func TestAnAssistedPutNeedsNoTarget(t *testing.T) {
	a, b := linkedEnds(t)
	needCMA(t, b)
	r, to := b.alloc(t, minAssisted, readWrite)
	a.learn(t, b, to)
	data := noise(minAssisted)
	if result := a.put(to, data); result != link.Done || a.loans != 1 || !bytes.Equal(r.Bytes(), data) {
		t.Fatalf("Put = %v after %d invitations", result, a.loans)
	}
	clear(r.Bytes())
	if b.step(); bytes.Count(r.Bytes(), []byte{0}) != minAssisted {
		t.Error("the target acted on an invitation that was withdrawn")
	}
}

// pendingPut makes a Put whose target is held up just after it has taken its share, and returns that.
func pendingPut(t *testing.T, a, b *end, to *driver.Piece, src []byte) loan {
	t.Helper()
	needCMA(t, b)
	a.learn(t, b, to)
	a.put(to, []byte{0})
	a.locked(func() {
		v := a.latest
		part := a.invite(v, 0, src)
		copy(v.bytes[part:], src[part:len(src)-1])
		a.assisted = assisted{v, 0, part}
		a.hold(src)
	})
	_, body := b.rx.Next()
	l := parseLoan(body[len(body)-loanLen:])
	if !b.peer.assist.take(l.number) {
		t.Fatal("no share is offered")
	}
	return l
}

func TestAnAssistedPutWritesItsLastByteLast(t *testing.T) {
	for _, outcome := range []shareState{copied, failed} {
		a, b := linkedEnds(t)
		r, to := b.alloc(t, minAssisted, readWrite)
		data := bytes.Repeat([]byte{7}, minAssisted)
		l := pendingPut(t, a, b, to, data)
		if outcome == copied {
			check(t, b.read([][]byte{r.mem[:l.length]}, l, 0))
		}
		a.step()
		if n, _ := a.write(data[:1], nil); n > 0 || a.sent != 0 || r.mem[minAssisted-1] != 0 || a.put(to, data[:1]) != link.Full {
			t.Fatal("the Put has ended, or was passed, while the target copies")
		}
		b.peer.assist.set(l.number, outcome)
		if a.step(); a.sent != 1 || !bytes.Equal(r.mem, data) {
			t.Errorf("after state %d, %d Puts have ended, and %d bytes are written", outcome, a.sent, bytes.Count(r.mem, data[:1]))
		}
	}
}

func TestAWriterThatIsHeldUpCannotReachAClosedDomainsMemory(t *testing.T) {
	a, b := linkedEnds(t)
	r, to := b.alloc(t, 3*maxChunk, readWrite)
	a.learn(t, b, to)
	want := noise(len(r.mem))
	copy(r.mem, want)
	const offset = maxChunk - 5
	v, _ := a.reach(to, 1, driver.RemoteWrite)
	if !a.startWriting(v, offset) {
		t.Fatal("an open link may not be written through")
	}
	b.locked(r.Revoke)
	b.closeDomain(t)
	clear(v.bytes[offset:][:maxChunk])
	if a.finishWriting(v.bytes[offset:], []byte{1}) || a.startWriting(v, 0) || !bytes.Equal(r.mem, want) {
		t.Errorf("the write succeeded, or may go on; the memory is unchanged: %v", bytes.Equal(r.mem, want))
	}
}

func TestRegionsBeyondTheBudgetGoByFrames(t *testing.T) {
	a, b := linkedEnds(t)
	defer spareViews().Add(spareViews().Swap(1) - 1)
	first, toFirst := b.alloc(t, 1, readWrite)
	_, toSecond := b.alloc(t, 1, readWrite)
	for _, to := range []*driver.Piece{toFirst, toSecond, toSecond} {
		a.learn(t, b, to)
		drain(a, b)
	}
	if result := a.put(toFirst, []byte{1}); result != link.Done {
		t.Errorf("Put to the region that was mapped first = %v", result)
	}
	b.locked(first.Revoke)
	drain(a)
	if a.learn(t, b, toSecond); a.put(toSecond, []byte{1}) != link.Done {
		t.Error("a closed region's place is not given to another")
	}
}

func TestClosedRegionsAreUnmappedThoughTheSocketWasFull(t *testing.T) {
	a, b := linkedEnds(t)
	r, to := b.alloc(t, 1, readWrite)
	a.learn(t, b, to)
	drain(a)
	for sent := true; sent; {
		sent = b.notify(notice{kind: noticeWake})
	}
	b.locked(r.Revoke)
	if result := a.put(to, []byte{1}); result != link.Declined {
		t.Errorf("Put to a closed region = %v", result)
	}
	eventually(t, "the region is unmapped", func() bool { a.step(); return len(a.views) == 0 })
}

func TestPutSaysWakeWhileTheOwnerSleeps(t *testing.T) {
	a, b := linkedEnds(t)
	r, to := b.alloc(t, 1, readWrite)
	a.learn(t, b, to)
	for _, sleeping := range []bool{true, false} {
		r.Watch(sleeping)
		a.locked(func() {
			if result, wake := a.Put(to, []byte{1}, false); result != link.Done || wake != sleeping {
				t.Errorf("with a sleeper: %v; Put = %v, %v", sleeping, result, wake)
			}
		})
	}
}
