package stress

import (
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/av"
	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/netns"
)

// silent is an address whose packets withSilence drops.
const silent = "127.0.0.4"

func withSilence(h *netns.Host) {
	h.Filter(`table ip test { chain in { type filter hook input priority 0; ip daddr ` + silent + ` drop; }; }`)
}

func serveAt(t *testing.T, source string) *fabric.Endpoint {
	t.Helper()
	return open(t, "tcp", fabric.EndpointAttr{Source: source})
}

func wantMessage(t *testing.T, ep *fabric.Endpoint, from av.Addr, want string) {
	t.Helper()
	entry, err := ep.Recv(bounded(t), make([]byte, 64), from)
	if ok(t, err); string(entry.Buf) != want {
		t.Errorf("%s got %q, want %q", ep.Name(), entry.Buf, want)
	}
}

func sendTo(t *testing.T, ep *fabric.Endpoint, to av.Addr, text string) error {
	_, err := ep.Do(bounded(t), &fabric.Op{Kind: fabric.OpSend, Flags: fabric.Delivery, Peer: to, Buf: []byte(text)})
	return err
}

func TestEveryAddressOfANameIsTried(t *testing.T) {
	if !alone(t, withSilence) {
		return
	}
	dns := newNameServer()
	dns.set("store.test", "127.0.0.3", silent, "127.0.0.2")
	server := serveAt(t, "127.0.0.2:7000")
	ok(t, deliver(bounded(t), serveAt(t, ""), "store.test:7000", []byte("hello")))
	wantMessage(t, server, av.Any, "hello")

	d := openDomain(t, "tcp", fabric.MSG, fabric.DomainAttr{})
	l, err := d.Fabric().Listen(fabric.ListenAttr{Source: "127.0.0.2:7001"})
	ok(t, err)
	go func() {
		if r, err := l.Next(t.Context()); err == nil {
			_ = r.Reject([]byte("reached"))
		}
	}()
	if _, answer, err := d.Dial(bounded(t), "store.test:7001", nil, fabric.EndpointAttr{}); string(answer) != "reached" {
		t.Errorf("a MSG dial: %v", err)
	}

	err = deliver(bounded(t), open(t, "tcp", fabric.EndpointAttr{PeerTimeout: time.Second}), "store.test:7002", nil)
	for _, words := range []string{"127.0.0.2:7002", "127.0.0.3:7002", silent + ":7002", "refused", "firewall"} {
		wantError(t, err, fabric.ErrUnreachable, words)
	}
}

// As in Kubernetes: the name is first stale, or gone, and only then right.
func TestHandleFollowsItsHostName(t *testing.T) {
	for name, meanwhile := range map[string][]string{"refusing": {"127.0.0.2"}, "silent": {silent}, "unknown": nil} {
		t.Run(name, func(t *testing.T) {
			if !alone(t, withSilence) {
				return
			}
			dns := newNameServer()
			dns.set("store.test", "127.0.0.2")
			client, first := open(t, "tcp", fabric.EndpointAttr{PeerTimeout: patience}), serveAt(t, "127.0.0.2:7000")
			store := insert(t, client, "store.test:7000")
			ok(t, sendTo(t, client, store, "first"))
			ok(t, first.Close())
			eventually(t, "the client knows", func() bool { return client.Stats().Connections == 0 })

			dns.set("store.test", meanwhile...)
			second := serveAt(t, "127.0.0.3:7000")
			ok(t, client.PostSend([]byte("second"), store, nil))
			dns.awaitQueries(t)
			dns.set("store.test", "127.0.0.3")
			wantMessage(t, second, av.Any, "second")
			ok(t, deliver(bounded(t), second, client.Name(), []byte("reply")))
			wantMessage(t, client, store, "reply")
			if again, old := insert(t, client, "STORE.test:7000"), insert(t, client, "127.0.0.2:7000"); again != store || old == store {
				t.Errorf("the name gives %v, and its old address %v", again, old)
			}
		})
	}
}

func TestNewOwnerOfAnAddressIsAnotherPeer(t *testing.T) {
	if !alone(t, nil) {
		return
	}
	dns := newNameServer()
	dns.set("a.test", "127.0.0.2")
	dns.set("c.test", "127.0.0.5")
	client := serveAt(t, "")
	a, c := insert(t, client, "a.test:7000"), insert(t, client, "c.test:7000")
	dns.set("a.test", "127.0.0.3")
	dns.set("c.test", "127.0.0.6")
	dns.set("d.test", "127.0.0.5")
	if insert(t, client, "d.test:7000") == c {
		t.Error("two hosts have one handle")
	}
	moved, b := serveAt(t, "127.0.0.3:7000"), serveAt(t, "127.0.0.2:7000")
	ok(t, deliver(bounded(t), b, client.Name(), nil))
	ok(t, sendTo(t, client, a, "for a"))
	if moved.Stats().MessagesReceived != 1 {
		t.Error("the message went to the address's new owner")
	}
}

func TestHostNameWithoutANameServer(t *testing.T) {
	if !alone(t, nil) {
		return
	}
	dns := newNameServer()
	dns.set("a.test", "127.0.0.2")
	dns.set("b.test", "127.0.0.3")
	client, b := serveAt(t, ""), serveAt(t, "127.0.0.3:7000")
	serveAt(t, "127.0.0.2:7000")
	toA, toB := insert(t, client, "a.test:7000"), insert(t, client, "b.test:7000")
	dns.locked(func() { dns.broken = true })
	ok(t, sendTo(t, client, toA, "by its last address"))
	ok(t, deliver(bounded(t), b, client.Name(), []byte("it dials first")))
	wantMessage(t, client, toB, "it dials first")
}

func TestOwnHostNameIsNotLoopback(t *testing.T) {
	if !alone(t, func(h *netns.Host) { netns.NewSwitch(t).Plug(h, "eth0", "10.1.0.1/24") }) {
		return
	}
	ok(t, syscall.Sethostname([]byte("worker1")))
	newNameServer().set("worker1.test", "127.0.1.1")
	ep, err := fabric.Open(bounded(t), fabric.Hints{Provider: "tcp", Source: "worker1.test:7000"})
	ok(t, err)
	defer func() { ok(t, ep.Close()) }()
	if ep.Name() != "tcp://10.1.0.1:7000" {
		t.Errorf("its name is %s", ep.Name())
	}
	for _, name := range []string{ep.Name(), "worker1.test:7000"} {
		ok(t, deliver(bounded(t), serveAt(t, ""), name, nil))
	}
}

func TestDialsLeaveThePortsFree(t *testing.T) {
	if !alone(t, nil) {
		return
	}
	shell(t, "echo 40000 40000 >/proc/sys/net/ipv4/ip_local_port_range")
	client, server := serveAt(t, "127.0.0.1:7000"), serveAt(t, "127.0.0.1:7001")
	if err := client.Connect(bounded(t), insert(t, client, "127.0.0.1:40000")); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a dial from and to one port gave %v", err)
	}
	ok(t, deliver(bounded(t), client, server.Name(), nil))
	if local := client.Peers()[1].Paths[0].Local; !strings.HasSuffix(local, ":40000") {
		t.Fatalf("the connection is from %s", local)
	}
	l, err := net.Listen("tcp", "127.0.0.1:40000")
	ok(t, err)
	ok(t, l.Close())
}
