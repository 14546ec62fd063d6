package auto

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/internal/testenv/child"
	"github.com/go-ofi/gofabric/internal/testenv/netns"
)

const (
	bulk, small = 4 << 20, 64
	// patience is how long a test waits before it calls something a hang.
	patience = time.Minute
)

// hosts returns two that have a card for each rate. Card n is ethn, and on them 10.n.0.1 and 10.n.0.2.
func hosts(t testing.TB, rates ...string) (pair [2]*netns.Host) {
	pair = [2]*netns.Host{netns.NewHost(t), netns.NewHost(t)}
	for n, rate := range rates {
		network, card := netns.NewSwitch(t), fmt.Sprint("eth", n)
		for i, h := range pair {
			network.Plug(h, card, fmt.Sprintf("10.%d.0.%d/24", n, i+1))
		}
		shape(t, pair[0], "qdisc add dev "+card+" root handle 1: tbf burst 128kb latency 10ms rate "+rate)
	}
	return pair
}

func shape(t testing.TB, h *netns.Host, command string) {
	child.New(t, nil, h.Inside(append([]string{"tc"}, strings.Fields(command)...)...)...).Start().Output()
}

type process struct {
	*child.Process
	t testing.TB
}

func start(t testing.TB, h *netns.Host, s setup, env ...string) process {
	encoded, _ := json.Marshal(s) // plain data
	env = append([]string{agentVariable + "=" + string(encoded), "FI_PROVIDER=auto", "FI_LOG_LEVEL=info", "GORACE=halt_on_error=1"}, env...)
	command := []string{child.Self(t)}
	if h != nil {
		command = h.Inside(command...)
	}
	p := process{child.New(t, env, command...).WithInput().Start(), t}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("an agent's log:\n%s", &p.Stderr)
		}
	})
	return p
}

func (p process) try(o order) (r report) {
	p.t.Helper()
	p.Send(o)
	if err := p.Receive(&r); err != nil {
		p.t.Fatal(err)
	}
	return r
}

func (p process) do(o order) report {
	p.t.Helper()
	r := p.try(o)
	if r.Err != "" || r.Losses > 0 {
		p.t.Fatalf("%+v", r)
	}
	return r
}

// ask starts a stream to a name, unless that is empty.
func (p process) ask(name string) report {
	p.t.Helper()
	return p.do(order{Stream: name})
}

func (p process) await(what string, holds func(report) bool) report {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if r := p.ask(""); holds(r) {
			return r
		} else if time.Now().After(deadline) {
			p.t.Fatalf("it never came about that %s: %+v", what, r)
		}
	}
}

// flows waits for more messages.
func (p process) flows() {
	p.t.Helper()
	enough := p.ask("").Received + 3
	p.await("messages arrive", func(r report) bool { return r.Received > enough })
}

// has waits for a path that is in use, or with a reason one that is not.
func (p process) has(remote, reason string) (found pathReport) {
	p.t.Helper()
	p.await(fmt.Sprintf("the path to %s has the error %q", remote, reason), func(r report) bool {
		return slices.ContainsFunc(r.Paths, func(path pathReport) bool {
			found = path
			return strings.Contains(path.Provider+" "+path.Remote, remote) && strings.Contains(path.Err, reason) && (reason != "" || path.Err == "")
		})
	})
	return found
}

// logs waits for a line of the log.
func (p process) logs(pattern string) {
	p.t.Helper()
	p.Await(&p.Stderr, pattern)
}

// tcpCount returns one of a host's counters in /proc/net/snmp.
func tcpCount(t testing.TB, h *netns.Host, name string) int {
	_, table, _ := strings.Cut(child.New(t, nil, h.Inside("cat", "/proc/net/snmp")...).Start().Output(), "\nTcp:")
	lines := strings.Split("Tcp:"+table, "\n")
	n, err := strconv.Atoi(strings.Fields(lines[1])[slices.Index(strings.Fields(lines[0]), name)])
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func stream(t testing.TB, from, to *netns.Host, size int, env ...string) (sender, receiver process) {
	sender, receiver = start(t, from, setup{Size: size}, env...), start(t, to, setup{Size: size})
	sender.ask(receiver.ask("").Name)
	return sender, receiver
}
