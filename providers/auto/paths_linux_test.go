package auto

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/child"
	"github.com/go-ofi/gofabric/internal/testenv/netns"
)

func TestNeighboursMoveUnderTraffic(t *testing.T) {
	for _, size := range []int{small, bulk} {
		host := hosts(t, "1gbit")[0]
		sender, receiver := stream(t, host, host, size)
		sender.has("shm ", "")
		receiver.has("shm ", "")
		sender.logs("a path is in use.*shm://")
		receiver.flows()
		sender.Kill()
		receiver.Kill()
	}
}

func TestSlowCardIsLeftOut(t *testing.T) {
	h := hosts(t, "500mbit", "500mbit", "10mbit")
	sender, receiver := stream(t, h[0], h[1], bulk)
	sender.has("10.1.0.2", "")
	sender.has("10.2.0.2", "quarter")
	sender.has("shm ", "another host")
	for _, line := range []string{"in use.*10.1.0.2", "not used.*10.2.0.2.*quarter", "not used.*shm://.*another host"} {
		sender.logs("a path is " + line)
	}
	receiver.flows()
}

// The gaps are longer than a window, and must not make the first card look as slow as the third.
func TestBurstsFindTheSecondCard(t *testing.T) {
	t.Parallel()
	h := hosts(t, "300mbit", "300mbit", "10mbit")
	sender, receiver := start(t, h[0], setup{Size: bulk, Gap: longestWindow + tick}), start(t, h[1], setup{Size: bulk})
	sender.ask(receiver.ask("").Name)
	sender.has("10.1.0.2", "")
	sender.has("10.2.0.2", "quarter")
	sender.has("10.0.0.2", "")
}

func TestCardGoesDown(t *testing.T) {
	for _, c := range []struct {
		card, size int
		loud       bool
	}{{0, bulk, true}, {1, bulk, false}, {0, small, false}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			h, card := hosts(t, "300mbit", "300mbit"), fmt.Sprint("eth", c.card)
			sender, receiver := stream(t, h[0], h[1], c.size)
			if c.size == bulk {
				sender.has("10.1.0.2", "")
			} else {
				sender.has("10.1.0.2", "kept for")
			}
			if c.loud {
				h[0].IP("link", "set", card, "down")
			} else {
				h[1].Filter(`table inet test { chain in { type filter hook input priority 0; iifname "` + card + `" drop; }; }`)
			}
			sender.logs("connection resumed")
			if receiver.flows(); c.size != bulk {
				return
			}
			h[0].IP("link", "set", card, "up")
			h[1].Filter("flush ruleset")
			sender.has(fmt.Sprintf("10.%d.0.2", c.card), "")
			receiver.flows()
		})
	}
}

func TestCardThatWasDownAtFirstBecomesASpare(t *testing.T) {
	t.Parallel()
	h := hosts(t, "300mbit", "300mbit")
	h[1].Filter(`table inet test { chain in { type filter hook input priority 0; iifname "eth1" drop; }; }`)
	sender, _ := stream(t, h[0], h[1], small)
	sender.has("10.1.0.2", "timed out")
	h[1].Filter("")
	sender.has("10.1.0.2", "kept for")
}

// The peer's second address leads, from here, to an endpoint on a third host that has the same port.
func TestTwinAddressGetsNoTraffic(t *testing.T) {
	h, twin, network := hosts(t, "300mbit"), netns.NewHost(t), netns.NewSwitch(t)
	network.Plug(h[0], "eth1", "10.1.0.1/24")
	network.Plug(twin, "eth1", "10.1.0.2/24")
	netns.NewSwitch(t).Plug(h[1], "eth1", "10.1.0.2/24")
	port := []string{"FI_TCP_PORT_LOW_RANGE=4000", "FI_TCP_PORT_HIGH_RANGE=4000"}
	s := setup{Size: bulk}
	stranger, receiver, sender := start(t, twin, s, port...), start(t, h[1], s, port...), start(t, h[0], s)
	stranger.ask("")
	sender.ask(receiver.ask("").Name)
	sender.has("10.1.0.2", "another endpoint")
	receiver.flows()
	if r := stranger.ask(""); r.Received > 0 || len(r.Paths) > 0 {
		t.Errorf("the stranger has a peer: %+v", r)
	}
}

func TestPlainPeerStaysOnTCP(t *testing.T) {
	h := hosts(t, "300mbit", "300mbit")
	for _, c := range []struct {
		to       *netns.Host
		from, at string
	}{{h[1], tcp, providerName}, {h[1], providerName, tcp}, {h[0], providerName, tcp}} {
		sender, receiver := start(t, h[0], setup{Size: bulk}, "FI_PROVIDER="+c.from), start(t, c.to, setup{Size: bulk}, "FI_PROVIDER="+c.at)
		sender.ask(receiver.ask("").Name)
		receiver.flows()
		for _, r := range []report{sender.ask(""), receiver.ask("")} {
			if len(r.Paths) != 1 || r.Paths[0].Provider != tcp || r.Paths[0].Err != "" {
				t.Errorf("from %s to %s the paths are %+v", c.from, c.at, r.Paths)
			}
		}
		sender.Kill()
		receiver.Kill()
	}
}

func TestConfinement(t *testing.T) {
	for name, c := range map[string]struct {
		setup
		interfaces string
	}{
		"FI_TCP_IFACE":        {interfaces: "eth0"},
		"Hints.Domain":        {setup: setup{Domain: "eth0"}},
		"Hints.Source":        {setup: setup{Source: "10.0.0.1:0"}},
		"EndpointAttr.Source": {setup: setup{EndpointSource: "10.0.0.1:0"}},
		"both":                {setup{EndpointSource: "10.0.0.1:4000"}, "eth0,eth1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := hosts(t, "300mbit", "300mbit")
			c.Size = bulk
			confined := start(t, h[0], c.setup, "FI_TCP_IFACE="+c.interfaces)
			dialled, dialling := start(t, h[1], setup{Size: bulk}), start(t, h[1], setup{Size: bulk})
			confined.ask(dialled.ask("").Name)
			dialling.ask(confined.ask("").Name)
			confined.has("10.1.0.2", "may use")
			confined.logs("a path is not used.*10.1.0.2.*may use")
			dialled.flows()
			confined.flows()
			for _, path := range dialling.ask("").Paths {
				if strings.Contains(path.Remote, "10.1.0.1") {
					t.Errorf("its peer has been offered %+v", path)
				}
			}
			if seen := child.New(t, nil, h[1].Inside("ip", "-4", "neighbour", "show", "dev", "eth1")...).Start().Output(); seen != "" {
				t.Errorf("the other card has been used: %s", seen)
			}
		})
	}
}

func TestCrowdHasOneConnectionEach(t *testing.T) {
	size := 150
	if testenv.Long() && !testenv.Racing() {
		size = 1000
	}
	h := hosts(t, "10gbit", "10gbit")
	s := setup{Size: small, PeerTimeout: 20 * patience} // so that no pause makes a dial time out
	hub := start(t, h[0], s, "FI_LOG_LEVEL=warn")
	s.Crowd = size
	crowd := start(t, h[1], s, "FI_LOG_LEVEL=warn")
	hub.do(order{Connect: crowd.ask("").Crowd})
	hub.await("all paths are tried, and each peer has one connection", func(r report) bool {
		return !slices.ContainsFunc(r.Paths, func(p pathReport) bool { return p.Err == errUntried.Error() }) && tcpCount(t, h[0], "CurrEstab") == size
	})
	// Each card is dialled once. If the kernel drops packets of the rush, a few sessions also resume.
	if out, back := tcpCount(t, h[0], "ActiveOpens"), tcpCount(t, h[1], "ActiveOpens"); out < 2*size || out+back > 2*size+size/4 {
		t.Errorf("%d peers with two cards were dialled %d times, and dialled back %d times", size, out, back)
	}
}

func TestIdlePeerGoesBackToOneConnection(t *testing.T) {
	if !testenv.Long() {
		t.Skip("it waits out a bond; set GOFABRIC_LONG")
	}
	h := hosts(t, "300mbit", "300mbit")
	sender, _ := stream(t, h[0], h[1], bulk)
	sender.has("10.1.0.2", "")
	sender.do(order{Stop: true})
	sender.await("one connection is left", func(report) bool { return tcpCount(t, h[0], "CurrEstab") == 1 })
}
