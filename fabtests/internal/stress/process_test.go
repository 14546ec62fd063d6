package stress

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/internal/testenv/child"
	"github.com/go-ofi/gofabric/internal/testenv/netns"
)

// process is the test's side of an agent.
type process struct {
	*child.Process
	t    testing.TB
	name string
}

func local(provider string) role {
	return role{Hints: fabric.Hints{Provider: provider, Source: loopback}}
}

// start returns once the agent's endpoint is open. Without a host it runs beside the test.
func start(t testing.TB, host *netns.Host, r role, env ...string) *process {
	t.Helper()
	p := launch(t, host, r, env...)
	t.Cleanup(func() {
		if p.Kill(); t.Failed() {
			t.Logf("the log of %s:\n%s", p.name, &p.Stderr)
		}
	})
	return p
}

// launch is start without the log of a test that fails.
func launch(t testing.TB, host *netns.Host, r role, env ...string) *process {
	t.Helper()
	text, err := json.Marshal(r) //nolint:staticcheck // a role has no DomainAttr, whose TLS could not be marshalled
	ok(t, err)
	command := []string{child.Self(t)}
	if host != nil {
		command = host.Inside(command...)
	}
	env = append([]string{agentVariable + "=" + string(text), "GORACE=halt_on_error=1", "FI_PROVIDER=", "FI_TCP_IFACE=", "FI_LOG_LEVEL=info"}, env...)
	p := &process{Process: child.New(t, env, command...).WithInput(), t: t}
	p.Limit = math.MaxInt64 // a soak is long, and next limits each report
	p.Start()
	p.name = p.next().Name
	return p
}

// kill sends SIGKILL, and returns the reports that were written and not read.
func (p *process) kill() (last []report) {
	p.Kill()
	for r := (report{}); p.Receive(&r) == nil; {
		last = append(last, r)
	}
	return last
}

func (p *process) next() (r report) {
	p.t.Helper()
	defer time.AfterFunc(patience, p.Kill).Stop()
	if err := p.Receive(&r); err != nil {
		p.t.Fatalf("the agent %s has died, or hung for %v (%v):\n%s", p.name, patience, err, &p.Stderr)
	}
	return r
}

// ask returns an order's last report.
func (p *process) ask(o order) report {
	p.t.Helper()
	p.Send(o)
	r := p.next()
	if r.Count == flowing {
		r = p.next()
	}
	return r
}

// must is ask for an order that has to succeed.
func (p *process) must(o order) report {
	p.t.Helper()
	r := p.ask(o)
	if r.Err != "" {
		p.t.Fatalf("%s, told %+v: %s", p.name, o, r.Err)
	}
	return r
}

// stream begins an exchange, and returns once it flows.
func (p *process) stream(peer string, count int) {
	p.t.Helper()
	p.Send(order{exchange, peer, count})
	if r := p.next(); r.Count != flowing {
		p.t.Fatalf("%s cannot reach %s: %s", p.name, peer, r.Err)
	}
}
