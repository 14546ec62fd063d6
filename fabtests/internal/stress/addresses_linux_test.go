package stress

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/netns"
)

// container returns a host behind the NAT of another, which publishes ports 7000 to 7003. All have one address.
func container(t *testing.T, host *netns.Host) *netns.Host {
	bridge, inside := netns.NewSwitch(t), netns.NewHost(t)
	bridge.Plug(host, "docker0", "172.17.0.1/16")
	bridge.Plug(inside, "eth0", "172.17.0.2/16")
	inside.IP("route", "add", "default", "via", "172.17.0.1")
	host.Forward()
	host.Filter(`table ip test {
		chain in { type nat hook prerouting priority -100; iifname "eth0" tcp dport 7000-7003 dnat to 172.17.0.2; }
		chain out { type nat hook postrouting priority 100; oifname "eth0" masquerade; }
	}`)
	return inside
}

func TestContainersWithPublishedPorts(t *testing.T) {
	var ends []*process
	for i, host := range lan(t, 2) {
		ends = append(ends, start(t, container(t, host), at("", 0),
			fmt.Sprint("FI_TCP_ADVERTISE=10.1.0.", i+1), "FI_TCP_PORT_LOW_RANGE=7000", "FI_TCP_PORT_HIGH_RANGE=7003"))
	}
	ends[0].must(order{exchange, ends[1].name, 5})
	if s := ends[1].must(order{exchange, ends[0].name, 5}).Stats; s.Connects != 1 || s.Peers != 1 {
		t.Errorf("want one peer on one connection; got %+v", s)
	}
}

func TestAdvertise(t *testing.T) {
	t.Setenv("FI_TCP_ADVERTISE", "127.0.0.9")
	d := openDomain(t, "tcp", fabric.RDM, fabric.DomainAttr{})
	plain := openIn(t, d, fabric.EndpointAttr{})
	forwarded := openIn(t, d, fabric.EndpointAttr{Advertise: "127.0.0.7:81"})
	if got := forwarded.Name(); got != "tcp://127.0.0.7:81" {
		t.Errorf("the name is %s", got)
	}
	ok(t, deliver(bounded(t), forwarded, plain.Name(), nil)) // whose name the variable has left alone
	for _, bad := range []string{":81", "0.0.0.0", "127.0.0.1:http"} {
		_, err := d.OpenEndpoint(fabric.EndpointAttr{Advertise: bad})
		wantError(t, err, fabric.ErrInvalid, "Advertise")
	}
}

func ownHost(t *testing.T) string {
	t.Helper()
	ep, err := fabric.Open(bounded(t), fabric.Hints{Provider: "tcp"})
	ok(t, err)
	defer func() { ok(t, ep.Close()) }()
	ok(t, deliver(bounded(t), ep, ep.Name(), nil))
	return netip.MustParseAddrPort(strings.TrimPrefix(ep.Name(), "tcp://")).Addr().String()
}

// cards gives a host two cards without addresses, and a bridge for containers.
const cards = `for i in 0 1; do ip link add eth$i type veth peer name far$i; ip link set far$i up; ip link set eth$i up; done
	ip link add docker0 type bridge; ip link set far1 master docker0; ip link set docker0 up; ip address add 172.17.0.1/16 dev docker0
	for card in eth0 eth1 docker0; do until ip link show $card | grep -q 'state UP'; do sleep 0.01; done; done
	`

func TestAddressThatPeersAreTold(t *testing.T) {
	for name, c := range map[string]struct{ script, want string }{
		"no_default_route": {"ip address add 10.2.0.7/24 dev eth1", "10.2.0.7"},
		"two_default_routes": {`ip address add 10.1.0.7/24 dev eth0; ip address add 10.2.0.7/24 dev eth1
			ip route add default via 10.1.0.1 metric 600; ip route add default via 10.2.0.1 metric 100`, "10.2.0.7"},
		"routed": {`ip address add 10.9.0.7/32 dev lo; ip address add 192.168.0.1/31 dev eth0
			ip route add default via 192.168.0.0 src 10.9.0.7`, "10.9.0.7"},
		"unnumbered":     {"ip address add 10.9.0.7/32 dev lo", "10.9.0.7"},
		"shared_address": {"ip address add 10.9.0.7/32 dev lo; ip address add 10.2.0.7/24 dev eth1", "10.2.0.7"},
		"ipv6_only": {`ip address add 192.168.9.7/24 dev eth0; ip address add fd00::7/64 dev eth1 nodad
			ip address add fd00::8/64 dev eth1 nodad preferred_lft 0; ip -6 route add default via fd00::1`, "fd00::7"},
	} {
		t.Run(name, func(t *testing.T) {
			if !alone(t, nil) {
				return
			}
			if shell(t, cards+c.script); ownHost(t) != c.want {
				t.Errorf("got %s, want %s", ownHost(t), c.want)
			}
			if name == "routed" { // only netlink tells a route's source
				return
			}
			if denyNetlink(t); ownHost(t) != c.want {
				t.Errorf("without netlink got %s, want %s", ownHost(t), c.want)
			}
			ep, err := fabric.Open(bounded(t), fabric.Hints{Provider: "tcp", Source: c.want})
			ok(t, err)
			ok(t, ep.Close())
		})
	}
}

// denyNetlink has socket(2) refuse that family, for the rest of this process's life.
func denyNetlink(t *testing.T) {
	const load, equal, give = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	const callAt, familyAt = 0, 16
	filter := []unix.SockFilter{
		{Code: load, K: callAt}, {Code: equal, K: unix.SYS_SOCKET, Jf: 3},
		{Code: load, K: familyAt}, {Code: equal, K: unix.AF_NETLINK, Jf: 1},
		{Code: give, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT)}, {Code: give, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if _, err := net.Interfaces(); err == nil {
		t.Fatalf("netlink still works: %v", errno)
	}
}
