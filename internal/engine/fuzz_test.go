package engine_test

import (
	"bytes"
	"context"
	"io"
	"math"
	"math/rand/v2"
	"runtime/metrics"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/wire"
)

// program is a fuzzer's input, read as choices. It gives zeros once it has run out.
type program []byte

func (p *program) next() byte {
	if len(*p) == 0 {
		return 0
	}
	b := (*p)[0]
	*p = (*p)[1:]
	return b
}

func choose[T any](p *program, from ...T) T { return from[int(p.next())%len(from)] }

const (
	targetSize                      = 40_000
	writableKey, readKey, deviceKey = 1, 2, 3
)

// number is mostly one that means something to the engine.
func (p *program) number() uint64 {
	return choose[uint64](p, 0, 1, 2, 8, 16, 100, 0, 8, 4096, 9000, 20_000, targetSize, targetSize+1,
		1<<30, math.MaxInt32, math.MaxUint32, math.MaxInt64, math.MaxInt64+1, math.MaxUint64)
}

// frame returns any header. Left alone, its fields tend to agree.
func (p *program) frame(kind wire.Kind) wire.Header {
	h := wire.Header{Kind: kind, Flags: wire.Flags(p.next()), Size: p.number(), ID: uint64(p.next() % 12)}
	if kind >= wire.Write && kind <= wire.Atomic {
		h.NPieces, h.Pieces[0] = 1, wire.Piece{Key: choose[uint64](p, writableKey, readKey, deviceKey, 4), Addr: p.number(), Len: h.Size}
	}
	if p.next()%4 == 1 {
		h.Flags = choose(p, wire.Paced, 0)
	}
	if kind == wire.Read {
		h.Size = 0
	}
	if kind < wire.Chunk && h.Size <= wire.SmallPayload {
		h.Len = int(h.Size)
	}
	for range choose(p, 0, 0, 1, 1, 2, 4) {
		switch p.next() % 6 {
		case 0:
			h.Ack = uint32(p.number())
		case 1:
			h.Len = int(uint16(p.number()))
		case 2:
			h.Size = p.number()
		case 3:
			h.Tag, h.Data = uint64(p.next()%24), uint64(p.next()%12)
		case 4:
			h.Tag, h.Data = p.number(), p.number()
		default:
			h.NPieces = p.next() % (wire.MaxPieces + 1)
			h.Pieces[p.next()%wire.MaxPieces] = wire.Piece{Key: uint64(p.next() % 4), Addr: p.number(), Len: p.number()}
		}
	}
	return h
}

// victim is an endpoint whose peer follows a program.
type victim struct {
	*testing.T
	ep      *fabric.Endpoint
	peer    av.Addr
	buffers []*buffer
	remote  fabric.Remote // of a device

	frames, transfer, size, offset uint64 // what the peer has sent
}

// buffer lies between guards.
type buffer struct {
	memory   []byte
	multi    bool
	returned bool
}

func newBuffer(size int) *buffer { return &buffer{memory: bytes.Clone(poisons[:size+2*guardLen])} }
func (b *buffer) inside() []byte { return b.memory[guardLen : len(b.memory)-guardLen] }
func (b *buffer) guardsHold() bool {
	return isPoisoned(b.memory[:guardLen]) && isPoisoned(b.memory[len(b.memory)-guardLen:])
}

// device returns one that has b's memory, and may be slow or broken.
func (p *program) device(b *buffer) *device {
	return &device{memory: b.inside(), delay: choose(p, 0, time.Millisecond, time.Second), err: choose(p, nil, nil, nil, io.ErrClosedPipe)}
}

// FuzzSink feeds the engine any stream of frames, among operations of its own. It must not panic,
// allocate on a peer's say-so, write where it may not, or lose a completion.
func FuzzSink(f *testing.F) {
	source := rand.NewChaCha8([32]byte{})
	for range 200 {
		seed := make([]byte, 400)
		_, _ = source.Read(seed)
		for i := range seed {
			seed[i] >>= seed[i] % 4 * 2 // small choices are the well-behaved ones
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		const mostInput, mostAllocated = 1000, 64 << 20
		before := allocated()
		synctest.Test(t, func(t *testing.T) { endure(t, input[:min(len(input), mostInput)]) })
		if n := allocated() - before; n > mostAllocated {
			t.Errorf("%d bytes were allocated", n)
		}
	})
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func endure(t *testing.T, p program) {
	ctx, mode := t.Context(), p.next()
	*mock = mockPeer{serial: mode&1 != 0}
	hints := fabric.Hints{Provider: mockProvider, Type: []fabric.EndpointType{fabric.RDM, fabric.MSG}[mode>>1&1]}
	f := must(fabric.OpenFabric(must(fabric.GetInfo(ctx, hints))[0]))
	d := must(f.OpenDomain(fabric.DomainAttr{}))
	writable, readOnly := newBuffer(targetSize), newBuffer(targetSize)
	must(d.Register(writable.inside(), fabric.RegionAttr{RemoteRead: true, RemoteWrite: true, Key: writableKey}))
	must(d.Register(readOnly.inside(), fabric.RegionAttr{RemoteRead: true, Key: readKey}))

	onDevice := newBuffer(targetSize)
	v := &victim{T: t}
	v.remote = must(d.RegisterDevice(p.device(onDevice), fabric.RegionAttr{RemoteRead: true, RemoteWrite: true, Key: deviceKey})).Remote()
	attr := fabric.EndpointAttr{PeerBytes: 50_000, PeerEnvelopes: choose(&p, 16, 2)}
	if hints.Type == fabric.MSG {
		ep, _, err := d.Dial(ctx, "mock://peer", nil, attr)
		v.ep = must(ep, err)
	} else {
		v.ep = must(d.OpenEndpoint(attr))
		v.peer = must(v.ep.AV().Insert(ctx, "mock://peer"))
	}
	for len(p) > 0 {
		v.connect(&p)
		v.step(&p)
		synctest.Wait()
		v.reap()
		if s := v.ep.Stats(); s.KeptBytes > attr.PeerBytes || s.KeptMessages > attr.PeerEnvelopes {
			t.Fatalf("more is kept than there is credit for: %+v", s)
		}
	}
	_ = f.Close() // it may well have lost something
	v.reap()
	for _, b := range v.buffers {
		if !b.returned || !isPoisoned(b.memory) {
			t.Errorf("a buffer was never returned, or was written to afterwards (returned: %v)", b.returned)
		}
	}
	if !writable.guardsHold() || !onDevice.guardsHold() || !isPoisoned(readOnly.memory) {
		t.Error("the peer wrote where it may not")
	}
}

// connect gets past a violation, so that the rest of the program is not wasted.
func (v *victim) connect(p *program) {
	if s := v.ep.Stats(); s.Connections > 0 && s.MessagesSent > 0 {
		return
	}
	_ = v.ep.TryInject(nil, v.peer)
	pause(200 * time.Millisecond)
	mock.say(wire.Header{Kind: wire.Credit, Size: choose[uint64](p, 10_000, 0, 1<<20), Tag: 8, Data: 2})
	v.frames = 1
}

func (v *victim) step(p *program) {
	switch choice := p.next() % 36; {
	case choice == 32:
		v.send(p, p.frame(wire.Proceed))
	case choice > 32:
		v.pace(p)
	case choice < 17:
		kind := wire.Message + wire.Kind(choice)
		if kind > wire.Payload {
			kind += wire.Chunk - wire.Payload - 1
		}
		v.send(p, p.frame(kind))
	case choice < 20: // the next chunk of the last transfer
		h := wire.Header{Kind: wire.Chunk, ID: v.transfer, Tag: v.offset, Size: min(v.size-v.offset, choose[uint64](p, targetSize, 1, 9000))}
		v.offset += h.Size
		v.send(p, h)
	case choice < 26:
		v.post(p)
	case choice == 26 && len(v.buffers) > 0:
		v.ep.Cancel(choose(p, v.buffers...))
	case choice == 27:
		mock.do(func() { mock.full = true })
	case choice == 28:
		mock.do(mock.makeRoom)
	case choice == 29:
		pause(choose(p, 2*time.Millisecond, 4*time.Second))
	case choice == 30:
		mock.do(func() { mock.sink.Down(io.EOF); mock.stopped = true })
	case p.next() > 200:
		go func() { _ = v.ep.Shutdown(context.Background()) }()
	default:
		run := v.shortFrames(p)
		mock.do(func() { mock.present(run, false) })
	}
}

// pace begins a transfer that a device may pace, and guesses the frames that go on with it. Chance alone seldom gets so far.
func (v *victim) pace(p *program) {
	b := newBuffer(choose(p, 8, 20_000))
	size, kind := uint64(len(b.inside())), choose(p, fabric.OpRecv, fabric.OpRead, fabric.OpWrite, fabric.OpSend)
	v.start(b, &fabric.Op{Kind: kind, Peer: v.peer, Remote: v.remote, Spans: spansOf(v.ep.Domain(), p.device(b))})
	synctest.Wait()
	id := mock.frames()
	switch kind {
	case fabric.OpRecv:
		v.send(p, wire.Header{Kind: wire.RequestToSend, Size: size})
		v.send(p, wire.Header{Kind: wire.Payload, ID: v.frames, Tag: 1, Size: size})
	case fabric.OpRead:
		v.send(p, wire.Header{Kind: wire.Response, ID: id, Size: size})
	default:
		if kind == fabric.OpSend {
			v.send(p, wire.Header{Kind: wire.ClearToSend, Flags: wire.Paced, ID: id, Size: size})
			synctest.Wait()
			id = mock.frames()
		}
		v.send(p, wire.Header{Kind: wire.Proceed, ID: id, Size: size})
		synctest.Wait()
		v.send(p, wire.Header{Kind: wire.Proceed, Flags: choose(p, wire.Answer, 0), ID: id, Size: size})
		return
	}
	if synctest.Wait(); p.next()%4 < 3 {
		v.offset = size
		v.send(p, wire.Header{Kind: wire.Chunk, ID: v.transfer, Size: size})
	}
}

// send presents a frame and as much of its payload as there is noise for, cut anywhere.
func (v *victim) send(p *program, h wire.Header) {
	size := uint64(h.Len)
	if v.frames++; h.Kind == wire.Chunk {
		size = h.Size
	} else if h.Kind < wire.Chunk && h.Size > size {
		v.transfer, v.size, v.offset = v.frames, h.Size, 0
	}
	b, windows := append(h.Append(nil), noise[:min(size, uint64(len(noise)))]...), p.next()%2 == 1
	cut := min(int(p.next()), len(b))
	mock.do(func() { mock.present(b[:cut], windows) })
	mock.do(func() { mock.present(b[cut:], windows) })
}

// shortFrames returns a run of them. Their sizes may be false, and the last may be cut short.
func (v *victim) shortFrames(p *program) (run []byte) {
	flags, ack := choose(p, 0, wire.Tagged), choose[uint32](p, 0, 1, 2, 100)
	for range p.next() % 6 {
		var header [wire.ShortLen]byte
		size := choose(p, 8, 0, 5, 100, 101, math.MaxUint16)
		wire.NewShort(flags, 0, size).WithAck(ack).Put(&header)
		run = append(append(run, header[:]...), noise[:min(size, 200)]...)
		v.frames++
	}
	return run[:max(0, len(run)-choose(p, 0, 0, 3, 40))]
}

func (v *victim) post(p *program) {
	b := newBuffer(choose(p, 8, 0, 100, 20_000))
	op := choose(p,
		fabric.Op{Kind: fabric.OpRecv}, fabric.Op{Kind: fabric.OpSend}, fabric.Op{Kind: fabric.OpRead},
		fabric.Op{Kind: fabric.OpRecvTagged, Ignore: math.MaxUint64}, fabric.Op{Kind: fabric.OpRecv, Flags: fabric.MultiRecv},
		fabric.Op{Kind: fabric.OpSend, Flags: fabric.Delivery}, fabric.Op{Kind: fabric.OpSend, Flags: fabric.Fence},
		fabric.Op{Kind: fabric.OpWrite}, fabric.Op{Kind: fabric.OpWrite, Flags: fabric.Local | fabric.RemoteData},
		fabric.Op{Kind: fabric.OpRecv, Flags: fabric.Peek | fabric.Claim}, fabric.Op{Kind: fabric.OpRecv, Flags: fabric.Peek | fabric.Discard},
		fabric.Op{Kind: fabric.OpFetchAtomic, Atomic: fabric.AtomicRead, Datatype: fabric.Uint8, Result: b.inside()})
	if op.Buf = b.inside(); p.next()%2 == 1 {
		op.Buf, op.Spans = nil, spansOf(v.ep.Domain(), p.device(b))
	}
	if p.next()%2 == 1 {
		op.Remote = v.remote
	}
	if op.Kind != fabric.OpRecv || p.next()%2 == 1 {
		op.Peer = v.peer
	}
	v.start(b, &op)
}

func (v *victim) start(b *buffer, op *fabric.Op) {
	if op.Token = b; v.ep.Post(op) == nil {
		b.multi = op.Flags&fabric.MultiRecv != 0
		v.buffers = append(v.buffers, b)
	}
}

func (v *victim) reap() {
	var entries [1]cq.Entry
	for _, q := range []*cq.Queue{v.ep.TxCQ(), v.ep.RxCQ()} {
		for n, _ := q.Poll(entries[:]); n > 0; n, _ = q.Poll(entries[:]) {
			b, _ := entries[0].Token.(*buffer)
			if b == nil {
				continue
			}
			if b.returned || !b.guardsHold() {
				v.Errorf("a buffer was returned twice, or overrun: %+v", entries[0])
			}
			if b.returned = !b.multi || entries[0].Flags&cq.Released != 0; b.returned {
				poison(b.memory)
			}
		}
	}
}
