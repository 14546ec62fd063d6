//go:build linux

package shm

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/wire"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
	"github.com/go-ofi/gofabric/providers/shm/internal/shared"
)

func (e *end) writeRecord(kind ring.Kind, body []byte) {
	e.locked(func() { e.record(kind, nil, body) })
}

func TestGarbageEndsOnlyItsOwnLink(t *testing.T) {
	victim, bystander := open(t, ""), open(t, "")
	for name, spoil := range map[string]func(*end){
		"unknown record": func(e *end) { e.writeRecord(99, nil) },
		"noise":          func(e *end) { e.writeRecord(recordBytes, bytes.Repeat([]byte{255}, 500)) },
		"short loan":     func(e *end) { e.writeRecord(recordLoan, noise(10)) },
		"stray loan":     func(e *end) { e.writeRecord(recordLoan, loan{number: 1, length: minLoan}.append(nil)) },
		"whole segment":  func(e *end) { copy(e.segment, noise(segmentLen)); e.wakePeer() },
		"lost record":    func(e *end) { e.own.out.Head.Add(ring.Align); e.wakePeer() },
		"socket":         func(e *end) { _ = sendPacket(e.socket, noise(100), e.event) },
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnd(t)
			l, err := e.dial(t, victim.Name())
			e.start(t, l, err)
			spoil(e)
			eventually(t, "the victim hangs up", func() bool {
				socket := []unix.PollFd{{Fd: int32(e.socket)}}
				n, _ := unix.Poll(socket, 0)
				return n > 0
			})
			carry(t, bystander, victim.Name(), victim, 100)
		})
	}
}

func dialSocket(t *testing.T, name string) meeting {
	t.Helper()
	a, err := parseCanonical(name)
	check(t, err)
	socket, err := place{}.connect(bounded(t), a)
	check(t, err)
	m, err := meet(socket)
	check(t, err)
	t.Cleanup(func() { _ = m.Close() })
	check(t, m.SetDeadline(time.Now().Add(patience)))
	return m
}

func TestBadHandshakesAreRefusedInWords(t *testing.T) {
	victim, bystander := open(t, ""), open(t, "")
	unsealed, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC)
	check(t, err)
	defer closeFD(unsealed)
	check(t, unix.Ftruncate(unsealed, segmentLen))
	good := greeting{verb: verbDial}
	three := []int{unsealed, unsealed, unsealed}
	for _, c := range []struct {
		packet []byte
		fds    []int
		reason string
	}{
		{[]byte("GET / HTTP/1.1\r\n\r\n"), nil, "does not speak"},
		{[]byte(magic + "\x01\x00"), three, "version 1 and this build speaks version 2"},
		{good.encode()[:40], three, "too short"},
		{good.encode(), nil, "malformed"},
		{good.encode(), append(three, three...), "descriptors"},
		{good.encode(), three, "sealed memfd"},
	} {
		m := dialSocket(t, victim.Name())
		check(t, m.control(func(fd int) error { return sendPacketAs(m.own, fd, c.packet, c.fds...) }))
		answer, _, err := m.hear()
		check(t, err)
		wantText(t, answer.Refusal(), c.reason)
		carry(t, bystander, victim.Name(), victim, 100)
	}
}

func TestSilentDialsDoNotBlockOthers(t *testing.T) {
	bystander := open(t, "")
	victim, err := bystander.Domain().OpenEndpoint(fabric.EndpointAttr{MaxHandshakes: 1})
	check(t, err)
	silent := dialSocket(t, victim.Name())
	carry(t, bystander, victim.Name(), victim, 100)
	if _, _, err := silent.hear(); !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
		t.Errorf("the silent dial got %v", err)
	}
}

func FuzzGreeting(f *testing.F) {
	f.Add(sampleGreeting.encode())
	f.Fuzz(func(t *testing.T, packet []byte) {
		g, err := parseGreeting(packet)
		if err == nil && (len(g.Data) > wire.MaxPrivateData || len(packet) < max(minGreetingLen, len(g.Data))) {
			t.Fatalf("%d bytes gave %d of private data", len(packet), len(g.Data))
		}
	})
}

// FuzzLink plays a peer that writes anything: records, the words of the segment, and packets. The input is
// a series of steps, each a target, a length and that many bytes.
func FuzzLink(f *testing.F) {
	const toWord, toSocket = 254, 255
	step := func(target byte, b []byte) []byte { return append([]byte{target, byte(len(b))}, b...) }
	word := func(at byte, v uint64) []byte { return step(toWord, appendWords([]byte{at}, v)) }
	const push, length, answer = 48, 50, 52 // in the dialler's side
	f.Add(step(byte(recordBytes), []byte{1, 2, 3}))
	f.Add(step(byte(recordLoan), loan{number: 1, length: minLoan}.append([]byte{1})))
	f.Add(step(byte(recordInvitation), make([]byte, invitationLen)))
	f.Add(step(byte(recordAsk), make([]byte, regionIDLen)))
	f.Add(append(word(length, 1<<40), word(push, offered.of(1))...))
	f.Add(word(answer, answerUnit+100))
	f.Add(word(answer, answerUnit+maxChunk))
	f.Add(step(toSocket, notice{kind: noticeRegion, access: readWrite, size: 1}.append(nil)))
	f.Fuzz(func(t *testing.T, script []byte) {
		a, b := linkedEnds(t)
		// A peer that may copy could name any address in itself, and that is this process too.
		a.gate.Close()
		a.gate = nil
		b.locked(func() { b.lookUp(regionID{}) })
		b.write(nil, noise(maxChunk/2))
		for len(script) >= 2 && b.down == nil {
			target, data := script[0], script[2:min(2+int(script[1]), len(script))]
			script = script[2+len(data):]
			switch target {
			case toSocket:
				_ = sendPacket(a.socket, data, a.event, a.transport.tableFD)
				a.ringBell()
			case toWord:
				var word [9]byte
				copy(word[:], data)
				shared.Word(a.segment, 8*int(word[0])).Store(le.Uint64(word[1:]))
			default:
				a.writeRecord(ring.Kind(target), data)
			}
			b.step()
		}
		a.hangUp()
		for polls := 0; b.down == nil; polls++ {
			if b.step(); polls > 1000 {
				t.Fatal("the link outlives its peer")
			}
		}
		if b.filled > len(b.got) {
			t.Fatalf("%d bytes were placed in windows of %d", b.filled, len(b.got))
		}
	})
}
