package tcp_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/wire"
)

// fileDevice is memory that the library can reach only by copies.
type fileDevice struct {
	*os.File
	size int64
}

func (f fileDevice) Size() int64 { return f.size }

// C cannot be paced, so what it sends passes through host memory whole.
func TestDeviceMemoryWithPeerOfC(t *testing.T) {
	for _, size := range []int{5, 20 << 10, 1<<20 + 5} {
		e, path := open(t, fabric.EndpointAttr{PeerBytes: 32 << 10}), filepath.Join(t.TempDir(), "device")
		file := must(os.Create(path))(t)
		t.Cleanup(func() { _ = file.Close() })
		region := must(e.Domain().RegisterDevice(fileDevice{file, int64(size)}, fabric.RegionAttr{RemoteRead: true}))(t)
		m, payload := dialMock(t, e), ""
		m.connectAsC(1, 7)
		post := func(kind fabric.OpKind, peer av.Addr) {
			must(0, e.Post(&fabric.Op{Kind: kind, Peer: peer, Spans: []fabric.Span{region.Slice(0, int64(size))}}))(t)
		}
		same := func(what, got string) {
			if got != payload {
				t.Fatalf("%s has %d bytes, and differs from the %d that were sent", what, len(got), size)
			}
		}
		land := func(q *cq.Queue, h wire.Header, letter string) av.Addr {
			payload = strings.Repeat(letter, size-1) + "."
			m.send(h, payload)
			var out [1]cq.Entry
			must(q.Wait(bounded(t), out[:]))(t)
			same("the device", string(must(os.ReadFile(path))(t)))
			return must(out[0].Source, out[0].Err)(t)
		}

		post(fabric.OpRecv, av.Any)
		peer := land(e.RxCQ(), wire.Header{Kind: wire.Message}, "m")
		post(fabric.OpRead, peer)
		m.receive()
		land(e.TxCQ(), wire.Header{Kind: wire.Response}, "r")
		post(fabric.OpSend, peer)
		_, got := m.receive()
		same("the message", got)
		m.send(wire.Header{Kind: wire.Read, NPieces: 1, Pieces: [wire.MaxPieces]wire.Piece{{Len: uint64(size), Key: region.Remote().Key}}}, "")
		for h := (wire.Header{}); h.Kind != wire.Response; {
			h, got = m.receive()
		}
		same("the response", got)
		_ = m.conn.Close()
	}
}
