package stress

import (
	"fmt"
	"testing"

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
