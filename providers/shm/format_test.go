//go:build linux

package shm

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/link"
	"github.com/go-ofi/gofabric/providers/shm/internal/cma"
	"github.com/go-ofi/gofabric/providers/shm/internal/ring"
)

var goldenGreeting = greeting{
	verb: verbAccept, pass: cma.Pass{Addr: 0x1122, Nonce: 0x3344},
	hello: link.Hello{ID: 5, Conn: 6, Replaces: 7, Name: "n", Data: []byte("d")},
}

func wantBytes(t *testing.T, what string, got []byte, want string) {
	t.Helper()
	want = strings.ReplaceAll(want, " ", "")
	if got := hex.EncodeToString(got[:min(len(got), len(want)/2)]); got != want {
		t.Errorf("%s has changed, which needs a new formatVersion:\n got %s\nwant %s", what, got, want)
	}
}

func TestGoldenPackets(t *testing.T) {
	packet := goldenGreeting.encode()
	wantBytes(t, "a greeting", packet, "474f4653484d 0100 0200000000000000 2211000000000000 4433000000000000"+
		"0100 00 01 0100 0000 0500000000000000 0600000000000000 0700000000000000 6e 64")
	back, err := parseGreeting(packet)
	if diff := cmp.Diff(goldenGreeting, back, cmp.AllowUnexported(greeting{})); diff != "" || err != nil {
		t.Error(diff, err)
	}

	n := notice{kind: noticeRegion, access: driver.RemoteWrite, region: regionID{handle: 1, key: 2}, size: 3}
	encoded := n.encode()
	wantBytes(t, "a notice", encoded[:], "02 02 000000000000 0100000000000000 0200000000000000 0300000000000000")
	if back, err := parseNotice(encoded[:]); back != n || err != nil {
		t.Error(back, err)
	}
	in := invitation{number: 1, region: regionID{2, 3}, offset: 4, length: 5, from: source{addr: 6, handle: 7, offset: 8}}
	record := make([]byte, invitationLen)
	in.put(record)
	wantBytes(t, "an invitation", record, "0100000000000000 0200000000000000 0300000000000000 0400000000000000"+
		"0500000000000000 0600000000000000 0700000000000000 0800000000000000")
	if back := parseInvitation(record); back != in {
		t.Error(back)
	}
	kinds := []byte{byte(recordLoan), byte(recordInvitation), byte(noticeWake), byte(noticeNoRegion), byte(noticeMirror)}
	wantBytes(t, "the other kinds", kinds, "04 06 01 03 04")
	if word, port := (address{word: "a"}).socketName(), (address{port: 80}).socketName(); word != "gofabric-shm-name-a" || port != "gofabric-shm-port-80" {
		t.Errorf("the sockets' names have changed to %s and %s", word, port)
	}
}

func TestGoldenWords(t *testing.T) {
	segment := make([]byte, segmentLen)
	s := sideOf(segment, 1)
	s.sleeper.Doze(ring.Input | ring.Room)
	s.closed.Store(4)
	s.borrows.Store(5)
	s.out.Head.Store(6)
	s.out.Tail.Store(7)
	s.loan.state.Store(loanRefused.of(8))
	s.loan.offset.Store(9)
	s.loan.length.Store(10)
	s.loan.addr.Store(11)
	s.out.Data[0] = 12
	s.assist.Store(loanPushed.of(13))
	for at, want := range map[int]string{
		1024: "0300000000000000 0400000000000000 05", 1152: "06", 1280: "07",
		1408: "0608000000000000 0900000000000000 0a00000000000000 0b", 1536: "030d", 327680: "0c", 589823: "00",
	} {
		wantBytes(t, "the segment", segment[at:], want)
	}

	region := make([]byte, regionStart+1)
	regionWordsOf(region).revoked.Store(1)
	regionWordsOf(region).watched.Store(2)
	region[regionStart] = 3
	wantBytes(t, "a region's words", region, "0100000000000000 02")
	wantBytes(t, "a region's start", region[65536:], "03")
}

func TestGoldenRecords(t *testing.T) {
	a, _ := linkedEnds(t)
	a.gate.Close()
	a.gate = nil
	a.send([]byte("abc"), true)
	a.send([]byte("d"), false)
	a.locked(func() { a.ask(regionID{handle: 1, key: 2}) })
	a.send(make([]byte, chunkLen+1), false)
	const noTag = "0000000000000000 0000000000000000"
	data := a.own.out.Data
	wantBytes(t, "a record of frames", data[:], "00000080 500000 01"+
		"01000020 00000000 00000000 03000000"+noTag+"6162630000000000"+"01000020 00000000 00000000 01000000"+noTag+"64")
	wantBytes(t, "an ask", data[128:], "01000080 100000 05 0100000000000000 0200000000000000")
	wantBytes(t, "a start", data[256:], "02000080 202000 02 01000020 00000000 00000000 01200000")
	wantBytes(t, "a chunk", data[256+8320:], "43000080 010000 03")
}
