//go:build unix

package cases

import (
	"bytes"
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
		Name: "silence/writes-lost", Promise: 9, Types: rdm, Needs: stoppable | fabric.CapFence, Cast: stage.Apart, Run: writesLost,
		Rule: "When a session ends, the peer has seen a prefix of the writes. What follows fails unseen until the sender has been told.",
	},
	{
		Name: "silence/sends-lost", Promise: 9, Types: rdm, Needs: failing, Cast: stage.Apart, Run: sendsLost,
		Rule: "Sends that had completed count too, and the loss is told once, by a send or by Ready, even if the peer has dialled again.",
	},
	{
		Name: "silence/waiting-for-room", Promise: 9, Types: reliable, Needs: failing, Cast: stage.Apart, Run: waitingForRoom,
		Rule: "Calls that wait for room at a silent peer all fail together.",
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

func writesLost(s *side) {
	const page = 4 * kib
	e, size := impatient(s, attr{}), s.Fit(8*mib)/page*page
	region, remote := target(s, registered, size, counted(s))
	greet(s, e)
	s.WhileStopped(func() {
		for at := 0; at < size; at += page {
			e.Start(with(fabric.NoCompletion, write(remote, at, filled(original, page))), nil)
		}
		lost(s, e)
	})
	s.A(func() { unreachable(s, e, errOf(e.Try(with(fabric.Fence, send([]byte("done"))))), fabric.OpSend) })
	reachedAgain(s, e)
	s.B(func() {
		s.True(bytes.IndexByte(bytes.TrimRight(region.Bytes(), "\x00"), 0) < 0, "a write was applied after one that was lost")
	})
}

func sendsLost(s *side) {
	ends := []*end{impatient(s, attr{}), impatient(s, attr{})}
	for _, e := range ends {
		acknowledged(s, e)
	}
	s.WhileStopped(func() {
		s.Many(len(ends), func(i int) {
			ends[i].Run(send(nil))
			lost(s, ends[i])
		})
	})
	for i, e := range ends {
		s.Both(func() {
			e.Run(recv(nil))
			if i == 0 {
				e.Fails(send([]byte("after the gap")), fabric.ErrUnreachable, "1 earlier")
			} else {
				s.Is(e.Ready(s.Ctx, e.To), fabric.ErrUnreachable)
			}
		}, func() {
			lost(s, e)
			e.Run(send(nil))
		})
		reachedAgain(s, e)
	}
}

func waitingForRoom(s *side) {
	e := impatient(s, attr{TxDepth: 2})
	greet(s, e)
	s.WhileStopped(func() {
		inTime(s, func() {
			s.Many(64, func(int) { unreachable(s, e, errOf(e.Try(with(fabric.Delivery, send(nil)))), fabric.OpSend) })
		})
	})
}
