package cuda_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/cuda"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/gpu"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
)

const (
	serverVariable = "GOFABRIC_TEST_SERVER"
	// largest takes several staging chunks, and part of another.
	largest = 3<<20 + 17
)

// Each of two processes has a GPU. The server's memory is the far end of all that the client does.
func TestTransfersBetweenProcesses(t *testing.T) {
	name := t.Name()
	switch server := os.Getenv(serverVariable); {
	case server != "":
		transfer(t, server)
	case inChild():
		serve(t)
	default:
		gpu.OnEachDriver(t, func(t *testing.T, d gpu.Driver) {
			jobs.OnEachProvider(t, func(t *testing.T) {
				server := again(t, name, d.Env...)
				address := server.Await(&server.Stdout, `listening on (\S+)\n`)
				passes(t, again(t, name, append(d.Env, serverVariable+"="+address)...), name)
				passes(t, server, name)
			})
		})
	}
}

type end struct {
	t      *testing.T
	ep     *fabric.Endpoint
	memory *cuda.Memory
	region *fabric.Region
}

func openEnd(t *testing.T, device int) end {
	e := end{t: t, memory: alloc(t, device, 2*largest)}
	e.ep = closing(t, must(fabric.Open(t.Context(), fabric.Hints{Caps: fabric.CapMsg | fabric.CapRMA | fabric.CapDeviceMemory, Source: jobs.AnyPort()})))
	e.region = closing(t, must(e.ep.Domain().RegisterDevice(e.memory, fabric.RegionAttr{RemoteRead: true, RemoteWrite: true})))
	return e
}

func (e end) do(op fabric.Op, offset, n int) (cq.Entry, error) {
	op.Spans = []fabric.Span{e.region.Slice(int64(offset), int64(n))}
	return e.ep.Do(e.t.Context(), &op)
}

// serve tells its region, and echoes until a message is empty.
func serve(t *testing.T) {
	e := openEnd(t, lastDevice())
	t.Log("listening on", e.ep.Name())
	client := must(e.ep.Recv(t.Context(), nil, av.Any)).Source
	ok(t, e.ep.Send(t.Context(), must(e.region.Remote().MarshalBinary()), client))
	for {
		n := must(e.do(fabric.Op{Kind: fabric.OpRecv}, 0, largest)).Len
		if n == 0 {
			return
		}
		must(e.do(fabric.Op{Kind: fabric.OpSend, Peer: client}, 0, n))
	}
}

func transfer(t *testing.T, address string) {
	e, ctx := openEnd(t, 0), t.Context()
	server := must(e.ep.AV().Insert(ctx, address))
	ok(t, e.ep.Send(ctx, nil, server))
	var remote fabric.Remote
	ok(t, remote.UnmarshalBinary(must(e.ep.Recv(ctx, make([]byte, 256), server)).Buf))
	write := fabric.Op{Kind: fabric.OpWrite, Peer: server, Remote: remote, Offset: largest}
	read := fabric.Op{Kind: fabric.OpRead, Peer: server, Remote: remote, Offset: largest}

	for _, size := range []int{1, 5000, largest} {
		for _, there := range [][2]fabric.Op{{{Kind: fabric.OpSend, Peer: server}, {Kind: fabric.OpRecv}}, {write, read}} {
			data := random(size)
			must(e.memory.WriteAt(data, 0))
			must(e.do(there[0], 0, size))
			must(e.do(there[1], largest, size))
			holds(t, e.memory, largest, data)

			there[0].Buf, there[1].Buf = random(size), make([]byte, size)
			must(e.ep.Do(ctx, &there[0]))
			if must(e.ep.Do(ctx, &there[1])); !bytes.Equal(there[0].Buf, there[1].Buf) {
				t.Errorf("%v of %d bytes from the host came back changed", there[0].Kind, size)
			}
		}
	}

	ok(t, e.memory.Close())
	_, err := e.do(read, 0, 1)
	fails(t, err, fabric.ErrClosed, "cuda")
	must(e.ep.Do(ctx, &fabric.Op{Kind: fabric.OpSend, Peer: server, Flags: fabric.Delivery}))
}
