package cases

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var taggedCases = []stage.Case{
	{
		Name: "tagged/sizes", Types: reliable, Needs: tagged, Run: taggedSizes,
		Rule: "A tagged message of any size fills the receive for its tag, and the entry has the sender's tag.",
	},
	{
		Name: "tagged/matching", Promise: 5, Types: reliable, Needs: tagged, Run: matching,
		Rule: "Tags match on every bit that is not ignored, and the oldest receive or message that matches is taken.",
	},
	{
		Name: "tagged/apart", Types: reliable, Needs: tagged, Run: taggedApart,
		Rule: "Tagged and plain messages never match each other's receives.",
	},
	{
		Name: "tagged/reverse", Promise: 4, Types: reliable, Needs: tagged | sendFirst, Run: reverse,
		Rule: "Messages can be received in the reverse of their order, also beyond the credit in bytes.",
	},
	{
		Name: "tagged/peek", Types: reliable, Needs: tagged | fabric.CapPeek, Run: peek,
		Rule: "Peek describes a message and leaves it. If there is none it gives ErrNoMessage, and does not stay posted.",
	},
	{
		Name: "tagged/claim", Types: reliable, Needs: tagged | fabric.CapPeek, Run: claim,
		Rule: "Peek with Claim sets a message aside, for the Claim with the same token alone.",
	},
	{
		Name: "tagged/discard", Types: reliable, Needs: tagged | fabric.CapPeek, Run: discard,
		Rule: "Discard drops a message, touches no buffer, and lets its send complete.",
	},
}

func taggedSizes(s *side) {
	e := s.Pair()
	for _, size := range sizes(s) {
		want, tag := pattern(1, size), 1<<47|uint64(size)
		s.B(func() { e.Start(recvTagged(tag, room(size)), size) })
		s.Both(func() {
			e.Start(sendTagged(tag, want), size)
			s.Entry(e.Tx(), cq.Entry{Token: size, Flags: cq.Send | cq.Tagged, Len: size, Source: e.To})
		}, func() {
			s.Entry(e.Rx(), cq.Entry{Token: size, Flags: cq.Recv | cq.Tagged, Buf: want, Len: size, Tag: tag, Source: e.To})
		})
	}
}

func ignoring(ignore uint64, o op) op {
	o.Ignore = ignore
	return o
}

// matching compares the provider with a search of two lists, on random tags and masks.
func matching(s *side) {
	const count, marker = 40, 1 << 40
	e, random := s.Pair(), rand.New(rand.NewPCG(1, 2))
	// The tags differ in a low, a middle and a high bit.
	spread := func(bits uint64) uint64 { return bits&1 | bits&2<<30 | bits&4<<45 }
	for _, receivesFirst := range []bool{true, false, true, false} {
		var tags []uint64
		var receives []op
		for range count {
			tags = append(tags, spread(random.Uint64()))
			receives = append(receives, ignoring(spread(random.Uint64()&random.Uint64()), recvTagged(spread(random.Uint64()), room(1))))
		}
		// Further messages complete the receives that are left.
		takes, left := modelMatches(tags, receives)
		for r := slices.Index(takes, -1); r >= 0; r = slices.Index(takes, -1) {
			tags = append(tags, receives[r].Tag)
			takes, left = modelMatches(tags, receives)
		}
		post := func() {
			for r, o := range receives {
				e.Start(o, r)
			}
		}
		if receivesFirst {
			s.B(post)
		}
		s.Both(func() {
			for m, tag := range tags {
				e.Start(sendTagged(tag, []byte{byte(m)}), m)
			}
			e.Start(sendTagged(marker, nil), len(tags))
			s.Succeed(e.TxCQ(), len(tags)+1)
		}, func() {
			e.Run(recvTagged(marker, nil))
			if !receivesFirst {
				post()
			}
			for r, entry := range s.Succeed(e.RxCQ(), count) {
				m := takes[r]
				s.Entry(entry, cq.Entry{Token: r, Flags: cq.Recv | cq.Tagged, Buf: []byte{byte(m)}, Len: 1, Tag: tags[m], Source: e.To})
			}
			for _, m := range left {
				expect(s, e, ignoring(^uint64(0), recvTagged(0, nil)), []byte{byte(m)})
			}
		})
	}
}

// modelMatches returns the message that each receive takes, or -1, and the messages that none takes. The
// result is the same whichever come first.
func modelMatches(tags []uint64, receives []op) (takes, left []int) {
	for m := range tags {
		left = append(left, m)
	}
	for _, r := range receives {
		at := slices.IndexFunc(left, func(m int) bool { return (tags[m]^r.Tag)&^r.Ignore == 0 })
		if at < 0 {
			takes = append(takes, -1)
			continue
		}
		takes = append(takes, left[at])
		left = slices.Delete(left, at, at+1)
	}
	return takes, left
}

func taggedApart(s *side) {
	e := s.Pair()
	anyTag := ignoring(^uint64(0), recvTagged(0, room(8)))
	s.B(func() {
		e.Start(recv(room(8)), 0)
		e.Start(anyTag, 1)
		anyTag.Buf = room(8)
		e.Start(anyTag, 2)
		e.Start(recv(room(8)), 3)
	})
	s.Both(func() {
		e.Run(sendTagged(0, []byte{1}))
		e.Run(send([]byte{0}))
		e.Run(send([]byte{3}))
		e.Run(sendTagged(0, []byte{2}))
	}, func() {
		for i, entry := range s.Succeed(e.RxCQ(), 4) {
			s.Bytes("the message", entry.Buf, []byte{byte(i)})
		}
	})
}

func reverse(s *side) {
	const count, size = 16, 64 * kib
	for _, credit := range []int{0, 3 * size} {
		e := s.Connect(attr{PeerBytes: credit})
		s.A(func() {
			for i := range count {
				e.Start(sendTagged(uint64(i), pattern(i, size)), i)
			}
		})
		s.Both(func() { s.Succeed(e.TxCQ(), count) }, func() {
			for i := count - 1; i >= 0; i-- {
				expect(s, e, recvTagged(uint64(i), nil), pattern(i, size))
			}
		})
	}
}

// peekUntil repeats a Peek until it finds a message.
func peekUntil(s *side, e *end, o op) (entry cq.Entry) {
	s.Eventually("a peek finds the message", func() bool {
		entry, _ = e.Try(with(fabric.Peek, o))
		return !errors.Is(entry.Err, fabric.ErrNoMessage)
	})
	s.OK(entry.Err)
	return entry
}

// peekSizes has messages that are kept whole, and one that waits at its sender.
func peekSizes(s *side) (e *end, all []int) {
	return s.Connect(attr{PeerBytes: 64 * kib}), fitted(s, 0, 8, 20*kib, 600*kib)
}

func peek(s *side) {
	e, all := peekSizes(s)
	for _, size := range all {
		want, sent := pattern(2, size), cq.Entry{Flags: cq.Recv | cq.Tagged, Len: size, Tag: 0x17, Source: e.To}
		message := sendTagged(0x17, want)
		if s.Has(fabric.CapRemoteData) {
			message = withData(someData(s), message)
			sent.Flags, sent.Data = sent.Flags|cq.RemoteData, someData(s)
		}
		s.B(func() {
			e.Start(with(fabric.Peek, recvTagged(0x17, nil)), "nothing")
			s.Ended(e.Rx(), "nothing", fabric.ErrNoMessage)
		})
		s.Both(func() { e.Run(message) }, func() {
			s.Entry(peekUntil(s, e, recvTagged(0x17, nil)), sent)
			s.Entry(e.Run(with(fabric.Peek, ignoring(0xf, recvTagged(0x10, nil)))), sent)
			e.Fails(with(fabric.Peek, recvTagged(0x18, nil)), fabric.ErrNoMessage)
			expect(s, e, recvTagged(0x17, nil), want)
		})
	}
}

func claiming(token any, flags fabric.Flags, buf []byte) op {
	return op{Kind: fabric.OpRecvTagged, Flags: fabric.Claim | flags, Tag: 1, Buf: buf, Token: token}
}

func claim(s *side) {
	e, all := peekSizes(s)
	for _, size := range all {
		s.Both(func() {
			for i := range 3 {
				e.Start(sendTagged(1, pattern(i, size)), i)
			}
			s.Succeed(e.TxCQ(), 3)
		}, func() {
			first, second := new(int), new(int)
			s.Equal("the claimed length", peekUntil(s, e, claiming(first, 0, nil)).Len, size)
			peekUntil(s, e, claiming(second, 0, nil))
			expect(s, e, recvTagged(1, nil), pattern(2, size))
			e.Fails(with(fabric.Peek, recvTagged(1, nil)), fabric.ErrNoMessage)
			expect(s, e, claiming(second, 0, nil), pattern(1, size))
			expect(s, e, claiming(first, 0, nil), pattern(0, size))
			_, err := e.Try(claiming(first, 0, room(size)))
			s.True(errors.Is(err, fabric.ErrInvalid) || errors.Is(err, fabric.ErrNoMessage), "claiming a message twice gave %v", err)
		})
	}
}

func discard(s *side) {
	e, all := peekSizes(s)
	for _, size := range all {
		s.Both(func() {
			for i := range 3 {
				e.Start(sendTagged(1, pattern(i, size)), i)
			}
			s.Succeed(e.TxCQ(), 3)
		}, func() {
			untouched, token := bytes.Repeat([]byte{7}, 8), new(int)
			peekUntil(s, e, with(fabric.Discard, recvTagged(1, untouched)))
			peekUntil(s, e, claiming(token, 0, nil))
			e.Run(claiming(token, fabric.Discard, untouched))
			expect(s, e, recvTagged(1, nil), pattern(2, size))
			s.Bytes("the buffer of a discard", untouched, bytes.Repeat([]byte{7}, 8))
		})
	}
}
