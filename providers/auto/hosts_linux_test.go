package auto

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/internal/testenv/child"
	"github.com/go-ofi/gofabric/internal/testenv/netns"
)

const (
	bulk, small = 4 << 20, 64
	// patience is how long a test waits before it calls something a hang.
	patience = time.Minute
)

// hosts returns two that have a card for each rate. Card n is ethn, and on them 10.n.0.1 and 10.n.0.2.
func hosts(t testing.TB, rates ...string) (pair [2]*netns.Host) {
	pair = [2]*netns.Host{netns.NewHost(t), netns.NewHost(t)}
	for n, rate := range rates {
		network, card := netns.NewSwitch(t), fmt.Sprint("eth", n)
		for i, h := range pair {
			network.Plug(h, card, fmt.Sprintf("10.%d.0.%d/24", n, i+1))
		}
		shape(t, pair[0], "qdisc add dev "+card+" root handle 1: tbf burst 128kb latency 10ms rate "+rate)
	}
	return pair
}

func shape(t testing.TB, h *netns.Host, command string) {
	child.New(t, nil, h.Inside(append([]string{"tc"}, strings.Fields(command)...)...)...).Start().Output()
}

type process struct {
	*child.Process
	t testing.TB
}

func start(t testing.TB, h *netns.Host, size int, env ...string) process {
	env = append([]string{fmt.Sprint(agentVariable, "=", size), "FI_PROVIDER=auto", "FI_LOG_LEVEL=info", "GORACE=halt_on_error=1"}, env...)
	command := []string{child.Self(t)}
	if h != nil {
		command = h.Inside(command...)
	}
	p := process{child.New(t, env, command...).WithInput().Start(), t}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("an agent's log:\n%s", &p.Stderr)
		}
	})
	return p
}

func (p process) ask(name string) (r report) {
	p.t.Helper()
	p.Send(name)
	if err := p.Receive(&r); err != nil || r.Err != "" || r.Losses > 0 {
		p.t.Fatalf("%v: %+v", err, r)
	}
	return r
}

func (p process) await(what string, holds func(report) bool) report {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if r := p.ask(""); holds(r) {
			return r
		} else if time.Now().After(deadline) {
			p.t.Fatalf("it never came about that %s: %+v", what, r)
		}
	}
}

// flows waits for more messages.
func (p process) flows() {
	p.t.Helper()
	enough := p.ask("").Received + 3
	p.await("messages arrive", func(r report) bool { return r.Received > enough })
}

// has waits for a path that is in use, or with a reason one that is not.
func (p process) has(remote, reason string) {
	p.t.Helper()
	p.await(fmt.Sprintf("the path to %s has the error %q", remote, reason), func(r report) bool {
		return slices.ContainsFunc(r.Paths, func(path pathReport) bool {
			return strings.Contains(path.Provider+" "+path.Remote, remote) && strings.Contains(path.Err, reason) && (reason != "" || path.Err == "")
		})
	})
}

func stream(t testing.TB, from, to *netns.Host, size int, env ...string) (sender, receiver process) {
	sender, receiver = start(t, from, size, env...), start(t, to, size)
	sender.ask(receiver.ask("").Name)
	return sender, receiver
}

func TestNeighboursMoveUnderTraffic(t *testing.T) {
	for _, size := range []int{small, bulk} {
		host := hosts(t, "1gbit")[0]
		sender, receiver := stream(t, host, host, size)
		sender.has("shm ", "")
		receiver.has("shm ", "")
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
	receiver.flows()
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
			sender.Await(&sender.Stderr, "connection resumed")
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

// The peer's second address leads, from here, to an endpoint on a third host that has the same port.
func TestTwinAddressGetsNoTraffic(t *testing.T) {
	h, twin, network := hosts(t, "300mbit"), netns.NewHost(t), netns.NewSwitch(t)
	network.Plug(h[0], "eth1", "10.1.0.1/24")
	network.Plug(twin, "eth1", "10.1.0.2/24")
	netns.NewSwitch(t).Plug(h[1], "eth1", "10.1.0.2/24")
	port := []string{"FI_TCP_PORT_LOW_RANGE=4000", "FI_TCP_PORT_HIGH_RANGE=4000"}
	stranger, receiver, sender := start(t, twin, bulk, port...), start(t, h[1], bulk, port...), start(t, h[0], bulk)
	stranger.ask("")
	sender.ask(receiver.ask("").Name)
	sender.has("10.1.0.2", "another endpoint")
	receiver.flows()
	if r := stranger.ask(""); r.Received > 0 || len(r.Paths) > 0 {
		t.Errorf("the stranger has a peer: %+v", r)
	}
}

func TestConfinedAndPlainPeers(t *testing.T) {
	h := hosts(t, "300mbit", "300mbit")
	for env, paths := range map[string]int{"FI_TCP_IFACE=eth0": 3, "FI_PROVIDER=tcp": 1} {
		sender, receiver := stream(t, h[0], h[1], bulk, env)
		receiver.flows()
		r := sender.ask("")
		for _, path := range r.Paths {
			if (path.Err == "") != strings.HasPrefix(path.Remote, "10.0.0.2:") || len(r.Paths) != paths {
				t.Errorf("with %s the paths are %+v", env, r.Paths)
			}
		}
		sender.Kill()
	}
}

// capFlows gives each flow of eth0 a rate of its own, unless two have ports that are alike.
func capFlows(t testing.TB, h *netns.Host, rate string) {
	script := "qdisc del dev eth0 root\nqdisc add dev eth0 root handle 1: htb\n"
	for class := 1; class <= 128; class++ {
		script += fmt.Sprintf("class add dev eth0 parent 1: classid 1:%d htb rate %s burst 128kb quantum 60000\n", class, rate) +
			fmt.Sprintf("filter add dev eth0 parent 1: protocol ip u32 match ip sport %d 0xfe flowid 1:%d\n", 2*class-2, class)
	}
	p := child.New(t, nil, h.Inside("tc", "-batch", "-")...)
	p.Cmd.Stdin = strings.NewReader(script)
	p.Start().Output()
}

// BenchmarkCards is the rate of one stream of 4 MiB sends, as a multiple of tcp's on the same hosts.
func BenchmarkCards(b *testing.B) {
	for name, rates := range map[string][]string{
		"two": {"1gbit", "1gbit"}, "two-and-a-slow-one": {"1gbit", "1gbit", "20mbit"}, "capped-flows": {"2gbit"},
	} {
		b.Run(name, func(b *testing.B) {
			h := hosts(b, rates...)
			if name == "capped-flows" {
				capFlows(b, h[0], "200mbit")
			}
			rate := func(provider string) float64 {
				sender, receiver := stream(b, h[0], h[1], bulk, "FI_PROVIDER="+provider)
				defer sender.Kill()
				first, began := receiver.await("a message arrives", func(r report) bool { return r.Received > 0 }), time.Now()
				time.Sleep(3 * time.Second)
				return float64(receiver.ask("").Received-first.Received) * bulk * 8 / 1e6 / time.Since(began).Seconds()
			}
			var own, plain float64
			for b.Loop() {
				own, plain = own+rate(providerName), plain+rate(tcp)
			}
			b.ReportMetric(own/float64(b.N), "Mbit/s")
			b.ReportMetric(own/plain, "x-tcp")
		})
	}
}
