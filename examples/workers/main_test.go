package main

import (
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/go-ofi/gofabric/internal/testenv/jobs"
	"github.com/go-ofi/gofabric/internal/testenv/netns"
)

func TestMain(m *testing.M) { jobs.Main(m, main) }

var port = regexp.MustCompile(`:\d+`)

// The service's host has loopback, a docker0 like everyone's, and two cards. Each client can reach only one card.
func TestNamesReachAnotherHost(t *testing.T) {
	front, back := netns.NewSwitch(t), netns.NewSwitch(t)
	host, outer, inner := netns.NewHost(t), netns.NewHost(t), netns.NewHost(t)
	for _, h := range []*netns.Host{host, outer, inner} {
		h.AddBridge("docker0", "172.17.0.1/16")
	}
	back.Plug(host, "eth0", "10.2.0.2/24")
	back.Plug(inner, "eth0", "10.2.0.1/24")
	front.Plug(host, "eth1", "10.1.0.2/24")
	front.Plug(outer, "eth0", "10.1.0.1/24")
	host.IP("route", "add", "default", "via", "10.1.0.1")

	for _, c := range []struct {
		name, iface string
		flags       []string
		client      *netns.Host
		card        string
	}{
		{"default", "", nil, outer, "10.1.0.2"},
		{"setting", "eth0", nil, inner, "10.2.0.2"},
		{"interface", "", []string{"-domain", "eth0"}, inner, "10.2.0.2"},
		{"subnet", "", []string{"-domain", "10.2.0.0/24"}, inner, "10.2.0.2"},
		{"route", "", []string{"-near", "10.2.0.1"}, inner, "10.2.0.2"},
	} {
		t.Run(c.name, func(t *testing.T) {
			run := func(h *netns.Host, iface string, args ...string) *jobs.Process {
				return jobs.Start(t, []string{"FI_PROVIDER=tcp", "FI_TCP_IFACE=" + iface}, h.Command(jobs.Self(t), args...).Args...)
			}
			service := run(host, c.iface, append(c.flags, "-n", "2", "-listen", ":0")...)
			address := c.card + port.FindString(service.Line())
			got := port.ReplaceAllString(run(c.client, "", address).Output(), "")
			want := `"tcp://` + c.card + `" answered "JOB 0"` + "\n" + `"tcp://` + c.card + `" answered "JOB 1"` + "\n"
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("-want +got:\n%s", diff)
			}
			service.Output()
		})
	}
}
