package group

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/internal/testenv"
	"github.com/go-ofi/gofabric/internal/testenv/jobs"
	"github.com/go-ofi/gofabric/internal/testenv/netns"
)

// holdPort is a launcher's store, which never speaks first.
func holdPort(port string) error {
	l, err := net.Listen("tcp", ":"+port)
	if err != nil {
		return err
	}
	fmt.Println("listening")
	time.Sleep(time.Hour) // the test ends it
	return l.Close()
}

func startStore(t *testing.T, h *netns.Host, port int) {
	jobs.Start(t, nil, h.Inside(jobs.Self(t), "store", fmt.Sprint(port))...).Line()
}

// likeTorch starts a rank that lists the LABEL of each, and then the names of its own two endpoints.
func likeTorch(t *testing.T, h *netns.Host, rank, size int, master string, port int, env ...string) *jobs.Process {
	env = slices.Concat(onDefaults, []string{
		fmt.Sprint("RANK=", rank), fmt.Sprint("WORLD_SIZE=", size), "MASTER_ADDR=" + master, fmt.Sprint("MASTER_PORT=", port), "JOIN_LIMIT=30s",
	}, env)
	return jobs.Start(t, env, h.Inside(jobs.Self(t), "list")...)
}

func wantList(t *testing.T, want string, ranks ...*jobs.Process) (names []netip.AddrPort) {
	t.Helper()
	for _, p := range ranks {
		words := strings.Fields(p.Output())
		if len(words) != 3 || words[0] != want {
			t.Fatalf("a rank printed %q, want the list %q", words, want)
		}
		names = append(names, socketOf(words[1]), socketOf(words[2]))
	}
	return names
}

func TestJobsWithMasterPortsThatClash(t *testing.T) {
	h := netns.NewHost(t)
	// The third job's port is the first spare of the first job, and the fourth's that of the second.
	ports := []int{21300, 21301, 21300 + 2*spareStride, 21301 + 2*spareStride}
	for _, port := range ports[:3] {
		startStore(t, h, port)
	}
	var all [4][2]*jobs.Process
	for _, rank := range []int{0, 1} {
		for job, port := range ports {
			all[job][rank] = likeTorch(t, h, rank, 2, "127.0.0.1", port, fmt.Sprint("LABEL=", job))
		}
	}
	for job, ranks := range all {
		wantList(t, fmt.Sprintf("%d%d", job, job), ranks[:]...)
	}
}

func TestRootHasAnotherAddressOnItsHost(t *testing.T) {
	all := hosts(t, 2)
	all[1].IP("route", "add", "10.96.0.0/16", "via", "10.7.0.1")
	all[0].Filter(`table ip service { chain in { type nat hook prerouting priority -100; ip daddr 10.96.0.10 dnat to 10.7.0.1; }; }`)
	for _, env := range [][]string{nil, {"GOFABRIC_ROOT=10.96.0.10:7000"}} {
		wantList(t, "--", likeTorch(t, all[0], 0, 2, "10.96.0.10", 29500, env...), likeTorch(t, all[1], 1, 2, "10.96.0.10", 29500, env...))
	}
	wantList(t, "--", likeTorch(t, all[0], 0, 2, "localhost", 29500), likeTorch(t, all[1], 1, 2, "10.7.0.1", 29500))
}

func TestDefaultRouteLeadsElsewhere(t *testing.T) {
	all := hosts(t, 2)
	for i, h := range all {
		netns.NewSwitch(t).Plug(h, "wan0", fmt.Sprintf("192.168.%d.10/24", i))
		h.IP("route", "add", "default", "via", fmt.Sprintf("192.168.%d.1", i))
	}
	names := wantList(t, "----", likeTorch(t, all[0], 0, 4, "10.7.0.1", 29500), likeTorch(t, all[0], 1, 4, "localhost", 29500),
		likeTorch(t, all[1], 2, 4, "10.7.0.1", 29500), likeTorch(t, all[1], 3, 4, "10.7.0.1", 29500))
	if got := names[0].Addr().String(); got != "192.168.0.10" {
		t.Errorf("rank 0 is named after %s, so the test shows nothing", got)
	}
}

func TestOwnEndpointHasTheApplicationsCards(t *testing.T) {
	all, second := hosts(t, 2), netns.NewSwitch(t)
	for i, h := range all {
		second.Plug(h, "eth1", fmt.Sprintf("10.8.0.%d/24", i+1))
	}
	for interfaces, want := range map[string]bool{"": true, "eth0,eth1": true, "eth0": false} {
		var ranks []*jobs.Process
		for rank, h := range all {
			env := []string{"FI_PROVIDER=auto", "SOURCE=", "FI_TCP_IFACE=" + interfaces, "GOFABRIC_ROOT=10.7.0.1:7000", "GOFABRIC_SIZE=2", fmt.Sprint("GOFABRIC_RANK=", rank)}
			ranks = append(ranks, jobs.Start(t, env, h.Inside(jobs.Self(t), "paths")...))
		}
		for _, p := range ranks {
			if paths := p.Output(); strings.Contains(paths, "10.8.0.") != want {
				t.Errorf("with FI_TCP_IFACE=%s the paths are %s", interfaces, paths)
			}
		}
	}
}

// Rank 0's host has three ranks and seven open ports, so an endpoint often takes the one that was meant for the root.
func TestFirewallWithOneRange(t *testing.T) {
	all := hosts(t, 2)
	for _, h := range all {
		h.Filter(`table inet wall { chain in { type filter hook input priority 0; tcp flags & (syn|ack) == syn tcp dport != 7000-7006 drop; }; }`)
	}
	rounds := 4
	if testenv.Long() {
		rounds = 40
	}
	for round := range rounds {
		env := []string{"FI_TCP_PORT_LOW_RANGE=7000", "FI_TCP_PORT_HIGH_RANGE=7006"}
		if round%4 > 0 {
			env = append(env, "GOFABRIC_ROOT=10.7.0.1:7000")
		}
		var ranks []*jobs.Process
		for rank := 3; rank >= 0; rank-- {
			ranks = append(ranks, likeTorch(t, all[rank/3], rank, 4, "10.7.0.1", 29500, env...))
		}
		wantList(t, "----", ranks...)
	}
}

// Each container has the same private address, behind a host that publishes a range of its ports.
func TestContainersWithPublishedPorts(t *testing.T) {
	var containers []*netns.Host
	network := netns.NewSwitch(t)
	for i := range 2 {
		h, container, bridge := netns.NewHost(t), netns.NewHost(t), netns.NewSwitch(t)
		network.Plug(h, "eth0", fmt.Sprintf("10.7.0.%d/24", i+1))
		bridge.Plug(h, "docker0", "172.17.0.1/16")
		bridge.Plug(container, "eth0", "172.17.0.2/16")
		container.IP("route", "add", "default", "via", "172.17.0.1")
		h.Forward()
		h.Filter(fmt.Sprintf(`table ip docker {
			chain in { type nat hook prerouting priority -100; ip daddr 10.7.0.%d tcp dport 7000-7009 dnat to 172.17.0.2; }
			chain out { type nat hook postrouting priority 100; ip saddr 172.17.0.0/16 masquerade; }
		}`, i+1))
		containers = append(containers, container)
	}
	for _, advertise := range []string{"FI_TCP_ADVERTISE", "ADVERTISE"} {
		var ranks []*jobs.Process
		for rank, c := range containers {
			ranks = append(ranks, likeTorch(t, c, rank, 2, "10.7.0.1", 7000,
				"FI_TCP_PORT_LOW_RANGE=7000", "FI_TCP_PORT_HIGH_RANGE=7009", fmt.Sprintf("%s=10.7.0.%d", advertise, rank+1)))
		}
		wantList(t, "--", ranks...)
	}
}
