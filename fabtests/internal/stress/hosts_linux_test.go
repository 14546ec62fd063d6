package stress

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/netns"
)

// These tests run each end on a host of its own, which is a network namespace.

const (
	shortTimeout = 2 * time.Second
	blackHole    = `table inet test {
		chain in { type filter hook input priority 0; iifname "eth0" drop; }
		chain out { type filter hook postrouting priority 0; oifname "eth0" drop; }
	}`
)

func at(source string, timeout time.Duration) role {
	return role{Hints: fabric.Hints{Provider: "tcp", Source: source}, PeerTimeout: timeout}
}

// lan returns hosts that are 10.1.0.1, 10.1.0.2 and so on.
func lan(t *testing.T, count int) []*netns.Host {
	t.Parallel()
	sw := netns.NewSwitch(t)
	hosts := make([]*netns.Host, count)
	for i := range hosts {
		hosts[i] = netns.NewHost(t)
		sw.Plug(hosts[i], "eth0", fmt.Sprintf("10.1.0.%d/24", i+1))
	}
	return hosts
}

// wantLoss expects the exchange under way to fail, and its error to name the peer.
func wantLoss(t *testing.T, client *process, peer string) {
	t.Helper()
	if r := client.next(); !r.Unreachable || !strings.Contains(r.Err, peer) {
		t.Fatalf("got %q after %d echoes; want ErrUnreachable, and the name %s", r.Err, r.Count, peer)
	}
}

func TestKillAndRestart(t *testing.T) {
	hosts := lan(t, 2)
	client := start(t, hosts[0], at("", shortTimeout))
	for range 2 {
		server := start(t, hosts[1], at(":4000", 0))
		client.stream(server.name, 0)
		server.kill()
		wantLoss(t, client, server.name)
	}
	client.Send(order{exchange, "10.1.0.2:4000", 1})
	start(t, hosts[1], at(":4000", 0))
	if r := client.next(); r.Count != flowing {
		t.Errorf("a send did not wait for the restart: %s", r.Err)
	}
}

func TestRestartOfTheDialler(t *testing.T) {
	hosts := lan(t, 2)
	server := start(t, hosts[0], at("", 0))
	for range 3 {
		client := start(t, hosts[1], at(":4000", 0))
		client.must(order{exchange, server.name, 20})
		server.must(order{exchange, client.name, 20})
		client.stream(server.name, 0)
		client.kill()
		eventually(t, "the server has no connection", func() bool { return server.must(order{Verb: inspect}).Stats.Connections == 0 })
	}
	if s := server.must(order{Verb: inspect}).Stats; s.Peers != 1 || s.Reconnects != 2 || s.Losses != 3 {
		t.Errorf("want 1 peer, 2 reconnects and 3 losses; got %+v", s)
	}
}

// A host that loses power tells nobody, so its successor meets a connection that looks alive.
func TestRestartThatNobodySaw(t *testing.T) {
	hosts := lan(t, 2)
	server, client := start(t, hosts[0], at("", 0)), start(t, hosts[1], at(":4000", 0))
	client.must(order{exchange, server.name, 5})
	hosts[1].Filter(blackHole)
	client.kill()
	// Only the old socket's farewell stays lost.
	hosts[1].Filter(`table inet test { chain out { type filter hook postrouting priority 0; tcp flags & (fin | rst) != 0 drop; }; }`)

	client = start(t, hosts[1], at(":4000", 0))
	client.must(order{exchange, server.name, 20})
	if s := server.must(order{exchange, client.name, 20}).Stats; s.Connections != 1 || s.Losses != 1 {
		t.Errorf("want the old connection to have given way; got %+v", s)
	}
}

func TestStoppedPeer(t *testing.T) {
	hosts := lan(t, 3)
	client, server, other := start(t, hosts[0], at("", shortTimeout)), start(t, hosts[1], at("", 0)), start(t, hosts[2], at("", 0))
	client.stream(server.name, 0)
	server.Signal(syscall.SIGSTOP)
	other.must(order{exchange, client.name, 20})
	wantLoss(t, client, server.name)

	server.Signal(syscall.SIGCONT)
	client.must(order{exchange, server.name, 20})
}

// An end that was itself stopped for longer than its PeerTimeout does not blame its peer.
func TestStoppedSelf(t *testing.T) {
	hosts := lan(t, 2)
	client, server := start(t, hosts[0], at("", shortTimeout)), start(t, hosts[1], at("", patience))
	client.stream(server.name, 300)
	client.Signal(syscall.SIGSTOP)
	time.Sleep(shortTimeout + shortTimeout/10)
	client.Signal(syscall.SIGCONT)
	if r := client.next(); r.Err != "" || r.Stats.Losses != 0 {
		t.Errorf("after %d echoes and %d losses: %s", r.Count, r.Stats.Losses, r.Err)
	}
}

func TestSilentPartition(t *testing.T) {
	hosts := lan(t, 2)
	a, b := start(t, hosts[0], at("", shortTimeout)), start(t, hosts[1], at("", shortTimeout))
	a.stream(b.name, 0)
	b.stream(a.name, 0)
	hosts[1].Filter(blackHole)
	wantLoss(t, a, b.name)
	wantLoss(t, b, a.name)

	hosts[1].Filter("")
	a.must(order{exchange, b.name, 20})
	b.must(order{exchange, a.name, 20})
}

func TestPacketLoss(t *testing.T) {
	hosts := lan(t, 2)
	for _, h := range hosts {
		h.Filter(`table inet test { chain in { type filter hook input priority 0; numgen inc mod 40 == 20 drop; }; }`)
	}
	client, server := start(t, hosts[0], at("", 0)), start(t, hosts[1], at("", 0))
	if s := client.must(order{exchange, server.name, 70}).Stats; s.Connects != 1 {
		t.Errorf("loss of packets cost a connection: %+v", s)
	}
}

func TestTwoClientsWithOneNameBehindNAT(t *testing.T) {
	public := lan(t, 3)
	server := start(t, public[0], at("", 0))
	var clients []*process
	for _, router := range public[1:] {
		home, host := netns.NewSwitch(t), netns.NewHost(t)
		home.Plug(router, "home", "192.168.0.1/24")
		home.Plug(host, "eth0", "192.168.0.2/24")
		host.IP("route", "add", "default", "via", "192.168.0.1")
		router.Forward()
		router.Filter(`table ip test { chain out { type nat hook postrouting priority 100; oifname "eth0" masquerade; }; }`)
		clients = append(clients, start(t, host, at(":4000", 0)))
	}
	first, second := clients[0], clients[1]
	if first.name != second.name {
		t.Fatalf("the names differ: %s and %s", first.name, second.name)
	}
	first.stream(server.name, 0)
	if s := second.must(order{exchange, server.name, 100}).Stats; s.Connects != 1 {
		t.Errorf("the second client had to connect again: %+v", s)
	}
	if s := server.must(order{Verb: inspect}).Stats; s.Connections != 2 || s.Losses != 0 {
		t.Errorf("want both clients connected, and no loss; got %+v", s)
	}
	if last := first.kill(); len(last) > 0 {
		t.Errorf("the first client failed: %s", last[0].Err)
	}
	second.must(order{exchange, server.name, 20})
}
