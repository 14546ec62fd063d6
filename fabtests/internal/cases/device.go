package cases

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/device"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

const onDevice = rma | tagged | fabric.CapDeviceMemory

var deviceCases = []stage.Case{
	{
		Name: "device/messages", Promise: 6, Types: reliable, Needs: onDevice, Run: eagerAndNot(deviceMessages),
		Rule: "Messages go between a device and a host or another device, and a receive completes when its bytes are on the device.",
	},
	{
		Name: "device/access", Promise: 6, Types: reliable, Needs: onDevice, Run: deviceAccess,
		Rule: "So do writes and reads, and what follows a write is seen after it.",
	},
	{
		Name: "device/spans", Types: reliable, Needs: onDevice | fabric.CapRMAPieces | fabric.CapTruncation, Run: eagerAndNot(deviceSpans),
		Rule: "Spans and pieces of host and device regions count as joined, and a receive that is truncated stays within them.",
	},
	{
		Name: "device/failure", Promise: 9, Types: reliable, Needs: onDevice, Run: deviceFailure,
		Rule: "A device's error fails its operation, at both ends where both wait for it, and the next one works.",
	},
	{
		Name: "device/stopped", Promise: 9, Types: reliable, Needs: onDevice, Run: eagerAndNot(deviceStopped),
		Rule: "A device that is in the middle of a copy holds up neither its domain nor other messages.",
	},
	{
		Name: "device/cancel", Promise: 8, Types: reliable, Needs: onDevice | fabric.CapCancel, Run: eagerAndNot(deviceCancel),
		Rule: "A receive that is cancelled ends when its copy has, and leaves its message to the next.",
	},
	{
		Name: "device/close", Promise: 7, Types: reliable, Needs: onDevice, Run: deviceClose,
		Rule: "Region.Close waits for a copy and frees the staging chunks, and a message that is being copied outlives its sender.",
	},
	{
		Name: "device/misuse", Promise: 11, Types: reliable, Needs: onDevice | fabric.CapAtomic, Run: deviceMisuse,
		Rule: "Atomics on a device are ErrUnsupported, and a span that is out of range is ErrInvalid.",
	},
}

// place is a region on a device, or else on the host.
type place struct {
	*fabric.Region
	device *device.Memory
	host   *device.Host
	size   int
}

type placeKind int

const (
	onHost placeKind = iota
	plainDevice
	asyncDevice
)

// pairings lists those of A's kind and B's.
var pairings = [][2]placeKind{{plainDevice, onHost}, {onHost, asyncDevice}, {asyncDevice, plainDevice}}

func openPlace(s *side, kind placeKind, contents []byte) place {
	p := place{size: len(contents)}
	if kind == onHost {
		var err error
		p.Region, err = s.Domain.Register(bytes.Clone(contents), readWrite)
		s.OK(err)
		return p
	}
	p.device, p.host = device.New(contents), new(device.Host)
	p.device.Delay = func(int) time.Duration { return 100 * time.Microsecond }
	var memory fabric.DeviceMemory = p.device
	if kind == asyncDevice {
		memory = device.Async{Memory: p.device, Host: p.host}
	}
	var err error
	p.Region, err = s.Domain.RegisterDevice(memory, readWrite)
	s.OK(err)
	s.True(p.Bytes() == nil, "a device region has Bytes")
	return p
}

// ownPlace opens this side's of a pairing. A's has the contents, and B's is empty.
func ownPlace(s *side, pairing [2]placeKind, contents []byte) place {
	if s.IsA {
		return openPlace(s, pairing[0], contents)
	}
	return openPlace(s, pairing[1], room(len(contents)))
}

func (p place) contents() []byte {
	if p.device == nil {
		return p.Bytes()
	}
	return p.device.Contents()
}

// hold stops the device until release, or the end of the case.
func (p place) hold(s *side) (release func()) {
	release = p.device.Hold()
	context.AfterFunc(s.Ctx, release)
	return release
}

func whole(p place, o op) op {
	o.Spans = []fabric.Span{p.Slice(0, int64(p.size))}
	return o
}

// severalChunks is a size that takes a device more than one copy.
func severalChunks(s *side) int { return s.Fit(mib + 5) }

func eagerAndNot(run func(*side, *end)) func(*side) {
	return func(s *side) {
		run(s, s.Pair())
		run(s, s.Connect(attr{PeerBytes: tight.PeerBytes}))
	}
}

func deviceMessages(s *side, e *end) {
	for i, pairing := range pairings {
		for _, size := range []int{0, 8, 40 * kib, severalChunks(s)} {
			want := pattern(i, size)
			p := ownPlace(s, pairing, want)
			s.Both(func() { e.Run(whole(p, with(fabric.RemoteData, op{Kind: fabric.OpSendTagged, Tag: 7, Data: 9}))) }, func() {
				if i == 1 {
					s.Eventually("the message waits", func() bool { return e.Stats().KeptMessages > 0 })
				}
				entry := e.Run(whole(p, recvTagged(7, nil)))
				s.Bytes("the receive's memory", p.contents(), want)
				s.Entry(entry, cq.Entry{Flags: cq.Recv | cq.Tagged | cq.RemoteData, Len: size, Tag: 7, Data: 9, Source: e.To})
			})
		}
	}
}

func deviceAccess(s *side) {
	e := s.Pair()
	for i, pairing := range pairings {
		for _, size := range []int{8, severalChunks(s)} {
			want := pattern(i, size)
			p := ownPlace(s, pairing, want)
			remote := stage.FromB(s, p.Remote)
			s.Both(func() {
				e.Start(whole(p, write(remote, 0, nil)), "write")
				e.Run(send(nil))
				s.Ended(e.Tx(), "write", nil)
			}, func() {
				e.Run(recv(nil))
				s.Bytes("the region, once the next message has come", p.contents(), want)
			})
			publish(s, e)
			s.Both(func() {
				back := openPlace(s, pairing[0], room(size))
				e.Start(with(fabric.Inject|fabric.NoCompletion|fabric.RemoteData, write(remote, 0, []byte("8 bytes."))), nil)
				e.Run(whole(back, read(remote, 0, nil)))
				s.Bytes("what was read", back.contents(), slices.Concat([]byte("8 bytes."), want[8:]))
			}, func() {
				s.OK(e.Rx().Err)
				s.Bytes("the region, once the remote data has come", p.contents()[:8], []byte("8 bytes."))
			})
		}
	}
}

func deviceSpans(s *side, e *end) {
	const part = 30 * kib
	want := pattern(1, 3*part)
	var places []place
	var spans []fabric.Span
	var pieces []fabric.Piece
	for i, kind := range []placeKind{asyncDevice, onHost, plainDevice} {
		p := openPlace(s, kind, slices.Concat([]byte("<"), want[i*part:][:part], []byte(">")))
		if !s.IsA {
			p = openPlace(s, kind, slices.Concat([]byte("<"), room(part), []byte(">")))
		}
		places, spans = append(places, p), append(spans, p.Slice(1, part), p.Slice(0, 0))
		pieces = append(pieces, fabric.Piece{Remote: stage.FromB(s, p.Remote), Offset: 1, Len: part})
	}
	holds := func(want []byte) {
		for i, p := range places {
			s.Bytes("a region", p.contents(), slices.Concat([]byte("<"), want[i*part:][:part], []byte(">")))
		}
	}
	s.Both(func() { e.Run(op{Kind: fabric.OpSend, Spans: spans}) }, func() {
		e.Run(op{Kind: fabric.OpRecv, Spans: spans})
		holds(want)
	})
	s.Both(func() { e.Run(send(pattern(2, 4*part))) }, func() {
		e.Fails(op{Kind: fabric.OpRecv, Spans: spans}, fabric.ErrTruncated)
		holds(pattern(2, 4*part))
	})
	publish(s, e)
	s.A(func() { e.Run(op{Kind: fabric.OpWrite, Buf: pattern(3, 3*part), Pieces: pieces}) })
	s.A(func() { e.Run(op{Kind: fabric.OpRead, Spans: spans, Pieces: pieces}) })
	settle(s, e)
	holds(pattern(3, 3*part))
}

func deviceFailure(s *side) {
	want := pattern(1, severalChunks(s))
	eager, rendezvous := s.Pair(), s.Connect(attr{PeerBytes: tight.PeerBytes})
	for _, c := range []struct {
		e    *end
		kind fabric.OpKind
	}{{eager, fabric.OpSend}, {rendezvous, fabric.OpSend}, {eager, fabric.OpWrite}, {eager, fabric.OpRead}} {
		for i, failsAtA := range []bool{true, false, true, false} {
			// The regions are new each time, since an end that was only told of a failure may still be copying.
			p, sends := ownPlace(s, pairings[2], want), c.kind == fabric.OpSend
			transmit := whole(p, op{Kind: c.kind, Remote: stage.FromB(s, p.Remote)})
			run := func(check func(err error)) {
				s.B(func() {
					if sends {
						c.e.Start(whole(p, recv(nil)), "receive")
					}
				})
				s.Both(func() { check(errOf(c.e.Try(transmit))) }, func() {
					if sends {
						check(c.e.Rx().Err)
					}
				})
			}
			if s.IsA == failsAtA {
				p.device.FailAt(i / 2 * (len(want) - 1))
			}
			run(func(err error) {
				switch {
				case s.IsA == failsAtA:
					s.Is(err, fabric.ErrAborted, device.ErrBroken)
				case err != nil || !s.IsA || !sends || c.e == rendezvous: // an eager send does not wait
					s.Is(err, fabric.ErrAborted)
					s.Says(err, "peer's device")
				}
			})
			run(s.OK)
			if c.kind == fabric.OpRead {
				s.Bytes("the device", p.contents(), room(len(want)))
			} else {
				s.Bytes("the device", p.contents(), want)
			}
			s.OK(p.Close())
		}
		s.Equal("connections lost", c.e.Stats().Losses, uint64(0))
	}
}

func deviceStopped(s *side, e *end) {
	want := pattern(1, severalChunks(s))
	for _, atA := range []bool{true, false} {
		p, release := ownPlace(s, pairings[2], want), func() {}
		if s.IsA == atA {
			release = p.hold(s)
		}
		s.Both(func() { e.Start(whole(p, sendTagged(1, nil)), "held") }, func() { e.Start(whole(p, recvTagged(1, nil)), "held") })
		s.Eventually("the device is at work", func() bool { return s.IsA != atA || p.device.Copying() })
		s.Sync()
		greet(s, e)
		release()
		s.Both(func() { s.Ended(e.Tx(), "held", nil) }, func() { s.Ended(e.Rx(), "held", nil) })
		s.Bytes("the device", p.contents(), want)
	}
}

func deviceCancel(s *side, e *end) {
	want := pattern(1, severalChunks(s))
	p := ownPlace(s, pairings[2], want)
	s.Both(func() { e.Run(whole(p, send(nil))) }, func() {
		release := p.hold(s)
		e.Start(whole(p, recv(nil)), "withdrawn")
		s.Eventually("the device is at work", p.device.Copying)
		s.True(e.Cancel("withdrawn"), "Cancel did not find the receive")
		expect(s, e, recv(nil), want)
		s.Empty(e.RxCQ())
		release()
		s.Ended(e.Rx(), "withdrawn", fabric.ErrCanceled)
		s.True(!p.device.Copying(), "the device is still in use")
	})
}

func deviceClose(s *side) {
	e, p := s.Pair(), openPlace(s, asyncDevice, room(8))
	release := p.hold(s)
	remote := stage.FromB(s, p.Remote)
	closed := make(chan error, 1)
	s.Both(func() { e.Fails(write(remote, 0, pattern(1, 8)), fabric.ErrAccess) }, func() {
		s.Eventually("the device is at work", p.device.Copying)
		go func() { closed <- p.Close() }()
	})
	s.B(func() {
		s.True(len(closed) == 0, "Close has returned while the device is in use")
		release()
		s.OK(<-closed)
		s.Eventually("the chunks are freed", func() bool { return p.host.Chunks.Load() == 0 })
	})

	p = openPlace(s, plainDevice, room(8))
	release = p.hold(s)
	s.B(func() { e.Start(whole(p, recv(nil)), "last") })
	s.A(func() {
		e.Run(send(pattern(2, 8)))
		s.OK(e.Close())
	})
	s.B(func() {
		s.Eventually("the connection has ended", func() bool { return e.Stats().Connections == 0 })
		release()
		s.Ended(e.Rx(), "last", nil)
		s.Bytes("the device", p.contents(), pattern(2, 8))
	})
}

func deviceMisuse(s *side) {
	e, p, closed := s.Pair(), openPlace(s, plainDevice, room(8)), openPlace(s, plainDevice, room(8))
	s.OK(closed.Close())
	remote := stage.FromB(s, p.Remote)
	foreign, err := s.OpenDomain().RegisterDevice(p.device, readWrite)
	s.OK(err)
	s.Is(errOf(s.Domain.RegisterDevice(nil, readWrite)), fabric.ErrInvalid)
	s.A(func() {
		e.Fails(sum(fabric.OpAtomic, remote, 0, room(8)), fabric.ErrUnsupported, "device memory")
		e.Fails(sum(fabric.OpFetchAtomic, remote, 0, room(8)), fabric.ErrUnsupported, "device memory")
		e.Fails(whole(p, sum(fabric.OpAtomic, remote, 0, nil)), fabric.ErrUnsupported, "device memory")
		e.Fails(write(fabric.Remote{Key: remote.Key}, 0, room(8)), fabric.ErrUnsupported, "marshalled")
		e.Fails(whole(closed, send(nil)), fabric.ErrClosed)
		for _, span := range []fabric.Span{{}, p.Slice(-1, 1), p.Slice(0, -1), p.Slice(1, 8), p.Slice(1<<62, 1<<62), foreign.Slice(0, 1)} {
			e.Fails(op{Kind: fabric.OpSend, Spans: []fabric.Span{span}}, fabric.ErrInvalid, "Span")
		}
		for _, o := range []op{send(room(1)), with(fabric.Inject, send(nil)), {Kind: fabric.OpRecv, MaxAlloc: 1}} {
			e.Fails(whole(p, o), fabric.ErrInvalid)
		}
	})
	greet(s, e)
}
