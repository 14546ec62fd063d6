package netaddr

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/internal/driver"
	"github.com/go-ofi/gofabric/internal/settings"
)

// crowded is a made-up table. Nothing is ever sent to its addresses.
func crowded() Table {
	const up = net.FlagUp | net.FlagRunning
	at := func(name, prefix string, flags net.Flags, routed bool) Address {
		return Address{Interface: name, Prefix: netip.MustParsePrefix(prefix), Flags: flags, Default: routed}
	}
	return Rank([]Address{
		at("lo", "127.0.0.1/8", up|net.FlagLoopback, false),
		at("docker0", "172.17.0.1/16", up, false),
		at("virbr0", "192.168.122.1/24", net.FlagUp, false),
		at("veth12ab", "10.88.0.1/30", up, false),
		at("tun0", "10.8.0.6/32", up|net.FlagPointToPoint, true),
		at("eno1", "fe80::1/64", up, false),
		at("eno1", "2001:db8::7/64", up, false),
		at("eno1", "10.0.0.7/24", up, false),
	})
}

var iface = settings.Setting{Name: "FI_TEST_IFACE"}

func TestTheLANRanksFirstAndLoopbackLate(t *testing.T) {
	want := "eno1 10.0.0.7/24, eno1 2001:db8::7/64, veth12ab 10.88.0.1/30, tun0 10.8.0.6/32, docker0 172.17.0.1/16, " +
		"virbr0 192.168.122.1/24, lo 127.0.0.1/8, eno1 fe80::1/64"
	if diff := cmp.Diff(want, crowded().String()); diff != "" {
		t.Error(diff)
	}
}

func TestDiscover(t *testing.T) {
	for _, c := range []struct {
		hints     driver.Hints
		env, want string
	}{
		{driver.Hints{}, "", "eno1 10.0.0.0/24 tcp://0.0.0.0:0"},
		{driver.Hints{Source: ":4000"}, "", "eno1 10.0.0.0/24 tcp://0.0.0.0:4000"},
		{driver.Hints{}, " Docker0 ", "docker0 172.17.0.0/16 tcp://172.17.0.1:0"},
		{driver.Hints{}, "ib0, tun0", "tun0 10.8.0.6/32 tcp://10.8.0.6:0"},
		{driver.Hints{Source: "0.0.0.0:1"}, "tun0", "tun0 10.8.0.6/32 tcp://0.0.0.0:1"},
		{driver.Hints{Domain: "192.168.0.0/16"}, "tun0", "virbr0 192.168.122.0/24 tcp://192.168.122.1:0"},
		{driver.Hints{Domain: "2001:db8::7"}, "", "eno1 2001:db8::/64 tcp://[2001:db8::7]:0"},
		{driver.Hints{Source: "127.0.0.9:1"}, "tun0", "lo 127.0.0.0/8 tcp://127.0.0.9:1"},
		{driver.Hints{Dest: "localhost:1"}, "", "lo 127.0.0.0/8 tcp://127.0.0.1:0"},
	} {
		t.Setenv(iface.Name, c.env)
		found, err := crowded().Discover(t.Context(), driver.Info{Provider: "tcp"}, c.hints, iface)
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		if got := found[0].Domain + " " + found[0].Fabric + " " + found[0].Source; got != c.want {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}

func TestDiscoverListsWhatThereIs(t *testing.T) {
	for _, h := range []driver.Hints{{Domain: "eth9"}, {Source: "10.0.0.8:1"}, {}} {
		t.Setenv(iface.Name, "eth9")
		_, err := crowded().Discover(t.Context(), driver.Info{Provider: "tcp"}, h, iface)
		if err == nil || !strings.Contains(err.Error(), "eno1 10.0.0.7/24") || errors.Is(err, settings.ErrBad) != (h == driver.Hints{}) {
			t.Errorf("%+v gave %v", h, err)
		}
	}
}
