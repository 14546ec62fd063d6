package stress

import (
	"syscall"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/netns"
)

// One chunk takes twice the sender's PeerTimeout, and the receiver's is far longer. The socket takes it all at once.
func TestSlowLinkIsNoDeadPeer(t *testing.T) {
	if !alone(t, func(h *netns.Host) { h.IP("link", "set", "lo", "mtu", "1500") }) {
		return
	}
	shell(t, "tc qdisc add dev lo root tbf rate 200kbit burst 4kb latency 100ms")
	sender := open(t, "tcp", fabric.EndpointAttr{PeerTimeout: shortTimeout})
	receiver := open(t, "tcp", fabric.EndpointAttr{PeerTimeout: patience})
	ok(t, receiver.PostRecv(make([]byte, largest), av.Any, nil))
	ok(t, deliver(bounded(t), sender, receiver.Name(), noise[:100_000]))
}

func TestVanishedClientIsForgotten(t *testing.T) {
	// The second never confirms the server's last acknowledgement, and the kernel probes no such connection.
	for name, lastWord := range map[string]bool{"idle": false, "after_its_last_word": true} {
		t.Run(name, func(t *testing.T) {
			hosts := lan(t, 2)
			server, client := start(t, hosts[0], at("", time.Second)), start(t, hosts[1], at("", patience))
			client.must(order{exchange, server.name, 3})
			time.Sleep(time.Second) // for the server to stop watching it
			if lastWord {
				hosts[1].Filter(`table inet test { chain in { type filter hook input priority 0; iifname "eth0" drop; }; }`)
				client.Send(order{feed, server.name, 1})
				eventually(t, "the word arrives", func() bool { return server.must(order{Verb: inspect}).Stats.MessagesReceived > 3 })
			}
			hosts[1].Filter(blackHole)
			client.kill()
			eventually(t, "the server has no connection", func() bool { return server.must(order{Verb: inspect}).Stats.Connections == 0 })
		})
	}
}

// A firewall forgets a flow that has been quiet for two seconds, and then drops its packets.
func TestQuietConnectionOutlivesAFirewallsMemory(t *testing.T) {
	hosts := lan(t, 2)
	hosts[0].Filter(`table inet test { chain in { type filter hook input priority 0; ct state new tcp flags & syn == 0 drop; }; }`)
	ok(t, hosts[0].Command("sh", "-c", "echo 2 >/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_established").Run())
	server, client := start(t, hosts[0], at("", patience)), start(t, hosts[1], at("", time.Second))
	client.must(order{exchange, server.name, 3})
	time.Sleep(3 * time.Second)
	if s := client.must(order{exchange, server.name, 3}).Stats; s.Connects != 1 {
		t.Errorf("the connection was lost: %+v", s)
	}
}

func TestFreezeDuringADial(t *testing.T) {
	t.Parallel()
	onEachProvider(t, func(t *testing.T, provider string) {
		t.Parallel()
		r := local(provider)
		r.PeerTimeout = shortTimeout
		client, server := start(t, nil, r, "FI_LOG_LEVEL=debug"), start(t, nil, r)
		name := server.name
		server.kill()
		client.Send(order{exchange, name, 3})
		client.Await(&client.Stderr, "dial failed")
		client.Signal(syscall.SIGSTOP)
		time.Sleep(shortTimeout + shortTimeout/10)
		r.Hints.Source = name
		server = start(t, nil, r)
		server.Signal(syscall.SIGSTOP)
		client.Signal(syscall.SIGCONT)
		time.Sleep(shortTimeout / 10) // the two do not wake at once
		server.Signal(syscall.SIGCONT)
		if got := client.next(); got.Count != flowing {
			t.Error(got.Err)
		}
	})
}

func TestFreezeDuringClose(t *testing.T) {
	t.Parallel()
	onEachProvider(t, func(t *testing.T, provider string) {
		t.Parallel()
		r := local(provider)
		r.PeerTimeout = shortTimeout
		client, server := start(t, nil, r), start(t, nil, r)
		client.must(order{exchange, server.name, 1})
		server.Signal(syscall.SIGSTOP)
		client.Send(order{leave, server.name, 0})
		client.next()
		client.Signal(syscall.SIGSTOP)
		time.Sleep(shortTimeout + shortTimeout/10)
		client.Signal(syscall.SIGCONT)
		time.Sleep(shortTimeout / 10)
		server.Signal(syscall.SIGCONT)
		if got := client.next(); got.Err != "" {
			t.Error(got.Err)
		}
	})
}
