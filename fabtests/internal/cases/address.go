package cases

import (
	"net"
	"strings"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/stage"
)

var addressCases = []stage.Case{
	{
		Name: "av/insert", Types: unconnected, Cast: stage.Solo, Run: insert,
		Rule: "Insertions of one name give one handle and are counted. A removed or foreign handle is ErrInvalid.",
	},
	{
		Name: "av/bad-names", Promise: 11, Types: unconnected, Cast: stage.Solo, Run: badNames,
		Rule: "A name that cannot be one of this provider's is refused.",
	},
	{
		Name: "av/reinsert", Types: unconnected, Needs: fabric.CapMsg, Run: reinsert,
		Rule: "A name can be removed and inserted again between messages.",
	},
	{
		Name: "av/remove-busy", Promise: 1, Types: rdm, Needs: sendFirst | fabric.CapDirectedRecv, Run: removeBusy,
		Rule: "Removing a peer cancels the receives directed at it, and lets accepted sends go out.",
	},
	{
		Name: "av/raw-name", Types: unconnected, Cast: stage.Solo, Run: rawName,
		Rule: "ParseName undoes RawName.",
	},
	{
		Name: "av/host-port", Promise: 10, Types: rdm, Needs: ordered | fabric.CapPeerFailure, Run: hostPort,
		Rule: "An endpoint is reached by the host:port that it was opened with, which is the same peer as its Name.",
	},
	{
		Name: "av/adopt-listener", Types: rdm, Needs: ordered | fabric.CapPeerFailure, Run: adoptListener,
		Rule: "An endpoint can take over a socket that was opened to reserve its address.",
	},
}

func insert(s *side) {
	e, other := s.Open(attr{}), s.Open(attr{})
	first, again, distinct := e.Insert(other.Name()), e.Insert(" "+other.Name()+"\n"), e.Insert(e.Name())
	s.True(first == again && first != distinct && first != av.Any, "the handles are %v, %v and %v", first, again, distinct)
	for range 2 {
		name, err := e.AV().Lookup(first)
		s.OK(err)
		s.Equal("the name", name, other.Name())
		s.OK(e.AV().Remove(first))
	}
	s.True(e.Insert(other.Name()) != first, "a removed handle came back to life")
	for _, bad := range []av.Addr{first, other.Insert(e.Name()), av.Any} {
		s.Is(e.AV().Remove(bad), fabric.ErrInvalid)
		s.Is(errOf(e.AV().Lookup(bad)), fabric.ErrInvalid)
		s.Is(e.PostSend(nil, bad, nil), fabric.ErrInvalid)
	}
}

func badNames(s *side) {
	e := s.Open(attr{})
	for _, name := range []string{"", "nonesuch://127.0.0.1:1", "127.0.0.1:65536", strings.Repeat("x", 10000)} {
		_, err := e.AV().Insert(s.Ctx, name)
		s.Is(err, fabric.ErrInvalid)
	}
}

func reinsert(s *side) {
	e := s.Pair()
	name := e.To.String()
	for range 4 {
		greet(s, e)
		s.OK(e.AV().Remove(e.To))
		e.To = e.Insert(name)
	}
	greet(s, e)
}

func removeBusy(s *side) {
	e, all := s.Connect(attr{PeerBytes: 64 * kib}), someSizes(s)
	s.A(func() {
		e.Start(via(e.To, recv(nil)), "directed")
		for i, size := range all {
			e.Start(send(pattern(i, size)), i)
		}
		s.OK(e.AV().Remove(e.To))
		s.Ended(e.Rx(), "directed", fabric.ErrCanceled)
	})
	s.Both(func() { s.Succeed(e.TxCQ(), len(all)) }, func() {
		for i, size := range all {
			expect(s, e, recv(nil), pattern(i, size))
		}
	})
}

func rawName(s *side) {
	e := s.Open(attr{})
	raw, err := e.Info().RawName(e.Name())
	s.OK(err)
	name, err := e.Info().ParseName(raw)
	s.OK(err)
	s.Equal("the name", name, e.Name())
	s.Is(errOf(e.Info().ParseName(nil)), fabric.ErrInvalid)
}

func hostPort(s *side) {
	source := s.Lasting()
	e := s.Connect(attr{Source: source})
	source = stage.FromB(s, func() string { return source })
	s.Both(func() {
		e.Run(via(e.Insert(source), send([]byte("first"))))
		e.Run(send([]byte("second")))
	}, func() {
		expect(s, e, recv(nil), []byte("first"))
		expect(s, e, recv(nil), []byte("second"))
	})
}

func adoptListener(s *side) {
	l, err := new(net.ListenConfig).Listen(s.Ctx, "tcp", s.Hints().Source)
	s.OK(err)
	s.Cleanup(func() { _ = l.Close() })
	e := s.Open(attr{Listener: l})
	e.To = e.Insert(stage.Swap(s, l.Addr().String()))
	greet(s, e)
}
