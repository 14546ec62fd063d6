//go:build verbs && cgo && linux

package verbs

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/child"
	"github.com/go-ofi/gofabric/providers/verbs/internal/packet"
)

const echoLen = 4 * packet.Size

func reuse(b []byte) { copy(b, bytes.Repeat([]byte{0xEE}, len(b))) }

// echo returns each message to its sender, until one is empty.
func echo(t *testing.T) {
	n := newNode(t, nil)
	inbox, target := n.alloc(echoLen, fabric.RegionAttr{}), n.alloc(echoLen, readWrite)
	remote, err := target.Remote().MarshalBinary()
	check(t, err)
	fmt.Printf("%s %x\n", n.Name(), remote)
	for {
		e, err := n.Recv(n.ctx(), inbox.Bytes(), av.Any)
		if check(t, err); e.Len == 0 {
			return
		}
		check(t, n.Send(n.ctx(), e.Buf, e.Source))
	}
}

func TestStoppedProcessHoldsNoMemory(t *testing.T) {
	if isChild() {
		echo(t)
		return
	}
	a := newNode(t, nil)
	peer := child.New(t, []string{childMarker + "=1"}, child.Self(t), "-test.run=^"+t.Name()+"$")
	peer.Limit = patience
	var name string
	var marshalled []byte
	var remote fabric.Remote
	_, err := fmt.Sscanf(peer.Start().Line(), "%s %x", &name, &marshalled)
	check(t, errors.Join(err, remote.UnmarshalBinary(marshalled)))
	to, err := a.AV().Insert(a.ctx(), name)
	check(t, err)
	wantEcho := func(want []byte) {
		t.Helper()
		e, err := a.Recv(a.ctx(), make([]byte, echoLen), to)
		if check(t, err); !bytes.Equal(e.Buf, want) {
			t.Fatalf("a message of %d bytes came back as %d others", len(want), e.Len)
		}
	}
	source := a.alloc(2*echoLen, fabric.RegionAttr{}).Bytes()
	first, second := source[:echoLen], source[echoLen:]
	a.do(fabric.Op{Kind: fabric.OpSend, Buf: scramble(first), Peer: to})
	wantEcho(first)

	for range 2 {
		peer.Signal(unix.SIGSTOP)
		want := bytes.Clone(scramble(source))
		check(t, a.Send(a.ctx(), first, to))
		check(t, a.Send(a.ctx(), second, to))
		reuse(source)

		written, read := scramble(make([]byte, echoLen)), make([]byte, echoLen)
		a.do(fabric.Op{Kind: fabric.OpWrite, Buf: written, Peer: to, Remote: remote})
		if a.do(fabric.Op{Kind: fabric.OpRead, Buf: read, Peer: to, Remote: remote}); !bytes.Equal(read, written) {
			t.Error("the read does not give what was written")
		}
		a.post(fabric.Op{Kind: fabric.OpSend, Buf: []byte("after"), Peer: to})

		peer.Signal(unix.SIGCONT)
		wantEcho(want[:echoLen])
		wantEcho(want[echoLen:])
		wantEcho([]byte("after"))
		a.await(a.TxCQ(), 1)
	}
	if losses := a.Stats().Losses; losses != 0 {
		t.Errorf("%d connections were lost", losses)
	}
	a.do(fabric.Op{Kind: fabric.OpSend, Peer: to})
	if stdout, stderr, err := peer.Wait(); err != nil {
		t.Errorf("%v: %s%s", err, stdout, stderr)
	}
}
