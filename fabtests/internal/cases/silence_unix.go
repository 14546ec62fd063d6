//go:build unix

package cases

import (
	"context"
	"errors"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var silenceCases = []stage.Case{
	{
		Name: "silence/pending", Promise: 9, Types: reliable, Needs: failing | fabric.CapDirectedRecv, Cast: stage.Apart, Run: silentPeer,
		Rule: "What depends on a stopped peer fails within PeerTimeout. On RDM, the next send reaches it when it goes on.",
	},
	{
		Name: "silence/handshake", Promise: 9, Types: rdm, Needs: failing, Cast: stage.Apart, Run: silentHandshake,
		Rule: "A peer that is silent in the handshake fails the send within HandshakeTimeout, and is reached later.",
	},
	{
		Name: "silence/unneeded", Promise: 9, Types: reliable, Needs: failing, Cast: stage.Apart, Run: silentUnneeded,
		Rule: "A peer on which nothing depends may be silent for longer than PeerTimeout.",
	},
	{
		Name: "silence/close", Promise: 7, Types: reliable, Needs: failing | ackedClose, Cast: stage.Apart, Run: silentClose,
		Rule: "Close gives up on a stopped peer after PeerTimeout, and counts what it has not acknowledged.",
	},
	{
		Name: "silence/abort", Promise: 8, Types: reliable, Needs: failing | rma | fabric.CapRMAEvent, Cast: stage.Apart, Run: abort,
		Rule: "A started operation whose context ends gives ErrAborted, and its buffer is not touched when the peer goes on.",
	},
}

func silentPeer(s *side) {
	e := impatient(s, tight)
	greet(s, e)
	s.WhileStopped(func() {
		inTime(s, func() {
			e.Start(with(fabric.Delivery, send(nil)), 0)
			e.Start(stuckSend(0), 1)
			e.Start(via(e.To, recv(nil)), 0)
			for _, entry := range s.Collect(e.TxCQ(), 2) {
				unreachable(s, e, entry.Err, fabric.OpSend)
			}
			unreachable(s, e, e.Rx().Err, fabric.OpRecv)
			lost(s, e)
		})
	})
	if s.Info.Type == fabric.RDM {
		reachedAgain(s, e)
	}
}

// reachedAgain is a step that passes a message to a B that may hold part of what failed.
func reachedAgain(s *side, e *end) {
	const again = "again"
	s.Both(func() { e.Run(send([]byte(again))) }, func() {
		for {
			entry, err := e.Try(recv(room(stuckSize)))
			if string(entry.Buf) == again {
				return
			}
			s.True(err == nil && entry.Len == 0 || errors.Is(err, fabric.ErrUnreachable), "a message of %d bytes came, with error %v", entry.Len, err)
		}
	})
}

func silentHandshake(s *side) {
	e := impatient(s, attr{HandshakeTimeout: s.Scale(brief)})
	s.WhileStopped(func() {
		inTime(s, func() { unreachable(s, e, errOf(e.Try(with(fabric.Delivery, send(nil)))), fabric.OpSend) })
	})
	reachedAgain(s, e)
}

func silentUnneeded(s *side) {
	e := impatient(s, attr{})
	acknowledged(s, e)
	s.WhileStopped(func() { time.Sleep(s.Scale(brief) * 3 / 2) })
	greet(s, e)
	s.Equal("connections lost", e.Stats().Losses, uint64(0))
}

func silentClose(s *side) {
	e := impatient(s, attr{})
	acknowledged(s, e)
	s.WhileStopped(func() {
		for range 17 {
			s.OK(e.TryInject([]byte("unconfirmed"), e.To))
		}
		inTime(s, func() { s.Says(e.Close(), s.Info.Provider, "17 ") })
	})
}

func abort(s *side) {
	s.MayLose()
	e, size := s.Pair(), s.Fit(600*kib)
	// With a counter, the target's CPU takes part.
	access := readWrite
	access.ReadCounter = openCounter(s)
	_, remote := target(s, registered, size, access)
	greet(s, e)
	buf := room(size)
	s.WhileStopped(func() {
		var err error
		// On a loaded machine a context can end before its operation starts.
		for limit := moment; err == nil || errors.Is(err, fabric.ErrCanceled); limit *= 2 {
			s.OK(s.Ctx.Err())
			_, err = e.Do(s.Within(limit), e.Aim(read(remote, 0, buf)))
		}
		s.Is(err, fabric.ErrAborted, context.DeadlineExceeded)
		copy(buf, pattern(1, size))
	})
	if s.Info.Type == fabric.RDM {
		reachedAgain(s, e)
	}
	s.A(func() {
		time.Sleep(moment)
		s.Bytes("the buffer", buf, pattern(1, size))
	})
}
