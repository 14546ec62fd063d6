//go:build linux

package shm

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/driver"
)

func TestEveryNameOfThisHostReachesOnePort(t *testing.T) {
	server, client := open(t, "localhost"), open(t, ":0")
	port := server.Name()[strings.LastIndex(server.Name(), ":")+1:]
	hostname, err := os.Hostname()
	check(t, err)
	hosts := []string{"", "localhost", " SHM://LocalHost", "127.0.0.1", "127.9.9.9", "0.0.0.0", "::1", hostname}
	own, err := net.InterfaceAddrs()
	check(t, err)
	for _, a := range own {
		hosts = append(hosts, strings.Split(a.String(), "/")[0])
	}
	for _, host := range hosts {
		name := host + ":" + port
		if net.ParseIP(host) != nil {
			name = net.JoinHostPort(host, port)
		}
		carry(t, client, name, server, 1)
	}
}

func TestBadNamesAreExplained(t *testing.T) {
	ep := open(t, "")
	for name, text := range map[string]string{
		"192.0.2.77:4000":                  "another host",
		"shm://[2001:db8::77]:4000":        "another host",
		"localhost":                        "no port",
		"shm://":                           "no port",
		"tcp://127.0.0.1:4000":             "same provider",
		"shm://../escape":                  "letters, digits",
		"shm://a\x00b":                     "letters, digits",
		"shm://" + strings.Repeat("x", 81): "up to 80",
		"not a host":                       "shm://NAME",
	} {
		_, err := ep.AV().Insert(bounded(t), name)
		if wantText(t, err, text); !errors.Is(err, fabric.ErrInvalid) {
			t.Errorf("%v does not match ErrInvalid", err)
		}
	}
}

func TestANameHasOneLiveOwner(t *testing.T) {
	for _, dir := range []string{"", t.TempDir()} {
		t.Setenv(dirSetting.Name, dir)
		name := fmt.Sprintf("shm://Test_%x", rand.Uint64())
		owner := open(t, name)
		_, err := fabric.Open(bounded(t), fabric.Hints{Provider: providerName, Source: name})
		if wantText(t, err, name, "live owner"); !errors.Is(err, unix.EADDRINUSE) || owner.Name() != name {
			t.Errorf("the owner is %s, and the second got %v", owner.Name(), err)
		}
		carry(t, open(t, ""), name, owner, 1)
		check(t, owner.Close())
		open(t, name)
	}
}

// An endpoint that adopts a TCP listener needs its port here too, and Linux draws that from below 61000.
func TestFreePortsAvoidThoseThatLinuxHandsOut(t *testing.T) {
	t.Setenv(dirSetting.Name, t.TempDir())
	for range 20 {
		name := open(t, "").Name()
		if at, err := parseCanonical(name); err != nil || at.port < 61000 {
			t.Fatalf("a free name is %s (%v)", name, err)
		}
	}
}

func TestRawNames(t *testing.T) {
	for _, name := range []string{"shm://cache", "shm://127.0.0.1:4000"} {
		raw, err := provider{}.RawName(driver.Info{}, name)
		check(t, err)
		back, err := provider{}.ParseName(driver.Info{}, append(raw, "padding"...))
		if string(raw) != name+"\x00" || back != name || err != nil {
			t.Errorf("%s is %q raw, and then %q, %v", name, raw, back, err)
		}
	}
}

func TestBadSettingsAreExplained(t *testing.T) {
	for name, value := range map[string]string{dirSetting.Name: os.DevNull, allowSetting.Name: "bob", disableCMASetting.Name: "maybe"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			_, err := fabric.Open(bounded(t), fabric.Hints{Provider: providerName})
			wantText(t, err, name, value, "it takes")
		})
	}
}

func TestAllocBeyondTheHostsMemoryFails(t *testing.T) {
	var system unix.Sysinfo_t
	check(t, unix.Sysinfo(&system))
	size := 2 * int(system.Totalram+system.Totalswap) * int(system.Unit)
	_, err := open(t, "").Domain().Alloc(size, fabric.RegionAttr{RemoteWrite: true})
	wantText(t, err, "more than this host has")
}
