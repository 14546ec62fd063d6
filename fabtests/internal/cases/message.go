package cases

import (
	"bytes"
	"runtime"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var messageCases = []stage.Case{
	{
		Name: "message/sizes", Promise: 1, Types: everyType, Needs: fabric.CapMsg, Run: messageSizes,
		Rule: "A send of any size fills one posted receive, and each side gets one entry that describes it.",
	},
	{
		Name: "message/late-receive", Promise: 4, Types: reliable, Needs: ordered, Run: lateReceive,
		Rule: "A message of any size arrives, however late its receive is posted.",
	},
	{
		Name: "message/ping-pong", Types: reliable, Needs: ordered, Run: pingPong,
		Rule: "Sides that use only blocking calls lose no wake-up, at any size, whether they spin or sleep.",
	},
	{
		Name: "message/both-ways", Types: reliable, Needs: ordered, Run: bothWays,
		Rule: "Large messages in both directions at once do not deadlock.",
	},
	{
		Name: "message/order", Promise: 5, Types: reliable, Needs: ordered, Run: messageOrder,
		Rule: "Tiny and large messages match in the order sent, and take the oldest receive, early or late.",
	},
	{
		Name: "message/vectors", Types: everyType, Needs: fabric.CapMsg, Run: vectors,
		Rule: "A vector is one message, however the two sides cut it.",
	},
	{
		Name: "message/inject", Promise: 6, Types: everyType, Needs: fabric.CapMsg, Run: inject,
		Rule: "An inject frees its buffer on return and writes no entry. The Inject flag keeps the entry.",
	},
	{
		Name: "message/buffer-free", Promise: 6, Types: reliable, Needs: ordered, Run: bufferFree,
		Rule: "A send that has completed no longer reads its buffer.",
	},
	{
		Name: "message/delivery", Promise: 6, Types: reliable, Needs: sendFirst, Run: delivery,
		Rule: "With Delivery, a send completes when the peer holds the message, and needs no receive.",
	},
	{
		Name: "message/remote-data", Types: everyType, Needs: fabric.CapMsg | fabric.CapRemoteData, Run: remoteData,
		Rule: "Remote data reaches the receiver's entry, flagged, only when the RemoteData flag is set.",
	},
	{
		Name: "message/truncation", Promise: 11, Types: everyType, Needs: fabric.CapMsg | fabric.CapTruncation, Run: truncation,
		Rule: "A long message fills its receive, reports its full length, touches nothing beyond, and the next is fine.",
	},
	{
		Name: "message/late-truncation", Promise: 11, Types: reliable, Needs: sendFirst | fabric.CapTruncation, Run: lateTruncation,
		Rule: "So does one that was kept, had half arrived, or waited at its sender.",
	},
	{
		Name: "message/max-alloc", Types: reliable, Needs: ordered | fabric.CapAllocRecv, Run: maxAlloc,
		Rule: "A receive with MaxAlloc gets a buffer of the message's size, and never a larger one than it allows.",
	},
	{
		Name: "message/no-completion", Types: everyType, Needs: fabric.CapMsg, Run: noCompletion,
		Rule: "NoCompletion writes no entry on success.",
	},
	{
		Name: "message/more", Promise: 3, Types: reliable, Needs: ordered, Run: more,
		Rule: "A send with More goes out although no other follows.",
	},
	{
		Name: "message/bursts", Promise: 3, Types: reliable, Needs: ordered, Run: bursts,
		Rule: "A burst goes out while its sender makes no call, with and without NoGather.",
	},
	{
		Name: "message/self", Types: unconnected, Needs: fabric.CapMsg, Cast: stage.Solo, Run: selfSend,
		Rule: "An endpoint can send to itself.",
	},
	{
		Name: "message/garbage-collection", Types: reliable, Needs: ordered, Cast: stage.Apart, Run: garbageCollection,
		Rule: "Posted buffers stay valid when the program keeps no reference to them.",
	},
	{
		Name: "message/goroutines", Types: reliable, Needs: tagged, Run: goroutines,
		Rule: "Many goroutines can block on one endpoint, and each gets its own messages.",
	},
	{
		Name: "message/datagram-unmatched", Types: dgram, Needs: fabric.CapMsg, Run: datagramUnmatched,
		Rule: "A datagram that finds no receive is no error, and later ones arrive whole.",
	},
}

func messageSizes(s *side) {
	e := s.Pair()
	for _, size := range sizes(s) {
		want := pattern(1, size)
		s.B(func() { s.OK(e.PostRecv(room(size+1), av.Any, size)) })
		s.Both(func() {
			s.OK(e.PostSend(want, e.To, size))
			s.Entry(e.Tx(), cq.Entry{Token: size, Flags: cq.Send, Len: size, Source: e.To})
		}, func() {
			s.Entry(e.Rx(), cq.Entry{Token: size, Flags: cq.Recv, Buf: want, Len: size, Source: e.To})
		})
	}
}

func lateReceive(s *side) {
	e, all := s.Pair(), sizes(s)
	s.A(func() {
		for i, size := range all {
			e.Start(send(pattern(i, size)), i)
		}
		time.Sleep(moment)
	})
	s.Both(func() { s.Succeed(e.TxCQ(), len(all)) }, func() {
		for i, size := range all {
			expect(s, e, recv(nil), pattern(i, size))
		}
	})
}

func pingPong(s *side) {
	e := s.Pair()
	for _, size := range fitted(s, 0, 64, 8*kib, 8*kib+1, 16*kib+1, 32*kib+1, 64*kib+1, 256*kib+1) {
		want := pattern(2, size)
		// The pauses catch the other side spinning, going to sleep and asleep.
		for _, pause := range []time.Duration{0, 0, 30 * time.Microsecond, 300 * time.Microsecond, 2 * time.Millisecond} {
			if !s.IsA {
				expect(s, e, recv(nil), want)
			}
			time.Sleep(pause)
			s.OK(e.Send(s.Ctx, want, e.To))
			if s.IsA {
				expect(s, e, recv(nil), want)
			}
		}
	}
}

func bothWays(s *side) {
	const count = 6
	e, want := s.Pair(), pattern(3, s.Fit(mib+1))
	for i := range count {
		e.Start(send(want), i)
	}
	for i := range count {
		e.Start(recv(room(len(want))), i)
	}
	s.Together(func() { s.Succeed(e.TxCQ(), count) }, func() {
		for _, entry := range s.Succeed(e.RxCQ(), count) {
			s.Bytes("the message", entry.Buf, want)
		}
	})
}

func messageOrder(s *side) {
	const count = 24
	e, large := s.Pair(), s.Fit(500*kib)
	message := func(i int) []byte { return pattern(i, []int{large, 1, 20 * kib, 0}[i%4]) }
	post := func(from, to int) {
		for i := from; i < to; i++ {
			e.Start(recv(room(large)), i)
		}
	}
	s.B(func() { post(0, count/3) })
	s.A(func() {
		for i := range count {
			e.Start(send(message(i)), i)
		}
	})
	s.Both(func() { s.Succeed(e.TxCQ(), count) }, func() {
		post(count/3, count)
		for i, entry := range s.Succeed(e.RxCQ(), count) {
			s.Bytes("the message", entry.Buf, message(i))
		}
	})
}

// cut splits buf at these offsets.
func cut(buf []byte, offsets ...int) (pieces [][]byte) {
	start := 0
	for _, offset := range append(offsets, len(buf)) {
		pieces = append(pieces, slices.Clone(buf[start:offset]))
		start = offset
	}
	return pieces
}

func vectors(s *side) {
	e := s.Pair()
	for _, size := range someSizes(s) {
		want, into := pattern(4, size), cut(room(size), size/2, size/2, size-1)
		s.B(func() {
			e.Start(op{Kind: fabric.OpRecv, Vec: into}, 0)
			e.Start(recv(room(size)), 1)
		})
		s.Both(func() {
			e.Run(op{Kind: fabric.OpSend, Vec: cut(want, 0, 1, size/3)})
			e.Run(op{Kind: fabric.OpSend, Vec: slices.Collect(slices.Chunk(want, size/1500+1))})
		}, func() {
			entries := s.Collect(e.RxCQ(), 2)
			s.Entry(entries[0], cq.Entry{Token: 0, Flags: cq.Recv, Len: size, Source: e.To})
			s.Bytes("the pieces", bytes.Join(into, nil), want)
			s.Entry(entries[1], cq.Entry{Token: 1, Flags: cq.Recv, Buf: want, Len: size, Source: e.To})
		})
	}
}

func inject(s *side) {
	e, size := s.Pair(), s.Info.InjectSize
	ways := []func(buf []byte){
		func(buf []byte) { s.OK(e.TryInject(buf, e.To)) },
		func(buf []byte) { s.OK(e.Inject(s.Ctx, buf, e.To)) },
		func(buf []byte) { e.Start(with(fabric.Inject, send(buf)), "flag") },
	}
	s.B(func() {
		for i := range ways {
			e.Start(recv(room(size)), i)
		}
	})
	s.Both(func() {
		for i, way := range ways {
			buf := pattern(i, size)
			way(buf)
			clear(buf)
		}
		s.Ended(e.Tx(), "flag", nil)
		s.Is(e.TryInject(room(size+1), e.To), fabric.ErrInvalid)
	}, func() {
		for i, entry := range s.Succeed(e.RxCQ(), len(ways)) {
			s.Bytes("the message", entry.Buf, pattern(i, size))
		}
	})
}

func bufferFree(s *side) {
	e := s.Pair()
	for _, size := range someSizes(s) {
		const count = 8
		s.Both(func() {
			buf := room(size)
			for i := range count {
				copy(buf, pattern(i, size))
				e.Run(send(buf))
				clear(buf)
			}
		}, func() {
			for i := range count {
				expect(s, e, recv(nil), pattern(i, size))
			}
		})
	}
}

func delivery(s *side) {
	e := s.Pair()
	for _, size := range someSizes(s) {
		s.A(func() { e.Run(with(fabric.Delivery, send(pattern(5, size)))) })
		s.B(func() {
			stats := e.Stats()
			s.Equal("unexpected messages and bytes", []int{stats.KeptMessages, stats.KeptBytes}, []int{1, size})
			expect(s, e, recv(nil), pattern(5, size))
		})
	}
}

// someData is remote data of the provider's full width.
func someData(s *side) uint64 { return 0xfedc_ba98_8765_4321 & (1<<(8*s.Info.RemoteDataSize) - 1) }

func withData(data uint64, o op) op {
	o.Data = data
	return with(fabric.RemoteData, o)
}

func remoteData(s *side) {
	e := s.Pair()
	s.True(s.Info.RemoteDataSize >= 4, "Info.RemoteDataSize is %d", s.Info.RemoteDataSize)
	for _, size := range append(someSizes(s), 0) {
		want := pattern(6, size)
		s.B(func() {
			for i := range 3 {
				e.Start(recv(room(size)), i)
			}
		})
		s.Both(func() {
			e.Run(withData(someData(s), send(want)))
			e.Run(withData(0, send(want)))
			e.Run(op{Kind: fabric.OpSend, Buf: want, Data: 7})
		}, func() {
			entries := s.Collect(e.RxCQ(), 3)
			s.Entry(entries[0], cq.Entry{Token: 0, Flags: cq.Recv | cq.RemoteData, Buf: want, Len: size, Data: someData(s), Source: e.To})
			s.Entry(entries[1], cq.Entry{Token: 1, Flags: cq.Recv | cq.RemoteData, Buf: want, Len: size, Source: e.To})
			s.Entry(entries[2], cq.Entry{Token: 2, Flags: cq.Recv, Buf: want, Len: size, Source: e.To})
		})
	}
}

// fenced returns a buffer in the middle of other memory, and a check that nothing else of that changed.
func fenced(s *side, size int) (buf []byte, check func()) {
	const margin = 64
	mem := bytes.Repeat([]byte{0xa5}, size+2*margin)
	return mem[margin : margin+size], func() {
		s.Bytes("the memory around the buffer", slices.Concat(mem[:margin], mem[margin+size:]), bytes.Repeat([]byte{0xa5}, 2*margin))
	}
}

func truncation(s *side) {
	e := s.Pair()
	for _, size := range someSizes(s) {
		for _, fits := range []int{0, size / 2, size - 1} {
			want := pattern(7, size)
			buf, check := fenced(s, fits)
			s.B(func() { e.Start(recv(buf), "short") })
			s.Both(func() { e.Run(send(want)) }, func() {
				s.Entry(e.Rx(), cq.Entry{Token: "short", Err: fabric.ErrTruncated, Flags: cq.Recv, Buf: want[:fits], Len: size, Source: e.To})
				check()
			})
		}
		greet(s, e)
	}
}

func lateTruncation(s *side) {
	e := s.Connect(attr{PeerBytes: mib})
	for _, size := range append(someSizes(s), s.Fit(2*mib)) {
		for _, pause := range []time.Duration{0, moment / 5} {
			want := pattern(8, size)
			s.A(func() {
				e.Start(send(want), 0)
				e.Start(send([]byte("next")), 1)
				time.Sleep(pause)
			})
			s.Both(func() { s.Succeed(e.TxCQ(), 2) }, func() {
				buf, check := fenced(s, size/2)
				entry, _ := e.Try(recv(buf))
				s.Entry(entry, cq.Entry{Err: fabric.ErrTruncated, Flags: cq.Recv, Buf: want[:size/2], Len: size, Source: e.To})
				expect(s, e, recv(nil), []byte("next"))
				check()
			})
		}
	}
}

func maxAlloc(s *side) {
	const limit = 100
	e, all := s.Pair(), append(someSizes(s), 0, s.Fit(5*mib))
	unsized := op{Kind: fabric.OpRecv, MaxAlloc: 1 << 30}
	s.B(func() { e.Start(unsized, 0) })
	s.A(func() {
		for i, size := range append(all, limit+1) {
			e.Start(send(pattern(i, size)), i)
		}
	})
	s.Both(func() { s.Succeed(e.TxCQ(), len(all)+1) }, func() {
		entries := []cq.Entry{e.Rx()}
		for range all[1:] {
			entries = append(entries, e.Run(unsized))
		}
		entry, _ := e.Try(op{Kind: fabric.OpRecv, MaxAlloc: limit})
		s.Entry(entry, cq.Entry{Err: fabric.ErrTruncated, Flags: cq.Recv, Buf: pattern(len(all), limit+1)[:limit], Len: limit + 1, Source: e.To})
		// Checking last shows that no buffer was used twice.
		for i, entry := range entries {
			s.Bytes("the message", entry.Buf, pattern(i, all[i]))
			s.True(cap(entry.Buf) <= 2*all[i]+4*kib, "a message of %d bytes got a buffer of %d", all[i], cap(entry.Buf))
		}
	})
}

func noCompletion(s *side) {
	e, quiet := s.Pair(), room(5)
	s.B(func() {
		e.Start(with(fabric.NoCompletion, recv(quiet)), "quiet")
		e.Start(recv(room(4)), "loud")
	})
	s.Both(func() {
		e.Start(with(fabric.NoCompletion, send([]byte("quiet"))), "quiet")
		e.Start(send([]byte("loud")), "loud")
		s.Ended(e.Tx(), "loud", nil)
	}, func() {
		s.Ended(e.Rx(), "loud", nil)
		s.Bytes("the quiet message", quiet, []byte("quiet"))
	})
}

func more(s *side) {
	e := s.Pair()
	greet(s, e)
	s.A(func() { e.Start(with(fabric.More, send([]byte("last"))), 0) })
	s.B(func() { expect(s, e, recv(nil), []byte("last")) })
	s.A(func() { s.Succeed(e.TxCQ(), 1) })
}

func bursts(s *side) {
	const count = 200
	for _, noGather := range []bool{false, true} {
		e := s.Connect(attr{NoGather: noGather})
		// The first burst starts before there is a connection.
		for range 2 {
			s.A(func() {
				for i := range count {
					e.Start(send(pattern(i, i)), i)
				}
			})
			s.B(func() {
				for i := range count {
					expect(s, e, recv(nil), pattern(i, i))
				}
			})
			s.A(func() { s.Succeed(e.TxCQ(), count) })
		}
	}
}

func selfSend(s *side) {
	e := s.Open(attr{})
	e.To = e.Insert(e.Name())
	for _, size := range append(someSizes(s), 0, s.Fit(5*mib)) {
		want := pattern(9, size)
		e.Start(recv(room(size)), size)
		e.Run(send(want))
		s.Entry(e.Rx(), cq.Entry{Token: size, Flags: cq.Recv, Buf: want, Len: size, Source: e.To})
	}
}

func garbageCollection(s *side) {
	e, all := s.Pair(), append(someSizes(s), s.Fit(5*mib))
	s.B(func() {
		for i, size := range all {
			e.Start(send(pattern(i, size)), i)
			e.Start(recv(room(size)), i)
		}
		for _, size := range all {
			runtime.GC()
			runtime.KeepAlive(bytes.Repeat([]byte{0xff}, size))
		}
	})
	s.Both(func() {
		for i, size := range all {
			expect(s, e, recv(nil), pattern(i, size))
			e.Run(send(pattern(-i, size)))
		}
	}, func() {
		for i, entry := range s.Succeed(e.RxCQ(), len(all)) {
			s.Bytes("the message", entry.Buf, pattern(-i, all[i]))
		}
		s.Succeed(e.TxCQ(), len(all))
	})
}

func goroutines(s *side) {
	const count, rounds = 32, 12
	e := s.Pair()
	s.Many(count, func(i int) {
		for round := range rounds {
			want := pattern(i*rounds+round, []int{8, 20 * kib, 300}[round%3])
			if s.IsA {
				e.Run(sendTagged(uint64(i), want))
			}
			expect(s, e, recvTagged(uint64(i), nil), want)
			if !s.IsA {
				e.Run(sendTagged(uint64(i), want))
			}
		}
	})
}

func datagramUnmatched(s *side) {
	e, early, late := s.Pair(), pattern(10, 100), pattern(11, 200)
	s.A(func() {
		for range 20 {
			e.Run(send(early))
		}
	})
	s.B(func() {
		for range 21 {
			e.Start(recv(room(kib)), nil)
		}
	})
	s.Both(func() { e.Run(send(late)) }, func() {
		for entry := e.Rx(); entry.Len != len(late); entry = e.Rx() {
			s.Entry(entry, cq.Entry{Flags: cq.Recv, Buf: early, Len: len(early), Source: e.To})
		}
	})
}
