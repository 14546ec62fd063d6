package cases

import (
	"github.com/go-ofi/gofabric/cq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

const multi = ordered | fabric.CapMultiRecv

var multiRecvCases = []stage.Case{
	{
		Name: "multi-recv/fill", Types: reliable, Needs: multi, Run: multiFill,
		Rule: "A buffer takes one message after another, early or late, and is released when less than MinFree is left.",
	},
	{
		Name: "multi-recv/no-fit", Types: reliable, Needs: multi | fabric.CapTruncation, Run: multiNoFit,
		Rule: "A message that does not fit the rest of a buffer releases it, and goes whole to the next receive.",
	},
	{
		Name: "multi-recv/no-completion", Types: reliable, Needs: multi, Run: multiNoCompletion,
		Rule: "The release of a buffer is reported even with NoCompletion.",
	},
	{
		Name: "multi-recv/cancel", Types: reliable, Needs: multi | fabric.CapCancel, Run: multiCancel,
		Rule: "Cancel releases a buffer that is partly filled.",
	},
}

func multiRecv(buf []byte, minFree int) op {
	return op{Kind: fabric.OpRecv, Flags: fabric.MultiRecv, Buf: buf, MinFree: minFree}
}

// untilReleased returns the messages of the buffer whose entries are next.
func untilReleased(s *side, e *end, token any) (messages [][]byte) {
	for {
		entry := e.Rx()
		s.Ended(entry, token, nil)
		if entry.Flags&cq.Recv != 0 {
			s.Equal("Entry.Len", entry.Len, len(entry.Buf))
			messages = append(messages, entry.Buf)
		}
		if entry.Flags&cq.Released != 0 {
			return messages
		}
	}
}

func multiFill(s *side) {
	const count = 5
	e := s.Pair()
	for _, size := range fitted(s, 64, 20*kib, 320*kib) {
		for _, early := range []bool{true, false} {
			// One more message would fit.
			buf, check := fenced(s, (count+1)*size+size/2)
			post := func() { e.Start(multiRecv(buf, 2*size), "multi") }
			if early {
				s.B(post)
			}
			s.A(func() {
				for i := range count + 1 {
					e.Start(send(pattern(i, size)), i)
				}
			})
			s.Both(func() { s.Succeed(e.TxCQ(), count+1) }, func() {
				if !early {
					post()
				}
				messages := untilReleased(s, e, "multi")
				s.Equal("messages in the buffer", len(messages), count)
				expect(s, e, recv(nil), pattern(count, size))
				for i, message := range messages {
					s.Bytes("the message", message, pattern(i, size))
					s.True(&message[0] == &buf[i*size], "message %d does not follow the one before in the buffer", i)
				}
				check()
			})
		}
	}
}

func multiNoFit(s *side) {
	e := s.Pair()
	s.B(func() {
		e.Start(multiRecv(room(256), 0), "first")
		e.Start(multiRecv(room(256), 64), "second")
	})
	s.Both(func() {
		e.Run(send(pattern(0, 128)))
		e.Run(send(pattern(1, 200)))
	}, func() {
		s.Equal("the first buffer", untilReleased(s, e, "first"), [][]byte{pattern(0, 128)})
		s.Equal("the second buffer", untilReleased(s, e, "second"), [][]byte{pattern(1, 200)})
	})
}

func multiNoCompletion(s *side) {
	e, buf, want := s.Pair(), room(128), pattern(1, 128)
	s.B(func() { e.Start(with(fabric.NoCompletion, multiRecv(buf, 1)), "multi") })
	s.Both(func() {
		e.Run(send(want[:64]))
		e.Run(send(want[64:]))
	}, func() {
		entry := e.Rx()
		s.Ended(entry, "multi", nil)
		s.True(entry.Flags&cq.Released != 0, "the only entry has the flags %v", entry.Flags)
		s.Bytes("the buffer", buf, want)
	})
}

func multiCancel(s *side) {
	e := s.Pair()
	s.B(func() { e.Start(multiRecv(room(kib), 8), "multi") })
	s.Both(func() { e.Run(send(pattern(1, 8))) }, func() {
		s.Entry(e.Rx(), cq.Entry{Token: "multi", Flags: cq.Recv, Buf: pattern(1, 8), Len: 8, Source: e.To})
		s.True(e.Cancel("multi"), "Cancel did not find the buffer")
		entry := e.Rx()
		s.Ended(entry, "multi", fabric.ErrCanceled)
		s.True(entry.Flags&cq.Released != 0, "the last entry has the flags %v", entry.Flags)
	})
	greet(s, e)
}
