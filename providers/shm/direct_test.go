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
		if r.words.revoked.Load() == 0 {
			e.locked(r.Revoke)
		}
		check(t, r.Free())
	})
	return r, &driver.Piece{Remote: driver.Remote{Key: key, Handle: r.id.handle, Len: uint64(size), Access: readWrite}}
}

func (e *end) put(to *driver.Piece, src []byte) (r link.Result) {
	e.locked(func() { r = e.Put(to, src, false) })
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
		"mirror":    func(_ *region, p *driver.Piece) { p.Remote.Key = 0 },
		"offset":    func(_ *region, p *driver.Piece) { p.Offset, p.Remote.Len = minLoan-1, 1<<40 },
		"wrap":      func(_ *region, p *driver.Piece) { p.Offset = 1<<64 - 1 },
		"base":      func(_ *region, p *driver.Piece) { p.Remote.Base = 1 },
		"read only": func(r *region, _ *driver.Piece) { r.access &^= driver.RemoteWrite },
	} {
		a, b := linkedEnds(t)
		r, to := b.alloc(t, minLoan, readWrite)
		b.send(r.Bytes(), false) // which gives a mirror
		a.step()
		forge(r, to)
		a.learn(t, b, to)
		if result := a.put(to, []byte("xx")); result != link.Declined || bytes.Contains(r.Bytes(), []byte("x")) {
			t.Errorf("%s: Put = %v", name, result)
		}
	}
}

func TestAMirrorIsReadWithoutASystemCallUntilItsRegionCloses(t *testing.T) {
	a, b := linkedEnds(t)
	needCMA(t, b)
	r, _ := a.alloc(t, 2*minLoan, 0)
	payload := r.Bytes()[100:][:minLoan]
	copy(payload, noise(minLoan))
	a.send(payload, false)
	a.gate.Close() // so that any such call fails
	a.gate = nil
	if b.step(); !bytes.Equal(b.got, payload) || b.filled != len(payload) {
		t.Fatalf("%d bytes came", b.filled)
	}
	a.locked(r.Revoke)
	if b.step(); len(b.views) != 0 {
		t.Error("the mirror outlives its region")
	}
}

func TestAnAssistedPutNeedsNoTarget(t *testing.T) {
	a, b := linkedEnds(t)
	needCMA(t, b)
	r, to := b.alloc(t, minAssisted, readWrite)
	a.learn(t, b, to)
	data := noise(minAssisted)
	if result := a.put(to, data); result != link.Done || a.assisted.number != 1 || !bytes.Equal(r.Bytes(), data) {
		t.Fatalf("Put = %v after %d invitations", result, a.assisted.number)
	}
	clear(r.Bytes())
	if b.step(); bytes.Count(r.Bytes(), []byte{0}) != minAssisted {
		t.Error("the target acted on an invitation that was withdrawn")
	}
}

func TestAnAssistedPutWritesItsLastByteLast(t *testing.T) {
	for _, outcome := range []loanState{loanPushed, loanUnpushed} {
		a, b := linkedEnds(t)
		needCMA(t, b)
		r, to := b.alloc(t, minAssisted, readWrite)
		a.learn(t, b, to)
		a.put(to, []byte{0})
		data := bytes.Repeat([]byte{7}, minAssisted)
		a.locked(func() {
			part := a.invite(a.latest, 0, data)
			if outcome == loanPushed {
				b.step()
			}
			a.own.assist.Store(loanPushing.of(1)) // the target is slow to say that it is done
			if !a.putAssisted(a.latest, a.latest.bytes, data, part) {
				t.Error("the Put did not wait for the target")
			}
		})
		if a.step(); a.sent != 0 || r.Bytes()[minAssisted-1] != 0 || a.put(to, data[:1]) != link.Full || a.send(nil, false) != link.Full {
			t.Fatal("the Put has ended, or was passed, while the target copies")
		}
		a.own.assist.Store(outcome.of(1))
		if a.step(); a.sent != 1 || !bytes.Equal(r.Bytes(), data) {
			t.Errorf("after state %d, %d Puts have ended, and %d bytes are written", outcome, a.sent, bytes.Count(r.Bytes(), data[:1]))
		}
	}
}
