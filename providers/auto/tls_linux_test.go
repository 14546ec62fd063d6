package auto

import (
	"strings"
	"testing"
)

// refused checks that a new agent cannot connect to a name.
func refused(t *testing.T, stranger process, name, reason string) {
	t.Helper()
	if r := stranger.try(order{Connect: []string{name}}); !strings.Contains(r.Err, reason) {
		t.Errorf("the dial to %s should have failed with %q: %+v", name, reason, r)
	}
}

func TestEveryCardHasTLS(t *testing.T) {
	t.Parallel()
	h := hosts(t, "300mbit", "300mbit", "300mbit")
	// With a list of interfaces, each has a listener of its own.
	receiver := start(t, h[1], setup{Size: bulk, Certified: []string{"10.0.0.2", "10.1.0.2"}},
		"FI_TCP_IFACE=eth0,eth1,eth2", "FI_TCP_PORT_LOW_RANGE=4000", "FI_TCP_PORT_HIGH_RANGE=4000")
	sender := start(t, h[0], setup{Size: bulk, Certified: []string{"10.0.0.1"}})
	sender.ask(receiver.ask("").Name)
	sender.has("10.1.0.2", "")
	sender.has("10.2.0.2", "certificate")
	receiver.flows()
	refused(t, start(t, h[0], setup{Size: small}), "10.1.0.2:4000", "demands TLS")
}

func TestNeighbourNeedsTLSToReachShm(t *testing.T) {
	t.Parallel()
	host, s := hosts(t, "1gbit")[0], setup{Size: small, Certified: []string{"10.0.0.1"}}
	sender, receiver := start(t, host, s), start(t, host, s)
	name := receiver.ask("").Name
	sender.ask(name)
	inner := sender.has("shm ", "")
	receiver.flows()
	sender.do(order{Stop: true})

	s.Authority++
	refused(t, start(t, host, s), name, "certificate")
	refused(t, start(t, host, setup{Size: small}), name, "demands TLS")
	refused(t, start(t, host, setup{Size: small}, "FI_PROVIDER=shm"), inner.Remote, "first meet")
}
