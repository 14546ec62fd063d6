package cases

import (
	"errors"
	"io"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/eq"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

const (
	failing = sendFirst | fabric.CapPeerFailure

	// brief is the PeerTimeout of cases that wait for it. A live peer on a loaded machine answers sooner.
	brief = 2 * time.Second
	// promptly bounds what takes no time, or brief. It is below the default PeerTimeout.
	promptly = 9 * time.Second
)

var failureCases = []stage.Case{
	{
		Name: "failure/absent", Promise: 9, Types: rdm, Needs: failing, Cast: stage.Apart, Run: absent,
		Rule: "Transmits to an absent peer fail within PeerTimeout, other peers are unaffected, and it is reached once it starts.",
	},
	{
		Name: "failure/lost-injects", Promise: 1, Types: rdm, Needs: failing | fabric.CapAckedClose, Cast: stage.Apart, Run: lostInjects,
		Rule: "Injects that fail give one entry between them, and show in Close.",
	},
	{
		Name: "failure/killed", Promise: 1, Types: reliable, Needs: failing | tagged | rma | fabric.CapDirectedRecv | fabric.CapCancel, Cast: stage.Apart, Run: killed,
		Rule: "When a peer is killed, each pending send, access and directed receive completes once, with its own token.",
	},
	{
		Name: "failure/kept-messages", Promise: 9, Types: reliable, Needs: failing | fabric.CapDirectedRecv, Cast: stage.Apart, Run: keptMessages,
		Rule: "A killed peer raises an event, and its unexpected messages can be read. An error follows them, which is not io.EOF.",
	},
	{
		Name: "failure/any-receive", Promise: 9, Types: rdm, Needs: failing | tagged, Cast: stage.Apart, Run: anyReceive,
		Rule: "Receives from av.Any outlast a killed peer, and take no part of a message that it never finished.",
	},
	{
		Name: "failure/restart", Promise: 9, Types: rdm, Needs: failing | fabric.CapSource, Cast: stage.Apart, Run: restart,
		Rule: "A peer that is killed and restarted is reached through its old handle, whoever sends first. Nothing is resent.",
	},
	{
		Name: "failure/patient", Promise: 9, Types: reliable, Needs: failing | fabric.CapDirectedRecv, Cast: stage.Apart, Run: patient,
		Rule: "A live peer that makes no call for longer than PeerTimeout fails nothing.",
	},
	{
		Name: "failure/receive-never-dials", Promise: 9, Types: rdm, Needs: failing | fabric.CapDirectedRecv, Run: receiveNeverDials,
		Rule: "A directed receive makes no connection.",
	},
}

// impatient is a step that connects the sides. A has a brief PeerTimeout, B a name that it can take again.
func impatient(s *side, a attr) *end {
	s.MayLose()
	a.Source = s.Lasting()
	if s.IsA {
		a.PeerTimeout = s.Scale(brief)
	}
	return s.Connect(a)
}

// unreachable checks the error of an operation that a peer's failure has ended.
func unreachable(s *side, e *end, err error, kind fabric.OpKind) {
	s.Is(err, fabric.ErrUnreachable)
	s.Says(err, s.Info.Provider, kind.String(), e.To.String())
	s.True(!errors.Is(err, fabric.ErrAgain) && !errors.Is(err, io.EOF), "the error %q looks like a full queue or a clean close", err)
}

// inTime fails the case if f takes much longer than a brief PeerTimeout.
func inTime(s *side, f func()) {
	start := time.Now()
	f()
	s.True(time.Since(start) < s.Scale(promptly), "it took %v, with a PeerTimeout of %v", time.Since(start), s.Scale(brief))
}

// lost waits for the event that says that the connection has failed.
func lost(s *side, e *end) {
	event := e.Event(pick(s.Info.Type == fabric.MSG, eq.Shutdown, eq.PeerLost))
	s.Equal("the event's peer", []any{event.Addr, event.Peer}, []any{e.To, e.To.String()})
	s.True(event.Err != nil && !errors.Is(event.Err, io.EOF), "the event's error is %v", event.Err)
}

func absent(s *side) {
	name, source := vacated(s)
	e := impatient(s, attr{})
	present := e.To
	s.A(func() {
		e.To = e.Insert(name)
		inTime(s, func() {
			e.Start(send([]byte("lost")), 0)
			e.Start(with(fabric.NoCompletion, send(room(100*kib))), 1)
			e.Run(via(present, with(fabric.Delivery, send(nil))))
			unreachable(s, e, errOf(e.Try(send(nil))), fabric.OpSend)
			for _, entry := range s.Collect(e.TxCQ(), 2) {
				unreachable(s, e, entry.Err, fabric.OpSend)
			}
		})
	})
	s.B(func() { e = reopen(s, source) })
	s.Both(func() { e.Run(send([]byte("found"))) }, func() { expect(s, e, recv(nil), []byte("found")) })
}

func lostInjects(s *side) {
	name, _ := vacated(s)
	s.A(func() {
		e := s.Open(attr{PeerTimeout: s.Scale(brief)})
		e.To = e.Insert(name)
		for range 17 {
			s.OK(e.TryInject([]byte("lost"), e.To))
		}
		entry := e.Tx()
		s.Ended(entry, nil, fabric.ErrUnreachable)
		s.Says(entry.Err, name, "17 ")
		s.Says(e.Close(), "17 ")
	})
}

func killed(s *side) {
	const each = 4
	e := impatient(s, attr{PeerBytes: 32 * kib})
	_, remote := target(s, registered, stuckSize, readWrite)
	greet(s, e)
	s.A(func() {
		for i := range each {
			e.Start(stuckSend(i), i)
			e.Start(via(e.To, recvTagged(1, room(8))), i)
		}
	})
	s.Kill()
	inTime(s, func() {
		// A post that finds the loss known is refused: on MSG always, and on RDM to tell of it.
		pending := slices.Repeat([]op{send(nil)}, each)
		for _, o := range []op{write(remote, 0, room(stuckSize)), read(remote, 0, room(8)), with(fabric.Delivery, send(nil))} {
			o.Token = len(pending)
			if err := e.Post(e.Aim(o)); err == nil {
				pending = append(pending, o)
			} else {
				unreachable(s, e, err, o.Kind)
			}
		}
		withdrawn := e.Cancel(0)
		sends, receives := s.Collect(e.TxCQ(), len(pending)), s.Collect(e.RxCQ(), each)
		if withdrawn {
			s.Is(errors.Join(sends[0].Err, receives[0].Err), fabric.ErrCanceled)
		}
		for i, entry := range sends[1:] {
			unreachable(s, e, entry.Err, pending[i+1].Kind)
		}
		for _, entry := range receives[1:] {
			unreachable(s, e, entry.Err, fabric.OpRecvTagged)
		}
	})
	s.Empty(e.TxCQ())
	s.Empty(e.RxCQ())
}

func keptMessages(s *side) {
	e, all := s.Pair(), someSizes(s)
	s.B(func() {
		for i, size := range all {
			e.Run(with(fabric.Delivery, send(pattern(i, size))))
		}
	})
	s.Kill()
	lost(s, e)
	for i, size := range all {
		expect(s, e, via(e.To, recv(nil)), pattern(i, size))
	}
	unreachable(s, e, errOf(e.Try(via(e.To, recv(nil)))), fabric.OpRecv)
	// On RDM the peer may return, so the next receive waits.
	_, err := e.Recv(s.Within(pick(s.Info.Type == fabric.MSG, s.Scale(promptly), moment)), nil, e.To)
	s.Is(err, pick(s.Info.Type == fabric.MSG, fabric.ErrUnreachable, fabric.ErrCanceled))
}

func anyReceive(s *side) {
	e := s.Connect(tight)
	greet(s, e)
	s.B(func() { e.Start(stuckSend(0), nil) })
	s.A(func() {
		s.Eventually("the request to send has arrived", func() bool { return e.Stats().KeptMessages == 1 })
	})
	s.A(func() { e.Start(recvTagged(1, room(8)), "any") })
	s.Kill()
	lost(s, e)
	other := s.Open(attr{})
	other.To = other.Insert(e.Name())
	other.Run(sendTagged(1, nil))
	s.Ended(e.Rx(), "any", nil)
	other.Run(send([]byte("whole")))
	entry, err := e.Try(recv(room(stuckSize)))
	if errors.Is(err, fabric.ErrUnreachable) {
		entry = e.Run(recv(room(stuckSize)))
	}
	s.Bytes("the message", entry.Buf, []byte("whole"))
}

func restart(s *side) {
	s.MayLose()
	firsts := []func(e *end){
		func(e *end) { greet(s, e) },
		func(e *end) {
			s.Both(func() { s.Equal("the source", e.Run(recv(nil)).Source, e.To) }, func() { e.Run(send(nil)) })
		},
		func(e *end) { exchange(s, e) },
	}
	// live is one life of B's, after its first.
	live := func(e *end, life int) {
		firsts[life](e)
		greet(s, e)
		s.A(func() { e.Run(with(fabric.Delivery, send([]byte("never received")))) })
		s.Kill()
	}
	if s.Restarted != "" {
		e := reopen(s, s.Restarted)
		e.To = e.Insert(stage.Swap(s, ""))
		live(e, stage.Swap(s, 0))
	}
	source := s.Lasting()
	e := s.Connect(attr{Source: source})
	source = stage.FromB(s, func() string { return source })
	acknowledged(s, e)
	s.Kill()
	for life := range firsts {
		lost(s, e)
		s.Restart(source)
		stage.Swap(s, e.Name())
		stage.Swap(s, life)
		live(e, life)
	}
	s.Equal("reconnects", e.Stats().Reconnects, uint64(len(firsts)))
}

func patient(s *side) {
	e := impatient(s, tight)
	greet(s, e)
	s.A(func() {
		e.Start(stuckSend(0), 0)
		e.Start(via(e.To, recv(nil)), 0)
		time.Sleep(s.Scale(brief) * 3 / 2)
	})
	s.Both(func() {
		s.Succeed(e.TxCQ(), 1)
		s.Succeed(e.RxCQ(), 1)
	}, func() {
		expect(s, e, recv(nil), pattern(0, stuckSize))
		e.Run(send(nil))
	})
}

func receiveNeverDials(s *side) {
	e := s.Pair()
	s.A(func() {
		e.Start(via(e.To, recv(nil)), 0)
		time.Sleep(moment)
		stats := e.Stats()
		s.True(stats.Dialling == 0 && stats.Connects == 0, "after a receive alone, the counts are %+v", stats)
	})
	s.Both(func() { s.Succeed(e.RxCQ(), 1) }, func() { e.Run(send(nil)) })
}
